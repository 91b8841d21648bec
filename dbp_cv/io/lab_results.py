"""Reading of one column of lab results, together with its flags, limits and unit."""

from collections.abc import Collection
from dataclasses import replace

from dbp_cv.errors import InputError
from dbp_cv.io.import_record import read_matching_import_record
from dbp_cv.io.lab_annotations import (
    apply_annotations,
    assign_flag_columns,
    find_annotation_columns,
    find_main_result_column,
    find_mixed_analyte_column,
    merge_units,
)
from dbp_cv.io.table import Column, Table
from dbp_cv.io.units import split_heading_unit
from dbp_cv.utils.table_source import TableSource


def resolve_result_name(table: Table, name: str) -> str:
    """Return the heading that matches `name` or, failing that, `name` followed by a unit."""
    if not table.has_column(name):
        matches = [
            heading
            for heading in table.column_names
            if split_heading_unit(heading, parse_identifier=False)[0].casefold() == name.casefold()
        ]
        if len(matches) == 1:
            name = matches[0]
    return table.get_column(name).name


def read_result_column(
    source: TableSource, table: Table, name: str, reserved_columns: Collection[str | None] = ()
) -> tuple[Column, list[str]]:
    """Return column `name` with its flags, limits and unit merged in, and the columns used.

    `reserved_columns` have another role, so they are never read as flags. If the table states no
    unit, it comes from the import record of `source`.
    """
    name = resolve_result_name(table, name)
    ignored_columns = [name] + [
        table.get_column(reserved).name
        for reserved in reserved_columns
        if reserved and table.has_column(reserved)
    ]
    if analyte_column := find_mixed_analyte_column(table, name, ignored_columns):
        raise InputError(
            f"{table.source}: {name!r} mixes the analytes in {analyte_column!r}. Join the sheet "
            "with `dbp-cv import --lab`, which makes a column for each"
        )
    remedy = f"Rename it after its result, as in '{split_heading_unit(name)[0]}_flag'"
    main_result_column = find_main_result_column(table)
    flags_by_result = assign_flag_columns(table, main_result_column, ignored_columns, remedy)
    annotations = find_annotation_columns(
        table, name, name == main_result_column, flags_by_result.get(name, [])
    )
    cells, unit = merge_units(*apply_annotations(table, name, annotations))
    record = read_matching_import_record(source, table.spectra)
    unit = unit or (record.units.get(name) if record else None)
    column = table.get_column(name)
    origin = replace(column.origin, units={name: unit}) if unit else column.origin
    return replace(column, text=cells, origin=origin), annotations.column_names
