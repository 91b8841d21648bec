"""Stream batches of rows to a CSV or Parquet file."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.io.csv_writer import write_csv
from dbp_cv.utils.column_types import ColumnsByName
from dbp_cv.utils.files import write_atomically


def write_column_batches(path: Path, batches: Iterable[ColumnsByName]) -> None:
    """Write at least one batch atomically, in the format that the suffix of `path` names."""
    writers = {".csv": _write_csv_batches, ".parquet": _write_parquet_batches}
    write_batches = writers.get(path.suffix.lower())
    if write_batches is None:
        raise InputError(f"--out must end in .csv or .parquet, not {path.name!r}")
    with write_atomically(path) as temporary_path:
        write_batches(temporary_path, batches)


def _write_csv_batches(path: Path, batches: Iterable[ColumnsByName]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for batch_index, batch in enumerate(batches):
            columns = {name: np.asarray(values).tolist() for name, values in batch.items()}
            write_csv(file, columns, batch_index == 0)


def _write_parquet_batches(path: Path, batches: Iterable[ColumnsByName]) -> None:
    # Imported here, so that CSV output does not load pyarrow.
    from dbp_cv.io.parquet_output import build_arrow_table, open_parquet_writer

    with ExitStack() as stack:
        writer = None
        for batch in batches:
            table = build_arrow_table(batch)
            if writer is None:
                writer = stack.enter_context(open_parquet_writer(path, table.schema))
            writer.write_table(table)
