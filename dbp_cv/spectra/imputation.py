"""Missing spectral values that are too wide to interpolate: drop them, or impute them."""

import numpy as np

from dbp_cv.spectra.samples import MIN_TRAINING_ROWS
from dbp_cv.utils.arrays import BoolArray, FloatArray

_MIN_COLUMN_WEIGHT = 1e-9  # Added to every weight, so that columns with no signal count equally.
_MAX_REFERENCE_ROWS = 200  # Bounds the linear system that is solved for each incomplete row.
_RIDGE_PENALTY = 1e-6  # Relative to the Gram matrix's trace. It keeps that matrix invertible.


def select_complete_submatrix(
    spectra: FloatArray, y: FloatArray | None
) -> tuple[BoolArray, BoolArray]:
    """Return a row mask and a column mask that together leave no NaN in `spectra`.

    A greedy search maximizes the row count times the columns' total weight. A column's weight is
    its F statistic against the response `y`, so a narrow band that carries the signal outweighs
    wide ones that do not. Without `y`, the weights are equal.
    """
    row_count, column_count = spectra.shape
    is_missing = np.isnan(spectra)
    missing_counts = is_missing.sum(axis=0)
    if not ((missing_counts > 0) & (missing_counts < row_count)).any():
        return np.ones(row_count, bool), missing_counts == 0
    statistics = np.zeros(column_count) if y is None else _compute_f_statistics(spectra, y)
    weights = statistics + _MIN_COLUMN_WEIGHT

    # Rows are dropped in order of their fraction of the weight of the incomplete columns.
    row_costs = is_missing @ (weights / np.maximum(missing_counts, 1))
    drop_order = np.argsort(-row_costs, kind="stable")
    # A column is complete once the last of its missing rows has been dropped.
    last_missing_rank = row_count - is_missing[drop_order[::-1]].argmax(axis=0)
    required_drops = np.where(missing_counts > 0, last_missing_rank, 0)
    complete_weights = np.bincount(required_drops, weights, row_count + 1).cumsum()
    objective = complete_weights * np.arange(row_count, -1, -1)  # By the count of dropped rows.
    max_drop_count = max(row_count - MIN_TRAINING_ROWS, 0)
    drop_count = int(objective[: max_drop_count + 1].argmax())
    column_mask = required_drops <= drop_count
    return is_missing[:, column_mask].sum(axis=1) == 0, column_mask


def _compute_f_statistics(spectra: FloatArray, y: FloatArray) -> FloatArray:
    """Return the F statistic of `y` on each column, over the rows where that column is known."""
    is_known = ~np.isnan(spectra)
    counts = np.maximum(is_known.sum(axis=0), 1)
    x = np.nan_to_num(spectra - np.nansum(spectra, axis=0) / counts, copy=False)
    y = y - y.mean()
    x_squares = np.einsum("ij,ij->j", x, x)
    y_squares = y**2 @ is_known - (y @ is_known) ** 2 / counts
    denominators = x_squares * y_squares
    r_squared = np.minimum((y @ x) ** 2 / np.where(denominators > 0, denominators, np.inf), 1)
    # The term 1 / len(y) keeps the statistic of a perfect fit finite.
    return (counts - 2).clip(min=0) * r_squared / (1 - r_squared + 1 / len(y))


def impute_spectra(spectra: FloatArray) -> FloatArray:
    """Return `spectra` with NaN imputed from its complete rows or, failing those, column means."""
    is_missing = np.isnan(spectra)
    is_complete = ~is_missing.any(axis=1)
    if is_complete.any():
        return impute_from_reference(spectra, spectra[is_complete][:_MAX_REFERENCE_ROWS])
    column_means = np.nansum(spectra, axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
    return np.where(is_missing, column_means, spectra)


def impute_from_reference(spectra: FloatArray, reference: FloatArray) -> FloatArray:
    """Return `spectra` with each row's NaN imputed from the row's other cells.

    This is a ridge regression on the rows of `reference`, which must have no NaN. No calibration
    model's prediction uses such a value.
    """
    imputed = spectra.copy()
    mean = reference.mean(axis=0)
    centered = reference - mean
    for row in imputed:
        is_missing = np.isnan(row)
        if not is_missing.any():
            continue
        known_columns = centered[:, ~is_missing]
        gram = known_columns @ known_columns.T
        gram += (_RIDGE_PENALTY * gram.trace() or 1) * np.eye(len(gram))
        weights = np.linalg.solve(gram, known_columns @ (row - mean)[~is_missing])
        row[is_missing] = mean[is_missing] + weights @ centered[:, is_missing]
    return imputed
