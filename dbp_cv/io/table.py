"""`Table`: data rows in memory, with the spectra as numbers and the other columns as text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.io.cell_parsing import (
    BOOLEAN_VALUES,
    NumberFormat,
    is_missing_cell,
    normalize_cell,
    parse_number_candidates,
)
from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray
from dbp_cv.utils.formatting import format_list

BATCH_CELLS = 2_000_000  # Cells in one batch of a streamed table: 16 MB as float64.
ID_HEADING = re.compile(r"id|sample[\W_]*(id|name)?", re.IGNORECASE)
REPEATED_HEADING_SUFFIX = re.compile(r" \(column \d+\)$")  # Added to a heading that is not unique.


class TransposedTableError(InputError):
    """The wavelengths run down a column, and not across the header.

    `axis_column_index` is the index of that column, or None if the orientation is ambiguous.
    """

    def __init__(self, location: str, cause: str, axis_column_index: int | None = 0) -> None:
        message = (
            f"{location}: the table looks transposed: {cause}. "
            "Transpose it, so that each sample is a row and each wavelength a column"
        )
        if axis_column_index is None:
            message += ". If it is so already, name the spectrum with --spectrum REGEX"
        super().__init__(message)
        self.axis_column_index = axis_column_index


@dataclass(frozen=True)
class TableOrigin:
    """The source of a table's cells: its name in messages, its number format and its units."""

    source: str
    row_label: str = "line"  # "row" if the format has no lines, and "column" if transposed.
    number_format: NumberFormat = field(default_factory=NumberFormat)
    column_label: str = "column"  # "row" if transposed.
    units: Mapping[str, str] = field(default_factory=dict)  # By column name, as in a units row.

    def format_location(self, line_number: int, column: str | int | None = None) -> str:
        """Return a location such as `t.csv, line 3, column 'thm'`, for messages."""
        location = f"{self.source}, {self.row_label} {line_number}"
        return location if column is None else f"{location}, {self.column_label} {column!r}"


@dataclass(frozen=True)
class Column:
    """A non-spectral column. Its cells remain text until the caller parses them."""

    name: str
    text: list[str | None]  # Normalized cells, with None for missing.
    origin: TableOrigin
    line_numbers: IntArray

    @cached_property
    def kind(self) -> Literal["number", "boolean", "text"]:
        """The first type that all non-missing cells can be parsed as."""
        distinct_cells = {cell for cell in self.text if cell is not None}
        if all(map(parse_number_candidates, distinct_cells)):
            return "number"
        is_boolean = all(cell.lower() in BOOLEAN_VALUES for cell in distinct_cells)
        return "boolean" if is_boolean else "text"

    def format_location(self, index: int | np.integer) -> str:
        """Return the location of the cell at `index`, for messages."""
        return self.origin.format_location(self.line_numbers[index], self.name)

    def parse_number(self, index: int | np.integer, text: str | None = None) -> float:
        """Return the cell at `index` as a finite number, or else `text`, a part of that cell."""
        if text is None:
            text = self.text[index] or ""
        try:
            return self.origin.number_format.parse_number(text)
        except ValueError as error:
            raise InputError(f"{self.format_location(index)}: {error}") from None

    def parse_numbers(self) -> FloatArray:
        """Return every cell as a number, with NaN for missing."""
        return np.array(
            [np.nan if cell is None else self.parse_number(i) for i, cell in enumerate(self.text)]
        )

    def parse_booleans(self) -> FloatArray:
        """Return every cell as 1 or 0, with NaN for missing."""
        for index, cell in enumerate(self.text):
            if cell is not None and cell.lower() not in BOOLEAN_VALUES:
                raise InputError(
                    f"{self.format_location(index)}: {cell!r} is not T/F, true/false or yes/no"
                )
        return np.array([BOOLEAN_VALUES[cell.lower()] if cell else np.nan for cell in self.text])


@dataclass(frozen=True)
class Table:
    """All of a file's data rows, or one batch of them."""

    origin: TableOrigin
    row_numbers: IntArray  # 1-based, among the data rows.
    line_numbers: IntArray  # 1-based, in the file.
    grid: Grid
    spectra: FloatArray  # Shape (row_count, wavelength_count). NaN where missing or saturated.
    saturated_mask: BoolArray  # Same shape as `spectra`.
    cells: Mapping[str, Sequence[str]]  # Raw non-spectral columns. Row names have the key "".

    @property
    def source(self) -> str:
        return self.origin.source

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names of the non-spectral columns."""
        return tuple(filter(None, self.cells))

    @cached_property
    def _column_cache(self) -> dict[str, Column]:
        return {}

    def has_column(self, name: str) -> bool:
        return bool(self._match_column_names(name))

    def get_column(self, name: str) -> Column:
        """Return the column called `name` or, failing that, `name` in another case or spacing."""
        if name not in self._column_cache:
            self._column_cache[name] = self._build_column(self._resolve_column_name(name))
        return self._column_cache[name]

    def take_rows(self, indices: IntArray) -> Table:
        """Return a table of the rows at `indices`."""
        index_list = indices.tolist()
        return replace(
            self,
            row_numbers=self.row_numbers[indices],
            line_numbers=self.line_numbers[indices],
            spectra=self.spectra[indices],
            saturated_mask=self.saturated_mask[indices],
            cells={name: [column[i] for i in index_list] for name, column in self.cells.items()},
        )

    def _build_column(self, name: str) -> Column:
        cells = self.cells[name]
        text_by_cell = {
            cell: None if is_missing_cell(cell) else normalize_cell(cell) for cell in set(cells)
        }
        return Column(name, [text_by_cell[cell] for cell in cells], self.origin, self.line_numbers)

    def _resolve_column_name(self, name: str) -> str:
        """Return the key of `cells` that matches `name`. Raise `InputError` unless there is one."""
        matches = self._match_column_names(name)
        if len(matches) == 1:
            return matches[0]
        if not matches:
            self._check_not_row_name(name)
            name_list = format_list(map(repr, self.column_names), max_items=20) or "none"
            raise InputError(
                f"{self.source} has no column {name!r}. "
                f"Its columns outside the spectrum: {name_list}"
            )
        if repeated_names := list(filter(REPEATED_HEADING_SUFFIX.search, matches)):
            raise InputError(
                f"{self.source}: duplicate header: {name!r} heads several columns. Rename one, "
                f"or give it with its position, as in {repeated_names[0]!r}"
            )
        raise InputError(
            f"{self.source}: {name!r} could be any of {format_list(map(repr, matches))}. "
            "Give the name in its exact letter case"
        )

    def _check_not_row_name(self, name: str) -> None:
        """Raise `TransposedTableError` if `name` is a cell of the first non-spectral column."""
        first_column = next(iter(self.cells.values()), ())
        for line_number, cell in zip(self.line_numbers, first_column, strict=False):
            if normalize_cell(cell).casefold() == normalize_cell(name).casefold():
                raise TransposedTableError(
                    self.origin.format_location(line_number), f"{name!r} heads a row, not a column"
                )

    def _match_column_names(self, name: str) -> list[str]:
        """Return the exact match, or else all that differ in case, spacing or position suffix."""
        name = normalize_cell(name)
        if name in self.cells:
            return [name]
        words = name.casefold().split()
        return [
            column_name
            for column_name in self.cells
            if words == column_name.casefold().split()
            or words == REPEATED_HEADING_SUFFIX.sub("", column_name).casefold().split()
        ]


def check_no_missing_values(column: Column, row_mask: BoolArray) -> None:
    """Raise `InputError` if `column` has a missing value in a row of `row_mask`."""
    for index in np.flatnonzero(row_mask):
        if column.text[index] is None:
            raise InputError(
                f"{column.format_location(index)}: the value is missing; fill it in or drop the row"
            )


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Join the rows of `tables`, which are batches of one file."""
    cells: dict[str, list[str]] = {name: [] for name in tables[0].cells}
    for table in tables:
        for name, column in cells.items():
            column += table.cells[name]
    return replace(
        tables[0],
        row_numbers=np.concatenate([table.row_numbers for table in tables]),
        line_numbers=np.concatenate([table.line_numbers for table in tables]),
        spectra=np.concatenate([table.spectra for table in tables]),
        saturated_mask=np.concatenate([table.saturated_mask for table in tables]),
        cells=cells,
    )
