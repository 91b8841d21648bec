"""Conversion of arrays to Arrow tables, and writing of versioned Parquet files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dbp_cv.io.run_format import RUN_FORMAT_VERSION
from dbp_cv.utils.files import wrap_write_errors


def build_arrow_table(columns: Mapping[str, Any]) -> pa.Table:
    """Return `columns` as an Arrow table.

    A list becomes a string column, a scalar is broadcast to every row, and NaN becomes null.
    """
    sequences = [values for values in columns.values() if isinstance(values, list | np.ndarray)]
    row_count = len(sequences[0]) if sequences else 1
    arrays = {}
    for name, values in columns.items():
        if isinstance(values, list):
            arrays[name] = pa.array(values, pa.string())
        else:
            arrays[name] = pa.array(np.broadcast_to(values, row_count), from_pandas=True)
    return pa.table(arrays)


def open_parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Return a writer that records the format version and dictionary-encodes all but floats."""
    dictionary_columns = [field.name for field in schema if not pa.types.is_floating(field.type)]
    versioned_schema = schema.with_metadata({"format_version": str(RUN_FORMAT_VERSION)})
    return pq.ParquetWriter(path, versioned_schema, use_dictionary=dictionary_columns)


def write_parquet(path: Path, table: pa.Table) -> None:
    """Write `table` to `path`, and raise `FileWriteError` if that fails."""
    with wrap_write_errors(path), open_parquet_writer(path, table.schema) as writer:
        writer.write_table(table)
