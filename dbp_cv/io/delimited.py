"""Reading of delimited text: detection of the encoding and separator, and splitting of lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path

import chardet

from dbp_cv.errors import InputError
from dbp_cv.io.file_access import wrap_read_errors
from dbp_cv.io.lazy_cells import LazyCells
from dbp_cv.io.sheet import Sheet, SheetRow, count_nonblank_cells, take_head
from dbp_cv.io.table import TableOrigin

TEXT_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
SEPARATORS = "\t;,|"  # In tie-breaking order. A comma may also be a decimal mark.
MAX_LINE_LENGTH = 20_000_000  # Characters. It bounds the memory of one line.
LARGE_FILE_BYTES = 16_000_000  # From this size, `LazyCells` saves more time than importing polars.
EAGER_SPLIT_LENGTH = 400  # Characters at each end of a line that `LazyCells` always has as cells.
_BLOCK_BYTES = 1 << 20
_MAX_COMMENT_LINES = 50_000  # It bounds the lines buffered while looking for an RDB header.
_RDB_FORMAT_LINE = re.compile(r"\d+[sdn](\t\d+[sdn])+\n?")  # Such as `5s`, `10d` and `12n`.
_QUOTED_CELL = re.compile(r'(?<!\w)"[^"]*"')
# The last line given to `csv.reader`. It ends up inside a cell only if a quote is never closed.
_END_SENTINEL = "\0"


def open_delimited_sheet(path: Path, encodings: Sequence[str], allow_lazy_cells: bool) -> Sheet:
    """Open a text file as a sheet. See `open_sheet` for the parameters."""
    use_lazy_cells = allow_lazy_cells and path.stat().st_size >= LARGE_FILE_BYTES
    encoding = _detect_encoding(path, encodings)
    comment_count, lines = _skip_rdb_lines(_read_lines(path, encoding, use_lazy_cells))
    # Blank lines replace the comments, which keeps the line numbers right.
    head_lines = ["\n"] * comment_count + take_head(lines, len)
    separator = _detect_separator(head_lines)
    rows = _split_lines(path, chain(head_lines, lines), separator, use_lazy_cells)
    last_head_line = next((line for line in reversed(head_lines) if line.strip()), "")
    return Sheet(
        TableOrigin(str(path)),
        take_head(rows, count_nonblank_cells),
        rows,
        separator,
        is_quoted=last_head_line.startswith('"'),
    )


def read_byte_blocks(path: Path) -> Iterator[bytes]:
    """Yield the file in blocks of about 1 MB, which end at a line break where possible."""
    with wrap_read_errors(path), path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline(MAX_LINE_LENGTH)


def _detect_encoding(path: Path, encodings: Sequence[str]) -> str:
    """Choose among `encodings`, using the first block that is not plain ASCII text."""
    sample = next(
        (block for block in read_byte_blocks(path) if not block.isascii() or b"\0" in block), b""
    )
    encoding = chardet.detect(
        sample, max_bytes=2 * MAX_LINE_LENGTH, include_encodings=encodings, no_match_encoding=None
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV UTF-8 or xlsx")
    return encoding


def _read_lines(path: Path, encoding: str, use_large_reads: bool) -> Iterator[str]:
    """Yield the decoded lines. Raise `InputError` for an overlong line or binary data."""
    with wrap_read_errors(path, UnicodeError), path.open(encoding=encoding) as file:
        if use_large_reads:  # Each read releases the GIL, and the default size is only 8 kB.
            file._CHUNK_SIZE = _BLOCK_BYTES  # type: ignore[attr-defined]
        lines = iter(partial(file.readline, MAX_LINE_LENGTH), "")
        for line_number, line in enumerate(lines, start=1):
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(
                    f"{path}, line {line_number}: over the limit of {MAX_LINE_LENGTH:,} characters"
                )
            if "\0" in line:
                raise InputError(
                    f"{path}, line {line_number}: binary data. Export the file as text"
                )
            yield line.removeprefix("\ufeff")


def _skip_rdb_lines(lines: Iterator[str]) -> tuple[int, Iterator[str]]:
    """Skip the comments above the header of a USGS RDB file, and the column formats below it.

    Return the number of comment lines and the remaining lines, in which a blank line replaces the
    formats. The lines of any other file are returned unchanged.
    """
    leading_lines = []
    for line in islice(lines, _MAX_COMMENT_LINES):
        leading_lines.append(line)
        if not line.startswith("#"):
            break
    leading_lines += islice(lines, 1)
    if len(leading_lines) > 1 and _RDB_FORMAT_LINE.fullmatch(leading_lines[-1]):
        *comment_lines, header_line, _ = leading_lines
        return len(comment_lines), chain([header_line, "\n"], lines)
    return 0, chain(leading_lines, lines)


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most adjacent text into rows of one width, ±1 cell."""
    unquoted_text = _QUOTED_CELL.sub("quoted", "".join(lines))
    unquoted_lines = list(filter(str.strip, unquoted_text.split("\n")))

    def score_separator(separator: str) -> int:
        """Return the most characters in lines that share a run and a width."""
        character_counts: Counter[tuple[int, int]] = Counter()
        line_groups = groupby(unquoted_lines, lambda line: separator in line)
        runs = (list(run) for has_separator, run in line_groups if has_separator)
        for run_index, run in enumerate(run for run in runs if len(run) > 1):
            for line in run:
                width = line.count(separator)
                character_counts[run_index, width] += len(line)
                character_counts[run_index, width + 1] += len(line)
        return max(character_counts.values(), default=0)

    best_separator = max(SEPARATORS, key=score_separator)
    return best_separator if score_separator(best_separator) else ","


def _split_lines(
    path: Path, lines: Iterator[str], separator: str, use_lazy_cells: bool
) -> Iterator[SheetRow]:
    """Yield the non-blank rows. Only lines with a quotation mark go through `csv.reader`."""
    # `reader` takes the pushed-back line first, and more of `lines` if a quoted cell continues.
    pushed_back_lines: list[str] = []
    reader_lines = iter(
        lambda: pushed_back_lines.pop() if pushed_back_lines else next(lines, None), None
    )
    reader = csv.reader(
        chain(reader_lines, [_END_SENTINEL]), delimiter=separator, skipinitialspace=True
    )
    line_number = 0
    cells: Sequence[str]
    for line in lines:
        line_number += 1
        start_line_number = line_number
        is_long = use_lazy_cells and len(line) > 4 * EAGER_SPLIT_LENGTH
        if is_long and (lazy_cells := _split_line_lazily(line, separator)) is not None:
            cells = lazy_cells
        elif '"' in line:
            pushed_back_lines.append(line)
            previous_line_count = reader.line_num
            try:
                cells = next(reader)
            except csv.Error as error:
                raise InputError(f"cannot read {path}, line {start_line_number}: {error}") from None
            if _END_SENTINEL in cells[-1]:
                raise InputError(
                    f"{path}, line {start_line_number}: a quotation mark is never closed"
                )
            line_number += reader.line_num - previous_line_count - 1
        else:
            cells = line.removesuffix("\n").split(separator)
        if cells[0].strip() or any(map(str.strip, cells)):
            yield tuple.__new__(SheetRow, (start_line_number, cells))  # Twice as fast as a call.


def _split_line_lazily(line: str, separator: str) -> LazyCells | None:
    """Split only the ends of `line`. Return None if quoting rules could affect its middle."""
    middle_start = line.find(separator, EAGER_SPLIT_LENGTH)
    middle_stop = line.rfind(separator, 0, -EAGER_SPLIT_LENGTH)
    max_end_length = 2 * EAGER_SPLIT_LENGTH
    if not (0 < middle_start < max_end_length and middle_stop > len(line) - max_end_length):
        return None
    leading_text = line[:middle_start]
    middle_text = line[middle_start + 1 : middle_stop]
    trailing_text = line[middle_stop + 1 :]
    if '"' not in line:
        leading_cells = leading_text.split(separator)
        trailing_cells = trailing_text.removesuffix("\n").split(separator)
    elif '"' in middle_text or " " in middle_text:
        return None
    else:
        leading_cells = _split_quoted_text(leading_text, separator)
        trailing_cells = _split_quoted_text(trailing_text, separator)
    if _END_SENTINEL in leading_cells[-1] or _END_SENTINEL in trailing_cells[-1]:
        return None
    return LazyCells(leading_cells, middle_text, trailing_cells, separator)


def _split_quoted_text(text: str, separator: str) -> list[str]:
    """Split `text` as CSV. The last cell ends in `_END_SENTINEL` if a quote is never closed."""
    return next(csv.reader([text, _END_SENTINEL], delimiter=separator, skipinitialspace=True))
