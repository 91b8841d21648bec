"""Reading of typed, columnar sources: Parquet files and polars data frames."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dbp_cv.errors import InputError
from dbp_cv.io.cell_parsing import normalize_cell
from dbp_cv.io.file_access import wrap_read_errors
from dbp_cv.io.orientation import AXIS_CANDIDATE_COLUMN_COUNT, check_orientation
from dbp_cv.io.sheet import MAX_HEAD_ROWS, Sheet, SheetRow, build_sheet, format_cell
from dbp_cv.io.spectral_columns import ColumnLayout, ColumnRequest, check_unique_columns
from dbp_cv.io.table import BATCH_CELLS, Table, TableOrigin
from dbp_cv.utils.arrays import FloatArray, IntArray
from dbp_cv.utils.table_source import TableSource

_PARSER_ERRORS = pa.ArrowException, pl.exceptions.PolarsError, UnicodeError
_FRAME_NAME = "the data frame"  # In messages.
_MAX_COLUMNS_PER_READ = 1000  # It bounds the memory of one Parquet read of few rows.
_SPOOL_BYTES_PER_CELL = 16  # Two batches of float64 stay in memory, and more go to disk.


def read_columnar_batches(source: TableSource, request: ColumnRequest) -> Iterator[Table]:
    """Return the batches of a Parquet file or a data frame."""
    if isinstance(source, Path):
        return _read_parquet_batches(source, request)
    return _read_frame_batches(source, request)


def open_columnar_sheet(source: TableSource) -> Sheet:
    """Return `source` as a sheet of text, in which row 0 holds the column names."""

    def iter_rows() -> Iterator[tuple[object, ...]]:
        if not isinstance(source, Path):
            yield from chain([tuple(source.columns)], source.iter_rows())
            return
        with wrap_read_errors(source, *_PARSER_ERRORS), pq.ParquetFile(source) as file:
            yield tuple(file.schema_arrow.names)
            for batch in file.iter_batches(batch_size=1000):
                yield from pl.DataFrame(batch).iter_rows()

    source_name = str(source) if isinstance(source, Path) else _FRAME_NAME
    rows = (SheetRow(i, [*map(format_cell, values)]) for i, values in enumerate(iter_rows()))
    return build_sheet(TableOrigin(source_name, "row"), rows)


def count_parquet_cells(path: Path) -> int:
    """Return the number of cells in a Parquet file, reading only its metadata."""
    with wrap_read_errors(path, *_PARSER_ERRORS):
        metadata = pq.read_metadata(path)
    return metadata.num_rows * metadata.num_columns


def _read_frame_batches(frame: pl.DataFrame, request: ColumnRequest) -> Iterator[Table]:
    origin = TableOrigin(_FRAME_NAME, "row")
    if not frame.height:
        raise InputError(f"{_FRAME_NAME} has no data rows")
    layout = _assign_columns(frame.columns, frame[:, :AXIS_CANDIDATE_COLUMN_COUNT], request, origin)
    rows_per_batch = max(1, BATCH_CELLS // max(1, frame.width))
    for start in range(0, frame.height, rows_per_batch):
        batch = frame.slice(start, rows_per_batch)
        row_numbers = start + 1 + np.arange(batch.height)
        intensities = _parse_intensities(batch[:, layout.spectral_indices], origin, row_numbers)
        text_columns = map(_format_column, batch[:, list(layout.non_spectral_indices.values())])
        yield layout.build_table(origin, row_numbers, row_numbers, intensities, text_columns)


def _read_parquet_batches(path: Path, request: ColumnRequest) -> Iterator[Table]:
    origin = TableOrigin(str(path), "row")
    with wrap_read_errors(path, *_PARSER_ERRORS), pq.ParquetFile(path, pre_buffer=False) as file:
        if not file.metadata.num_rows:
            raise InputError(f"{path} has no data rows")
        names = file.schema_arrow.names
        leading_columns = _read_row_group(file, 0, names[:AXIS_CANDIDATE_COLUMN_COUNT])
        layout = _assign_columns(names, leading_columns, request, origin)
        first_row_number = 1
        for group_index in range(file.num_row_groups):
            row_count = file.metadata.row_group(group_index).num_rows
            row_numbers = first_row_number + np.arange(row_count)
            yield from _read_row_group_batches(
                file, group_index, names, row_numbers, layout, origin
            )
            first_row_number += row_count


def _read_row_group_batches(
    file: pq.ParquetFile,
    group_index: int,
    names: list[str],
    row_numbers: IntArray,
    layout: ColumnLayout,
    origin: TableOrigin,
) -> Iterator[Table]:
    """Yield the batches of one row group, with bounded memory.

    A row group may be the whole file, and can be read in parts only by column. So its intensities
    are written to a temporary file in blocks of columns, and read back in batches of rows.
    """
    spectral_names = [names[i] for i in layout.spectral_indices]
    non_spectral_names = [names[i] for i in layout.non_spectral_indices.values()]
    non_spectral_frame = _read_row_group(file, group_index, non_spectral_names)
    rows_per_batch = max(1, BATCH_CELLS // max(1, len(names)))
    columns_per_block = max(1, min(_MAX_COLUMNS_PER_READ, BATCH_CELLS // max(1, len(row_numbers))))
    with SpooledTemporaryFile(_SPOOL_BYTES_PER_CELL * BATCH_CELLS) as spool:
        block_locations = []  # The byte offset and the column slice of each block.
        for first_column in range(0, len(spectral_names), columns_per_block):
            column_slice = slice(first_column, first_column + columns_per_block)
            block_frame = _read_row_group(file, group_index, spectral_names[column_slice])
            block_locations.append((spool.tell(), column_slice))
            spool.write(_parse_intensities(block_frame, origin, row_numbers).tobytes())
        for first_row in range(0, len(row_numbers), rows_per_batch):
            row_slice = slice(first_row, first_row + rows_per_batch)
            batch_numbers = row_numbers[row_slice]
            intensities = np.empty((len(batch_numbers), len(spectral_names)))
            for byte_offset, column_slice in block_locations:
                block = intensities[:, column_slice]
                spool.seek(byte_offset + first_row * block[0].nbytes)
                block[:] = np.frombuffer(spool.read(block.nbytes)).reshape(block.shape)
            text_columns = map(_format_column, non_spectral_frame[row_slice])
            yield layout.build_table(
                origin, batch_numbers, batch_numbers, intensities, text_columns
            )


def _assign_columns(
    raw_names: list[str], leading_columns: pl.DataFrame, request: ColumnRequest, origin: TableOrigin
) -> ColumnLayout:
    """Check the orientation and the names, and identify the spectral columns."""
    names = [normalize_cell(name) for name in raw_names]
    leading_cells = list(map(_format_column, leading_columns.head(MAX_HEAD_ROWS)))
    check_orientation(names, leading_cells, request, origin.source)
    check_unique_columns(raw_names, origin.source)  # Parquet columns are read by name.
    return request.assign_columns(names, origin.source)


def _read_row_group(file: pq.ParquetFile, group_index: int, names: list[str]) -> pl.DataFrame:
    """Return the columns `names` of one row group, validated and without Arrow metadata."""
    table = file.read_row_group(group_index, names, use_threads=False)
    table.validate(full=True)
    return pl.DataFrame(pa.Table.from_arrays(table.columns, names))


def _parse_intensities(
    frame: pl.DataFrame, origin: TableOrigin, row_numbers: IntArray
) -> FloatArray:
    """Return `frame` as numbers, with NaN for missing and infinity for saturated."""

    def format_location(column_name: str, row_index: int) -> str:
        return origin.format_location(row_numbers[row_index], column_name)

    values = np.zeros((len(row_numbers), frame.width))
    is_numeric = np.array([dtype.is_float() or dtype.is_integer() for dtype in frame.dtypes], bool)
    if is_numeric.any():
        values[:, is_numeric] = (frame if is_numeric.all() else frame[:, is_numeric]).to_numpy()
    if np.isinf(values).any():
        row_index, column_index = np.argwhere(np.isinf(values))[0].tolist()
        location = format_location(frame.columns[column_index], row_index)
        raise InputError(f"{location}: infinity is not a finite number")
    for column_index in np.flatnonzero(~is_numeric).tolist():
        series = frame.to_series(column_index)
        values[:, column_index] = origin.number_format.parse_intensities(
            _format_column(series), partial(format_location, series.name)
        )
    return values


def _format_column(column: pl.Series) -> list[str]:
    return [format_cell(value) for value in column]
