"""Detection of a sheet's header, and validation and parsing of the data rows under it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from math import prod
from operator import itemgetter
from statistics import median_high

from dbp_cv.errors import InputError
from dbp_cv.io.cell_parsing import (
    MISSING_MARKERS,
    SATURATION_MARKERS,
    NumberFormat,
    normalize_cell,
    parse_number_candidates,
)
from dbp_cv.io.lazy_cells import LazyCells
from dbp_cv.io.orientation import AXIS_CANDIDATE_COLUMN_COUNT, check_orientation
from dbp_cv.io.sheet import Sheet, SheetRow, count_nonblank_cells, strip_trailing_blanks
from dbp_cv.io.spectral_columns import ColumnRequest, is_wavelength_name
from dbp_cv.io.table import TableOrigin
from dbp_cv.io.units import is_units_row
from dbp_cv.utils.arrays import FloatArray

_MIN_HEADER_CELLS = 5  # A row with fewer is a title, unless the data rows are as narrow.


@dataclass(frozen=True)
class TableHeader:
    """The column names of a sheet, and the layout of its data rows."""

    origin: TableOrigin
    line_number: int
    column_names: list[str]  # An unnamed column has an empty string.
    median_row_width: int  # Cells in a data row, counting those after trailing separators.
    units_line_number: int = 0  # Of the units row under the names, or 0 if there is none.

    @classmethod
    def from_sheet(cls, sheet: Sheet, request: ColumnRequest) -> TableHeader:
        """Detect the header. Raise `TransposedTableError` if wavelengths run down a column."""
        header_index = _find_header_index(sheet.head_rows, request.non_spectral_names)
        line_number, header_cells = sheet.head_rows[header_index]
        data_rows = sheet.head_rows[header_index + 1 :]
        has_units_row = len(data_rows) > 1 and is_units_row(data_rows[0].cells)
        units_row = data_rows.pop(0) if has_units_row else None

        names = strip_trailing_blanks([normalize_cell(cell) for cell in header_cells])
        if logger_names := _name_logger_columns(names, data_rows):
            names += logger_names
        elif _has_row_names(sheet, data_rows, len(header_cells)):
            names.insert(0, "")

        full_rows = [
            row
            for row in sheet.head_rows
            if row.line_number != line_number and 2 * count_nonblank_cells(row) > len(names) > 1
        ]
        leading_columns = [
            [row.cells[i] for row in full_rows] for i in range(AXIS_CANDIDATE_COLUMN_COUNT)
        ]
        check_orientation(names, leading_columns, request, sheet.origin.source)
        if not data_rows:
            raise InputError(f"{sheet.origin.source} has a header but no data rows")

        header = cls.from_names(data_rows, sheet, line_number, names)
        if units_row is None:
            return header
        origin = replace(header.origin, units=dict(zip(names, units_row.cells, strict=False)))
        return replace(header, origin=origin, units_line_number=units_row.line_number)

    @classmethod
    def from_names(
        cls, data_rows: list[SheetRow], sheet: Sheet, line_number: int, column_names: list[str]
    ) -> TableHeader:
        """Return the header with known `column_names`, and the number format of `data_rows`."""
        cells = chain.from_iterable(row.cells for row in data_rows)
        # In a semicolon-separated file, a point may be a thousands separator.
        default_decimal_mark = "" if sheet.separator == ";" else "."
        number_format = NumberFormat.from_cells(cells, default=default_decimal_mark)
        origin = replace(sheet.origin, number_format=number_format)
        median_row_width = median_high(len(row.cells) for row in data_rows)
        return cls(origin, line_number, column_names, median_row_width)

    def validate_rows(self, rows: Iterable[SheetRow]) -> Iterator[SheetRow]:
        """Yield `rows`. Raise `InputError` for a short row, or a value in an unnamed column."""
        names = self.column_names
        width = len(names)
        first_named_index = next(i for i, name in enumerate(names) if name)
        unnamed_indices = [i for i in range(first_named_index, width) if not names[i]]
        for row in rows:
            cell_count = len(row.cells)
            # A trailing separator can hide that a row lacks its last value.
            if cell_count < width or (
                cell_count < self.median_row_width and not row.cells[width - 1].strip()
            ):
                column_name = names[min(cell_count, width - 1)]
                expected_count = max(width, self.median_row_width)
                raise InputError(
                    f"{self.origin.format_location(row.line_number, column_name)}: the row is "
                    f"short, with {cell_count:,} of {expected_count:,} cells. Complete or delete it"
                )
            for index in chain(unnamed_indices, range(width, cell_count)):
                if row.cells[index].strip():
                    cause = "the row is longer than the header" if index >= width else "no header"
                    raise InputError(
                        f"{self.origin.format_location(row.line_number, index + 1)}: {cause}, so "
                        f"{row.cells[index][:40]!r} has no column name in {self.origin.row_label} "
                        f"{self.line_number}. Name the column, or look for a stray separator"
                    )
            yield row

    def parse_intensities(
        self, rows: Sequence[SheetRow], column_indices: Sequence[int]
    ) -> FloatArray:
        """Parse the ascending `column_indices` of validated `rows`.

        Return an array of shape (len(rows), len(column_indices)), with NaN for missing and
        infinity for saturated.
        """

        def format_location(flat_index: int) -> str:
            row_index, position = divmod(flat_index, len(column_indices))
            column_name = self.column_names[column_indices[position]]
            return self.origin.format_location(rows[row_index].line_number, column_name)

        number_format = self.origin.number_format
        shape = len(rows), len(column_indices)
        if not column_indices:
            return number_format.parse_intensities([], format_location).reshape(shape)
        start = column_indices[0]
        stop = column_indices[-1] + 1
        if stop - start != len(column_indices):  # The columns are not contiguous.
            split_rows = (list(row.cells) for row in rows)
            cells = [row_cells[i] for row_cells in split_rows for i in column_indices]
            return number_format.parse_intensities(cells, format_location).reshape(shape)

        cells_by_row = list(map(itemgetter(1), rows))
        lazy_rows = list(takewhile(lambda cells: isinstance(cells, LazyCells), cells_by_row))
        if rows and len(lazy_rows) == len(rows):
            separator = lazy_rows[0].separator
            text = separator.join(lazy_row.join_cells(start, stop) for lazy_row in lazy_rows)
            values = number_format.parse_joined_intensities(
                text, separator, prod(shape), format_location
            )
            if values is not None:
                return values.reshape(shape)
        cells = list(chain.from_iterable(map(itemgetter(slice(start, stop)), cells_by_row)))
        return number_format.parse_intensities(cells, format_location).reshape(shape)


def _find_header_index(head_rows: list[SheetRow], expected_names: frozenset[str]) -> int:
    """Return the row with the most `expected_names`, or else the first too wide to be a title."""
    cell_counts = [count_nonblank_cells(row) for row in head_rows]
    data_width = median_high([count for count in cell_counts if 2 * count > max(cell_counts)])
    min_header_width = min(data_width, max(_MIN_HEADER_CELLS, data_width / 3))

    def score_row(index: int) -> tuple[int, bool]:
        cells = head_rows[index].cells
        match_count = len(expected_names.intersection(map(str.casefold, map(str.strip, cells))))
        has_empty_corner = not cells[0].strip() or len(cells) < len(head_rows[-1].cells)
        lacks_only_corner = has_empty_corner and cell_counts[index] + 1 == data_width > 2
        return match_count, cell_counts[index] >= min_header_width or lacks_only_corner

    return max(range(len(head_rows)), key=score_row)


def _name_logger_columns(names: list[str], data_rows: list[SheetRow]) -> list[str]:
    """Return names for any unnamed columns that a data logger appends after the last wavelength.

    The last such column must be text, and the others text or counts. Otherwise the cells could be
    intensities that a stray separator has shifted.
    """
    long_rows = [
        cells for row in data_rows if len(cells := strip_trailing_blanks(row.cells)) > len(names)
    ]
    if 2 * len(long_rows) <= len(data_rows) or len(long_rows) < 2:
        return []
    if not is_wavelength_name(names[-1]):
        return []
    last_cells = {cells[-1].strip().lower() for cells in long_rows}
    inner_cells = {cell.strip() for cells in long_rows for cell in cells[len(names) : -1]}
    if any(map(parse_number_candidates, last_cells)):
        return []
    if last_cells <= MISSING_MARKERS | SATURATION_MARKERS:
        return []
    if any(parse_number_candidates(cell) and not cell.isdigit() for cell in inner_cells):
        return []
    if len({len(row.cells) for row in data_rows}) > 1:
        return []
    return [f"column {i + 1} (unnamed)" for i in range(len(names), max(map(len, long_rows)))]


def _has_row_names(sheet: Sheet, data_rows: list[SheetRow], header_width: int) -> bool:
    """Return whether each row starts with a name that has no header cell, as R writes tables."""
    if any(len(row.cells) != header_width + 1 for row in data_rows):
        return False
    is_numbered = all(row.cells[0].strip() == str(i) for i, row in enumerate(data_rows, start=1))
    return (is_numbered or sheet.is_quoted) and any(row.cells[-1].strip() for row in data_rows)
