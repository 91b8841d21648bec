"""A run keeps replicates in one fold, and says so."""

import json

import numpy as np
import polars as pl
import pytest
from support import (
    QUICK_ARGUMENTS,
    QUICK_OPTIONS,
    read_summary_json,
    run_cli,
    simulate_eem_frame,
)
from support.replicates import simulate_replicates

import dbp_cv as api
from dbp_cv.errors import InputError


def test_too_few_groups_raise_an_error_that_names_the_replicates(stan, tmp_path):
    frame = simulate_eem_frame(10).with_columns(bottle=np.arange(10) // 5)
    with pytest.raises(InputError, match=r"would train on 5.*Likely replicates.*--group"):
        api.cross_validate(frame, tmp_path, **QUICK_OPTIONS, id="bottle")


def test_a_run_reports_replicates_and_is_never_better_on_folds_that_split_them(stan, tmp_path):
    simulate_replicates(np.arange(90) // 3, lab_noise=0.01).write_csv(tmp_path / "data.csv")
    arguments = ("run", tmp_path / "data.csv", *QUICK_ARGUMENTS, "--out")
    stdout = run_cli(*arguments, tmp_path / "whole").stdout
    assert "likely replicates: rows (1, 2, 3), (4, 5, 6)" in stdout
    assert "kept in one fold" in stdout
    assert read_summary_json(tmp_path / "whole")["verdict"] == "better"

    assignments = pl.DataFrame({"row": np.arange(90) + 1, "fold": np.arange(90) % 3 + 1})
    assignments.write_csv(tmp_path / "folds.csv")
    result = run_cli(*arguments, tmp_path / "split", "--fold-file", tmp_path / "folds.csv")
    assert "The folds split them" in result.stderr
    assert pl.read_csv(tmp_path / "split/folds.csv").drop("repeat").equals(assignments)
    summary = read_summary_json(tmp_path / "split")
    assert summary["comparisons"]["no_spectra"]["upper"] < 0
    assert (summary["verdict"], summary["replicates_split"]) == ("unclear", True)

    run_cli(*arguments, tmp_path / "poor", "--spectrum", "^2[47]0", "--preprocess", "snv")
    for pair in (("poor", "whole"), ("poor", "split"), ("split", "poor")):
        (row,) = json.loads(
            run_cli("compare", *(tmp_path / name for name in pair), "--json").stdout
        )
        assert row["lower"] * row["upper"] > 0
        assert row["verdict"] == ("unclear" if "split" in pair else "better")
