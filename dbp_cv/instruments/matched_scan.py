"""A scan joined to its row of the lab sheet, and the non-spectral columns built from both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError
from dbp_cv.instruments.scan import Scan
from dbp_cv.io.cell_parsing import parse_number_candidates
from dbp_cv.io.table import Column, Table
from dbp_cv.io.units import has_unit_or_qualifier, split_result_suffix

SCAN_COLUMN_SUFFIX = " (scan)"  # Marks a column of the scans whose name the lab sheet also uses.


@dataclass(frozen=True)
class MatchedScan:
    """One scan, the name of its sample, and its row of the lab sheet, if it has one."""

    scan: Scan
    name: str
    lab_table: Table | None = None
    row_index: int | None = None

    def get_required_cell(self, column_name: str) -> tuple[Column, int]:
        """Return the lab sheet's column and this scan's row index. The cell must have a value."""
        if self.lab_table is None:
            raise InputError(
                f"{column_name!r} would be a column of the lab sheet, but there is no --lab"
            )
        column = self.lab_table.get_column(column_name)
        if self.row_index is None:
            raise InputError(
                f"{self.scan.display_name} has no row in {self.lab_table.source} to give "
                f"{column_name!r}"
            )
        if column.text[self.row_index] is None:
            raise InputError(
                f"{column.format_location(self.row_index)}: {self.scan.name} needs a value here"
            )
        return column, self.row_index


def build_metadata_columns(
    samples: Sequence[MatchedScan], options: ImportOptions
) -> dict[str, list[object]]:
    """Return the wide table's non-spectral columns, with a cell for each of `samples`.

    The identifiers come first, then the lab sheet's other columns, and then the scans' metadata.
    """
    lab_table = samples[0].lab_table
    id_name = options.id or "id"
    source_columns = list(map(lab_table.get_column, lab_table.column_names)) if lab_table else []
    if lab_table and options.id and lab_table.has_column(options.id):
        id_name = lab_table.get_column(options.id).name
        source_columns = [column for column in source_columns if column.name != id_name]
    lab_columns: dict[str, list[object]] = {
        " ".join(column.name.split()): [
            to_portable_cell(column, sample.row_index) for sample in samples
        ]
        for column in source_columns
    }

    scan_columns: dict[str, list[object]] = {id_name: [sample.name for sample in samples]}
    if options.repeats == "keep":
        scan_columns["group"] = scan_columns[id_name]
        scan_columns["scan"] = [sample.scan.name for sample in samples]
    identifier_count = len(scan_columns)
    for name in dict.fromkeys(name for sample in samples for name in sample.scan.metadata):
        unique_name = f"{name} (table)" if name in scan_columns else name
        scan_columns[unique_name] = [sample.scan.metadata.get(name) for sample in samples]

    lab_keys = {name.casefold() for name in lab_columns}
    scan_items = [
        (name + SCAN_COLUMN_SUFFIX if name.casefold() in lab_keys else name, cells)
        for name, cells in scan_columns.items()
    ]
    return dict(
        [*scan_items[:identifier_count], *lab_columns.items(), *scan_items[identifier_count:]]
    )


def to_portable_cell(column: Column, row_index: int | None) -> object:
    """Return a cell of `column` in a form that keeps its meaning in a table with decimal points."""
    if row_index is None or (text := column.text[row_index]) is None:
        return None
    has_decimal_points = column.origin.number_format.decimal_mark == "."
    if not has_decimal_points and has_unit_or_qualifier(text):  # As in "1,5 mg/L".
        result, suffix = split_result_suffix(text)
        single_cell = replace(column, text=[result], line_numbers=column.line_numbers[[row_index]])
        return f"{to_portable_cell(single_cell, 0)} {suffix}"
    number_text = text.lstrip("<> ")
    if not parse_number_candidates(number_text) or (has_decimal_points and column.kind != "number"):
        return text
    value = column.parse_number(row_index, number_text)
    if "," not in number_text and text[0] not in "+-":
        return text
    return value if number_text == text else f"{text[0]}{value}"
