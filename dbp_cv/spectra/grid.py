"""Parse column names as wavelengths, and describe the grid that a spectrum's columns form."""

import math
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray

DEFAULT_WAVELENGTH_PREFIXES = ("", "f", "x")  # As in 254, f240_300 and X254.
MIN_WAVELENGTH = 100  # nm. Smaller numbers are taken for wavelengths only as part of a series.
# nm. Air and water absorb shorter wavelengths, so a smaller number may be a sample number.
DEEP_UV_WAVELENGTH = 180
MAX_WAVELENGTH = 3000  # nm. The upper bound on the axis of an instrument's export.
MIN_SERIES_LENGTH = 10  # Fewer numbers are too few to be recognized as an axis.
WATER_RAMAN_SHIFT = 3400e-7  # In 1/nm; that is 3,400 1/cm.
# An excitation-emission matrix (EEM) has columns for more than this fraction of its cells.
# A synchronous scan also has wavelength pairs, but only along one diagonal.
_MIN_EEM_DENSITY = 0.1
_MAX_STEP_RATIO = 2  # A regular step is within this factor of the median step.
_MIN_REGULAR_STEP_FRACTION = 0.8  # Allows an axis with a few gaps.

# 254, A254, f240_213.65, 254,5 nm, 1600 cm-1 or 2.5e+2, in lower case.
_WAVELENGTH_NAME = re.compile(
    r"(?P<prefix>(?:[a-zλ][a-z ._]*+)?)(?P<separator>[ _=.]*)"
    r"(?:(?P<excitation>\d+(?:[.,]\d+)?)_)?"
    r"(?P<emission>-?\d+(?:[.,]\d+|(?P<trailing_point>[.,])(?![nc]m))?(?P<exponent>e\+?\d+)?)"
    r"(?:[\s._]*[(\[]?(?:nm|cm[-−.^]*1|cm⁻¹|1/cm)[)\]]?)?"
)
_NANOMETERS_PATTERN = r"(\d{3,4}(?:[.,]\d+)?)(?: ?nm)?"
# 250/450, after an optional prefix.
_SLASHED_PAIR = re.compile(
    rf"((?:[a-z][a-z ._]*+)?){_NANOMETERS_PATTERN} ?/ ?{_NANOMETERS_PATTERN}"
)
# ex250 em450 or em450 ex250. The first group is the "x" or "m" of the first label.
_LABELLED_PAIR = re.compile(
    rf"e(x|m)[a-z]*?[ ._=]*{_NANOMETERS_PATTERN}"
    rf"[ ._/,;-]*e(?!\1)[xm][a-z]*[ ._=]*{_NANOMETERS_PATTERN}"
)
# A thousands separator that cannot be a decimal mark: 1,001.5 or 1.001,5 or 1 001.
_THOUSANDS_SEPARATOR = re.compile(r"(?<=^\d)(?:,(?=\d{3}\.\d)|\.(?=\d{3},\d)|[\s'](?=\d{3}(?!\d)))")
_PARENTHESIZED = re.compile(r"[a-z.]+ ?\((.+)\)", re.IGNORECASE)  # Int(250)
_AXIS_PREFIX = re.compile(r"(?:e[xm][a-z]*|x)?[ ._]*")

ParsedName = tuple[str | None, float, float]  # Prefix, excitation and emission.
_UNPARSED: ParsedName = (None, np.nan, np.nan)


def parse_wavelength_name(name: str, lenient: bool = False) -> ParsedName:
    """Return the lower-case prefix, the excitation and the emission that `name` states.

    A single wavelength is the emission, with a NaN excitation. Any other name gives None and NaN.
    `Ex=250`, `250.` and `2.5e2` count only if `lenient`, since among columns they may be labels.
    """
    name = name.strip().lower()
    match = _WAVELENGTH_NAME.fullmatch(name) or _WAVELENGTH_NAME.fullmatch(
        _THOUSANDS_SEPARATOR.sub("", name)
    )
    if match is None:
        return _parse_wavelength_pair(name)
    has_unsigned_exponent = match["exponent"] and "+" not in match["exponent"]
    if not lenient and (has_unsigned_exponent or match["separator"] or match["trailing_point"]):
        return _UNPARSED
    excitation = _parse_decimal(match["excitation"] or "nan")
    return match["prefix"], excitation, _parse_decimal(match["emission"])


def _parse_wavelength_pair(name: str) -> ParsedName:
    if match := _SLASHED_PAIR.fullmatch(name):
        return match[1], _parse_decimal(match[2]), _parse_decimal(match[3])
    if match := _LABELLED_PAIR.fullmatch(name):
        first, second = _parse_decimal(match[2]), _parse_decimal(match[3])
        return ("", second, first) if match[1] == "m" else ("", first, second)
    return _UNPARSED


def _parse_decimal(text: str) -> float:
    return float(text.replace(",", "."))


def parse_axis_wavelength(cell: str) -> float | None:
    """Return the wavelength in nm of an axis label in an instrument's export, or None.

    Examples are `250`, `250,5 nm`, `Ex250` and `Int(250)`.
    """
    prefix, excitation, wavelength = parse_wavelength_name(cell, lenient=True)
    if prefix is None and (match := _PARENTHESIZED.fullmatch(cell.strip())):
        prefix, excitation, wavelength = parse_wavelength_name(match[1], lenient=True)
    is_single = math.isnan(excitation) and _AXIS_PREFIX.fullmatch(prefix or "")
    return wavelength if is_single and MIN_WAVELENGTH <= wavelength <= MAX_WAVELENGTH else None


def is_evenly_spaced(values: FloatArray) -> bool:
    """Return whether `values` form a series with mostly regular steps, as an instrument's do."""
    if len(values) < MIN_SERIES_LENGTH:
        return False
    steps = np.diff(values)
    median_step = np.median(steps)
    if not median_step:
        return False
    ratios = steps / median_step
    is_regular = (ratios >= 1 / _MAX_STEP_RATIO) & (ratios <= _MAX_STEP_RATIO)
    return bool(is_regular.mean() >= _MIN_REGULAR_STEP_FRACTION)


def is_consecutive_numbering(values: FloatArray) -> bool:
    """Return whether `values` are integers that mostly increase by one."""
    return len(values) > 1 and not (values % 1).any() and bool(np.median(np.diff(values)) == 1)


def compute_scatter_lines(
    excitation: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the emissions, in nm, of first- and second-order Rayleigh and then Raman scatter."""
    raman = 1 / (1 / excitation - WATER_RAMAN_SHIFT)
    return excitation, 2 * excitation, raman, 2 * raman


@dataclass(frozen=True, eq=False)
class EemGrid:
    """The columns of an EEM, indexed as a matrix of excitations by emissions."""

    excitation: FloatArray  # Ascending, in nm.
    emission: FloatArray  # Ascending, in nm.
    column_indices: IntArray  # The spectral column of each cell, or -1 where there is none.

    def to_matrices(self, spectra: FloatArray) -> FloatArray:
        """Reshape the last axis into excitations by emissions. A cell with no column is NaN."""
        return np.where(self.column_indices >= 0, spectra[..., self.column_indices], np.nan)


@dataclass(frozen=True, eq=False)
class Grid:
    """The name and the wavelengths of each column of a spectrum, in the table's order.

    A one-dimensional spectrum has its wavelength in `emission` and NaN in `excitation`.
    A column that is not named like a wavelength has NaN in both.
    """

    names: tuple[str, ...]
    excitation: FloatArray
    emission: FloatArray

    @classmethod
    def from_names(
        cls, names: Sequence[str], prefixes: Container[str] = DEFAULT_WAVELENGTH_PREFIXES
    ) -> Grid:
        """Parse column names. Only those with one of `prefixes` count as wavelengths."""
        parsed = map(parse_wavelength_name, names)
        pairs = [pair if prefix in prefixes else (np.nan, np.nan) for prefix, *pair in parsed]
        excitation, emission = np.array(pairs).reshape(-1, 2).T
        return cls(tuple(names), excitation, emission)

    def select_columns(self, indices: IntArray) -> Grid:
        names = tuple(self.names[index] for index in indices)
        return Grid(names, self.excitation[indices], self.emission[indices])

    @cached_property
    def emission_scans(self) -> list[IntArray]:
        """The column indices of each excitation, in order of emission."""
        excitation = np.nan_to_num(self.excitation, nan=-np.inf)
        order = np.lexsort((self.emission, excitation))
        sorted_excitation = excitation[order]
        scan_starts = np.flatnonzero(sorted_excitation[1:] != sorted_excitation[:-1]) + 1
        return np.split(order, scan_starts)

    @cached_property
    def eem_grid(self) -> EemGrid | None:
        """The matrix layout of the columns, or None unless most of them form an EEM."""
        paired_columns = np.flatnonzero(np.isfinite(self.excitation))
        excitation, excitation_indices = np.unique(
            self.excitation[paired_columns], return_inverse=True
        )
        emission, emission_indices = np.unique(self.emission[paired_columns], return_inverse=True)
        shape = len(excitation), len(emission)
        count_threshold = max(len(self.names) / 2, _MIN_EEM_DENSITY * math.prod(shape))
        if min(shape) < 2 or len(paired_columns) <= count_threshold:
            return None
        column_indices = np.full(shape, -1)
        column_indices[excitation_indices, emission_indices] = paired_columns
        return EemGrid(excitation, emission, column_indices)

    def format_ranges(self, column_mask: BoolArray) -> list[str]:
        """Return each run of `column_mask` along an emission scan, as in "240_280 to 240_300"."""
        ranges = []
        for scan in self.emission_scans:
            for run in np.split(scan, np.flatnonzero(np.diff(column_mask[scan])) + 1):
                if column_mask[run[0]]:
                    first, last = self.names[run[0]], self.names[run[-1]]
                    ranges.append(first if first == last else f"{first} to {last}")
        return ranges
