"""`--features auto` from end to end: its runs, its fits and its exports."""

import arviz
import numpy as np
import polars as pl
import pytest
from support import (
    QUICK_OPTIONS,
    read_run_numbers,
    read_summary_json,
    replace_cells,
    run_cli,
    simulate_eem_frame,
)

import dbp_cv
from dbp_cv.errors import InputError
from dbp_cv.models.member_summaries import summarize_coefficients

AUTO_OPTIONS = {"response": "thm_ppb", "features": "auto"}


def test_auto_needs_no_toolchain_and_is_independent_of_the_job_count(tmp_path):
    frame = replace_cells(simulate_eem_frame(), "thm_ppb", {3: "<40"})
    frame = frame.with_columns(batch=np.arange(30) // 2, warm=np.arange(30) % 3 == 0)
    frame.write_csv(tmp_path / "t.csv")
    environment = {"HOME": str(tmp_path / "home"), "PATH": ""}
    arguments = [tmp_path / "t.csv", "--response", "thm_ppb", "--features", "auto"]
    arguments += ["--covariate", "warm", "--group", "batch", "--draws", 100]
    for job_count in (1, 2):
        run_arguments = ["--folds", 3, "--jobs", job_count, "--out", tmp_path / str(job_count)]
        run_cli("run", *arguments, *run_arguments, env=environment)
    run_cli("fit", *arguments, "--out", tmp_path / "m", env=environment)
    assert not list((tmp_path / "home").rglob("dbp-cv"))
    assert read_run_numbers(tmp_path / "1") == read_run_numbers(tmp_path / "2")
    summary = read_summary_json(tmp_path / "1")
    assert (summary["converged"], summary["convergence"]["fits"]) == (True, 0)
    assert "nothing to converge" in (tmp_path / "1/report.html").read_text()


def test_tables_hold_the_members_and_draws_whose_median_is_the_prediction(tmp_path):
    frame = simulate_eem_frame()
    results = dbp_cv.cross_validate(frame, tmp_path, **QUICK_OPTIONS, features="auto")
    members = results.table("diagnostics")
    np.testing.assert_allclose(members.group_by("fold").agg(pl.sum("weight"))["weight"], [1, 1, 1])
    assert members.n_unique(["fold", "basis", "kernel", "preprocess", "link"]) == len(members) > 3
    for fractions in results.summary["chosen"].values():
        assert sum(fractions.values()) == pytest.approx(1)
    draws = results.table("prediction_draws").group_by("row", maintain_order=True)
    by_row = draws.agg(pl.median("mu"), mean_sd=pl.std("mu"), measurement_sd=pl.std("y_rep"))
    np.testing.assert_allclose(by_row["mu"], results.table("predictions")["predicted"])
    assert 0 < by_row["mean_sd"].median() < by_row["measurement_sd"].median()


def test_member_coefficients_reproduce_its_linear_predictor():
    frame = simulate_eem_frame(40)
    model = dbp_cv.fit(frame, **AUTO_OPTIONS, preprocess="none", draws=2000).model
    all_members = model.regression.iter_member_posteriors()
    members = [member for member in all_members if member.coefficient_map]
    assert members
    for member in members:
        coefficients = summarize_coefficients(member, model.grid)
        features = frame[coefficients.name.tolist()].to_numpy()
        scaled = (features - coefficients.center) / coefficients.scale
        intercept = member.posterior.unpenalized_coefficients[:, 0].mean()
        expected = member.compute_training_predictor().mean(axis=1)
        np.testing.assert_allclose(
            intercept + scaled @ coefficients.mean, expected, atol=0.01 * expected.std()
        )


def test_auto_finds_a_pair_of_columns_that_univariate_selection_misses():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(160, 100))
    x[:, 40:42] = 3 * x[:, 40:42] + 30 * rng.normal(size=(160, 1))  # Only the pair cancels this.
    frame = pl.DataFrame(x, [str(400 + index) for index in range(100)], orient="row")
    frame = frame.with_columns(thm_ppb=50 + x[:, 40] - x[:, 41] + rng.normal(0, 0.05, 160))
    predictions = dbp_cv.predict(dbp_cv.fit(frame.head(60), **AUTO_OPTIONS), frame.tail(100))
    assert (predictions["predicted"] - frame["thm_ppb"].tail(100)).abs().mean() < 0.1


@pytest.mark.parametrize(
    ("options", "link"),
    [
        ({"likelihood": "gamma"}, "log"),
        ({"link": "log", "prior": "normal"}, "log"),
        ({"likelihood": "normal"}, "identity"),
        ({"link": "identity", "calibration": False}, "identity"),
    ],
)
def test_likelihood_or_link_restricts_the_members_and_each_exports(options, link, tmp_path):
    frame = simulate_eem_frame(40)
    saved = dbp_cv.fit(frame, **AUTO_OPTIONS, **options, draws=200)
    assert saved.summary.chosen["link"] == {link: 1}
    predictions = dbp_cv.predict(saved, frame)
    assert frame["thm_ppb"].is_between(predictions["lower"], predictions["upper"]).mean() > 0.85
    dbp_cv.export(saved, tmp_path / "p.nc", member=2)
    log_likelihood = arviz.from_netcdf(tmp_path / "p.nc").log_likelihood["y"]
    assert log_likelihood.shape == (4, 200, 40)
    # With 8% noise on values near 75, a normal density averages about exp(-3.2).
    assert float(log_likelihood.mean()) == pytest.approx(-3.2, abs=0.5)


@pytest.mark.parametrize(
    "options",
    [{"prior": "horseshoe"}, {"tau_scale": 1}, {"likelihood": "gamma", "link": "identity"}],
)
def test_options_that_need_stan_are_rejected_with_a_remedy(options):
    with pytest.raises(InputError, match=f"takes no --{next(iter(options))[:3]}.*--features top"):
        dbp_cv.fit(simulate_eem_frame(), **AUTO_OPTIONS, **options)
