"""A lazily parsed instrument export: its rows, its numeric block, and its absorbance spectra."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median_high

import numpy as np
from fastnumbers import try_array

from dbp_cv.config.import_options import RowAxis
from dbp_cv.errors import InputError
from dbp_cv.instruments.kind_headings import parse_column_kind, parse_declared_kind
from dbp_cv.instruments.scan import EEM_KIND, Scan, ScanAxes
from dbp_cv.io.cell_parsing import normalize_cell, parse_number_candidates
from dbp_cv.io.delimited import TEXT_ENCODINGS
from dbp_cv.io.file_access import read_file_signature, wrap_read_errors
from dbp_cv.io.header import TableHeader
from dbp_cv.io.sheet import Sheet, SheetRow, strip_trailing_blanks
from dbp_cv.io.sheet_reader import open_sheet
from dbp_cv.spectra.grid import parse_axis_wavelength
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.utils.arrays import FloatArray

MAX_FILE_BYTES = 100_000_000  # Of a file that is held in memory whole.
ABSORBANCE_HEADING = re.compile(r"(abs|absorbance|od)\b\W*(\(.*\))?", re.IGNORECASE)
_CARY_ABSORBANCE_LIMIT = 10.0  # A Cary writes exactly this for an over-range reading.
_MARKER_ROW_COUNT = 100  # The leading rows that are searched for a format's marker text.
_LEADING_BYTE_COUNT = 512  # Enough for the signature of every vendor format.
_EXPORT_ENCODINGS = *TEXT_ENCODINGS, "cp932"  # Japanese instrument software writes cp932.


class NoScanError(InputError):
    """The file holds no scan in a supported layout, as opposed to a damaged scan."""


@dataclass(frozen=True)
class SourceFile:
    """A file to import, with the options that describe it.

    Each part of the file is parsed on first access and cached, so all readers share the work.
    """

    path: Path
    row_layout: RowAxis | None = None  # --rows
    id_column: str | None = None  # --id
    sheet_name: str | None = None  # --sheet
    spectrum_column: str | None = None  # --column

    @cached_property
    def leading_bytes(self) -> bytes:
        """The first bytes of the file, which identify a vendor's format."""
        return read_file_signature(self.path, _LEADING_BYTE_COUNT)

    def read_bytes(self) -> bytes:
        self._check_size()
        with wrap_read_errors(self.path):
            return self.path.read_bytes()

    def _check_size(self) -> None:
        if self.path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{self.path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for one export"
            )

    @cached_property
    def sheet(self) -> Sheet:
        return open_sheet(self.path, _EXPORT_ENCODINGS, self.sheet_name)

    @cached_property
    def rows(self) -> list[SheetRow]:
        """All non-blank rows. Access parses the whole file."""
        self._check_size()
        rows = [*self.sheet.head_rows, *self.sheet.remaining_rows]
        if self.sheet.separator == "," and _is_space_delimited(rows):
            return [SheetRow(number, _split_at_spaces(",".join(cells))) for number, cells in rows]
        return rows

    @cached_property
    def first_column_values(self) -> FloatArray:
        """The first cell of each row, or NaN if not numeric. Any comma is a decimal mark."""
        return try_array([row.cells[0].replace(",", ".") for row in self.rows], on_fail=np.nan)

    @cached_property
    def median_width(self) -> int:
        """The median cell count of the rows that start with a number, or of all if few do."""
        indices = np.flatnonzero(np.isfinite(self.first_column_values))
        if 4 * len(indices) <= len(self.rows):
            indices = np.arange(len(self.rows))
        sampled_rows = subsample_evenly([self.rows[index] for index in indices])
        return median_high(len(strip_trailing_blanks(row.cells)) for row in sampled_rows)

    def has_marker(self, regex: str) -> bool:
        """Return whether `regex` matches the start of a leading row's first or second cell."""
        return any(map(re.compile(regex, re.IGNORECASE).match, self._marker_cells))

    @cached_property
    def _marker_cells(self) -> list[str]:
        leading_rows = self.sheet.head_rows[:_MARKER_ROW_COUNT]
        cells = (cell.strip() for row in leading_rows for cell in row.cells[:2])
        return [cell for cell in cells if not cell.replace(".", "", 1).isdigit()]

    @cached_property
    def numeric_block(self) -> NumericBlock:
        rows = self.rows
        start = next(
            (index for index, row in enumerate(rows) if _starts_with_wavelength(row)), len(rows)
        )
        stop = start
        while stop < len(rows) and count_numeric_cells(rows[stop].cells[:1]):
            stop += 1
        return NumericBlock(self.sheet, rows[:start], rows[start:stop], rows[stop:])

    def build_spectrum(
        self, name: str, axis: FloatArray, values: FloatArray, kind: SpectrumKind
    ) -> Scan:
        """Return a one-dimensional scan. The wavelengths in `axis` may be in any order."""
        axis = np.asarray(axis, float)
        values = np.asarray(values, float)
        if (
            axis.ndim != 1
            or axis.shape != values.shape
            or len(axis) < 2
            or not np.isfinite(axis).all()
        ):
            raise InputError(f"{self.path} is damaged: {name!r} lacks a wavelength for each value")
        order = np.argsort(axis)
        axis = axis[order]
        if (is_duplicate := np.diff(axis) == 0).any():
            raise InputError(
                f"{self.path}: {name!r} has the wavelength {axis[is_duplicate.argmax()]:g} more "
                "than once. If these are the scans of an EEM, it has no excitation axis: export "
                "the whole matrix. Otherwise export each scan once, under its own heading"
            )
        axes = ScanAxes.from_single_axis(axis)
        return Scan(name, self.path, axes, values[None, order], kind=kind)

    def build_eem(
        self,
        name: str,
        excitation: FloatArray,
        emission: FloatArray,
        values: FloatArray,
        saturation_limit: float,
    ) -> Scan:
        """Return an EEM from `values` of shape (excitation_count, emission_count).

        The wavelengths may be in any order. The numeric block's preamble gives the header notes.
        """
        for axis_name, axis in ("excitation", excitation), ("emission", emission):
            wavelengths, counts = np.unique(axis, return_counts=True)
            if counts.max() > 1:
                raise InputError(
                    f"{self.path}: sample {name!r} has {axis_name} "
                    f"{wavelengths[counts.argmax()]:g} nm more than once. Export each scan once, "
                    "under its own sample's name"
                )
        excitation_order = np.argsort(excitation)
        emission_order = np.argsort(emission)
        return Scan(
            name,
            self.path,
            ScanAxes(excitation[excitation_order], emission[emission_order]),
            values[excitation_order][:, emission_order],
            saturation_limit,
            header_notes=[" ".join(row.cells[:2]) for row in self.numeric_block.preamble],
            kind=EEM_KIND,
        )


@dataclass(frozen=True)
class NumericBlock:
    """The first consecutive rows that start with a wavelength, and the rows around them."""

    sheet: Sheet
    preamble: list[SheetRow]
    body: list[SheetRow]
    trailer: list[SheetRow]

    def has_marker(self, regex: str) -> bool:
        """Return whether `regex` matches the start of a preamble row's first or second cell."""
        pattern = re.compile(regex, re.IGNORECASE)
        return any(pattern.match(cell.strip()) for row in self.preamble for cell in row.cells[:2])

    @cached_property
    def width(self) -> int:
        """The cell count of the widest body row. Access raises NoScanError if there is none."""
        if not self.body:
            raise NoScanError(
                f"{self.sheet.origin.source} is not an export that dbp-cv reads: "
                "no row opens with a wavelength in nm"
            )
        return max(len(strip_trailing_blanks(row.cells)) for row in self.body)

    def parse_matrix(self, header_line_number: int, column_names: list[str]) -> FloatArray:
        """Return the body as a matrix of shape (row_count, len(column_names)).

        Column 0 holds the wavelengths. A mostly numeric row that is below `header_line_number`
        but outside the body means a mistyped wavelength or a second matrix, and raises InputError.
        """
        min_numeric_count = max(2, self.width // 2)
        header = TableHeader.from_names(self.body, self.sheet, header_line_number, column_names)
        subheader_rows = [
            row
            for row in self.preamble
            if row.line_number > header_line_number and not is_column_numbering(row)
        ]
        stray_rows = [
            row
            for row in subheader_rows + self.trailer
            if count_numeric_cells(row.cells) >= min_numeric_count
        ]
        rows = list(header.validate_rows(self.body))
        for line_number, cells in rows + stray_rows:
            if parse_axis_wavelength(cells[0]) is None or line_number > rows[-1].line_number:
                raise InputError(
                    f"{header.origin.format_location(line_number, 1)}: {cells[0][:40]!r} is not a "
                    "wavelength of the matrix. Correct the cell, and keep one matrix in a file"
                )
        axis = np.array([parse_axis_wavelength(row.cells[0]) for row in rows])
        return np.column_stack([axis, header.parse_intensities(rows, range(1, len(column_names)))])


@dataclass(frozen=True)
class AbsorbanceSpectrum:
    """One sample's absorbance, by ascending wavelength, for the inner-filter correction."""

    name: str
    path: Path
    wavelengths: FloatArray
    values: FloatArray  # NaN where missing or saturated.
    kind: SpectrumKind  # As the file states it, which may be another quantity.


def read_absorbance(path: Path, sheet_name: str | None = None) -> list[AbsorbanceSpectrum]:
    """Read one spectrum, named after the file, or one spectrum per named column."""
    block = SourceFile(path, sheet_name=sheet_name).numeric_block
    width = block.width
    column_names, matrix = _parse_absorbance_matrix(path, block)
    value_indices = range(1, width)
    named_columns = [
        (path.stem, index)
        for index in value_indices
        if ABSORBANCE_HEADING.fullmatch(column_names[index])
    ]
    named_columns = named_columns or [(column_names[index], index) for index in value_indices]
    headings = [labels for row in block.preamble if len(labels := get_row_labels(row)) == width]
    declared_kind = parse_declared_kind(block.preamble)
    sample_names = [name for name, _ in named_columns] if width > 2 else [path.stem]
    spectra = []
    for name, index in named_columns:
        kind = declared_kind.fill_unknowns(parse_column_kind(headings, 0, index, sample_names))
        values = matrix[:, index]
        values = np.where(values >= find_absorbance_saturation_limit(values), np.nan, values)
        spectra.append(AbsorbanceSpectrum(name, path, matrix[:, 0], values, kind))
    return spectra


def _parse_absorbance_matrix(path: Path, block: NumericBlock) -> tuple[list[str], FloatArray]:
    """Return the column names, and the matrix sorted by the wavelengths in its column 0."""
    width = block.width
    candidate_rows = block.preamble if width > 2 else block.preamble[-1:]
    header_row = next((row for row in candidate_rows if len(get_row_labels(row)) == width), None)
    if width < 2 or (header_row is None and width > 2):
        raise InputError(f"{path}: absorbance needs a column of wavelengths, then named columns")
    column_names = get_row_labels(header_row) if header_row else ["wavelength", "absorbance"]
    matrix = block.parse_matrix((header_row or block.body[0]).line_number, column_names)
    matrix = matrix[np.argsort(matrix[:, 0])]
    if (is_duplicate := np.diff(matrix[:, 0]) == 0).any():
        raise InputError(f"{path}: {matrix[is_duplicate.argmax(), 0]:g} nm has more than one row")
    matrix[np.isinf(matrix)] = np.nan
    return column_names, matrix


def find_absorbance_saturation_limit(values: FloatArray) -> float:
    """Return the Cary's over-range value if it is the maximum of `values`, and else infinity."""
    is_clipped = np.fmax.reduce(values, axis=None) == _CARY_ABSORBANCE_LIMIT
    return _CARY_ABSORBANCE_LIMIT if is_clipped else np.inf


def get_row_labels(row: SheetRow) -> list[str]:
    """Return the normalized cells of `row`, without trailing blanks."""
    return strip_trailing_blanks([normalize_cell(cell) for cell in row.cells])


def count_numeric_cells(cells: Sequence[str]) -> int:
    """Count the cells that hold a number or a wavelength label, such as `250 nm`."""
    return sum(
        bool(parse_number_candidates(cell) or parse_axis_wavelength(cell)) for cell in cells if cell
    )


def is_column_numbering(row: SheetRow) -> bool:
    """Return whether `row` is an empty corner cell followed by 1, 2, 3 and so on."""
    return all(label == str(index or "") for index, label in enumerate(get_row_labels(row)))


def subsample_evenly(rows: list[SheetRow], max_count: int = 9) -> list[SheetRow]:
    """Return at most `max_count` evenly spaced rows, starting with the first."""
    return rows[:: len(rows) // max_count + 1]


def _starts_with_wavelength(row: SheetRow) -> bool:
    return len(row.cells) > 1 and parse_axis_wavelength(row.cells[0]) is not None


def _is_space_delimited(rows: list[SheetRow]) -> bool:
    """Return whether spaces separate the numbers, in which case a comma is a decimal mark."""
    tokenized_rows = [",".join(row.cells).split() for row in subsample_evenly(rows)]
    numeric_row_count = sum(
        len(tokens) > 1 and all(map(_is_complete_number, tokens[:4])) for tokens in tokenized_rows
    )
    return 3 * numeric_row_count > len(tokenized_rows)


def _is_complete_number(token: str) -> bool:
    """Return whether `token` is a number without a separating comma at either end."""
    return bool(parse_number_candidates(token)) and "," not in (token[0], token[-1])


def _split_at_spaces(line: str) -> list[str]:
    """Split `line` at whitespace, keeping the tokens before the first number as one label."""
    tokens = line.split()
    label_length = next(
        (index for index, token in enumerate(tokens) if parse_number_candidates(token)), len(tokens)
    )
    return [" ".join(tokens[:label_length]), *tokens[label_length:]] if label_length else tokens
