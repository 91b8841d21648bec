"""The one loader of spectral tables, for training a model and for applying a saved one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbp_cv.datasets.column_parsing import parse_response_column, parse_variable_column
from dbp_cv.datasets.filtering import clear_cells
from dbp_cv.errors import InputError, logger
from dbp_cv.io.date_parsing import parse_order_column
from dbp_cv.io.gap_interpolation import interpolate_short_gaps
from dbp_cv.io.import_record import check_corrections_match, read_spectrum_kind
from dbp_cv.io.lab_results import read_result_column
from dbp_cv.io.table import ID_HEADING, Table
from dbp_cv.io.table_reader import read_table, read_table_batches
from dbp_cv.io.units import strip_units_and_qualifiers
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.interpolation import GridAlignment
from dbp_cv.spectra.samples import Inputs, Response, Variables
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.table_source import TableSource


@dataclass(frozen=True)
class VariableSchema:
    """A covariate's column. For training, the cells decide its kind and levels."""

    name: str
    kind: str | None = None  # "number", "boolean" or "text".
    levels: tuple[str, ...] = ()  # If there are any, no other text is accepted.


@dataclass(frozen=True)
class SpectrumSchema:
    """The spectra that a model was trained on, which those of a new table must match."""

    grid: Grid
    kind: SpectrumKind
    corrections: dict[str, str] | None  # Those that `import` applied, if known.


@dataclass(frozen=True)
class TableSchema:
    """The columns to read from a table."""

    named_columns: Sequence[str] = ()  # Never spectral, whatever their names. May be absent.
    spectrum_pattern: str | None = None  # By default, the columns named like wavelengths.
    covariates: Sequence[VariableSchema] = ()
    candidates: Sequence[VariableSchema] = ()
    default_id_column: str | None = None
    spectrum: SpectrumSchema | None = None  # None accepts any spectra, on the table's grid.


@dataclass(frozen=True)
class ResponseColumn:
    """A parsed column of lab results, with a value for every row of the table."""

    response: Response
    unit: str | None  # As the heading or the cells state it.
    estimated_indices: list[int]  # Of the results that the lab qualified as estimates.
    annotation_columns: list[str]  # Those that supplied its flags, limits or unit.


@dataclass(frozen=True)
class LoadedTable:
    """A table, or a batch of its rows, whose spectra have been checked against a schema."""

    source: TableSource
    table: Table
    schema: TableSchema
    alignment: GridAlignment | None  # Onto the grid of `schema.spectrum`, if there is one.

    def read_inputs(
        self,
        row_mask: BoolArray | None = None,
        column_indices: IntArray | None = None,
        order_column: str | None = None,
    ) -> Inputs:
        """Return the inputs of the rows in `row_mask`, with short spectral gaps interpolated.

        `column_indices` select from the schema's grid or, if it has none, from the table's.
        `order_column` gives the times. By default, all rows and columns are read.
        """
        if row_mask is None:
            row_mask = np.ones(len(self.table.row_numbers), bool)
        covariates = self._read_variables(self.schema.covariates, row_mask)
        candidates = self._read_variables(self.schema.candidates, row_mask)
        time = None
        if order_column is not None:
            time = parse_order_column(self.table.get_column(order_column), row_mask)

        grid = self.schema.spectrum.grid if self.schema.spectrum else self.table.grid
        spectra = self._read_spectra()
        if column_indices is not None:
            grid = grid.select_columns(column_indices)
            spectra = spectra[np.ix_(np.flatnonzero(row_mask), column_indices)]
        elif not row_mask.all():
            spectra = spectra[row_mask]
        return Inputs.from_spectra(grid, spectra, covariates, candidates, time)

    def read_nonempty_inputs(self) -> Inputs:
        """Return the inputs of every row, without the spectral columns that hold no value."""
        inputs = self.read_inputs()
        has_value = ~np.isnan(inputs.spectra).all(axis=0)
        if not has_value.any():
            raise InputError(
                f"{self.table.source} has no columns named like wavelengths (240_213.65, 254 nm) "
                "that hold values. Name the spectrum's columns with --spectrum REGEX"
            )
        return inputs.select_columns(has_value)

    def read_ids(self, id_column: str | None = None) -> list[str | None]:
        """Return the id of every row, from the column that `find_id_column` selects."""
        name = find_id_column(self.table, id_column, self.schema.default_id_column)
        return get_column_text(self.table, name)

    def read_response(
        self,
        name: str,
        excluded_mask: BoolArray,
        *,
        unit: str | None,
        detection_limit: float | None,
        positive: bool,
    ) -> ResponseColumn:
        """Parse the lab results in column `name`, whose expected unit is `unit`.

        Rows in `excluded_mask` are NaN, whatever their cells hold. For `detection_limit` and
        `positive`, see `parse_response_column`.
        """
        column, annotation_columns = read_result_column(
            self.source, self.table, name, self.schema.named_columns
        )
        column, stated_unit, estimated_indices = strip_units_and_qualifiers(
            clear_cells(column, excluded_mask), unit
        )
        response = parse_response_column(column, detection_limit, positive)
        return ResponseColumn(response, stated_unit, estimated_indices, annotation_columns)

    def _read_spectra(self) -> FloatArray:
        spectra = interpolate_short_gaps(self.table)
        if self.alignment is None:
            return spectra
        spectra = np.ascontiguousarray(spectra)
        if self.alignment.is_identity(spectra.shape[1]):
            return spectra
        return self.alignment.transform(spectra)

    def _read_variables(
        self, variables: Sequence[VariableSchema], row_mask: BoolArray
    ) -> Variables:
        return {variable.name: self._read_variable(variable, row_mask) for variable in variables}

    def _read_variable(self, variable: VariableSchema, row_mask: BoolArray) -> NDArray[Any]:
        column = self.table.get_column(variable.name)
        values = parse_variable_column(column, row_mask, variable.kind)
        if variable.levels and (is_unseen := ~np.isin(values, variable.levels)).any():
            index = np.flatnonzero(row_mask)[is_unseen][0]
            raise InputError(
                f"{column.format_location(index)}: the model has not seen the level "
                f"{column.text[index]!r}; it knows {format_list(map(repr, variable.levels))}"
            )
        return values


def load_table(source: TableSource, schema: TableSchema, sheet: str | None = None) -> LoadedTable:
    """Read all of `source`. `sheet` names a workbook's sheet."""
    table = read_table(
        source, spectrum=schema.spectrum_pattern, named=schema.named_columns, sheet=sheet
    )
    return _bind_schema(source, table, schema)


def load_table_batches(
    source: TableSource, schema: TableSchema, sheet: str | None = None
) -> Iterator[LoadedTable]:
    """Read `source` in batches of bounded size. Only the first is checked against `schema`."""
    batches = read_table_batches(
        source, spectrum=schema.spectrum_pattern, named=schema.named_columns, sheet=sheet
    )
    loaded = None
    for batch in batches:
        loaded = replace(loaded, table=batch) if loaded else _bind_schema(source, batch, schema)
        yield loaded


def _bind_schema(source: TableSource, table: Table, schema: TableSchema) -> LoadedTable:
    """Check the spectra of `table` against `schema`, and align their grids."""
    expected = schema.spectrum
    if expected is None:
        return LoadedTable(source, table, schema, alignment=None)
    check_corrections_match(source, table, expected.corrections)
    if conflict := read_spectrum_kind(source, table).find_conflict(expected.kind):
        raise InputError(
            f"the spectra of {table.source} are {conflict} as the model's are. Export them "
            "as the calibration's were"
        )
    alignment = GridAlignment.from_grids(table.grid, expected.grid, table.source)
    if alignment.interpolated_count:
        logger.warning(
            "%s is on a shifted grid; %d of the model's wavelengths were interpolated",
            table.source,
            alignment.interpolated_count,
        )
    return LoadedTable(source, table, schema, alignment)


def require_spectral_columns(table: Table) -> None:
    """Raise `InputError` if `table` has no spectral column."""
    if not table.grid.names:
        raise InputError(
            f"{table.source} has no columns named like wavelengths (240_213.65, 254 nm). "
            "Name the spectrum's columns with --spectrum REGEX"
        )


def find_id_column(table: Table, requested: str | None, default: str | None = None) -> str | None:
    """Return `requested`, or else the first that exists of `default`, `id` and similar names."""
    names = [default, "id", *filter(ID_HEADING.fullmatch, table.column_names)]
    return requested or next((name for name in names if name and table.has_column(name)), None)


def get_column_text(table: Table, name: str | None) -> list[str | None]:
    """Return the cells of column `name`, or None for every row if `name` is None."""
    return list(table.get_column(name).text) if name else [None] * len(table.row_numbers)
