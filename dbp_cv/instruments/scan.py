"""One sample's EEM or spectrum, its wavelength axes, and its saturated cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.scan_names import CorrectionStep, detect_prior_corrections
from dbp_cv.io.sheet import format_cell
from dbp_cv.spectra.interpolation import interpolate_rows
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.formatting import format_list

EXPORT_WAVELENGTH_TOLERANCE = 0.005  # nm. Exports of one grid differ in their number of digits.
EEM_KIND = SpectrumKind(axis_unit="nm", quantity="intensity")
_MIN_PLATEAU_CELLS = 5  # This many cells at exactly the maximum suggest saturation.
_MAX_LISTED_GRIDS = 20  # Limits the length of an error message.


class ScanAxes(NamedTuple):
    """The excitation and emission wavelengths of a scan, each ascending.

    A one-dimensional spectrum has its axis in `emission`, and a single excitation of zero.
    """

    excitation: FloatArray
    emission: FloatArray

    @classmethod
    def from_single_axis(cls, axis: FloatArray) -> ScanAxes:
        return cls(np.zeros(1), axis)

    @property
    def is_eem(self) -> bool:
        return bool(self.excitation[0])

    def is_close_to(self, other: ScanAxes) -> bool:
        """Return whether both axes equal those of `other`, within the wavelength tolerance."""
        if abs(self.emission[-1] - other.emission[-1]) > EXPORT_WAVELENGTH_TOLERANCE:
            return False
        return all(
            len(axis) == len(other_axis)
            and abs(axis - other_axis).max() <= EXPORT_WAVELENGTH_TOLERANCE
            for axis, other_axis in zip(self, other, strict=True)
        )

    def covers_range(self, other: ScanAxes) -> bool:
        """Return whether every wavelength of `other` lies within the range of these axes."""
        return all(
            len(_crop_to_common_range([other_axis, axis])) == len(other_axis)
            for axis, other_axis in zip(self, other, strict=True)
        )

    def format_column_names(self) -> list[str]:
        """Return the wide table's column names, ordered by excitation and then by emission."""
        emission_names = [format_cell(wavelength) for wavelength in self.emission.tolist()]
        if not self.is_eem:
            return emission_names
        return [
            f"{format_cell(excitation)}_{emission_name}"
            for excitation in self.excitation.tolist()
            for emission_name in emission_names
        ]

    def __str__(self) -> str:
        excitation, emission = self
        if not self.is_eem:
            return f"{len(emission):,} wavelengths ({emission[0]:g} to {emission[-1]:g})"
        return (
            f"{len(excitation)} excitations ({excitation[0]:g} to {excitation[-1]:g} nm) x "
            f"{len(emission)} emissions ({emission[0]:g} to {emission[-1]:g} nm)"
        )


@dataclass(frozen=True)
class Scan:
    """One measurement, as read from the file at `path`.

    `values` has shape (excitation_count, emission_count). A missing cell is NaN, and a saturated
    cell is infinity.
    """

    name: str
    path: Path
    axes: ScanAxes
    values: FloatArray
    saturation_limit: float = np.inf  # The value that the instrument writes for a saturated cell.
    header_notes: Sequence[str] = ()  # The file's text that describes its values.
    kind: SpectrumKind = field(default_factory=SpectrumKind)
    metadata: Mapping[str, object] = field(default_factory=dict)  # Non-spectral cells, by column.
    is_table_row: bool = False  # Whether the scan is a row of a wide table.
    has_generated_name: bool = False  # Whether `name` is the file's stem and an index, as in log_1.

    @property
    def display_name(self) -> str:
        """The text that identifies the scan in messages."""
        return str(self.path) if self.name == self.path.stem else f"{self.name} in {self.path}"

    @cached_property
    def prior_corrections(self) -> dict[CorrectionStep, bool]:
        """The corrections applied before the export: True if certain, and False if possible."""
        file_corrections = detect_prior_corrections(self.path.stem, self.header_notes)
        return file_corrections or detect_prior_corrections(self.name, [])

    def interpolate_onto(self, axes: ScanAxes) -> Scan:
        """Return the scan interpolated linearly onto `axes`, with NaN outside its range."""
        if self.axes.is_close_to(axes):
            return self
        tolerance = EXPORT_WAVELENGTH_TOLERANCE
        values = interpolate_rows(self.values, self.axes.excitation, axes.excitation, tolerance)
        values = interpolate_rows(values.T, self.axes.emission, axes.emission, tolerance).T
        return replace(self, axes=axes, values=values)


def find_shared_axes(scans: Sequence[Scan], allow_interpolation: bool) -> ScanAxes:
    """Return the most frequent axes of `scans`, cropped to the range that every scan covers."""
    groups = _group_by_axes(scans)
    grid_descriptions = "".join(
        f"\n  {group[0].axes}: {format_list(scan.display_name for scan in group)}"
        for group in groups[:_MAX_LISTED_GRIDS]
    )
    if len(groups) > 1 and not allow_interpolation:
        raise InputError(
            "the samples are on different grids. Import them apart, or give --interpolate to "
            f"bring them onto their common range{grid_descriptions}"
        )
    excitation = _crop_to_common_range([group[0].axes.excitation for group in groups])
    emission = _crop_to_common_range([group[0].axes.emission for group in groups])
    if not (len(excitation) and len(emission)):
        raise InputError(f"the samples have no range of wavelengths in common{grid_descriptions}")
    return ScanAxes(excitation, emission)


def _group_by_axes(scans: Sequence[Scan]) -> list[list[Scan]]:
    """Return the groups of scans that have equal axes, largest group first."""
    groups: list[list[Scan]] = []
    for scan in scans:
        for group in groups:
            if group[0].axes.is_close_to(scan.axes):
                group.append(scan)
                break
        else:
            groups.append([scan])
    return sorted(groups, key=len, reverse=True)


def _crop_to_common_range(axes: list[FloatArray]) -> FloatArray:
    """Return the wavelengths of `axes[0]` that lie within the range of every axis."""
    lower_bound = max(axis[0] for axis in axes) - EXPORT_WAVELENGTH_TOLERANCE
    upper_bound = min(axis[-1] for axis in axes) + EXPORT_WAVELENGTH_TOLERANCE
    return axes[0][(axes[0] >= lower_bound) & (axes[0] <= upper_bound)]


def mark_saturated_cells(scan: Scan, saturation_limit: float | None) -> Scan:
    """Return `scan` with infinity in the cells that reach `saturation_limit`.

    If `saturation_limit` is None, the instrument's limit applies.
    """
    is_saturated = scan.values >= (saturation_limit or scan.saturation_limit)
    values = np.where(is_saturated, np.inf, scan.values)
    max_value = np.fmax.reduce(values, axis=None)
    max_count = (values == max_value).sum()
    if max_value == np.inf:
        logger.warning("%s: %d saturated cells, which are not used", scan.display_name, max_count)
    elif saturation_limit is None and max_value > 0 and max_count >= _MIN_PLATEAU_CELLS:
        logger.warning(
            "%s: %d cells hold the largest value. If they are saturated, give --saturation %s",
            scan.display_name,
            max_count,
            max_value,
        )
    return replace(scan, values=values)
