"""Read and write fold files: tables with the columns `row`, `fold` and, optionally, `repeat`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.evaluation.fixed_folds import FoldAssignment
from dbp_cv.io.csv_writer import write_csv
from dbp_cv.io.table import Column, check_no_missing_values
from dbp_cv.io.table_reader import read_table
from dbp_cv.utils.arrays import IntArray

# The fold file within a run's output directory.
FOLD_FILENAME = "folds.csv"
# No row, fold or repeat number is larger, and the conversion to integers cannot overflow.
_MAX_NUMBER = 1e9


def read_fold_assignments(path: Path) -> Iterator[FoldAssignment]:
    """Yield the lines of the fold file at `path`, which is read on the first iteration."""
    table = read_table(path, named=["repeat", "row", "fold"])
    row_numbers = _parse_integers(table.get_column("row"))
    repeats = [1] * len(row_numbers)
    if table.has_column("repeat"):
        repeats = _parse_integers(table.get_column("repeat"))
    folds = _parse_integers(table.get_column("fold"))
    yield from map(FoldAssignment, repeats, row_numbers, folds, strict=True)


def _parse_integers(column: Column) -> list[int]:
    check_no_missing_values(column, np.ones(len(column.text), bool))
    numbers = column.parse_numbers()
    is_invalid = (numbers % 1 != 0) | (numbers < 0) | (numbers > _MAX_NUMBER)
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"{column.format_location(index)}: {column.text[index]!r} is not a row, fold or repeat"
        )
    return numbers.astype(int).tolist()


def write_fold_file(path: Path, row_numbers: IntArray, fold_numbers: IntArray) -> None:
    """Write `fold_numbers`, of shape (repeat_count, sample_count), as CSV."""
    repeat_indices, sample_indices = np.indices(fold_numbers.shape).reshape(2, -1)
    columns = {
        "repeat": repeat_indices + 1,
        "row": row_numbers[sample_indices],
        "fold": fold_numbers.ravel(),
    }
    write_csv(path, {name: values.tolist() for name, values in columns.items()})
