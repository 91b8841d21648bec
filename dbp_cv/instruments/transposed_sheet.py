"""Detect a lab sheet that has a sample in each column, and transpose it to a row per sample."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.scan_names import NameIndex
from dbp_cv.io.cell_parsing import normalize_cell
from dbp_cv.io.lab_headings import ANALYTE_HEADING, UNIT_HEADING, normalize_heading
from dbp_cv.io.orientation import MAX_TRANSPOSED_CELLS
from dbp_cv.io.sheet import Sheet, SheetRow, build_sheet
from dbp_cv.io.table import TableOrigin
from dbp_cv.utils.formatting import format_list

_DATE_PATTERN = re.compile(r"\d+[-/.]\w+[-/.]\d+.*")


def find_sample_row(
    sheet: Sheet, sample_names: Sequence[str], options: ImportOptions
) -> tuple[SheetRow, int] | None:
    """Return the row that contains the heading --id or --time, and the heading's column index.

    Return None unless the sheet is transposed: with samples to the right of that heading, and none
    below it.
    """
    heading = (options.id or options.time or "").casefold()
    for row_index, row in enumerate(sheet.head_rows):
        keys = [normalize_cell(cell).casefold() for cell in row.cells]
        if heading and heading in keys:
            column_index = keys.index(heading)
            cells_right = _get_nonblank_cells(row.cells[column_index + 1 :])
            cells_below = [
                normalize_cell(lower_row.get_cell(column_index))
                for lower_row in sheet.head_rows[row_index + 1 :]
            ]
            has_samples_right = _contains_samples(cells_right, sample_names, options)
            has_samples_below = _contains_samples(cells_below, sample_names, options)
            return (row, column_index) if has_samples_right and not has_samples_below else None
    return None


def check_sample_heading(sheet: Sheet, sample_names: Sequence[str], id_column: str | None) -> None:
    """Raise InputError if the sheet lacks `id_column` and has several `sample_names` in one row."""
    cells_per_row = [_get_nonblank_cells(row.cells) for row in sheet.head_rows]
    if not id_column or any(
        id_column.casefold() == cell.casefold() for cells in cells_per_row for cell in cells
    ):
        return
    unique_names = set(sample_names)
    for row, cells in zip(sheet.head_rows, cells_per_row, strict=True):
        if len(unique_names.intersection(cells)) > 1:
            raise InputError(
                f"{sheet.origin.format_location(row.line_number)}: the sheet has a sample in each "
                f"column, and no heading {id_column!r}. Give --id the cell that heads this row, or "
                "write one there"
            )


def transpose_lab_sheet(
    sheet: Sheet, sample_row: SheetRow, heading_index: int, analyte_column: str | None
) -> tuple[Sheet, dict[str, str]]:
    """Return the sheet with a row for each sample, and the unit of each analyte.

    `sample_row` names the samples, to the right of its heading at `heading_index`.
    """
    sample_columns = [
        index
        for index, cell in enumerate(sample_row.cells)
        if index > heading_index and cell.strip()
    ]
    rows = _read_all_rows(sheet, len(sample_row.cells))
    label_column_count = sample_columns[0]
    analyte_heading_row, analyte_index, unit_index = _find_analyte_column(
        sheet, label_column_count, analyte_column
    )
    labelled_rows = []
    units = {}
    for row in rows:
        if not any(row.get_cell(index) for index in sample_columns):
            continue  # The row is a title or a footnote.
        labels = _get_nonblank_cells(row.cells[:label_column_count])
        label = labels[-1] if labels else ""
        if row is sample_row:
            label = normalize_cell(row.cells[heading_index])
        elif analyte_heading_row and row.line_number >= analyte_heading_row.line_number:
            label = normalize_cell(row.get_cell(analyte_index)) or label
            units[label] = "" if unit_index is None else normalize_cell(row.get_cell(unit_index))
        elif row.line_number > sample_row.line_number:
            _check_single_label(sheet, row, labels)
        _check_cells_have_samples(sheet, row, sample_columns)
        if label and (row is sample_row or row is not analyte_heading_row):
            labelled_rows.append((label, row))
    logger.info(
        "%s has its samples across, so each column is read as a sample", sheet.origin.source
    )
    header = SheetRow(heading_index + 1, [label for label, _ in labelled_rows])
    body = [
        SheetRow(index + 1, [row.get_cell(index) for _, row in labelled_rows])
        for index in sample_columns
    ]
    origin = TableOrigin(sheet.origin.source, "column", column_label="row")
    return replace(build_sheet(origin, iter([header, *body])), separator=sheet.separator), units


def _get_nonblank_cells(cells: Sequence[str]) -> list[str]:
    return list(filter(None, map(normalize_cell, cells)))


def _contains_samples(
    cells: list[str], sample_names: Sequence[str], options: ImportOptions
) -> bool:
    """Return whether `cells` hold one of `sample_names` or, without --id, a date."""
    if not options.id:
        return any(map(_DATE_PATTERN.fullmatch, cells))
    cell_index = NameIndex([cell or None for cell in cells])
    return any(map(cell_index.find_indices, set(sample_names)))


def _read_all_rows(sheet: Sheet, column_count: int) -> list[SheetRow]:
    rows = []
    for row in chain(sheet.head_rows, sheet.remaining_rows):
        rows.append(row)
        if len(rows) * column_count > MAX_TRANSPOSED_CELLS:
            raise InputError(
                f"{sheet.origin.source} is over the limit of {MAX_TRANSPOSED_CELLS:,} cells"
            )
    return rows


def _find_analyte_column(
    sheet: Sheet, label_column_count: int, analyte_column: str | None
) -> tuple[SheetRow | None, int, int | None]:
    """Return the row with the analyte heading, its column index, and the unit column's index.

    Only the first `label_column_count` columns are searched. With no such heading, return
    (None, 0, None), or raise InputError if `analyte_column` was given.
    """
    pattern = re.compile(normalize_heading(analyte_column)) if analyte_column else ANALYTE_HEADING
    for row in sheet.head_rows:
        keys = list(map(normalize_heading, row.cells[:label_column_count]))
        analyte_indices = [index for index, key in enumerate(keys) if pattern.fullmatch(key)]
        if len(analyte_indices) == 1:
            unit_indices = (index for index, key in enumerate(keys) if UNIT_HEADING.fullmatch(key))
            return row, analyte_indices[0], next(unit_indices, None)
    if analyte_column:
        raise InputError(
            f"{sheet.origin.source} has no column {analyte_column!r} before its samples"
        )
    return None, 0, None


def _check_single_label(sheet: Sheet, row: SheetRow, labels: list[str]) -> None:
    if len(labels) != 1:
        raise InputError(
            f"{sheet.origin.format_location(row.line_number)}: the sheet has a sample in each "
            "column, and this row's analyte could be any of "
            f"{format_list(map(repr, labels)) or 'no cell'}. Give the heading of the analytes with "
            "--analyte-column"
        )


def _check_cells_have_samples(sheet: Sheet, row: SheetRow, sample_columns: Sequence[int]) -> None:
    """Raise InputError if `row` has a value in an unnamed column after the first sample's."""
    for index in sorted(set(range(sample_columns[0], len(row.cells))) - set(sample_columns)):
        if row.cells[index].strip():
            raise InputError(
                f"{sheet.origin.format_location(row.line_number, index + 1)}: the sheet has a "
                f"sample in each column, and {row.cells[index][:40]!r} stands under none. Write a "
                "non-detect in its result's cell, as <LIMIT, and delete this column"
            )
