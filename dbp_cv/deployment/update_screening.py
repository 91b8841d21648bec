"""Screening of the new results of an update for gross errors and for a change of unit."""

from dataclasses import replace

import numpy as np

from dbp_cv.datasets.dataset import MAX_DATASET_ROWS
from dbp_cv.errors import InputError
from dbp_cv.models.outliers import (
    GROSS_FACTOR,
    TRIM_FRACTION,
    find_corroborated,
    find_spectral_outliers,
    is_gross_error,
    predict_out_of_fold,
)
from dbp_cv.spectra.imputation import impute_spectra
from dbp_cv.spectra.samples import Response, Samples, concatenate_samples
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.arrays import BoolArray, FloatArray


def check_response_unit(saved: SavedModel, samples: Samples, predicted: FloatArray) -> None:
    """Raise InputError if the median result, or half of the results, are gross errors.

    A constant offset from another instrument is no change of unit.
    """
    is_measured = ~samples.response.censored
    samples = samples.select_rows(is_measured)
    predicted = predicted[is_measured]
    if not len(samples):
        return
    results = samples.response.values
    error_bounds = _compute_error_bounds(saved, predicted)
    gross_mask = is_gross_error(samples.response, predicted, error_bounds)
    gross_mask |= _is_far_below_range(saved, samples.response, predicted)
    median_result = Response(np.median(results, keepdims=True), np.zeros(1, bool))
    median_bound = np.median(error_bounds) / np.sqrt(samples.group_ids.max() + 1)
    if is_gross_error(median_result, np.median(predicted, keepdims=True), median_bound)[0]:
        gross_mask[:] = True
    if 2 * gross_mask.sum() < len(gross_mask):
        return

    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.median(results[gross_mask]) / np.median(predicted[gross_mask])
        is_additive = (results - predicted).std() < (results - ratio * predicted).std()
    distances, _ = saved.model.domain.measure_spectra(samples.inputs.spectra)
    if is_additive and is_majority_outside_domain(distances):
        return
    unit = saved.summary.unit or f"the unit of its calibration's {saved.summary.response!r}"
    raise InputError(
        f"{gross_mask.sum()} of the {len(gross_mask)} new results are about {ratio:.2g} times the "
        "model's predictions, which looks like a change of unit. Give the results in "
        f"{unit}, and the spectra in the calibration's unit and dilution. If they already "
        "are, fit a new model"
    )


def is_majority_outside_domain(distances: FloatArray) -> bool:
    """Return whether over half of the rows exceed the limit of Hotelling's T² or the Q residual.

    `distances` has both, divided by their limits, with shape (row_count, 2).
    """
    return bool(2 * (distances > 1).any(axis=1).sum() > len(distances))


def find_gross_rows(saved: SavedModel, samples: Samples, predicted: FloatArray) -> BoolArray:
    """Return a mask of the gross errors in one period, whose predictions may share a bias."""
    response = samples.response
    residuals = -response.compute_errors(predicted)
    bias = np.median(residuals)
    median_deviation = np.median(np.abs(residuals - bias))
    error_bounds = np.maximum(_compute_error_bounds(saved, predicted), median_deviation)
    gross_mask = is_gross_error(response, predicted, error_bounds)
    gross_mask &= is_gross_error(response, predicted + bias, error_bounds)
    gross_mask |= _is_far_below_range(saved, response, predicted + bias)

    spectra = impute_spectra(samples.inputs.spectra)
    history = saved.history
    row_count = len(saved.rows) + len(samples)
    if gross_mask.any() and history and history.is_complete and row_count <= MAX_DATASET_ROWS:
        imputed = replace(samples, inputs=samples.inputs.replace_spectra(spectra))
        pooled = concatenate_samples(history.training_samples, imputed)
        pooled_predictions = predict_out_of_fold(pooled, np.zeros(len(pooled), bool))
        expected = np.r_[pooled_predictions[: -len(samples)], predicted]
        gross_mask &= ~find_corroborated(pooled, expected, pooled_predictions)[-len(samples) :]
    return gross_mask | find_spectral_outliers(spectra, response)


def _compute_error_bounds(saved: SavedModel, predicted: FloatArray) -> FloatArray:
    """Return the absolute errors that `TRIM_FRACTION` of correct results exceed, as in a fit."""
    zero_distances = np.zeros((len(predicted), 2))
    predictive = saved.model.get_residual_model().build_distribution(predicted, zero_distances)
    return predictive.compute_quantile(1 - TRIM_FRACTION / 2) - predicted


def _is_far_below_range(saved: SavedModel, response: Response, predicted: FloatArray) -> BoolArray:
    """Return where a result is under a tenth of the training minimum, and its prediction is above.

    A low result's error is at most its prediction, so for a noisy model it never looks gross.
    """
    min_response = saved.response.imputed_values.min()
    is_low = (response.values > 0) & (response.values < min_response / GROSS_FACTOR**2)
    return is_low & ~response.censored & (predicted > min_response)
