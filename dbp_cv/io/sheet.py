"""`Sheet`: the rows of a file as text, before any header is identified."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from dbp_cv.io.table import TableOrigin

# The head is the first rows, from which the separator, header and number format are inferred.
MAX_HEAD_ROWS = 200
_MAX_HEAD_SIZE = 50_000  # Characters or cells. It shortens the head of a very wide table.
_MIN_HEAD_ROWS = 4  # However long they are.


class SheetRow(NamedTuple):
    line_number: int
    cells: Sequence[str]

    def get_cell(self, index: int) -> str:
        """Return the stripped cell at `index`, or an empty string if the row is too short."""
        return self.cells[index].strip() if index < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    """The non-blank rows of a file: `head_rows` in memory, and an iterator over the others."""

    origin: TableOrigin
    head_rows: list[SheetRow]
    remaining_rows: Iterator[SheetRow]
    separator: str = ""  # Empty unless the file is delimited text.
    is_quoted: bool = False  # Whether the data rows start with a quotation mark.


def build_sheet(origin: TableOrigin, rows: Iterator[SheetRow]) -> Sheet:
    """Return a sheet of `rows`, consuming only its head."""
    return Sheet(origin, take_head(rows, count_nonblank_cells), rows)


def take_head[T](items: Iterator[T], get_size: Callable[[T], int]) -> list[T]:
    """Consume enough lines or rows from `items` to infer the layout: fewer if they are long."""
    head = []
    total_size = 0
    for item in items:
        head.append(item)
        total_size += min(get_size(item), _MAX_HEAD_SIZE // _MIN_HEAD_ROWS)
        if len(head) >= MAX_HEAD_ROWS or total_size >= _MAX_HEAD_SIZE:
            break
    return head


def count_nonblank_cells(row: SheetRow) -> int:
    return sum(map(bool, map(str.strip, row.cells)))


def strip_trailing_blanks(cells: Sequence[str]) -> list[str]:
    """Return `cells` without the blank ones that trailing separators produce."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return list(cells[:end])


def format_cell(value: object) -> str:
    """Return the text that a typed `value` would have in a CSV file."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime):
        return value.isoformat()
    return "" if value is None else str(value).replace("\0", "")
