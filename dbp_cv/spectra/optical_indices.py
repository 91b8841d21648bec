"""The peaks and indices of an EEM or an absorbance spectrum. docs/optics.md cites each one.

An index is NaN if it needs a wavelength that was not measured. Wavelengths are in nm.
"""

import numpy as np

from dbp_cv.spectra.eem import compute_fluorescence_mask
from dbp_cv.spectra.grid import EemGrid, Grid
from dbp_cv.spectra.interpolation import interpolate_rows
from dbp_cv.utils.arrays import BoolArray, FloatArray

UV_VISIBLE_RANGE_NM = (150, 1100)  # An axis that extends beyond this is no absorbance scan in nm.
_MAX_INTERPOLATION_STEP_NM = 20  # Nothing is interpolated between wavelengths further apart.
_MIN_SLOPE_POINT_COUNT = 3  # A spectral slope is not fitted to fewer wavelengths.
_WAVELENGTH_TOLERANCE_NM = 1e-6  # Wavelengths that are closer are equal.

# Coble (1996): each peak's excitation, and the emission range over which its maximum is taken.
_COBLE_PEAKS = {
    "b": (275, 310, 310),
    "t": (275, 340, 340),
    "a": (260, 380, 460),
    "m": (312, 380, 420),
    "c": (350, 420, 480),
}
# The excitation and emission ranges of fluorescence regional integration (FRI; Chen et al. 2003).
# A region is truncated where the EEM ends.
_FRI_REGIONS = (
    ((200, 250), (280, 330)),
    ((200, 250), (330, 380)),
    ((200, 250), (380, 550)),
    ((250, 400), (280, 380)),
    ((250, 400), (380, 550)),
)


def compute_optical_indices(
    spectra: FloatArray, grid: Grid, measured_columns: BoolArray
) -> dict[str, FloatArray]:
    """Return each index of `spectra` by name, with shape (sample_count,).

    The result is empty unless `grid` is that of an EEM or a UV-visible scan. Columns outside the
    mask `measured_columns` count as missing.
    """
    if grid.eem_grid:
        return _compute_eem_indices(spectra, grid.eem_grid, measured_columns)
    wavelengths = grid.emission
    min_wavelength, max_wavelength = UV_VISIBLE_RANGE_NM
    if (
        np.isnan(grid.excitation).all()
        and min_wavelength <= wavelengths.min() <= wavelengths.max() <= max_wavelength
    ):
        (scan,) = grid.emission_scans
        absorbance = np.where(measured_columns, spectra, np.nan).T[scan]
        return _compute_absorbance_indices(absorbance, wavelengths[scan])
    return {}


def _interpolate_nearby(
    values: FloatArray, source_axis: FloatArray, target_axis: FloatArray
) -> FloatArray:
    """Interpolate the rows of `values` onto `target_axis`, with NaN inside too wide a step."""
    interpolated = interpolate_rows(values, source_axis, target_axis, _WAVELENGTH_TOLERANCE_NM)
    upper_indices = np.searchsorted(source_axis, target_axis - _WAVELENGTH_TOLERANCE_NM)
    upper_indices = upper_indices.clip(1, len(source_axis) - 1)
    neighbors = source_axis[[upper_indices - 1, upper_indices]]
    is_between = np.abs(neighbors - target_axis).min(axis=0) > _WAVELENGTH_TOLERANCE_NM
    is_wide_step = neighbors[1] - neighbors[0] > _MAX_INTERPOLATION_STEP_NM
    interpolated[is_between & is_wide_step] = np.nan
    return interpolated


def _compute_ratio(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Return the ratio, or NaN where `numerator` is negative or `denominator` is not positive."""
    return numerator / np.where((denominator > 0) & (numerator >= 0), denominator, np.nan)


def _compute_eem_indices(
    spectra: FloatArray, eem_grid: EemGrid, measured_columns: BoolArray
) -> dict[str, FloatArray]:
    """Return the Coble peaks, the fluorescence, humification and biological indices, and FRI."""

    def interpolate_scan(excitation: float, min_emission: float, max_emission: float) -> FloatArray:
        """Return the intensities in steps of 1 nm, of shape (emission_count, sample_count)."""
        upper_index = max(int(np.searchsorted(eem_grid.excitation[:-1], excitation)), 1)
        neighbors = slice(upper_index - 1, upper_index + 1)
        emissions = np.arange(min_emission, max_emission + 1.0)
        scans = []
        for column_indices in eem_grid.column_indices[neighbors]:
            has_column = column_indices >= 0
            columns = column_indices[has_column]
            values = np.where(measured_columns[columns], spectra[:, columns], np.nan)
            scan = _interpolate_nearby(values.T, eem_grid.emission[has_column], emissions)
            scans.append(scan.ravel())
        intensities = _interpolate_nearby(
            np.array(scans), eem_grid.excitation[neighbors], np.array([excitation])
        )
        return intensities.reshape(len(emissions), -1)

    def compute_emission_ratio(
        excitation: float, numerator_emission: float, denominator_emission: float
    ) -> FloatArray:
        (numerator,) = interpolate_scan(excitation, numerator_emission, numerator_emission)
        (denominator,) = interpolate_scan(excitation, denominator_emission, denominator_emission)
        return _compute_ratio(numerator, denominator)

    peaks = {
        f"peak_{name}": interpolate_scan(*wavelengths).max(axis=0)
        for name, wavelengths in _COBLE_PEAKS.items()
    }
    long_wave_sum = interpolate_scan(254, 435, 480).sum(axis=0)
    short_wave_sum = interpolate_scan(254, 300, 345).sum(axis=0)
    return {
        **peaks,
        "fi": compute_emission_ratio(370, 450, 500),
        "fi_470_520": compute_emission_ratio(370, 470, 520),
        "hix": _compute_ratio(long_wave_sum, short_wave_sum),
        "hix_ohno": _compute_ratio(long_wave_sum, long_wave_sum + short_wave_sum),
        "bix": compute_emission_ratio(310, 380, 430),
        **_integrate_regions(spectra, eem_grid, measured_columns),
    }


def _integrate_regions(
    spectra: FloatArray, eem_grid: EemGrid, measured_columns: BoolArray
) -> dict[str, FloatArray]:
    """Return each FRI region's mean intensity clear of scatter, and its percentage of their sum."""
    usable_cells = compute_fluorescence_mask(eem_grid) & measured_columns[eem_grid.column_indices]
    means = []
    for excitation_range, emission_range in _FRI_REGIONS:
        excitation_widths = _compute_cell_widths(eem_grid.excitation, *excitation_range)
        emission_widths = _compute_cell_widths(eem_grid.emission, *emission_range)
        areas = np.outer(excitation_widths, emission_widths) * usable_cells
        region_mask = areas > 0
        integrals = spectra[:, eem_grid.column_indices[region_mask]] @ areas[region_mask]
        means.append(integrals / (areas.sum() or np.nan))
    percentages = 100 * _compute_ratio(np.array(means), np.sum(means, axis=0))
    return {
        **{f"fri_{number}": values for number, values in enumerate(means, start=1)},
        **{f"fri_{number}_pct": values for number, values in enumerate(percentages, start=1)},
    }


def _compute_cell_widths(wavelengths: FloatArray, lower: float, upper: float) -> FloatArray:
    """Return the width of each wavelength's cell within the range from `lower` to `upper`."""
    half_steps = np.minimum(np.diff(wavelengths), _MAX_INTERPOLATION_STEP_NM) / 2
    upper_edges = (wavelengths + np.r_[half_steps, 0]).clip(lower, upper)
    lower_edges = (wavelengths - np.r_[0, half_steps]).clip(lower, upper)
    return upper_edges - lower_edges


def _compute_absorbance_indices(
    absorbance: FloatArray, wavelengths: FloatArray
) -> dict[str, FloatArray]:
    """Return the indices of `absorbance`, which has shape (wavelength_count, sample_count)."""

    def interpolate_absorbance(*target_wavelengths: float) -> FloatArray:
        return _interpolate_nearby(absorbance, wavelengths, np.array(target_wavelengths))

    def fit_spectral_slope(lower: float, upper: float) -> FloatArray:
        """Return minus the least-squares slope of log absorbance, as in Helms et al. (2008)."""
        range_mask = (lower <= wavelengths) & (wavelengths <= upper)
        if range_mask.sum() < _MIN_SLOPE_POINT_COUNT:
            return np.full(absorbance.shape[1], np.nan)
        x = wavelengths[range_mask] - wavelengths[range_mask].mean()
        y = absorbance[range_mask]
        slopes = -x @ np.log(np.where(y > 0, y, np.nan)) / (x @ x)
        is_covered = np.isfinite(interpolate_absorbance(*np.arange(lower, upper + 1))).all(axis=0)
        return np.where(is_covered, slopes, np.nan)

    short_wave_slope = fit_spectral_slope(275, 295)
    long_wave_slope = fit_spectral_slope(350, 400)
    return {
        **{f"a{nm}": interpolate_absorbance(nm)[0] for nm in (254, 280, 350)},
        "e2_e3": _compute_ratio(*interpolate_absorbance(250, 365)),
        "e4_e6": _compute_ratio(*interpolate_absorbance(465, 665)),
        "s275_295": short_wave_slope,
        "s350_400": long_wave_slope,
        "slope_ratio": _compute_ratio(short_wave_slope, long_wave_slope),
    }
