"""Parsing of a cell's text: missing and saturation markers, escaping, and number formats."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice

import numpy as np
from fastnumbers import try_array

from dbp_cv.errors import InputError
from dbp_cv.io.lazy_cells import parse_plain_numbers
from dbp_cv.utils.arrays import FloatArray

MISSING_MARKERS = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "--", "---"})
BOOLEAN_VALUES = {"t": 1.0, "true": 1.0, "yes": 1.0, "f": 0.0, "false": 0.0, "no": 0.0}
# Arrays of intensities represent saturation as infinity, which no file may contain.
SATURATED_MARKER = "saturated"
# Includes the overflow markers of Tecan, BioTek and SoftMax Pro plate readers.
SATURATION_MARKERS = frozenset({SATURATED_MARKER, "overflow", "over", "ovrflw", "#sat"})

_MAX_FORMAT_VOTES = 99  # Only the first numbers vote on the decimal mark.
_NUMBER_PATTERN_BY_DECIMAL_MARK = {
    decimal_mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands_separator}\s']\d{{3}})+)"
        rf"(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for decimal_mark, thousands_separator in [(".", ","), (",", ".")]
}
_TYPOGRAPHIC_TO_ASCII = str.maketrans("−\N{FULLWIDTH FULL STOP}", "-.")
_TRAILING_UNIT = re.compile(r"(?<=\d) *[a-zµμ]+/[a-z]+\s*$", re.IGNORECASE)
_AMBIGUOUS_NUMBER = re.compile(r"\s*-?[1-9]\d{0,2}[.,]\d{3}\s*")  # 1,234 may be 1234 or 1.234.


def is_missing_cell(text: str) -> bool:
    return text.strip().lower() in MISSING_MARKERS


def is_saturated_cell(text: str) -> bool:
    return text.strip().lower() in SATURATION_MARKERS


def escape_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if it would be read as a formula or as a missing value."""
    content = text.lstrip("' \t\r\n")
    needs_escape = content and (content[0] in "=+-@" or is_missing_cell(content))
    return f"'{text}" if needs_escape else text


def normalize_cell(cell: str) -> str:
    """Strip whitespace from `cell`, apply Unicode NFC normalization, and undo `escape_cell`."""
    text = unicodedata.normalize("NFC", cell.strip())
    is_escaped = text.startswith("'") and escape_cell(text[1:]) == text
    return text[1:] if is_escaped else text


def parse_number_candidates(text: str) -> dict[str, float]:
    """Return the value of `text` under each decimal mark for which it is a valid number."""
    text = text.strip().translate(_TYPOGRAPHIC_TO_ASCII)
    return {
        decimal_mark: float(re.sub(rf"[^\d{decimal_mark}eE+-]", "", text).replace(",", "."))
        for decimal_mark, pattern in _NUMBER_PATTERN_BY_DECIMAL_MARK.items()
        if pattern.fullmatch(text)
    }


@dataclass(frozen=True)
class NumberFormat:
    """The number format of one file."""

    decimal_mark: str = "."  # Empty if the file does not reveal it.

    @classmethod
    def from_cells(cls, cells: Iterable[str], default: str) -> NumberFormat:
        """Infer the decimal mark by a majority vote of the first unambiguous numbers in `cells`.

        `default` is the decimal mark if there is no such number.
        """
        punctuated_cells = (
            _TRAILING_UNIT.sub("", cell) for cell in cells if "." in cell or "," in cell
        )
        candidates_by_cell = (
            parse_number_candidates(cell.lstrip("<> "))
            for cell in filterfalse(_AMBIGUOUS_NUMBER.fullmatch, punctuated_cells)
        )
        decimal_marks = (
            next(iter(candidates)) for candidates in candidates_by_cell if len(candidates) == 1
        )
        votes = Counter(islice(decimal_marks, _MAX_FORMAT_VOTES))
        return cls(max(votes, key=votes.__getitem__, default=default))

    def parse_number(self, text: str) -> float:
        """Return the value of `text`. Raise `ValueError` if it is ambiguous or no finite number."""
        candidates = parse_number_candidates(text)
        if len(set(candidates.values())) > 1:
            if not self.decimal_mark or self.decimal_mark not in text:
                smaller, larger = sorted(candidates.values(), key=abs)
                raise ValueError(
                    f"{text.strip()!r} is ambiguous: it could be {smaller:g} or {larger:g}. "
                    "Save the file with decimal points and no thousands separators"
                )
            return candidates[self.decimal_mark]
        value = next(iter(candidates.values()), math.nan)
        if not math.isfinite(value):
            raise ValueError(
                f"{text.strip()[:40]!r} is not a finite number. Correct the cell or leave it empty"
            )
        return value

    def parse_intensities(
        self, cells: Sequence[str], format_location: Callable[[int], str]
    ) -> FloatArray:
        """Return `cells` as numbers, with NaN for missing and infinity for saturated.

        `format_location` maps an index in `cells` to its location, for the error message.
        """
        values = try_array(self._sanitize_cells(cells), on_fail=np.nan)
        unparsed_indices = np.flatnonzero(~np.isfinite(values)).tolist()
        unparsed_cells = [cells[i] for i in unparsed_indices]
        value_by_cell = {}
        for cell in dict.fromkeys(unparsed_cells):
            try:
                value_by_cell[cell] = self._parse_intensity(cell)
            except ValueError as error:
                raise InputError(f"{format_location(cells.index(cell))}: {error}") from None
        values[unparsed_indices] = [value_by_cell[cell] for cell in unparsed_cells]
        return values

    def parse_joined_intensities(
        self, text: str, separator: str, cell_count: int, format_location: Callable[[int], str]
    ) -> FloatArray | None:
        """Return what `parse_intensities` does, for `cell_count` cells joined by `separator`.

        Plain numbers are parsed in bulk, and all other cells by `parse_intensities`. Return None
        if a cell contains `separator`.
        """
        if separator == self.decimal_mark:
            return None
        values = parse_plain_numbers(self._sanitize_text(text), separator)
        if len(values) != cell_count:
            return None
        if unparsed_indices := np.flatnonzero(~np.isfinite(values)).tolist():
            cells = text.split(separator)
            values[unparsed_indices] = self.parse_intensities(
                [cells[i] for i in unparsed_indices],
                lambda index: format_location(unparsed_indices[index]),
            )
        return values

    def _parse_intensity(self, text: str) -> float:
        if is_missing_cell(text):
            return math.nan
        return math.inf if is_saturated_cell(text) else self.parse_number(text)

    def _sanitize_cells(self, cells: Sequence[str]) -> Sequence[str]:
        """Apply `_sanitize_text` to all of `cells` in one call."""
        joined_cells = "\0".join(cells)
        sanitized = self._sanitize_text(joined_cells)
        return cells if sanitized == joined_cells else sanitized.split("\0")

    def _sanitize_text(self, text: str) -> str:
        """Prepare `text` for the bulk parsers, which accept only a decimal point.

        The file's decimal mark becomes a point. What a bulk parser would misread becomes `?`, so
        that it fails there: any other point, and non-ASCII characters (`²` would be read as 2).
        """
        if not text.isascii():
            text = text.encode("ascii", "replace").decode()
        if self.decimal_mark != ".":
            text = text.replace(".", "?")
        return text.replace(",", ".") if self.decimal_mark == "," else text
