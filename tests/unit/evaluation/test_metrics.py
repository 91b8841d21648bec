"""Pointwise scores, error metrics and their bootstrap intervals."""

import numpy as np
import pytest
from scipy import stats

from dbp_cv.evaluation import metrics
from dbp_cv.spectra.samples import Response


def build_uncensored_response(values):
    return Response(np.array(values, float), np.zeros(len(values), bool))


def test_metrics_equal_their_definitions_and_repeats_do_not_narrow_their_intervals():
    rng = np.random.default_rng(0)
    observed = rng.gamma(5, 2, 40)
    response = build_uncensored_response(observed)
    predicted = observed + rng.normal(0.5, 1, (1, 40))
    weights = metrics.draw_bootstrap_weights(np.arange(40), rng)
    estimates = metrics.compute_error_metrics(predicted, response, weights, {})
    errors = (predicted - observed)[0]
    rmse = np.sqrt((errors**2).mean())
    expected = {
        "mean_abs_error": np.abs(errors).mean(),
        "median_abs_error": np.median(np.abs(errors)),
        "rmse": rmse,
        "bias": errors.mean(),
        "r2": 1 - rmse**2 / observed.var(),
        "rpd": observed.std(ddof=1) / rmse,
    }
    assert {name: metric.estimate for name, metric in estimates.items()} == pytest.approx(expected)
    width = estimates["bias"].upper - estimates["bias"].lower
    assert width == pytest.approx(2 * 1.96 * stats.sem(errors), rel=0.12)
    repeated = metrics.compute_error_metrics(predicted.repeat(5, 0), response, weights, {})
    for name, metric in repeated.items():
        assert dict(metric) == pytest.approx(dict(estimates[name]))
    grouped_weights = metrics.draw_bootstrap_weights(np.arange(40) // 4, rng)
    assert (grouped_weights[:, 0] == grouped_weights[:, 3]).all()


def test_crps_matches_the_closed_form_for_a_normal():
    draws = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)[None]
    expected = 0.7 * (2 * stats.norm.cdf(0.7) - 1) + 2 * stats.norm.pdf(0.7) - 1 / np.sqrt(np.pi)
    (crps,) = metrics.compute_crps(draws, build_uncensored_response([0.7]))
    assert crps == pytest.approx(expected, rel=1e-3)
    non_detect = Response(np.array([9.0]), np.array([True]))
    assert metrics.compute_crps(draws, non_detect)[0] == pytest.approx(0)


def test_non_detects_are_scored_as_left_censored():
    response = Response(np.array([1.0, 1.0, 5.0, 3.0]), np.array([True, True, True, False]))
    assert response.compute_errors(np.array([0.2, 1.5, 4.0, 2.0])).tolist() == [0, 0.5, 0, -1]
    lower, upper = np.array([0.1, 1.2, 1, 1]), np.array([0.3, 2, 2, 2])
    assert metrics.compute_interval_coverage(lower, upper, response).tolist() == [1, 0, 1, 0]
    counts, brier_scores = metrics.score_exceedance(np.array([[0.1, 0.9, 0.9, 0.2]]), response, 2)
    np.testing.assert_allclose(brier_scores, [[0.01, 0.81, np.nan, 0.64]])
    decided = {"hits": 0, "misses": 1, "false_alarms": 1, "correct_rejections": 1}
    assert dict(counts) == decided | {"undecided": 0, "limit": 2}


def test_missing_exceedance_probability_is_undecided():
    probabilities = np.array([[np.nan, np.nan, 0.9]])
    counts, _ = metrics.score_exceedance(probabilities, build_uncensored_response([9, 1, 9]), 5)
    assert {name: count for name, count in counts if count} == {
        "limit": 5,
        "hits": 1,
        "undecided": 2,
    }
