"""The fast path for large text files: lazily split lines, and bulk parsing of their numbers.

Creating a string for each cell takes most of the time of reading a wide table.
"""

# Measured on a 400 x 15,000 CSV, with the import of polars included: this path cuts the CPU time of
# `read_table` by 13% at 16 digits (1.59 to 1.38 s) and by 25% at 4 digits (1.26 to 0.95 s), and
# adds 77 MB of peak memory. At 40 x 15,000 it would be 30% slower, hence `LARGE_FILE_BYTES`.

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dbp_cv.utils.arrays import FloatArray


@dataclass(frozen=True)
class LazyCells(Sequence[str]):
    """The cells of one line. `middle_text` is split only when one of its cells is accessed."""

    leading_cells: list[str]
    middle_text: str
    trailing_cells: list[str]
    separator: str

    @cached_property
    def _cell_count(self) -> int:
        # Counting in NumPy is five times as fast as `str.count`.
        middle_bytes = np.frombuffer(self.middle_text.encode(), np.uint8)
        middle_count = int(np.count_nonzero(middle_bytes == ord(self.separator))) + 1
        return len(self.leading_cells) + middle_count + len(self.trailing_cells)

    @cached_property
    def _all_cells(self) -> list[str]:
        return [*self.leading_cells, *self.middle_text.split(self.separator), *self.trailing_cells]

    def __len__(self) -> int:
        return self._cell_count

    def __iter__(self) -> Iterator[str]:
        return iter(self._all_cells)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and 0 <= index < len(self.leading_cells):
            return self.leading_cells[index]
        if isinstance(index, int) and 0 < len(self) - index <= len(self.trailing_cells):
            return self.trailing_cells[index - len(self)]
        return self._all_cells[index]

    def join_cells(self, start: int, stop: int) -> str:
        """Return the cells from `start` to `stop` (exclusive), joined by the separator."""
        trailing_count = len(self.trailing_cells) - (len(self) - stop)
        if start > len(self.leading_cells) or trailing_count < 0:
            return self.separator.join(self._all_cells[start:stop])
        return self.separator.join(
            [*self.leading_cells[start:], self.middle_text, *self.trailing_cells[:trailing_count]]
        )


def parse_plain_numbers(text: str, separator: str) -> FloatArray:
    """Return a value for each cell of `text`: NaN unless it is a plain number such as `1.5`."""
    import polars as pl

    # polars reads each cell as a line. The zeros keep it from skipping blank cells at either end.
    frame = pl.read_csv(
        f"0{separator}{text}{separator}0".encode(),
        has_header=False,
        separator="\0",
        eol_char=separator,
        quote_char=None,
        schema={"cell": pl.Float64},
        ignore_errors=True,
    )
    return frame.to_series().to_numpy(writable=True)[1:-1]
