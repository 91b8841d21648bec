"""Linear interpolation: onto another axis, across missing values, and onto a model's grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray
from dbp_cv.utils.formatting import format_list

_WAVELENGTH_TOLERANCE = 1e-6  # Closer wavelengths differ only by rounding.
_MAX_STEP_RATIO = 1.5  # A local step over the median step. More is a hole in the target axis.
_MAX_SPAN_STEPS = 2.5  # Source points that are more target steps apart are not interpolated.
_MAX_DISTANCE_STEPS = 0.99  # A source point a whole step away is another column's wavelength.


def interpolate_rows(
    values: FloatArray, source_axis: FloatArray, target_axis: FloatArray, tolerance: float
) -> FloatArray:
    """Return a row for each point of `target_axis`, interpolated between the rows of `values`.

    `source_axis` is ascending, and points beyond it are NaN. Points within `tolerance` are equal.
    A NaN or infinite neighbour propagates.
    """
    neighbors = _find_neighbors(source_axis, target_axis, tolerance)
    weights = _compute_weights(source_axis[neighbors], target_axis)
    interpolated = _sum_weighted(values[neighbors], weights[..., None])
    is_below = target_axis < source_axis[0] - tolerance
    is_above = target_axis > source_axis[-1] + tolerance
    interpolated[is_below | is_above] = np.nan
    return interpolated


def interpolate_gaps(
    values: FloatArray,
    gap_mask: BoolArray,
    axis: FloatArray,
    max_cell_count: float = np.inf,
    max_span: float = np.inf,
) -> FloatArray:
    """Return `values` with each run of `gap_mask` in a row interpolated along `axis`.

    A run becomes NaN if it lacks a neighbour, has over `max_cell_count` cells, or has neighbours
    over `max_span` apart on `axis`.
    """
    result = np.where(gap_mask, np.nan, values)
    indices = np.arange(len(axis))
    previous_known = np.maximum.accumulate(np.where(gap_mask, 0, indices), axis=1)
    reversed_indices = np.where(gap_mask, indices[-1], indices)[:, ::-1]
    next_known = np.minimum.accumulate(reversed_indices, axis=1)[:, ::-1]

    gap_rows, gap_columns = np.nonzero(gap_mask)
    neighbors = np.array([previous_known[gap_mask], next_known[gap_mask]])
    is_short = np.ptp(neighbors, axis=0) <= max_cell_count + 1
    is_short &= np.ptp(axis[neighbors], axis=0) <= max_span
    weights = _compute_weights(axis[neighbors], axis[gap_columns])
    interpolated = _sum_weighted(result[gap_rows, neighbors], weights)
    result[gap_mask] = np.where(is_short, interpolated, np.nan)
    return result


@dataclass(frozen=True)
class GridAlignment:
    """Bilinear interpolation from a table's grid onto a model's.

    Each target column is a weighted sum of four source columns, two along each axis.
    """

    source_columns: IntArray  # Shape (4, target_column_count).
    weights: FloatArray  # The same shape.

    @classmethod
    def from_grids(cls, source: Grid, target: Grid, source_name: str) -> Self:
        """Align `source` to `target`, or raise `InputError` if it does not cover `target`."""
        shape = 4, len(target.names)
        source_columns = np.zeros(shape, int)
        weights = np.zeros(shape)
        is_covered = np.zeros(len(target.names), bool)

        source_scans = _index_scans_by_excitation(source)
        target_scans = _index_scans_by_excitation(target)
        if source_scans and target_scans:
            excitation = _Brackets.from_axes(np.array([*source_scans]), np.array([*target_scans]))
            source_scan_list = [*source_scans.values()]
            for scan_index, target_scan in enumerate(target_scans.values()):
                is_covered[target_scan] = excitation.is_covered[scan_index]
                for side in (0, 1):
                    source_scan = source_scan_list[excitation.neighbors[side, scan_index]]
                    emission = _Brackets.from_axes(
                        source.emission[source_scan], target.emission[target_scan]
                    )
                    terms = slice(2 * side, 2 * side + 2)
                    source_columns[terms, target_scan] = source_scan[emission.neighbors]
                    scan_weight = excitation.weights[side, scan_index]
                    weights[terms, target_scan] = emission.weights * scan_weight
                    is_covered[target_scan] &= emission.is_covered

        # Columns that are not named like wavelengths match by name.
        indices_by_name = {name.casefold(): index for index, name in enumerate(source.names)}
        for target_index in np.flatnonzero(np.isnan(target.emission)):
            source_index = indices_by_name.get(target.names[target_index].casefold())
            if source_index is not None:
                source_columns[:, target_index] = source_index
                weights[0, target_index] = 1
                is_covered[target_index] = True

        if not is_covered.all():
            raise InputError(
                f"{source_name} lacks {(~is_covered).sum():,} of the model's {len(is_covered):,} "
                f"wavelengths: {format_list(target.format_ranges(~is_covered))}. "
                "Measure the range that the model was fitted on"
            )
        return cls(source_columns, weights)

    @property
    def interpolated_count(self) -> int:
        """The number of target columns with no exact match in the source."""
        return int((self.weights[0] != 1).sum())

    def is_identity(self, source_column_count: int) -> bool:
        """Return whether the source has exactly the target's columns, in the same order."""
        is_in_order = np.array_equal(self.source_columns[0], np.arange(source_column_count))
        return is_in_order and not self.interpolated_count

    def transform(self, spectra: FloatArray) -> FloatArray:
        """Return `spectra`, whose columns are the source's, on the target grid."""
        if not self.interpolated_count:
            return spectra.take(self.source_columns[0], axis=1)
        terms = (spectra.take(columns, axis=1) for columns in self.source_columns)
        return _sum_weighted(terms, self.weights)


@dataclass(frozen=True)
class _Brackets:
    """The two source points from which each point of a target axis is interpolated."""

    neighbors: IntArray  # Shape (2, target_count): indices into the source axis.
    weights: FloatArray  # The same shape.
    is_covered: BoolArray  # Whether the nearer neighbour is under one target step away.

    @classmethod
    def from_axes(cls, source_axis: FloatArray, target_axis: FloatArray) -> Self:
        """Bracket two ascending axes. A neighbour with no close counterpart is used alone."""
        steps = _compute_local_steps(target_axis)
        neighbors = _find_neighbors(source_axis, target_axis, _WAVELENGTH_TOLERANCE)
        distances = np.abs(source_axis[neighbors] - target_axis)
        nearer_neighbor = np.choose(distances.argmin(axis=0), neighbors)
        is_wide = distances.sum(axis=0) > _MAX_SPAN_STEPS * steps
        neighbors = np.where(is_wide, nearer_neighbor, neighbors)

        min_distances = distances.min(axis=0)
        weights = np.where(
            min_distances > _WAVELENGTH_TOLERANCE,
            _compute_weights(source_axis[neighbors], target_axis),
            [[1], [0]],
        )
        max_distances = np.maximum(_MAX_DISTANCE_STEPS * steps, _WAVELENGTH_TOLERANCE)
        return cls(neighbors, weights, min_distances <= max_distances)


def _index_scans_by_excitation(grid: Grid) -> dict[float, IntArray]:
    """Return the wavelength columns of each emission scan. A 1-D spectrum has the key -1."""
    scans = (scan[np.isfinite(grid.emission[scan])] for scan in grid.emission_scans)
    return {np.nan_to_num(grid.excitation[scan[0]], nan=-1): scan for scan in scans if len(scan)}


def _compute_local_steps(axis: FloatArray) -> FloatArray:
    """Return each point's distance to its nearer neighbour on `axis`, or 0 for a single point."""
    steps = np.diff(axis)
    if not len(steps):
        return np.zeros(len(axis))
    local_steps = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])
    return np.minimum(local_steps, _MAX_STEP_RATIO * np.median(steps))


def _find_neighbors(source_axis: FloatArray, target_axis: FloatArray, tolerance: float) -> IntArray:
    """Return the source indices left and right of each target, of shape (2, target_count).

    The two are equal at a match within `tolerance`, and beyond an end of `source_axis`.
    """
    right = np.searchsorted(source_axis, target_axis - tolerance).clip(max=len(source_axis) - 1)
    left = np.where(source_axis[right] > target_axis + tolerance, np.maximum(right - 1, 0), right)
    return np.array([left, right])


def _compute_weights(neighbor_positions: FloatArray, target_axis: FloatArray) -> FloatArray:
    """Return the weights of the left and right neighbours, of shape (2, target_count).

    Equal neighbours get a half each, because a zero weight on an infinite value gives NaN.
    """
    left, right = neighbor_positions
    span = right - left
    halves = np.full(len(target_axis), 0.5)
    right_weights = np.divide(target_axis - left, span, out=halves, where=span > 0)
    return np.array([1 - right_weights, right_weights])


def _sum_weighted(terms: Iterable[FloatArray], weights: FloatArray) -> FloatArray:
    return reduce(np.add, map(np.multiply, terms, weights, strict=True))
