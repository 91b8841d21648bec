"""Correct a scan for its blank, the inner-filter effect, scatter, and its scale factors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from dbp_cv.config.base_options import format_flag
from dbp_cv.config.import_options import SCATTER_BAND_NAMES, ImportOptions
from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.matched_scan import MatchedScan
from dbp_cv.instruments.reference_matching import ReferenceMatcher
from dbp_cv.instruments.scan import EXPORT_WAVELENGTH_TOLERANCE, Scan, ScanAxes
from dbp_cv.instruments.scan_loading import get_common_kind
from dbp_cv.instruments.scan_names import CorrectionStep, ScanName
from dbp_cv.instruments.source_file import AbsorbanceSpectrum
from dbp_cv.spectra.grid import MAX_WAVELENGTH, compute_scatter_lines
from dbp_cv.spectra.interpolation import interpolate_gaps, interpolate_rows
from dbp_cv.spectra.spectrum_kind import ABSORBANCE, SpectrumKind
from dbp_cv.utils.arrays import BoolArray, FloatArray

# Water's Raman peak is integrated over emission 371 to 427 nm, at excitation 350 nm.
_RAMAN_BAND = ScanAxes(np.array([350.0]), np.arange(371.0, 428, 2))
# nm from 350 nm. At a more distant excitation, the peak shifts out of the band.
_MAX_RAMAN_EXCITATION_OFFSET = 5
# nm. A one-dimensional scan of water peaks in this range if it was excited at 350 nm.
_RAMAN_PEAK_RANGE = 385, 410

_ABSORBANCE_TAIL_WIDTH = 10  # nm at the long-wavelength end, tested for negligible absorbance.
_NEGLIGIBLE_ABSORBANCE = 0.02  # Per cm. Extrapolating this much causes an error of at most 2.3%.
_MAX_RELIABLE_ABSORBANCE = 1.5  # Above this total, the inner-filter correction is unreliable.
_MAX_PLAUSIBLE_ABSORBANCE = 25  # A larger total is a transmittance or an absorption coefficient.
_INNER_FILTER_KIND = SpectrumKind(axis_unit="nm", quantity=ABSORBANCE)

# By option: its minimum, its maximum, and the error text. Labs record a dilution as a factor or as
# its reciprocal, and confusing the two scales the result by the square of the factor.
_FACTOR_BOUNDS = {
    "dilution": (1, math.inf, "below 1. If 0.5 means twofold, give --sample-fraction instead"),
    "sample_fraction": (0, 1, "above 1. If 2 means twofold, give --dilution instead"),
}
_OPTION_NAMES_BY_STEP: dict[CorrectionStep, list[str]] = {
    "blank subtraction": ["blank"],
    "inner-filter correction": ["absorbance"],
    "normalization": ["raman", "raman_area", "integration_time"],
}


@dataclass(frozen=True)
class ScanCorrector:
    """The corrections that `options` request, with the references that they need."""

    options: ImportOptions
    blanks: ReferenceMatcher[Scan]
    water_scans: ReferenceMatcher[Scan]
    absorbances: ReferenceMatcher[AbsorbanceSpectrum]
    # By blank, the integration time of the first sample that used it.
    _first_integration_times: dict[str, float] = field(default_factory=dict)

    def correct_scan(self, sample: MatchedScan) -> Scan:
        """Return the corrected scan of `sample`, and log the factors that were applied.

        The order is blank, inner filter, scatter, Raman area, integration time, and dilution.
        A cell that is saturated in the sample or in its blank is infinity in the result.
        """
        scan = sample.scan
        self._check_not_corrected(scan)
        blank = self._compute_blank_values(sample) if self.blanks.references else np.zeros(1)
        is_saturated = np.isinf(scan.values) | np.isinf(blank)
        values = np.where(is_saturated, np.nan, scan.values) - blank
        log_entries = []
        if self.absorbances.references:
            spectrum = self.absorbances.find_reference(sample)
            factors = _compute_inner_filter_factors(scan, spectrum, self.options.path_length)
            values *= factors
            log_entries.append(
                f"inner-filter factor {np.nanmin(factors):.4f} to {np.nanmax(factors):.4f}"
            )
        if self.options.scatter:
            scatter_mask = _build_scatter_mask(scan.axes, self.options.parse_band_widths())
            values[scatter_mask] = np.nan
            if self.options.scatter == "interpolate":
                values = interpolate_gaps(values, scatter_mask, scan.axes.emission)
        if self.water_scans.references or self.options.raman_area is not None:
            raman_area = self._compute_raman_area(sample)
            values /= raman_area
            log_entries.append(f"Raman area {raman_area:.7g}")
        for option_name in "integration_time", "sample_fraction", "dilution":
            if factor := self._resolve_factor(sample, option_name):
                values = values * factor if option_name == "dilution" else values / factor
                log_entries.append(f"{option_name.replace('_', ' ')} {factor:g}")
        if log_entries:
            logger.info("%s: %s", scan.name, "; ".join(log_entries))
        return replace(scan, values=np.where(is_saturated, np.inf, values))

    def _check_not_corrected(self, scan: Scan) -> None:
        """Raise InputError if a requested correction may have been applied to `scan` already."""
        requested_options = {
            step: [name for name in option_names if getattr(self.options, name)]
            for step, option_names in _OPTION_NAMES_BY_STEP.items()
        }
        if not any(requested_options.values()):
            return
        conflicts = []
        for step, is_certain in scan.prior_corrections.items():
            flags = " and ".join(map(format_flag, requested_options[step]))
            if flags and is_certain:
                conflicts.append(f"\n  it has had {step}: leave out {flags}")
            elif flags and not self.options.correct_processed:
                conflicts.append(
                    f"\n  it may have had {step}: leave out {flags}, or give --correct-processed "
                    "if it has not"
                )
        if conflicts:
            raise InputError(
                f"{scan.display_name} says that it is already processed. Import the raw export, "
                f"or avoid a second correction:{''.join(conflicts)}"
            )

    def _compute_blank_values(self, sample: MatchedScan) -> FloatArray:
        """Return the blank on the axes of `sample`, scaled to its integration time."""
        scan = sample.scan
        blank = self.blanks.find_reference(sample)
        _check_water_scan(scan, blank, "--blank")
        if not (blank.axes.is_close_to(scan.axes) or self.options.interpolate):
            raise InputError(
                f"the blank {blank.display_name} has {blank.axes}, but {scan.display_name} has "
                f"{scan.axes}. Give a blank on the sample's grid, or --interpolate"
            )
        values = blank.interpolate_onto(scan.axes).values
        integration_time = self._resolve_factor(sample, "integration_time")
        if not integration_time:
            return values
        if blank_time := self._resolve_factor(sample, "blank_time"):
            return values * (integration_time / blank_time)
        first_time = self._first_integration_times.setdefault(blank.display_name, integration_time)
        if first_time != integration_time:
            raise InputError(
                f"the blank {blank.display_name} serves samples with integration times of "
                f"{first_time:g} and {integration_time:g}. Give its own as --blank-time, so that "
                "it can be scaled to each"
            )
        return values

    def _compute_raman_area(self, sample: MatchedScan) -> float:
        """Return the area of water's Raman peak, per unit of time if --blank-time is given."""
        if stated_area := self._resolve_factor(sample, "raman_area"):
            return stated_area
        water_scan = self.water_scans.find_reference(sample)
        _check_water_scan(sample.scan, water_scan, "--raman")
        if not water_scan.axes.is_eem:
            water_scan = _assign_raman_excitation(water_scan)
        band_values = water_scan.interpolate_onto(_RAMAN_BAND).values[0]
        area = float(np.trapezoid(band_values, _RAMAN_BAND.emission))
        excitation_offset = abs(water_scan.axes.excitation - _RAMAN_BAND.excitation).min()
        if not (excitation_offset <= _MAX_RAMAN_EXCITATION_OFFSET and 0 < area < math.inf):
            raise InputError(
                f"{water_scan.display_name} shows no Raman peak. It must cover excitation 350 nm "
                "and emission 371 to 427 nm, unsaturated and with no blank subtracted; or give "
                "--raman-area"
            )
        return area / (self._resolve_factor(sample, "blank_time") or 1)

    def _resolve_factor(self, sample: MatchedScan, option_name: str) -> float | None:
        """Return the value for `sample` of an option that is a number or a lab sheet column."""
        value: float | str | None = getattr(self.options, option_name)
        if value is None:
            return None
        location = format_flag(option_name)
        if isinstance(value, str):
            column, row_index = sample.get_required_cell(value)
            value = column.parse_number(row_index)
            location = f"{location}, {column.format_location(row_index)}"
        if not 0 < value < math.inf:
            raise InputError(f"{location}: {value:g} is not a positive number")
        minimum, maximum, error_text = _FACTOR_BOUNDS.get(option_name, (0, math.inf, ""))
        if not minimum <= value <= maximum:
            raise InputError(f"{location}: {value:g} is {error_text}")
        return value


def _check_water_scan(scan: Scan, water_scan: Scan, flag: str) -> None:
    """Raise InputError unless `water_scan` is raw, comparable to `scan`, and distinct from it.

    `flag` is the option that supplied `water_scan`: "--blank" or "--raman".
    """
    get_common_kind([scan, water_scan])
    if water_scan.prior_corrections.get("blank subtraction"):
        raise InputError(
            f"{water_scan.display_name} has had a blank subtracted. Give {flag} a raw blank"
        )
    is_water_normalized = bool(water_scan.prior_corrections.get("normalization"))
    is_sample_normalized = bool(scan.prior_corrections.get("normalization"))
    if is_water_normalized != is_sample_normalized:
        raise InputError(
            f"only one of {scan.display_name} and its blank {water_scan.display_name} is "
            "normalized. Import the raw exports of both"
        )
    # A blank that is imported as a sample may supply its own Raman peak.
    allows_same_scan = flag == "--raman" and ScanName.from_text(scan.name).is_blank
    if np.array_equal(water_scan.values, scan.values, equal_nan=True) and not allows_same_scan:
        raise InputError(
            f"{scan.display_name} would be its own blank: {water_scan.display_name} holds the same "
            f"scan. Give {flag} a scan of pure water"
        )


def _compute_inner_filter_factors(
    scan: Scan, spectrum: AbsorbanceSpectrum, path_length: float
) -> FloatArray:
    """Return 10^((A_ex + A_em) / 2) for each cell of `scan`, with A per cm.

    This restores the light absorbed on the way to and from the centre of a 1 cm cuvette.
    `path_length` is that of the absorbance measurement, in cm.
    """
    if conflict := spectrum.kind.find_conflict(_INNER_FILTER_KIND):
        raise InputError(
            f"{spectrum.path}: {spectrum.name!r} is {conflict}. "
            "Give --absorbance an export of absorbance by wavelength in nm"
        )
    wavelengths, absorbance = _compute_absorbance_per_cm(spectrum, path_length)
    excitation_absorbance, emission_absorbance = (
        interpolate_rows(absorbance[:, None], wavelengths, axis, EXPORT_WAVELENGTH_TOLERANCE)
        for axis in scan.axes
    )
    total_absorbance = excitation_absorbance + emission_absorbance.T
    _check_total_absorbance(total_absorbance, scan, spectrum)
    return 10 ** (total_absorbance / 2)


def _compute_absorbance_per_cm(
    spectrum: AbsorbanceSpectrum, path_length: float
) -> tuple[FloatArray, FloatArray]:
    """Return the wavelengths and the absorbance per cm, without trailing missing values.

    If the absorbance ends at a negligible level, its last value extends to all longer wavelengths.
    """
    trailing_missing_count = np.isfinite(spectrum.values)[::-1].argmax()
    point_count = len(spectrum.values) - trailing_missing_count
    wavelengths = spectrum.wavelengths[:point_count]
    absorbance = spectrum.values[:point_count] / path_length
    tail = absorbance[wavelengths >= wavelengths[-1] - _ABSORBANCE_TAIL_WIDTH]
    if np.abs(np.nanmedian(tail)) <= _NEGLIGIBLE_ABSORBANCE:
        return np.r_[wavelengths, 2 * MAX_WAVELENGTH], np.r_[absorbance, absorbance[-1]]
    return wavelengths, absorbance


def _check_total_absorbance(
    total_absorbance: FloatArray, scan: Scan, spectrum: AbsorbanceSpectrum
) -> None:
    """Raise InputError if `total_absorbance` is unusable, and warn if it is high or incomplete."""
    max_absorbance = np.fmax.reduce(total_absorbance, axis=None)
    coverage = (
        f"{spectrum.path} covers {spectrum.wavelengths[0]:g} to {spectrum.wavelengths[-1]:g} nm"
    )
    if np.isnan(max_absorbance):
        raise InputError(
            f"{coverage}, and has no absorbance for the wavelengths of {scan.display_name}"
        )
    if max_absorbance > _MAX_PLAUSIBLE_ABSORBANCE:
        raise InputError(
            f"{spectrum.path}: {spectrum.name!r} gives a total absorbance of {max_absorbance:g} "
            "per cm. Give absorbance, not transmittance or a coefficient, and check --path-length"
        )
    if max_absorbance > _MAX_RELIABLE_ABSORBANCE:
        logger.warning(
            "%s: total absorbance reaches %.2f, too high for a reliable inner-filter "
            "correction. Dilute the sample",
            scan.name,
            max_absorbance,
        )
    fluorescence_mask = scan.axes.emission > scan.axes.excitation[:, None]
    if missing_count := np.isnan(total_absorbance[fluorescence_mask]).sum():
        logger.warning(
            "%s: %d cells have no absorbance and are left empty; %s",
            scan.name,
            missing_count,
            coverage,
        )


def _assign_raman_excitation(water_scan: Scan) -> Scan:
    """Return the one-dimensional `water_scan` with an excitation of 350 nm.

    Its file does not state the excitation, so the position of the Raman peak must confirm it.
    """
    emission = water_scan.axes.emission
    values = np.nan_to_num(water_scan.values[0])
    band_mask = (emission >= _RAMAN_BAND.emission[0]) & (emission <= _RAMAN_BAND.emission[-1])
    peak_wavelength = emission[band_mask][values[band_mask].argmax()] if band_mask.any() else np.nan
    if not _RAMAN_PEAK_RANGE[0] <= peak_wavelength <= _RAMAN_PEAK_RANGE[1]:
        raise InputError(
            f"{water_scan.display_name} has no Raman peak near 397 nm, as water has when it is "
            "excited at 350 nm. Give such a scan, or --raman-area"
        )
    return replace(water_scan, axes=ScanAxes(_RAMAN_BAND.excitation, emission))


def _build_scatter_mask(axes: ScanAxes, half_widths: Mapping[str, float]) -> BoolArray:
    """Return a mask of the cells within each named band's half-width, in nm, of its centre."""
    scatter_lines = compute_scatter_lines(axes.excitation[:, None])
    centres = dict(zip(SCATTER_BAND_NAMES, scatter_lines, strict=True))
    band_masks = [
        abs(axes.emission - centres[band]) <= half_width for band, half_width in half_widths.items()
    ]
    return np.any(band_masks, axis=0)
