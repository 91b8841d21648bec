"""Uninformative spectra never get the verdict `better`, and competing predictors are reported."""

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

import dbp_cv as api
from benchmarks.unrelated import (
    UNRELATED_KINDS,
    simulate_unrelated_table,
    simulate_waters,
)


@pytest.mark.parametrize("kind", UNRELATED_KINDS)
def test_an_unrelated_response_is_not_better(stan, tmp_path, kind):
    table, options = simulate_unrelated_table(kind, 0)
    summary = api.cross_validate(table, tmp_path, **QUICK_OPTIONS | options | {"folds": 5}).summary
    assert summary["verdict"] != "better"
    baseline_errors = {
        name: scores["mean_abs_error"]["estimate"] for name, scores in summary["baselines"].items()
    }
    del baseline_errors["pls"], baseline_errors["simple"]
    expected_difference = summary["scores"]["mean_abs_error"]["estimate"] - min(
        baseline_errors.values()
    )
    assert summary["comparisons"]["no_spectra"]["difference"] == pytest.approx(expected_difference)


def test_forward_scheme_baseline_predicts_the_latest_training_response(stan, tmp_path):
    table, options = simulate_unrelated_table("drift", 0)
    results = api.cross_validate(table, tmp_path, **QUICK_OPTIONS | options, scheme="forward")
    first_held_out_rows = results.predictions.table.select(pl.col("row").min().over("fold"))["row"]
    predicted = results.table("baselines").filter(baseline="neighbours")["predicted"]
    np.testing.assert_array_equal(predicted, table["y"][first_held_out_rows - 2])


def test_row_order_is_named_when_no_order_is_given(stan, tmp_path):
    table, _ = simulate_unrelated_table("drift", 0)
    table.rename({"y": "thm_ppb"}).drop("day").write_csv(tmp_path / "drift.csv")
    stdout = run_cli(
        "run", tmp_path / "drift.csv", *QUICK_ARGUMENTS, "--out", tmp_path / "run"
    ).stdout
    assert "Row order alone predicts about as well" in stdout
    assert "neighbours" not in read_summary_json(tmp_path / "run")["baselines"]


@pytest.mark.parametrize(
    ("kind", "seed", "cause", "option"),
    [
        ("batches", 0, "the column 'batch'", "--group batch"),
        ("drift, no --order", 1000, "the column 'date'", "--order date"),
        ("drift, no date", 0, "row order", "name the time with --order"),
    ],
)
def test_competing_predictor_withholds_better_and_the_report_names_the_option(
    stan, tmp_path, kind, seed, cause, option
):
    table, _ = simulate_unrelated_table(kind, seed)
    results = api.cross_validate(table, tmp_path, response="y", features="auto", folds=5, draws=200)
    comparison = results.summary["comparisons"]["no_spectra"]
    assert comparison["upper"] < 0
    assert results.summary["verdict"] == comparison["verdict"] == "unclear"
    assert comparison["reason"].startswith(cause)
    assert option in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_bins_sorting_and_lab_results_do_not_withhold_better(stan, tmp_path):
    table, options = simulate_waters(1, 0)
    y = pl.col("y")
    table = table.sort(y).with_columns(
        band="band " + ((y.rank("ordinal") - 1) // 6).cast(pl.String),
        grade=(y.rank("ordinal") - 1) // 6,
        doc=(y / 10).round(1),
        hardness=(y + 100).round().cast(int),
    )
    summary = api.cross_validate(table, tmp_path, **QUICK_OPTIONS | options | {"folds": 5}).summary
    assert (summary["verdict"], summary["row_order"]) == ("better", None)
    assert {competitor["role"] for competitor in summary["rival_columns"]} == {"result"}


def test_only_unused_columns_as_accurate_as_the_model_are_reported(stan, tmp_path):
    frame = simulate_eem_frame(40)
    rng = np.random.default_rng(0)
    is_high = rng.random(40) < 0.5
    frame = frame.with_columns(
        thm_ppb=pl.col("thm_ppb") + 80 * is_high,
        kind=pl.Series(np.where(is_high, "potential", "instant")),
        dose=pl.when(pl.int_range(40) > 5).then(pl.Series(rng.normal(is_high, 0.05))),
        ph=rng.normal(7, 0.2, 40),
    )
    summary = api.cross_validate(frame, tmp_path, **QUICK_OPTIONS | {"report": True}).summary
    sample_counts = {
        competitor["column"]: competitor["samples"] for competitor in summary["rival_columns"]
    }
    assert (sample_counts, summary["row_order"]) == ({"kind": 40, "dose": 34}, None)
    assert "alone predicts about as well" in (tmp_path / "report.html").read_text()
    summary_with_covariate = api.cross_validate(
        frame, tmp_path, **QUICK_OPTIONS, covariate=["kind"]
    ).summary
    assert summary_with_covariate["rival_columns"] == []


@pytest.mark.parametrize("features", ["top", "auto"])
def test_pure_noise_is_not_better(stan, tmp_path, features):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(37, 3000)), [str(i) for i in range(3000)], orient="row")
    frame = frame.with_columns(y=rng.gamma(4, 15, 37))
    results = api.cross_validate(
        frame, tmp_path, response="y", features=features, folds=5, draws=250, report=False
    )
    assert results.summary["verdict"] != "better"
