"""The run of configs/trueman-2023.toml, against the fits of the blog post's author."""

import numpy as np
import polars as pl
import pytest
from support import REPOSITORY_ROOT, read_summary_json, run_cli


@pytest.fixture(scope="module")
def published_run(reference, stan, tmp_path_factory):
    directory = tmp_path_factory.mktemp("post")
    config = REPOSITORY_ROOT / "configs/trueman-2023.toml"
    run_cli("run", reference / "trueman/dataset-plant.csv", "--config", config, "--out", directory)
    return directory


@pytest.fixture(scope="module")
def published_posterior(reference):
    return pl.read_csv(reference / "trueman/reference-posterior.csv")


def test_per_draw_error_matches_the_published_figures(published_run):
    errors = pl.read_parquet(published_run / "mae_draws.parquet")["median_abs_error"].to_numpy()
    assert len(errors) == 4000
    assert np.median(errors) == pytest.approx(17.5, abs=0.3)
    assert np.quantile(errors, [0.025, 0.975]) == pytest.approx([11.9, 24.4], abs=0.6)


def test_config_reproduces_the_published_folds(published_run, reference):
    actual = pl.read_csv(published_run / "folds.csv").drop("repeat")
    assert actual.equals(pl.read_csv(reference / "trueman/folds.csv"))


def test_selected_predictors_their_ranks_and_scaling_match(published_run, published_posterior):
    actual = pl.read_parquet(published_run / "coefficients.parquet")
    expected = published_posterior.drop_nulls("rank")
    assert len(actual) == 380
    assert actual.select("fold", "rank", "name").equals(expected.select("fold", "rank", "name"))
    for column in ("correlation", "center", "scale"):
        np.testing.assert_allclose(actual[column], expected[column], rtol=1e-8)


def test_posterior_means_agree_within_monte_carlo_error(published_run, published_posterior):
    tables = (
        pl.read_parquet(published_run / f"{name}.parquet")
        for name in ("coefficients", "parameters")
    )
    actual = pl.concat(table.select("fold", "name", "mean", "sd") for table in tables)
    ess = pl.read_parquet(published_run / "diagnostics.parquet").select("fold", "min_ess_bulk")
    joined = published_posterior.join(actual, on=["fold", "name"], suffix="_actual").join(
        ess, on="fold"
    )
    assert len(joined) == 410
    standard_errors = (
        joined["mcse_mean"] ** 2 + joined["sd_actual"] ** 2 / joined["min_ess_bulk"]
    ).sqrt()
    z_scores = ((joined["mean_actual"] - joined["mean"]) / standard_errors).to_numpy()
    assert np.abs(z_scores).max() < 4.5
    assert z_scores.std() < 1.2
    assert (joined["sd_actual"] / joined["sd"]).is_between(0.75, 1.3).all()


def test_sampler_has_no_divergences_and_a_high_ess(published_run):
    fits = pl.read_parquet(published_run / "diagnostics.parquet")
    assert fits["divergences"].sum() == 0
    assert fits["min_ess_bulk"].mean() >= 2000


def test_summary_reports_the_baseline_verdict_and_outlying_row(published_run):
    summary = read_summary_json(published_run)
    assert summary["verdict"] == "unclear"
    assert summary["scores"]["mean_abs_error"]["estimate"] == pytest.approx(25.2, abs=0.7)
    baseline_error = summary["baselines"]["covariates"]["mean_abs_error"]["estimate"]
    assert baseline_error == pytest.approx(16.9, abs=0.05)
    assert summary["worst"][0]["row"] == 21
    assert summary["out_of_domain_rows"] == [21]
    assert summary["rows_left_out"] == [{"row": 32, "reason": "no response"}]
    assert summary["likely_replicates"] == []


def test_unused_formation_column_is_reported_as_a_competing_predictor(reference, stan, tmp_path):
    arguments = ("--response", "thm_ppb", "--draws", 100, "--no-report", "--out", tmp_path)
    stdout = run_cli("run", reference / "trueman/dataset-plant.csv", *arguments).stdout
    assert "The unused column 'formation' alone predicts" in stdout
