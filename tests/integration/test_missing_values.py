"""A wide gap drops its row or its columns, whichever costs less, and the output names it."""

import json

import numpy as np
import polars as pl
import pytest
from support import (
    QUICK_ARGUMENTS,
    QUICK_OPTIONS,
    read_summary_json,
    replace_cells,
    run_cli,
)
from support.missing_values import build_frame, simulate_banded_spectra

import dbp_cv as api
from dbp_cv.errors import InputError


@pytest.mark.parametrize("cell", [None, "saturated"])
def test_a_gap_in_one_row_does_not_degrade_the_other_rows(stan, tmp_path, cell):
    frame = build_frame(*simulate_banded_spectra())
    complete_predictions = api.cross_validate(
        frame, tmp_path / "whole", **QUICK_OPTIONS
    ).predictions.table
    for name in range(245, 265):
        frame = replace_cells(frame, str(name), {7: cell})
    frame.write_csv(tmp_path / "gap.csv")
    output_directory = tmp_path / "gap"
    stdout = run_cli(
        "run",
        tmp_path / "gap.csv",
        *QUICK_ARGUMENTS[:-1],
        "--repeats",
        2,
        "--out",
        output_directory,
    ).stdout
    assert "Not trained on, for wide gaps or saturation: row 8." in stdout
    assert "Not scored, for lack of cells that the model needs: row 8." in stdout
    assert "Not scored" in (output_directory / "report.html").read_text()
    summary = read_summary_json(output_directory)
    assert (summary["wavelengths"], summary["columns_with_gaps"], summary["held_out"]) == (
        400,
        0,
        39,
    )
    (row,) = json.loads(run_cli("compare", tmp_path / "whole", output_directory, "--json").stdout)
    other_rows = complete_predictions.filter(pl.col("row") != 8)
    expected = (other_rows["predicted"] - other_rows["observed"]).abs().mean()
    assert row["against_mean_abs_error"] == pytest.approx(expected)
    assert row["mean_abs_error"] == pytest.approx(expected, rel=0.15)


def test_a_gap_in_uninformative_columns_drops_them_and_every_row_is_scored(stan, tmp_path):
    x, y = simulate_banded_spectra()
    x[7, 100:104] = np.nan
    x[:, 100:104] *= 0
    x[3] = np.nan
    results = api.cross_validate(build_frame(x, y), tmp_path, **QUICK_OPTIONS)
    summary = results.summary
    assert (summary["rows_with_gaps"], summary["rows_not_scored"]) == ([], [])
    assert (summary["columns_with_gaps"], summary["ranges_with_gaps"]) == (4, ["300 to 303"])
    assert summary["rows_left_out"] == [{"row": 4, "reason": "no spectrum"}]
    pls_predictions = results.table("baselines").filter(baseline="pls")["predicted"].to_numpy()
    assert len(pls_predictions) == 39
    assert np.isfinite(pls_predictions).all()


def test_fit_drops_rows_and_columns_as_a_fold_does(stan):
    x, y = simulate_banded_spectra()
    x[7, 45:65] = x[9, 100:104] = np.nan
    saved = api.fit(build_frame(x, y), **QUICK_OPTIONS)
    assert saved.summary.rows_with_gaps == [8]
    assert (saved.summary.ranges_with_gaps, saved.summary.wavelengths) == (
        ["300 to 303"],
        396,
    )
    assert api.predict(saved, build_frame(x, y))["predicted"].is_null().arg_true().to_list() == [7]


def test_a_mostly_missing_table_is_rejected(stan, tmp_path):
    x, y = simulate_banded_spectra()
    x = np.where(np.arange(400) // 10 == np.arange(40)[:, None], x, np.nan)
    with pytest.raises(InputError, match="too much of the spectrum is missing"):
        api.cross_validate(build_frame(x, y), tmp_path, **QUICK_OPTIONS)
