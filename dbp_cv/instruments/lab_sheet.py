"""Read a wide, long or transposed lab sheet as a row per sample and a column per result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError
from dbp_cv.instruments.long_sheet import LongSheet
from dbp_cv.instruments.matched_scan import MatchedScan
from dbp_cv.instruments.scan_loading import resolve_sheet_name
from dbp_cv.instruments.transposed_sheet import (
    check_sample_heading,
    find_sample_row,
    transpose_lab_sheet,
)
from dbp_cv.io.file_access import is_parquet
from dbp_cv.io.lab_annotations import (
    apply_annotations,
    assign_flag_columns,
    find_annotation_columns,
    find_flagged_result_column,
    find_main_result_column,
    merge_units,
)
from dbp_cv.io.lab_results import resolve_result_name
from dbp_cv.io.sheet_reader import open_sheet
from dbp_cv.io.spectral_columns import NO_SPECTRUM_PATTERN
from dbp_cv.io.table import Table
from dbp_cv.io.table_reader import read_table

_AMBIGUOUS_FLAG_HINT = (
    "Give --flag-column and --result-column, or rename it after its result, as in 'thm_flag'"
)


@dataclass(frozen=True)
class LabSheet:
    """The lab results of an import."""

    sample_table: Table  # One row per sample, to which the scans are joined.
    long_sheet: LongSheet | None  # Set if the file has one row per result.

    @classmethod
    def from_file(cls, path: Path, sample_names: Sequence[str], options: ImportOptions) -> Self:
        """Read `path`. The scans' `sample_names` show whether the sheet is transposed."""
        table, is_transposed = _read_lab_table(path, sample_names, options)
        if not is_transposed and (long_sheet := LongSheet.from_table(table, options)):
            return cls(long_sheet.build_sample_table(), long_sheet)
        return cls(_merge_annotations(table, options), None)

    @property
    def column_names(self) -> list[str]:
        """The names of all columns that the sheet may contribute to the wide table."""
        analyte_names = self.long_sheet.get_analyte_names() if self.long_sheet else []
        return [*self.sample_table.column_names, *analyte_names]

    def attach_results(
        self, samples: list[MatchedScan], options: ImportOptions
    ) -> list[MatchedScan]:
        """Return the joined `samples` with a lab table that has a column per result.

        A long sheet is pivoted only for these samples, so its other rows are never parsed.
        """
        if self.long_sheet is None:
            return samples
        row_indices = sorted(
            {sample.row_index for sample in samples if sample.row_index is not None}
        )
        wide_table = self.long_sheet.pivot_samples(row_indices, options)
        wide_indices: dict[int | None, int] = {
            row_index: wide_index for wide_index, row_index in enumerate(row_indices)
        }
        return [
            replace(sample, lab_table=wide_table, row_index=wide_indices.get(sample.row_index))
            for sample in samples
        ]


def _read_lab_table(
    path: Path, sample_names: Sequence[str], options: ImportOptions
) -> tuple[Table, bool]:
    """Return the table, and whether the file has a sample in each column."""
    key_columns = [name for name in (options.id, options.time) if name]
    if is_parquet(path):
        return read_table(path, spectrum=NO_SPECTRUM_PATTERN, named=key_columns), False
    sheet = open_sheet(path, sheet_name=resolve_sheet_name(path, options))
    if (heading_position := find_sample_row(sheet, sample_names, options)) is None:
        check_sample_heading(sheet, sample_names, options.id)
        return read_table(sheet, spectrum=NO_SPECTRUM_PATTERN, named=key_columns), False
    sample_row, heading_index = heading_position
    sheet, analyte_units = transpose_lab_sheet(
        sheet, sample_row, heading_index, options.analyte_column
    )
    table = read_table(sheet, spectrum=NO_SPECTRUM_PATTERN, named=key_columns)
    units = {**table.origin.units, **{name: unit for name, unit in analyte_units.items() if unit}}
    return replace(table, origin=replace(table.origin, units=units)), True


def _merge_annotations(table: Table, options: ImportOptions) -> Table:
    """Merge each result's flag, limit and unit columns into its column, and drop those columns."""
    flag_column = table.get_column(options.flag_column).name if options.flag_column else None
    limit_column = table.get_column(options.limit_column).name if options.limit_column else None
    id_column = None
    if options.id and table.has_column(options.id):
        id_column = table.get_column(options.id).name

    # The default owner of the flag, limit and unit columns that are not named after a result.
    main_result_column = find_main_result_column(table)
    # The result column that --flag-column and --limit-column belong to.
    option_result_column = options.result_column and resolve_result_name(
        table, options.result_column
    )
    if flag_column or limit_column:
        option_result_column = (
            option_result_column
            or find_flagged_result_column(table, flag_column or "")
            or main_result_column
        )
        if not option_result_column:
            raise InputError(
                f"give --result-column, the column that {flag_column or limit_column!r} belongs to"
            )
    main_result_column = option_result_column or main_result_column
    flags_by_result = assign_flag_columns(
        table, main_result_column, [flag_column, id_column], _AMBIGUOUS_FLAG_HINT
    )
    if option_result_column and flag_column:
        flags_by_result[option_result_column] = [flag_column]
    elif option_result_column:
        flags_by_result.setdefault(option_result_column, [])

    cells = dict(table.cells)
    units = dict(table.origin.units)
    for result, flag_columns in flags_by_result.items():
        explicit_limit_column = limit_column if result == option_result_column else None
        annotations = find_annotation_columns(
            table, result, result == main_result_column, flag_columns, explicit_limit_column
        )
        merged_cells, unit = merge_units(*apply_annotations(table, result, annotations))
        cells[result] = [cell or "" for cell in merged_cells]
        if unit:
            units[result] = unit
        for name in annotations.column_names:
            cells.pop(name, None)
    return replace(table, cells=cells, origin=replace(table.origin, units=units))
