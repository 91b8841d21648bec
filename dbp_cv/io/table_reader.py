"""The entry points for reading a table of any format, whole or in batches."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from sys import intern

import numpy as np

from dbp_cv.errors import InputError, logger
from dbp_cv.io.delimited import read_byte_blocks
from dbp_cv.io.file_access import is_parquet
from dbp_cv.io.header import TableHeader
from dbp_cv.io.lazy_cells import LazyCells
from dbp_cv.io.orientation import transpose_sheet
from dbp_cv.io.sheet import Sheet, SheetRow
from dbp_cv.io.sheet_reader import open_sheet
from dbp_cv.io.spectral_columns import ColumnLayout, ColumnRequest
from dbp_cv.io.summary_rows import check_summary_rows
from dbp_cv.io.table import BATCH_CELLS, Table, TransposedTableError, concatenate_tables
from dbp_cv.utils.table_source import TableSource

# These two bound the memory of a table that is read whole.
MAX_TABLE_CELLS = 100_000_000
MAX_TABLE_ROWS = 1_000_000
# A batch is parsed in chunks, since a cell takes ten times the memory while it is a string.
_CHUNKS_PER_BATCH = 20
_LAZY_CHUNKS_PER_BATCH = 4  # `LazyCells` creates few strings, so its chunks can be larger.
_ROW_OVERHEAD_CELLS = 50  # A row takes about as much memory as this many cells.


def read_table(
    source: TableSource | Sheet,
    *,
    spectrum: str | None = None,
    named: Sequence[str] = (),
    sheet: str | None = None,
) -> Table:
    """Read a CSV, TSV, Parquet or xlsx file, a data frame, or an open sheet.

    The spectral columns are those named like wavelengths or, if `spectrum` is given, those whose
    names contain a match of that regular expression. `named` lists the columns that the user named
    in options, which are never spectral. `sheet` is the name of a workbook's sheet.
    """
    if isinstance(source, Path) and _exceeds_cell_limit(source, MAX_TABLE_CELLS):
        raise InputError(
            f"{source} has more than the limit of {MAX_TABLE_CELLS:,} cells. "
            "Keep fewer rows or columns"
        )
    batches = []
    for batch in read_table_batches(source, spectrum=spectrum, named=named, sheet=sheet):
        row_count = batch.row_numbers[-1]
        if row_count * len(batch.cells) > MAX_TABLE_CELLS:
            raise InputError(f"{batch.source} has more than the limit of {MAX_TABLE_CELLS:,} cells")
        if row_count > MAX_TABLE_ROWS:
            raise InputError(f"{batch.source} has more than the limit of {MAX_TABLE_ROWS:,} rows")
        batches.append(batch)
    return concatenate_tables(batches)


def read_table_batches(
    source: TableSource | Sheet,
    *,
    spectrum: str | None = None,
    named: Sequence[str] = (),
    sheet: str | None = None,
) -> Iterator[Table]:
    """Return the rows of `read_table` in at least one batch, with no limit on the table's size."""
    request = ColumnRequest.from_options(spectrum, named, sheet)
    if isinstance(source, Sheet):
        return check_summary_rows(_read_sheet_batches(source, request))
    return check_summary_rows(_read_oriented_batches(source, request))


def _read_oriented_batches(source: TableSource, request: ColumnRequest) -> Iterator[Table]:
    """Yield batches with a sample in each row, transposing the source if necessary.

    The readers raise `TransposedTableError` before their first batch, so a retry repeats no row.
    """
    is_columnar = not isinstance(source, Path) or is_parquet(source)
    if is_columnar and request.sheet_name:
        raise InputError("--sheet is for a workbook, and this table is none")
    try:
        if isinstance(source, Path) and not is_columnar:
            yield from _read_sheet_batches(
                open_sheet(source, sheet_name=request.sheet_name, allow_lazy_cells=True), request
            )
        else:
            from dbp_cv.io.columnar_reader import read_columnar_batches

            yield from read_columnar_batches(source, request)
    except TransposedTableError as error:
        if error.axis_column_index is None:
            raise
        if isinstance(source, Path) and not is_columnar:
            sheet = open_sheet(source, sheet_name=request.sheet_name)
        else:
            from dbp_cv.io.columnar_reader import open_columnar_sheet

            sheet = open_columnar_sheet(source)
        yield from _read_sheet_batches(transpose_sheet(sheet, error.axis_column_index), request)


def _exceeds_cell_limit(path: Path, max_cells: int) -> bool:
    """Estimate from Parquet metadata or the first block of text, to fail before a long read."""
    if is_parquet(path):
        from dbp_cv.io.columnar_reader import count_parquet_cells

        return count_parquet_cells(path) > max_cells
    file_bytes = path.stat().st_size
    if file_bytes <= max_cells:  # A cell takes at least one byte.
        return False
    separator = open_sheet(path).separator.encode()
    first_block = next(read_byte_blocks(path))
    cells_per_byte = first_block.count(separator) / len(first_block)
    return bool(separator) and cells_per_byte * file_bytes > max_cells


def _read_sheet_batches(sheet: Sheet, request: ColumnRequest) -> Iterator[Table]:
    is_lazy = isinstance(sheet.head_rows[-1].cells, LazyCells)
    chunk_count = _LAZY_CHUNKS_PER_BATCH if is_lazy else _CHUNKS_PER_BATCH
    chunks = _read_sheet_chunks(sheet, request, BATCH_CELLS // chunk_count)
    while batch_chunks := list(islice(chunks, chunk_count)):
        yield concatenate_tables(batch_chunks)


def _read_sheet_chunks(sheet: Sheet, request: ColumnRequest, chunk_cells: int) -> Iterator[Table]:
    """Yield the data rows of `sheet` as tables of about `chunk_cells` cells."""
    header = TableHeader.from_sheet(sheet, request)
    origin = header.origin
    layout = request.assign_columns(header.column_names, origin.format_location(header.line_number))
    if header.units_line_number:
        logger.info(
            "%s holds units, and is not a sample", origin.format_location(header.units_line_number)
        )
    last_header_line = max(header.line_number, header.units_line_number)
    all_rows = chain(sheet.head_rows, sheet.remaining_rows)
    data_rows = header.validate_rows(row for row in all_rows if row.line_number > last_header_line)
    rows_per_chunk = max(1, chunk_cells // max(_ROW_OVERHEAD_CELLS, len(header.column_names)))
    first_row_number = 1
    while rows := list(islice(data_rows, rows_per_chunk)):
        yield layout.build_table(
            origin,
            row_numbers=first_row_number + np.arange(len(rows)),
            line_numbers=np.array([row.line_number for row in rows]),
            intensities=header.parse_intensities(rows, layout.spectral_indices),
            non_spectral_columns=_extract_non_spectral_columns(rows, layout),
        )
        first_row_number += len(rows)


def _extract_non_spectral_columns(
    rows: Sequence[SheetRow], layout: ColumnLayout
) -> Iterator[list[str]]:
    """Return the cells of each non-spectral column."""
    column_indices = layout.non_spectral_indices.values()
    if layout.spectral_indices:
        return ([row.cells[i] for row in rows] for i in column_indices)
    # A long lab sheet has many empty columns and repeats most cells; `intern` stores each once.
    get_cells = itemgetter(1)  # `SheetRow.cells`
    all_columns = list(zip(*map(get_cells, rows), strict=False))
    columns = map(all_columns.__getitem__, column_indices)
    return (list(map(intern, column) if any(column) else column) for column in columns)
