"""Pointwise scores of predictions, and error metrics with bootstrap intervals."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.evaluation.score_records import (
    Estimate,
    ExceedanceCounts,
    LargestError,
    MetricEstimates,
    Performance,
)
from dbp_cv.models.calibration_model import INTERVAL_SUFFIXES, CalibrationPrediction
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import FloatArray, IntArray
from dbp_cv.utils.column_types import ColumnsByName

# The number of samples that a summary lists under `worst`.
LARGEST_ERROR_COUNT = 5
# Leaves 25 resamples beyond each end of a 95% percentile interval.
BOOTSTRAP_RESAMPLE_COUNT = 1000
# Resamples per block of the weighted medians; bounds their memory.
_MEDIAN_BLOCK_SIZE = 100
# A resample's variance below this fraction of the observed variance is rounding error.
_MIN_VARIANCE_RATIO = 1e-12


class PredictionDraws(NamedTuple):
    """The columns of prediction_draws.parquet, each of shape (sample_count, draw_count)."""

    mu: FloatArray  # The sample's mean.
    y_rep: FloatArray  # A simulated measurement.
    log_lik: FloatArray  # The log likelihood of the observed response.


def compute_crps(sorted_draws: FloatArray, response: Response) -> FloatArray:
    """Return each sample's continuous ranked probability score.

    `sorted_draws` has shape (sample_count, draw_count), ascending within a row. A non-detect's
    draws are censored at its detection limit, as the lab's result is.
    """
    observed = response.values[:, None]
    draws = np.where(response.censored[:, None], np.maximum(sorted_draws, observed), sorted_draws)
    draw_count = draws.shape[1]
    rank_weights = 2 * np.arange(draw_count) - draw_count + 1
    half_mean_difference = draws @ rank_weights / draw_count**2
    return np.abs(draws - observed).mean(axis=1) - half_mean_difference


def compute_interval_coverage(
    lower: FloatArray, upper: FloatArray, response: Response
) -> FloatArray:
    """Return 1 where an interval contains the response, and 0 elsewhere.

    A non-detect is covered if the interval reaches down to its detection limit.
    """
    is_covered = (lower <= response.values) & (response.censored | (response.values <= upper))
    return is_covered.astype(float)


def draw_bootstrap_weights(group_indices: IntArray, rng: np.random.Generator) -> FloatArray:
    """Return sample weights of shape (1 + BOOTSTRAP_RESAMPLE_COUNT, sample_count).

    Row 0 is the observed data, all ones. Each other row is a bootstrap resample of whole groups.
    """
    group_count = group_indices.max() + 1
    probabilities = np.full(group_count, 1 / group_count)
    group_weights = rng.multinomial(group_count, probabilities, BOOTSTRAP_RESAMPLE_COUNT)
    return np.vstack([np.ones(group_count), group_weights])[:, group_indices]


def compute_error_metrics(
    predicted: FloatArray,
    response: Response,
    bootstrap_weights: FloatArray,
    pointwise_scores: Mapping[str, FloatArray],
) -> MetricEstimates:
    """Return the error metrics, and the mean of each of `pointwise_scores`, ignoring NaN.

    `predicted` and the scores have shape (repeat_count, sample_count). A resampled sample keeps
    all its repeats.
    """

    def compute_means(values: FloatArray) -> FloatArray:
        totals = bootstrap_weights @ np.nansum(values, axis=0)
        return totals / (bootstrap_weights @ (~np.isnan(values)).sum(axis=0))

    errors = response.compute_errors(predicted)
    sample_count = errors.shape[1]
    centered = response.imputed_values[None] - response.imputed_values.mean()
    with np.errstate(all="ignore"):
        mean_squared_error = compute_means(errors**2)
        variance = compute_means(centered**2) - compute_means(centered) ** 2
        variance[variance <= _MIN_VARIANCE_RATIO * variance[0]] = np.nan
        unbiased_variance = variance * sample_count / max(sample_count - 1, 1)
        resampled_metrics = {
            "mean_abs_error": compute_means(np.abs(errors)),
            "median_abs_error": _compute_weighted_medians(np.abs(errors), bootstrap_weights),
            "rmse": np.sqrt(mean_squared_error),
            "bias": compute_means(errors),
            "r2": 1 - mean_squared_error / variance,
            "rpd": np.sqrt(unbiased_variance / mean_squared_error),
            **{name: compute_means(scores) for name, scores in pointwise_scores.items()},
        }
    return _build_bootstrap_estimates(resampled_metrics)


def compute_nir_metrics(
    predicted: FloatArray, response: Response, bootstrap_weights: FloatArray
) -> MetricEstimates:
    """Return RMSEP, SEP and slope, as NIR labs report them.

    `predicted` has shape (sample_count,). The slope is that of the lab's results regressed on the
    predictions.
    """
    weights = bootstrap_weights / bootstrap_weights.sum(axis=1, keepdims=True)
    sample_count = len(predicted)
    errors = response.compute_errors(predicted)
    centered = predicted - predicted.mean()
    with np.errstate(all="ignore"):
        bias = weights @ errors
        mean_squared_error = weights @ errors**2
        error_variance = (mean_squared_error - bias**2).clip(min=0)
        prediction_variance = weights @ centered**2 - (weights @ centered) ** 2
        is_constant = prediction_variance <= _MIN_VARIANCE_RATIO * prediction_variance[0]
        prediction_variance[is_constant] = np.nan
        covariance = weights @ (centered * errors) - (weights @ centered) * bias
        resampled_metrics = {
            "rmsep": np.sqrt(mean_squared_error),
            "sep": np.sqrt(error_variance * sample_count / np.float64(sample_count - 1)),
            "slope": 1 - covariance / prediction_variance,
        }
    return _build_bootstrap_estimates(resampled_metrics)


def _build_bootstrap_estimates(resampled_metrics: Mapping[str, FloatArray]) -> MetricEstimates:
    """Build each metric's estimate from its observed value (index 0) and its resampled values."""
    return {
        name: build_percentile_estimate(values[0], values[1:])
        for name, values in resampled_metrics.items()
    }


def compute_per_draw_errors(mean_draws: FloatArray, response: Response) -> dict[str, FloatArray]:
    """Return each error metric over all samples, separately for each draw.

    `mean_draws` has shape (sample_count, draw_count), and each metric (draw_count,).
    """
    abs_errors = np.abs(response.compute_errors(mean_draws.T))
    return {
        "median_abs_error": np.median(abs_errors, axis=1),
        "mean_abs_error": abs_errors.mean(axis=1),
        "rmse": np.sqrt((abs_errors**2).mean(axis=1)),
    }


def build_percentile_estimate(estimate: float, draws: FloatArray) -> Estimate:
    """Return `estimate` with the central 95% interval of the finite `draws`; NaN if undefined."""
    finite_draws = draws[np.isfinite(draws)]
    lower = upper = np.nan
    if len(finite_draws):
        lower, upper = np.quantile(finite_draws, [0.025, 0.975])
    estimate = estimate if np.isfinite(estimate) else np.nan
    return Estimate(estimate=estimate, lower=lower, upper=upper)


def _compute_weighted_medians(values: FloatArray, sample_weights: FloatArray) -> FloatArray:
    """Return the median of `values` (repeats by samples) under each row of `sample_weights`."""
    order = np.argsort(values, axis=None)
    sorted_values = values.ravel()[order]
    sample_indices = order % values.shape[1]
    medians = []
    for start in range(0, len(sample_weights), _MEDIAN_BLOCK_SIZE):
        block = sample_weights[start : start + _MEDIAN_BLOCK_SIZE, sample_indices]
        cumulative_weights = block.cumsum(axis=1)
        half_weight = cumulative_weights[:, -1:] / 2
        lower_median = sorted_values[(cumulative_weights < half_weight).sum(axis=1)]
        upper_median = sorted_values[(cumulative_weights <= half_weight).sum(axis=1)]
        medians.append((lower_median + upper_median) / 2)
    return np.concatenate(medians)


def score_exceedance(
    probabilities: FloatArray, response: Response, limit: float
) -> tuple[ExceedanceCounts, FloatArray]:
    """Return the confusion counts, averaged over repeats, and each prediction's Brier score.

    `probabilities` of exceeding `limit` have shape (repeat_count, sample_count). One above 0.5 is
    an alarm, and NaN is undecided. A non-detect with a detection limit above `limit` is excluded.
    """
    is_above = response.values > limit
    outcome = np.where(response.censored & is_above, np.nan, is_above)
    is_alarm = probabilities > 0.5
    is_no_alarm = probabilities <= 0.5
    masks = {
        "hits": is_alarm & (outcome == 1),
        "misses": is_no_alarm & (outcome == 1),
        "false_alarms": is_alarm & (outcome == 0),
        "correct_rejections": is_no_alarm & (outcome == 0),
        "undecided": np.isnan(probabilities) & ~np.isnan(outcome),
    }
    counts = {name: mask.sum() / len(probabilities) for name, mask in masks.items()}
    return ExceedanceCounts(limit=limit, **counts), (probabilities - outcome) ** 2


def score_pointwise(
    prediction: CalibrationPrediction, response: Response, rng: np.random.Generator
) -> tuple[ColumnsByName, PredictionDraws]:
    """Return the columns of predictions.parquet that describe `prediction`, and its draws."""
    distribution = prediction.predictive
    log_likelihood = distribution.compute_log_likelihood(response)
    columns = {
        "observed": response.values,
        "censored": response.censored,
        **prediction.columns,
        "crps": compute_crps(distribution.sorted_measurements, response),
        "log_density": logsumexp(log_likelihood, axis=1) - np.log(log_likelihood.shape[1]),
    }
    measurements = distribution.draw_measurements(rng)
    return columns, PredictionDraws(prediction.mean_draws, measurements, log_likelihood)


def summarize_performance(
    predictions: PredictionTable, bootstrap_weights: FloatArray, limit: float | None
) -> Performance:
    """Return the metrics and the notable rows. With a `limit`, also score its exceedance."""
    response = predictions.response
    pointwise_scores = {name: predictions.get_matrix(name) for name in ("crps", "log_density")}
    for level, suffix in INTERVAL_SUFFIXES.items():
        lower = predictions.get_matrix(f"lower{suffix}")
        upper = predictions.get_matrix(f"upper{suffix}")
        pointwise_scores[f"coverage_{level}"] = compute_interval_coverage(lower, upper, response)
        pointwise_scores[f"width_{level}"] = np.where(np.isinf(upper), np.nan, upper - lower)
    exceedance = None
    if limit is not None:
        probabilities = predictions.get_matrix("p_exceed")
        exceedance, pointwise_scores["brier"] = score_exceedance(probabilities, response, limit)
    predicted = predictions.get_matrix("predicted")
    samples = predictions.average_repeats()
    by_error = samples.sort("abs_error", descending=True, maintain_order=True)
    return Performance(
        scores=compute_error_metrics(predicted, response, bootstrap_weights, pointwise_scores),
        exceedance=exceedance,
        held_out=len(samples),
        worst=[LargestError(**row) for row in by_error.head(LARGEST_ERROR_COUNT).to_dicts()],
        out_of_domain_rows=samples.filter(in_domain=False)["row"].to_list(),
        over_range_rows=samples.filter("over_range")["row"].to_list(),
    )
