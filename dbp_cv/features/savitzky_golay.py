"""Savitzky-Golay filters along emission, as sparse matrices."""

from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import FloatArray

# Without it, folds that run concurrently would all miss the cache and build the same filters.
_CACHE_LOCK = Lock()


def supports_filter_window(grid: Grid, window: int) -> bool:
    """Return whether `grid` has wavelengths, and a scan of at least `window` points."""
    return bool(np.isfinite(grid.emission).all()) and max(map(len, grid.emission_scans)) >= window


def get_savitzky_golay_filters(grid: Grid, window: int) -> list[Any]:
    """Return the cached CSR matrices of the smoothed spectrum and its first and second derivative.

    Each has shape (column_count, column_count). The quadratic is fitted to the true wavelengths,
    which instruments space unevenly. A scan that is shorter than `window` maps to zero.
    """
    with _CACHE_LOCK:
        return _build_filters(grid, window)


def apply_filter_by_row(filter_matrix: Any, spectra: FloatArray) -> FloatArray:
    """Return `spectra @ filter_matrix.T`, summed in the order that defines `sg0`, `sg1` and `sg2`.

    The sparse product differs in the last bit. The exponential kernel in model files of format 1
    amplifies that to a relative 1e-8 in predictions, or 1e-4 for a training row.
    """
    filtered = np.zeros_like(spectra)
    output_columns = np.flatnonzero(np.diff(filter_matrix.indptr))
    window_columns = filter_matrix.indices.reshape(len(output_columns), -1)
    weights = filter_matrix.data.reshape(len(output_columns), -1)
    for filtered_row, spectrum in zip(filtered, spectra, strict=True):
        filtered_row[output_columns] = np.einsum("ij,ij->i", spectrum[window_columns], weights)
    return filtered


@lru_cache(6)
def _build_filters(grid: Grid, window: int) -> list[Any]:
    from scipy.sparse import csr_array

    scans = [scan for scan in grid.emission_scans if len(scan) >= window]
    windows_by_scan = []
    for scan in scans:
        # Near the ends of a scan, the window is shifted inwards.
        starts = np.clip(np.arange(len(scan)) - window // 2, 0, len(scan) - window)
        windows_by_scan.append(scan[starts[:, None] + np.arange(window)])
    output_columns = np.concatenate(scans)
    window_columns = np.concatenate(windows_by_scan)

    # Least-squares weights of each window's quadratic, in offsets that are scaled by its width.
    offsets = grid.emission[window_columns] - grid.emission[output_columns, None]
    widths = np.ptp(offsets, axis=1)[:, None]
    scaled_offsets = offsets / widths
    vandermonde = np.stack([np.ones_like(offsets), scaled_offsets, scaled_offsets**2], axis=1)
    coefficient_weights = np.linalg.solve(vandermonde @ vandermonde.mT, vandermonde)

    column_count = len(grid.names)
    row_order = np.argsort(output_columns)
    indices = window_columns[row_order].ravel()
    indptr = window * np.searchsorted(output_columns[row_order], np.arange(column_count + 1))
    filters = []
    for derivative, factorial in enumerate((1, 1, 2)):
        weights = coefficient_weights[:, derivative] * factorial / widths**derivative
        data = weights[row_order].ravel()
        filters.append(csr_array((data, indices, indptr), (column_count, column_count)))
    return filters
