"""Find the sections of a text file that each hold a scan, and the titles of those sections."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.source_file import (
    NoScanError,
    SourceFile,
    count_numeric_cells,
    get_row_labels,
)
from dbp_cv.io.cell_parsing import is_missing_cell, is_saturated_cell, parse_number_candidates
from dbp_cv.io.sheet import SheetRow, strip_trailing_blanks
from dbp_cv.utils.arrays import BoolArray

_MIN_SCAN_POINTS = 5  # Fewer consecutive numeric rows are not taken for a spectrum.
_CHECKED_CELL_COUNT = 20  # The leading cells that decide whether a row is numeric.
_TITLE_PATTERN = re.compile(
    r"(?:(?:sample|file)?[ _]?(?:name|id)|sample|title)\s*[:=]+\s*(.+)", re.IGNORECASE
)
_DATE_OR_TIME_PATTERN = re.compile(r"\d[-/.]\d+[-/.]\d|\d:\d\d")


class ScanSection(NamedTuple):
    """Rows that start with a number, and the rows between them and the previous section."""

    preamble: list[SheetRow]
    body: list[SheetRow]


def find_scan_sections(source: SourceFile) -> list[ScanSection]:
    """Return the sections of `source` that hold scans.

    A span of numeric rows that is at most half as long as the longest is a list of settings or of
    peaks, unless it starts at one of the longest span's first two wavelengths.
    """
    rows = source.rows
    spans = _merge_interrupted_spans(source, _find_numeric_spans(source))
    longest_span = max(spans, key=len, default=[])
    sampled_rows = [rows[index] for index in longest_span[:: len(longest_span) // 3 or 1]]
    if len(longest_span) < _MIN_SCAN_POINTS or not any(map(_is_numeric_row, sampled_rows)):
        raise NoScanError(
            f"{source.path} is not an export that dbp-cv reads: it has no excitation axis above a "
            f"matrix, and no {_MIN_SCAN_POINTS} rows in turn of a wavelength and its values"
        )
    start_wavelengths = source.first_column_values[longest_span[:2]]
    sections = []
    preamble_start = 0
    for span in spans:
        start, stop = span[0], span[-1] + 1
        is_long = 2 * len(span) > len(longest_span)
        if is_long or source.first_column_values[start] in start_wavelengths:
            _check_adjacent_rows(source, start, stop)
            body = [rows[index] for index in span]
            sections.append(ScanSection(rows[preamble_start:start], body))
            preamble_start = stop
        elif len(span) >= _MIN_SCAN_POINTS:
            logger.warning(
                "%s: %d rows of numbers are no part of the spectrum",
                source.sheet.origin.format_location(rows[start].line_number),
                len(span),
            )
    return sections


def _mark_numeric_rows(source: SourceFile) -> BoolArray:
    """Return a mask of the rows that may belong to a scan."""
    rows = source.rows
    is_numeric = np.isfinite(source.first_column_values)
    for index in np.flatnonzero(~is_numeric[1:]) + 1:
        cells = rows[index].cells
        # The first of several scans side by side may be the shortest, leaving its cells empty.
        continues_other_scans = (
            is_numeric[index - 1] and not cells[0].strip() and count_numeric_cells(cells) > 1
        )
        is_numeric[index] = continues_other_scans or bool(parse_number_candidates(cells[0]))
    # After an empty line, a single number is the title of the next scan.
    for index in np.flatnonzero(np.diff([row.line_number for row in rows[:-1]]) > 1) + 1:
        is_numeric[index] &= len(rows[index].cells) > 1
    return is_numeric


def _find_numeric_spans(source: SourceFile) -> Iterator[range]:
    """Yield the row indices of each span of consecutive numeric rows.

    Leading rows of a single number are omitted, as they hold a setting, a count or a name.
    """
    rows = source.rows
    boundaries = np.flatnonzero(np.diff(np.r_[0, _mark_numeric_rows(source), 0]))
    for start, stop in boundaries.reshape(-1, 2).tolist():
        multi_cell_indices = (
            index
            for index in range(start, stop)
            if len(strip_trailing_blanks(rows[index].cells)) > 1
        )
        first = next(multi_cell_indices, None)
        if first is not None:
            while start < first < stop - 1 and _has_even_steps(
                source, [first + 1, first, first - 1]
            ):
                first -= 1  # This single number is a wavelength whose value is missing.
            yield range(first, stop)
        elif stop == len(rows):  # The file may be truncated here.
            yield range(start, stop)


def _has_even_steps(source: SourceFile, row_indices: list[int]) -> bool:
    """Return whether the two steps between three rows' wavelengths differ by less than half."""
    first_step, second_step = np.diff(source.first_column_values[row_indices])
    return bool(abs(second_step - first_step) < abs(first_step) / 2)


def _merge_interrupted_spans(source: SourceFile, spans: Iterator[range]) -> list[list[int]]:
    """Merge the spans whose wavelength axis continues across a remark or a page header."""
    merged_spans: list[list[int]] = []
    for span in spans:
        previous_span = merged_spans[-1] if merged_spans else []
        junction_indices = [*previous_span[-2:], *span[:2]][:3]
        continues_axis = (
            previous_span
            and len(junction_indices) == 3
            and _has_even_steps(source, junction_indices)
        )
        if continues_axis and not _parse_title(source.rows[previous_span[-1] : span[0]]):
            previous_span.extend(span)
        else:
            merged_spans.append(list(span))
    return merged_spans


def _is_numeric_row(row: SheetRow) -> bool:
    """Return whether `row` has several values, each a number or a saturation marker."""
    leading_cells = strip_trailing_blanks(row.cells)[:_CHECKED_CELL_COUNT]
    cells = [cell for cell in leading_cells if not is_missing_cell(cell)]
    value_count = count_numeric_cells(cells) + sum(map(is_saturated_cell, cells))
    return value_count == len(cells) > 1


def _check_adjacent_rows(source: SourceFile, start: int, stop: int) -> None:
    """Raise InputError if a row next to `rows[start:stop]` has a mistyped wavelength.

    Such a row would split a scan in two, or be taken for a row of its preamble.
    """
    rows = source.rows
    width = len(strip_trailing_blanks(rows[stop - 1].cells))
    for index in start - 1, stop:
        if not 0 <= index < len(rows):
            continue
        first_cell, *value_cells = strip_trailing_blanks(rows[index].cells)
        is_between_numeric_rows = (
            0 < index < len(rows) - 1
            and np.isfinite(source.first_column_values[[index - 1, index + 1]]).all()
        )
        has_scan_values = (
            len(value_cells) + 1 == width
            and count_numeric_cells(value_cells) == len(value_cells) > 0
        )
        if has_scan_values and (is_between_numeric_rows or re.match(r"\s*\d", first_cell)):
            location = source.sheet.origin.format_location(rows[index].line_number, 1)
            raise InputError(
                f"{location}: {first_cell[:40]!r} is not a wavelength. Correct the cell"
            )


def find_section_titles(sections: Sequence[ScanSection], file_stem: str) -> list[str]:
    """Return a title for each section, or an empty list if the file provides none.

    A single section takes `file_stem`. Several take their explicit titles, or else the text of a
    preamble row that varies among them, preferably one that is not a date and is unique.
    """
    if len(sections) == 1:
        return [file_stem]
    explicit_titles = [_parse_title(section.preamble) for section in sections]
    if all(explicit_titles):
        return explicit_titles
    common_length = min(len(section.preamble) for section in sections)
    preamble_tails = (preamble[len(preamble) - common_length :] for preamble, _ in sections)
    candidates = (
        [get_row_labels(row)[-1] for row in aligned_rows]
        for aligned_rows in zip(*preamble_tails, strict=True)
    )
    return min(
        (titles for titles in candidates if len(set(titles)) > 1), key=_rank_titles, default=[]
    )


def _rank_titles(titles: list[str]) -> tuple[bool, bool]:
    are_dates = all(map(_DATE_OR_TIME_PATTERN.search, titles))
    has_duplicates = len(set(titles)) < len(titles)
    return are_dates, has_duplicates


def _parse_title(rows: Sequence[SheetRow]) -> str:
    """Return the title from a row such as `Sample: a`, in one cell or two, or else "".

    A `Sample` row has precedence over a `Name` or `Title` row.
    """
    lines = [":".join(labels) for row in rows if len(labels := get_row_labels(row)) <= 2]
    lines.sort(key=lambda line: not line.lower().startswith("sample"))
    return next((match[1] for match in map(_TITLE_PATTERN.fullmatch, lines) if match), "")
