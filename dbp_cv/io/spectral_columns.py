"""Classification of columns as spectral or non-spectral, from their names alone."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbp_cv.errors import InputError, logger
from dbp_cv.io.cell_parsing import normalize_cell
from dbp_cv.io.table import Table, TableOrigin
from dbp_cv.spectra.grid import (
    DEFAULT_WAVELENGTH_PREFIXES,
    MIN_SERIES_LENGTH,
    MIN_WAVELENGTH,
    Grid,
    is_consecutive_numbering,
    is_evenly_spaced,
    parse_wavelength_name,
)
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray
from dbp_cv.utils.formatting import format_list

MAX_COLUMNS = 1_000_000  # It bounds the time and memory of parsing the names.
NO_SPECTRUM_PATTERN = "(?!)"  # Matches no name, for tables that have no spectrum.
# Prefixes that identify a wavelength, as in A254.
OPTICAL_PREFIX_PATTERN = re.compile(r"(a|abs|uv|od|nm|wl|wave(length)?|spc|nir)[ ._]*")
_SLASHED_NAME = re.compile(r"[^\d/]*\d[^/]*/ ?\d.*")  # 250/365 is an EEM cell or a ratio.
_MAX_SERIAL_NUMBER = 30  # Up to here, X1, X2 and so on may only number the columns.
_MAX_STEP_RATIO = 50  # A step of more times the median step interrupts a wavelength series.


@dataclass(frozen=True)
class ColumnLayout:
    """The column indices of the spectrum, and of each other named column."""

    grid: Grid
    spectral_indices: list[int]
    non_spectral_indices: dict[str, int]  # By name. Row names have the key "".

    def build_table(
        self,
        origin: TableOrigin,
        row_numbers: IntArray,
        line_numbers: IntArray,
        intensities: FloatArray,
        non_spectral_columns: Iterable[list[str]],
    ) -> Table:
        """Return a table. Infinity in `intensities` means saturated, and becomes NaN in place."""
        saturated_mask = np.isinf(intensities)
        intensities[saturated_mask] = np.nan
        cells = dict(zip(self.non_spectral_indices, non_spectral_columns, strict=True))
        return Table(
            origin, row_numbers, line_numbers, self.grid, intensities, saturated_mask, cells
        )


@dataclass(frozen=True)
class ColumnRequest:
    """The caller's options for locating a table's columns. See `read_table`."""

    spectrum_pattern: str | None
    non_spectral_names: frozenset[str]  # Normalized and case-folded.
    sheet_name: str | None = None

    @classmethod
    def from_options(
        cls,
        spectrum_pattern: str | None,
        non_spectral_names: Sequence[str],
        sheet_name: str | None = None,
    ) -> ColumnRequest:
        folded_names = frozenset(normalize_cell(name).casefold() for name in non_spectral_names)
        return cls(spectrum_pattern, folded_names, sheet_name)

    def assign_columns(self, names: list[str], location: str) -> ColumnLayout:
        """Return the layout of a header of `names`. `location` is the header's, for messages."""
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{location}: {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
        # Blanking a name excludes it and preserves the indices of the others.
        eligible_names = [
            "" if name.casefold() in self.non_spectral_names else name for name in names
        ]
        if self.spectrum_pattern is None:
            header_grid, spectral_indices = _detect_spectrum(eligible_names, location)
        else:
            pattern = re.compile(self.spectrum_pattern)
            header_grid = Grid.from_names(eligible_names)
            spectral_indices = np.flatnonzero(
                [bool(name and pattern.search(name)) for name in eligible_names]
            )
        grid = header_grid.select_columns(spectral_indices)
        spectral_names = set(grid.names)
        check_unique_columns([name if name in spectral_names else "" for name in names], location)
        _check_unique_wavelengths(grid, location)

        other_indices = np.setdiff1d(np.arange(len(names)), spectral_indices).tolist()
        name_counts = Counter(names[i] for i in other_indices if names[i])
        non_spectral_indices = {
            f"{names[i]} (column {i + 1})" if name_counts[names[i]] > 1 else names[i]: i
            for i in other_indices
            if names[i] or i == 0
        }
        return ColumnLayout(grid, spectral_indices.tolist(), non_spectral_indices)


class _SpectrumCandidate(NamedTuple):
    header_grid: Grid  # Has a column for every name, with NaN where that is no wavelength.
    indices: IntArray  # Of the columns that form the spectrum.


def is_wavelength_name(name: str) -> bool:
    """Return whether `name` parses as a wavelength, under any prefix."""
    return parse_wavelength_name(name)[0] is not None


def check_unique_columns(names: Sequence[str], location: str) -> None:
    """Raise `InputError` if a non-empty name occurs twice in `names`."""
    if duplicate := _find_duplicate(names):
        first, second = duplicate
        raise InputError(
            f"{location}: duplicate header: {names[first]!r} heads columns {first + 1} and "
            f"{second + 1}. Rename or delete one"
        )


def _check_unique_wavelengths(grid: Grid, location: str) -> None:
    """Raise `InputError` if two names of `grid` denote the same wavelength."""
    excitations = np.nan_to_num(grid.excitation, nan=-1).tolist()
    keys = [
        (excitation, emission) if math.isfinite(emission) else None
        for excitation, emission in zip(excitations, grid.emission.tolist(), strict=True)
    ]
    if duplicate := _find_duplicate(keys):
        first, second = duplicate
        raise InputError(
            f"{location}: duplicate header: {grid.names[first]!r} and {grid.names[second]!r} are "
            "the same wavelength. Rename or delete one"
        )


def _find_duplicate(keys: Sequence[Hashable]) -> tuple[int, int] | None:
    """Return the first two indices of the first truthy key that is repeated, if any."""
    for key, count in Counter(keys).items():
        if key and count > 1:
            first = keys.index(key)
            return first, keys.index(key, first + 1)
    return None


def _detect_spectrum(names: Sequence[str], location: str) -> _SpectrumCandidate:
    """Return the columns that form the spectrum, and log other names that look like wavelengths.

    A series under a non-default prefix, such as `A242`, counts only if the default prefixes give
    no series.
    """
    slashed_names = set(filter(_SLASHED_NAME.fullmatch, names))
    if 0 < len(slashed_names) < MIN_SERIES_LENGTH:  # So few are ratios.
        names = ["" if name in slashed_names else name for name in names]
    default_grid = Grid.from_names(names)
    spectrum = _SpectrumCandidate(default_grid, _select_spectral_columns(default_grid))
    plausible_count = (default_grid.emission[spectrum.indices] >= MIN_WAVELENGTH).sum()
    if len(spectrum.indices) < MIN_SERIES_LENGTH or not plausible_count:
        candidates = [
            candidate
            for candidate in _find_prefixed_series(names)
            if len(candidate.indices) > len(spectrum.indices)
        ]
        if candidates and plausible_count > 2:
            candidates.append(spectrum)
        if len(candidates) > 1:
            ranges = format_list(
                f"{names[indices[0]]!r} to {names[indices[-1]]!r}" for _, indices in candidates
            )
            raise InputError(
                f"{location}: the spectrum could be any of {ranges}. Choose with --spectrum REGEX"
            )
        if candidates:
            spectrum = candidates[0]
        elif not plausible_count:
            spectrum = _find_discrete_wavelengths(names) or spectrum

    is_parsed = np.isfinite(default_grid.emission) | np.isfinite(spectrum.header_grid.emission)
    if excluded_indices := np.setdiff1d(np.flatnonzero(is_parsed), spectrum.indices).tolist():
        logger.warning(
            "%s: not part of the spectrum, being unlike its other columns: %s. "
            "--spectrum REGEX overrides this",
            location,
            format_list([repr(names[i]) for i in excluded_indices]),
        )
    return spectrum


def _find_prefixed_series(names: Sequence[str]) -> list[_SpectrumCandidate]:
    """Return each wavelength series under a non-default prefix, but not `PC1`, `PC2` and so on."""
    candidates = []
    for prefix, count in Counter(parse_wavelength_name(name)[0] for name in names).items():
        if prefix and prefix not in DEFAULT_WAVELENGTH_PREFIXES and count >= MIN_SERIES_LENGTH:
            grid = Grid.from_names(names, [prefix])
            indices = _select_spectral_columns(grid)
            axis = np.unique(grid.emission[indices])
            is_numbering = is_consecutive_numbering(axis) and axis[0] in (0, 1)
            if is_evenly_spaced(axis) and axis[-1] >= MIN_WAVELENGTH and not is_numbering:
                candidates.append(_SpectrumCandidate(grid, indices))
    return candidates


def _find_discrete_wavelengths(names: Sequence[str]) -> _SpectrumCandidate | None:
    """Return columns such as `A254` and `A280`, which are no series but share an optical prefix."""
    prefix_counts = Counter(prefix for name in names if (prefix := parse_wavelength_name(name)[0]))
    optical_prefixes = set(filter(OPTICAL_PREFIX_PATTERN.fullmatch, prefix_counts))
    grid = Grid.from_names(names, optical_prefixes)
    indices = np.flatnonzero((grid.emission >= MIN_WAVELENGTH) & np.isnan(grid.excitation))
    has_competing_series = any(
        prefix_counts[prefix] >= MIN_SERIES_LENGTH
        for prefix in prefix_counts.keys() - optical_prefixes
    )
    if len(optical_prefixes) == 1 and len(indices) > 1 and not has_competing_series:
        return _SpectrumCandidate(grid, indices)
    return None


def _select_spectral_columns(grid: Grid) -> IntArray:
    """Return the indices of the columns that form one spectrum, without labels such as `2019`."""
    indices = np.flatnonzero(np.isfinite(grid.emission))
    indices = indices[~_find_serial_number_mask(grid, indices)]
    has_excitation = ~np.isnan(grid.excitation[indices])
    if 2 * has_excitation.sum() >= len(has_excitation):
        return indices[has_excitation]
    indices = indices[~has_excitation]
    prefixes = np.array([parse_wavelength_name(grid.names[i])[0] for i in indices])
    distinct_prefixes, prefix_counts = np.unique(prefixes, return_counts=True)
    indices = indices[prefixes == distinct_prefixes[prefix_counts.argmax()]]
    return indices[_select_series_members(grid.emission[indices])]


def _find_serial_number_mask(grid: Grid, indices: IntArray) -> BoolArray:
    """Return which of the columns at `indices` have a serial number, as in `X1`, for a name."""
    leading_numbers = np.where(np.isnan(grid.excitation), grid.emission, grid.excitation)[indices]
    is_small = np.isin(leading_numbers, np.arange(_MAX_SERIAL_NUMBER + 1))
    if not is_small.any():
        return is_small
    large_numbers = np.unique(leading_numbers[~is_small])
    if not len(large_numbers):  # The small numbers are the spectrum only if there is little else.
        are_minority = len(indices) < 3 or 2 * len(indices) < sum(map(bool, grid.names))
        return is_small & (are_minority and len(indices) < MIN_SERIES_LENGTH)
    median_step = np.median(np.diff(large_numbers)) if len(large_numbers) > 1 else np.inf
    separation = large_numbers[0] - leading_numbers[is_small].max()
    are_separate = separation > min(3 * median_step, MIN_WAVELENGTH - _MAX_SERIAL_NUMBER)
    are_few = is_small.sum() < max(MIN_SERIES_LENGTH, int((~is_small).sum()))
    return is_small & (are_separate and are_few)


def _select_series_members(wavelengths: FloatArray) -> IntArray:
    """Return the indices of `wavelengths`, without isolated runs of one or two in a long series."""
    indices = np.arange(len(wavelengths))
    if len(indices) < MIN_SERIES_LENGTH:
        return indices
    steps = np.abs(np.diff(wavelengths))
    runs = np.split(indices, np.flatnonzero(steps > _MAX_STEP_RATIO * np.median(steps)) + 1)
    return np.concatenate([run for run in runs if len(run) > 2])
