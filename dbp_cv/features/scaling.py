"""Column selection, centering and scaling, and column statistics within subsets of the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray

# A centered sum of squares below this fraction of the uncentered one is rounding error.
_CONSTANT_COLUMN_TOLERANCE = 1e-12


def to_slice_if_contiguous(indices: IntArray) -> IntArray | slice:
    """Return `indices` as a slice if they are consecutive, since slicing copies nothing."""
    is_contiguous = len(indices) and (np.diff(indices) == 1).all()
    return slice(indices[0], indices[-1] + 1) if is_contiguous else indices


def center_columns(x: FloatArray, column_indices: IntArray, center: FloatArray) -> FloatArray:
    """Return `x[:, column_indices] - center` as a new row-major array."""
    if isinstance(column_slice := to_slice_if_contiguous(column_indices), slice):
        return np.subtract(x[:, column_slice], center, order="C")
    centered = x.take(column_indices, axis=1)
    centered -= center
    return centered


def compute_subset_moments(
    centered: FloatArray, subset_masks: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean, and its sum of squares about that mean, in each subset of rows.

    `subset_masks` has shape (subset_count, row_count), and both results have shape
    (subset_count, column_count). The sum of squares of a constant column is NaN.
    """
    indicators = subset_masks.astype(float)
    row_counts = indicators.sum(axis=1, keepdims=True)
    means = indicators @ centered / row_counts
    raw_sums_of_squares = indicators @ (centered * centered)
    sums_of_squares = raw_sums_of_squares - row_counts * means**2
    sums_of_squares[sums_of_squares <= _CONSTANT_COLUMN_TOLERANCE * raw_sums_of_squares] = np.nan
    return means, sums_of_squares


def compute_subset_correlations(
    x: FloatArray, y: FloatArray, subset_masks: BoolArray
) -> FloatArray:
    """Return the Pearson correlation of each column of `x` with `y`, in each subset of rows.

    `y` has shape (..., row_count), and the result has shape (..., subset_count, column_count).
    It is NaN for a constant column.
    """
    x = x - x.mean(axis=0)
    _, x_sums_of_squares = compute_subset_moments(x, subset_masks)
    y_means = y @ subset_masks.T / subset_masks.sum(axis=1)
    y = subset_masks * (y[..., None, :] - y_means[..., None])
    y_sums_of_squares = (y**2).sum(axis=-1, keepdims=True)
    return y @ x / np.sqrt(x_sums_of_squares * np.where(y_sums_of_squares, y_sums_of_squares, 1))


@dataclass(frozen=True)
class Scaler:
    """The indices of selected columns, with each one's training center and scale."""

    columns: IntArray
    center: FloatArray
    scale: FloatArray

    @classmethod
    def fit(cls, x: FloatArray, columns: IntArray | None = None, power: float = 1) -> Self:
        """Return a scaler for `columns` of `x`, which default to all that are not constant.

        It divides by the SD to `power`: 1 is autoscaling, 0.5 is Pareto scaling and 0 only centers.
        """
        if columns is None:
            columns = np.flatnonzero((x != x[0]).any(axis=0))
        selected = x.take(columns, axis=1)
        return cls(columns, selected.mean(axis=0), selected.std(axis=0, ddof=1) ** power)

    def transform(self, x: FloatArray) -> FloatArray:
        """Return the selected columns of `x`, centered and scaled."""
        scaled = center_columns(x, self.columns, self.center)
        scaled /= self.scale
        return scaled
