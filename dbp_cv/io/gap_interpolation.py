"""Interpolation of short runs of missing values in a table's spectra."""

import numpy as np

from dbp_cv.io.table import Table
from dbp_cv.spectra.grid import compute_scatter_lines
from dbp_cv.spectra.interpolation import interpolate_gaps
from dbp_cv.utils.arrays import BoolArray, FloatArray

MAX_GAP_WIDTH = 2  # Cells. A wider gap stays missing.
# In nm, of first- and second-order Rayleigh scatter, and then of the two Raman orders.
SCATTER_HALF_WIDTHS = 15, 15, 10, 10


def interpolate_short_gaps(table: Table) -> FloatArray:
    """Return the spectra of `table` with short interior gaps interpolated.

    Interpolation is linear along emission, and uses only the gap's own row. A gap stays NaN if it
    adjoins a saturated cell, or spans wavelengths for which the table has no columns.
    """
    if not np.isnan(table.spectra).any():
        return table.spectra
    spectra = table.spectra.copy()
    for scan_columns in table.grid.emission_scans:
        values = spectra[:, scan_columns]
        gap_mask = np.isnan(values) & ~table.saturated_mask[:, scan_columns]
        if len(scan_columns) <= 2 or not gap_mask.any():
            continue
        emission = table.grid.emission[scan_columns]
        max_span = 2 * (MAX_GAP_WIDTH + 1) * np.median(np.diff(emission))
        values = interpolate_gaps(values, gap_mask, emission, MAX_GAP_WIDTH, max_span)
        excitation = table.grid.excitation[scan_columns[0]]
        if np.isfinite(excitation):
            _reinterpolate_outside_scatter(values, gap_mask, excitation, emission)
        spectra[:, scan_columns] = values
    return spectra


def _reinterpolate_outside_scatter(
    values: FloatArray, gap_mask: BoolArray, excitation: float, emission: FloatArray
) -> None:
    """Recompute in place the interpolated `values` outside the scatter bands, ignoring scatter.

    `values` and `gap_mask` have shape (row_count, len(emission)).
    """
    scatter_emissions = np.array(compute_scatter_lines(np.array(excitation)))
    distances = np.abs(emission[:, None] - scatter_emissions)
    is_outside_scatter = (distances >= np.array(SCATTER_HALF_WIDTHS)).all(axis=1)
    usable_mask = is_outside_scatter & np.isfinite(values)
    source_mask = usable_mask & ~gap_mask
    target_mask = usable_mask & gap_mask
    for row in np.flatnonzero(source_mask.any(axis=1) & target_mask.any(axis=1)):
        sources, targets = source_mask[row], target_mask[row]
        values[row, targets] = np.interp(emission[targets], emission[sources], values[row, sources])
