"""Outliers: gross errors, which are dropped, and milder ones, whose influence is bounded.

One criterion defines a gross error, for a lab result and for the magnitude of a spectrum: the
value is off by more than `GROSS_FACTOR`, after allowing for the spread of the other rows. Trimming
protects that spread from the outliers, as in least trimmed squares (Rousseeuw 1984).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbp_cv.features.covariate_encoding import has_rows_for_covariates
from dbp_cv.models.gp_search import select_or_run_linear_trials
from dbp_cv.models.model_averaging import WeightedTrials, build_ensemble
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.models.search_context import SearchContext
from dbp_cv.spectra.samples import Response, Samples
from dbp_cv.utils.arrays import BoolArray, FloatArray, find_nearest_rows

GROSS_FACTOR = np.sqrt(10)  # Halfway, on a log scale, between agreement and a factor of 10.
MIN_ROW_COUNT = 12  # With fewer rows, or fewer measured results, the others are no reference.
TRIM_FRACTION = 0.1  # A larger fraction of unusual rows is a second population, not outliers.
MIN_TRIM_COUNT = 3  # Lets a small table have several outliers too.
FENCE_MULTIPLIER = 1.5  # Takes a normal's 90th percentile to about its 97.5th.
WINSOR_TAIL_PROBABILITY = 0.005  # On each side, so results in the 99% interval are unchanged.
_UNBOUNDED = PredictionBounds(np.inf, -np.inf, np.inf)


class GrossErrors(NamedTuple):
    """Disjoint masks of the rows that are gross errors."""

    spectral_outliers: BoolArray  # The spectrum is wrong.
    response_outliers: BoolArray  # The result contradicts the spectrum; either may be wrong.


def find_gross_errors(training: Samples) -> GrossErrors:
    """Return the gross errors among the rows of `training`."""
    spectrum_mask = find_spectral_outliers(training.inputs.spectra, training.response)
    outlier_mask = spectrum_mask.copy()
    trim_count = _get_trim_count(len(training))
    while outlier_mask.sum() < trim_count:  # The largest error can mask a smaller one.
        result_mask = _find_gross_results(training.select_rows(~outlier_mask))
        if not result_mask.any():
            break
        outlier_mask[~outlier_mask] = result_mask
    return GrossErrors(spectrum_mask, outlier_mask & ~spectrum_mask)


def is_gross_error(
    response: Response, predicted: FloatArray, error_bound: FloatArray | float
) -> BoolArray:
    """Return where a result and its prediction differ by a factor of over `GROSS_FACTOR`.

    Any ratio is possible near zero, so the error must also be that factor times `error_bound`.
    A high result may be a real exceedance, so it is compared with `predicted` + `error_bound`.
    """
    result = response.impute_non_detects(predicted) * np.copysign(1, predicted)
    expected = np.abs(predicted)
    too_high = result > GROSS_FACTOR * (expected + error_bound)
    too_low = result < expected / GROSS_FACTOR
    exceeds_bound = np.abs(response.compute_errors(predicted)) > GROSS_FACTOR * error_bound
    return (too_high | too_low) & exceeds_bound


def find_spectral_outliers(spectra: FloatArray, response: Response | None = None) -> BoolArray:
    """Return a mask of the spectra whose norm or nearest-neighbor distance is a gross outlier.

    By Beer's law an extreme result in `response` explains a spectrum that is as extreme.
    """
    if len(spectra) < MIN_ROW_COUNT:
        return np.zeros(len(spectra), bool)
    results = (
        np.ones(len(spectra))
        if response is None or response.is_missing
        else response.imputed_values
    )
    norms = np.linalg.norm(spectra, axis=1)
    centered = spectra - np.median(spectra, axis=0)
    distances = np.linalg.norm(centered, axis=1)
    neighbor_distances = np.sqrt(find_nearest_rows(centered, centered, skip_diagonal=True)[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return (
            (norms > _compute_fences(norms, np.abs(results)))
            | (1 / norms > _compute_fences(1 / norms, 1 / np.abs(results)))
            | (neighbor_distances > _compute_fences(distances, abs(results - np.median(results))))
        )


def find_corroborated(
    samples: Samples, predicted: FloatArray, pooled_predictions: FloatArray
) -> BoolArray:
    """Return where similar rows explain a result that a calibration without them does not.

    `predicted` is by that calibration. `pooled_predictions` are out-of-fold, with every other row
    in training. Scans at one wrong gain explain each other too, so an ordinary shape does not count
    if its norm is extreme in the direction of the error.
    """
    spectra = samples.inputs.spectra
    response = samples.response
    norms = np.linalg.norm(spectra, axis=1)
    shapes = spectra / np.where(norms, norms, 1)[:, None]
    distances = np.linalg.norm(shapes - np.median(shapes, axis=0), axis=1)
    has_ordinary_shape = distances <= FENCE_MULTIPLIER * _get_trimmed_maximum(distances)
    has_extreme_norm = np.where(
        response.compute_errors(predicted) > 0,
        norms > _get_trimmed_maximum(norms),
        -norms > _get_trimmed_maximum(-norms),
    )
    is_explained = np.abs(response.compute_errors(pooled_predictions)) < np.abs(
        pooled_predictions - predicted
    )
    return is_explained & ~(has_ordinary_shape & has_extreme_norm)


def winsorize_results(training: Samples, predicted: FloatArray, distances: FloatArray) -> Samples:
    """Clip each result to the interval of its out-of-fold prediction in `predicted`.

    These are Huber's (1981) pseudo-observations, which bound a row's influence as a weight does.
    `distances` has each row's Hotelling's T² and Q residual, divided by their limits.
    """
    response = training.response
    residual_model = ResidualModel.from_samples(training, predicted, distances)
    predictive = residual_model.build_distribution(predicted, distances)
    lower = predictive.compute_quantile(WINSOR_TAIL_PROBABILITY)
    upper = predictive.compute_quantile(1 - WINSOR_TAIL_PROBABILITY)
    is_testable = training.inputs.testable_mask & ~response.censored
    values = np.where(is_testable, np.clip(response.values, lower, upper), response.values)
    return replace(training, response=Response(values, response.censored))


def _find_gross_results(samples: Samples) -> BoolArray:
    """Return a mask of the gross results, against a linear fit without the largest residuals."""
    response = samples.response
    empty_mask = np.zeros(len(samples), bool)
    if (~response.censored).sum() < MIN_ROW_COUNT or not _has_variation(samples):
        return empty_mask
    pooled_predictions = predict_out_of_fold(samples, empty_mask)
    residuals = np.abs(response.compute_errors(pooled_predictions))
    trimmed_mask = residuals > _get_trimmed_maximum(residuals[~response.censored])
    if not _has_variation(samples.select_rows(~trimmed_mask)):
        return empty_mask
    predicted = predict_out_of_fold(samples, trimmed_mask)
    residuals = np.abs(response.compute_errors(predicted))
    gross_mask = is_gross_error(
        response, predicted, _get_trimmed_maximum(residuals[~response.censored])
    )
    gross_mask &= samples.inputs.testable_mask
    return (
        gross_mask & ~find_corroborated(samples, predicted, pooled_predictions)
        if gross_mask.any()
        else gross_mask
    )


def _get_trim_count(row_count: int) -> int:
    return max(int(TRIM_FRACTION * row_count), MIN_TRIM_COUNT)


def _get_trimmed_maximum(values: FloatArray) -> float:
    """Return the maximum of `values` after the largest have been trimmed."""
    return float(np.sort(values)[-1 - _get_trim_count(len(values))])


def _compute_fences(magnitudes: FloatArray, results: FloatArray) -> FloatArray:
    """Return for each row the magnitude above which it is gross, given the size of its result."""
    median = np.median(magnitudes)
    fence = median * (_get_trimmed_maximum(magnitudes) / median) ** FENCE_MULTIPLIER
    return GROSS_FACTOR * fence * np.fmax(results / _get_trimmed_maximum(results), 1)


def _has_variation(samples: Samples) -> bool:
    spectra = samples.inputs.spectra
    return bool(np.ptp(samples.response.imputed_values) > 0 and (spectra != spectra[0]).any())


def predict_out_of_fold(samples: Samples, omitted_mask: BoolArray) -> FloatArray:
    """Predict each row by a linear calibration on the other groups, excluding `omitted_mask`."""
    training = samples.select_rows(~omitted_mask)
    variables = training.inputs.variables
    if not has_rows_for_covariates(variables, len(training)):
        variables = {}
    context = SearchContext.from_samples(training, variables, _UNBOUNDED, ["identity"])
    linear_trials = WeightedTrials.from_trials(
        select_or_run_linear_trials(context, "none"), training
    )
    predicted = np.empty(len(samples))
    predicted[~omitted_mask] = linear_trials.out_of_fold_predictions
    if omitted_mask.any():
        ensemble = build_ensemble(context, None, linear_trials, 0, ())
        members = ensemble.predict_members(samples.inputs.select_rows(omitted_mask))
        predicted[omitted_mask] = members.compute_mean(linear=True)
    return predicted
