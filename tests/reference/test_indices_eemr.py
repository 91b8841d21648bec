"""Fluorescence peaks and indices, against eemR's results for its example."""

import polars as pl
import pytest
from support import run_cli

EEMR_INDICES = {
    "peak_b": 1.545298,
    "peak_t": 1.060331,
    "peak_a": 3.731836,
    "peak_m": 2.424096,
    "peak_c": 1.814941,
    "fi": 1.264782,
    "fi_470_520": 1.568567,
    "hix": 6.3795618,
    "bix": 0.7062640,
}


def test_indices_equal_those_of_eemr(reference, tmp_path):
    export_path = reference / "instruments/complete_set_cary/sample1.csv"
    run_cli("import", export_path, "--out", tmp_path / "eems.csv")
    run_cli("indices", tmp_path / "eems.csv", "--out", tmp_path / "indices.parquet")
    indices = pl.read_parquet(tmp_path / "indices.parquet")
    assert indices.columns[:3] == ["row", "id", "peak_b"]
    assert indices.select(*EEMR_INDICES).row(0, named=True) == pytest.approx(EEMR_INDICES, abs=5e-7)
