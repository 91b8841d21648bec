"""Accuracy, verdicts and replicate detection on real data."""

import numpy as np
import polars as pl
import pytest
from support import load_test_dataset, run_cli

import dbp_cv
from dbp_cv.models.baselines.pls import compute_pls_paths

FAST_OPTIONS = {"draws": 250, "report": False}


def test_pls_reproduces_the_errors_in_the_r_pls_manual(reference):
    table = pl.read_csv(reference / "regression/nir_gasoline.csv").head(50).to_numpy()
    y, x = table[:, 0], table[:, 1:]
    paths = compute_pls_paths((x @ x.T)[None], np.ones((50, 1)), y, ~np.eye(50, dtype=bool), 3)[0]
    rmse = np.sqrt(((paths.diagonal(axis1=0, axis2=2) - y) ** 2).mean(axis=1))
    assert rmse[1:] == pytest.approx([0.2966, 0.2524], abs=5e-5)


def test_default_model_is_accurate_and_calibrated_on_gasoline(reference, stan, tmp_path):
    data = reference / "regression/nir_gasoline.csv"
    summary = dbp_cv.cross_validate(data, tmp_path, response="octane", report=False).summary
    assert summary["scores"]["mean_abs_error"]["estimate"] <= 0.21
    assert 0.88 <= summary["scores"]["coverage_95"]["estimate"] <= 0.99
    assert summary["likely_replicates"] == []


def test_cell_counts_are_better_unless_row_order_predicts_them(reference, stan, tmp_path):
    data = reference / "regression/eem_eempy_cellcount.csv"
    options = FAST_OPTIONS | {"response": "total_cell_count"}
    shuffled = pl.read_csv(data, infer_schema_length=None).sample(fraction=1, shuffle=True, seed=0)
    assert dbp_cv.cross_validate(shuffled, tmp_path / "a", **options).summary["verdict"] == "better"
    # The file is a time series, in which the neighbouring rows predict as well as the spectra.
    in_order = dbp_cv.cross_validate(data, tmp_path / "b", **options).summary
    assert in_order["comparisons"]["no_spectra"]["upper"] < 0
    assert (in_order["verdict"], in_order["row_order"]["decides_verdict"]) == ("unclear", True)


def test_detected_fish_oil_replicates_give_the_folds_of_the_true_groups(reference, stan, tmp_path):
    data = reference / "regression/raman_fishoil.csv"
    arguments = ("run", data, "--response", "iodine", "--draws", 100, "--folds", 3, "--no-report")
    grouped = run_cli(*arguments, "--group", "oil", "--out", tmp_path)
    assert "replicates" not in grouped.stdout + grouped.stderr
    assert pl.read_parquet(tmp_path / "predictions.parquet").n_unique(["group", "fold"]) == 42
    folds = (tmp_path / "folds.csv").read_text()
    assert "likely replicates: rows (1, 2, 3)" in run_cli(*arguments, "--out", tmp_path).stdout
    assert (tmp_path / "folds.csv").read_text() == folds


@pytest.mark.parametrize("case", ["shuffled", 0, 1, 2, 3])
def test_no_oil_is_split_when_shuffled_or_measured_with_noise(reference, case):
    frame = pl.read_csv(reference / "regression/raman_fishoil.csv", infer_schema_length=None)
    if case == "shuffled":
        frame = frame[np.random.default_rng(0).permutation(126)]
    else:
        noise = np.random.default_rng(case).normal(1, 0.002, 126)
        frame = frame.with_columns(pl.col("iodine") * noise)
    group_ids = load_test_dataset(frame, response="iodine")[0].group_ids
    assert len(set(zip(frame["oil"], group_ids, strict=True))) == group_ids.max() + 1 == 42


@pytest.mark.parametrize("response", ["thm_ppb", "haa_ppb"])
def test_trueman_has_no_replicates(reference, response):
    dataset, _ = load_test_dataset(reference / "trueman/dataset-plant.csv", response=response)
    assert dataset.group_ids.tolist() == list(range(len(dataset.row_numbers)))


@pytest.mark.parametrize(("name", "response"), [("dorrit", "tryptophan"), ("gluten", "gluten_pct")])
def test_zeros_need_a_detection_limit_and_then_run(reference, stan, tmp_path, name, response):
    arguments = (
        "run",
        reference / f"regression/eem_{name}.csv",
        "--response",
        response,
        "--out",
        tmp_path,
    )
    assert "--detection-limit" in run_cli(*arguments, code=2).stderr
    fast_arguments = ("--folds", 2, "--draws", 250, "--top", 10, "--no-report")
    assert "Non-detects: " in run_cli(*arguments, "--detection-limit", 1, *fast_arguments).stdout


def test_a_prediction_far_outside_the_training_range_is_flagged(reference, stan, tmp_path):
    data = reference / "regression/eem_rutherford_pm.csv"
    results = dbp_cv.cross_validate(
        data, tmp_path, response="total", group="sample_set", **FAST_OPTIONS
    )
    assert results.summary["scores"]["mean_abs_error"]["estimate"] < 2.6
    table = results.predictions.table
    for (fold,), rows in table.group_by("fold"):
        extreme_rows = rows.filter(
            pl.col("predicted") > 2 * table.filter(pl.col("fold") != fold)["observed"].max()
        )
        assert (extreme_rows["over_range"] & ~extreme_rows["in_domain"]).all()
    assert table["over_range"].any()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("with_9999", {}),
        ("skewed", {}),
        ("replicates", {"features": "auto"}),
        ("drift", {"order": "day"}),
        ("drift", {"order": "day", "scheme": "forward"}),
    ],
)
def test_misleading_tables_with_an_unrelated_response_are_not_better(
    reference, stan, tmp_path, name, options
):
    data = reference / f"faults/unrelated_{name}.csv"
    common_options = {"response": "thm", "draws": 200, "report": False}
    assert (
        dbp_cv.cross_validate(data, tmp_path, **common_options, **options).summary["verdict"]
        != "better"
    )
