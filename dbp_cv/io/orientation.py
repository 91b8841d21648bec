"""Detection and transposition of tables that have a sample in each column."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, dropwhile
from statistics import multimode

import numpy as np

from dbp_cv.errors import InputError, logger
from dbp_cv.io.cell_parsing import normalize_cell, parse_number_candidates
from dbp_cv.io.sheet import (
    Sheet,
    SheetRow,
    build_sheet,
    count_nonblank_cells,
    strip_trailing_blanks,
)
from dbp_cv.io.spectral_columns import OPTICAL_PREFIX_PATTERN, ColumnRequest, is_wavelength_name
from dbp_cv.io.table import ID_HEADING, TableOrigin, TransposedTableError
from dbp_cv.spectra.grid import (
    DEEP_UV_WAVELENGTH,
    DEFAULT_WAVELENGTH_PREFIXES,
    MIN_SERIES_LENGTH,
    MIN_WAVELENGTH,
    is_consecutive_numbering,
    is_evenly_spaced,
    parse_wavelength_name,
)
from dbp_cv.utils.arrays import FloatArray

AXIS_CANDIDATE_COLUMN_COUNT = 2  # The wavelengths are in the first column, or after a row counter.
MAX_TRANSPOSED_CELLS = 20_000_000  # Transposing holds every cell in memory as a string.
AXIS_LABEL_PATTERN = re.compile(
    r"wave ?(length|number|l\.)|raman.?shift|(λ|lambda)\b|[(\[]?(nm|wl|cm-1)[)\]]?$", re.I
)


def check_orientation(
    header: list[str], leading_columns: Sequence[Sequence[str]], request: ColumnRequest, source: str
) -> None:
    """Raise `TransposedTableError` if wavelengths run down one of `leading_columns`.

    `leading_columns` holds the first cells of each column that could be the wavelength axis.
    """
    requested_names = request.non_spectral_names
    requested_indices = {i for i, name in enumerate(header) if name.casefold() in requested_names}
    for index, cells in enumerate(leading_columns[: len(header)]):
        corner = header[index]
        later_names = header[index + 1 :]
        has_requested_row = not requested_indices and requested_names & {
            normalize_cell(cell).casefold() for cell in cells
        }
        is_axis = (has_requested_row and is_evenly_spaced(_parse_wavelengths(cells)[0])) or (
            requested_indices <= {index} and _is_axis_column(corner, cells, later_names, request)
        )
        if is_axis:
            first, second = [cell.strip() for cell in cells if is_wavelength_name(cell)][-2:]
            cause = f"wavelengths such as {first} and {second} run down it"
            is_certain = (
                has_requested_row
                or index in requested_indices
                or not _could_be_spectral_header(corner, later_names)
            )
            raise TransposedTableError(source, cause, index if is_certain else None)


def _could_be_spectral_header(corner: str, names: list[str]) -> bool:
    """Return whether `names` are monotonic wavelengths, with no sign that they name samples."""
    axis = np.array(
        [
            emission
            for prefix, _, emission in map(parse_wavelength_name, names)
            if prefix is not None
            and (prefix in DEFAULT_WAVELENGTH_PREFIXES or OPTICAL_PREFIX_PATTERN.fullmatch(prefix))
        ]
    )
    if len(axis) < 2 or AXIS_LABEL_PATTERN.match(corner) or (not corner and axis[0] in (0, 1)):
        return False
    return bool((np.diff(axis) > 0).all() or (np.diff(axis) < 0).all())


def _is_axis_column(
    corner: str, cells: Sequence[str], later_names: list[str], request: ColumnRequest
) -> bool:
    """Return whether a column's `cells` are more likely wavelengths than `later_names` are.

    `corner` is the column's own heading, and `later_names` are the headings to its right. The
    rules are heuristics, of which the first that applies decides.
    """
    column_values, is_column_eem = _parse_wavelengths(cells)
    header_values, is_header_eem = _parse_wavelengths(later_names)
    has_axis_label = bool(AXIS_LABEL_PATTERN.match(corner))
    is_corner_requested = corner.casefold() in request.non_spectral_names
    is_column_optical = len(column_values) > 0 and bool(column_values.min() >= DEEP_UV_WAVELENGTH)

    # However few the wavelengths are, names such as the wells F1 to F12 are samples.
    if (
        has_axis_label
        and len(column_values) == len(cells) > 1
        and is_column_optical
        and len(header_values) > 0
        and header_values.min() >= 0
        and header_values.max() < MIN_WAVELENGTH
        and not request.spectrum_pattern
        and not is_corner_requested
    ):
        return True

    # Otherwise the column must be a long, regular series that is not a row counter.
    is_column_consecutive = is_consecutive_numbering(column_values)
    if len(column_values) < max(MIN_SERIES_LENGTH, len(cells) / 2):
        return False
    if is_column_consecutive and column_values[0] in (0, 1):
        return False
    if not (is_column_eem or is_evenly_spaced(column_values)):
        return False

    header_axis = np.sort(header_values)
    is_header_series = is_evenly_spaced(header_axis)
    is_header_consecutive = is_consecutive_numbering(header_axis)
    is_header_optical = len(header_axis) > 0 and np.median(header_axis) >= DEEP_UV_WAVELENGTH
    is_column_longer = len(column_values) > len(header_values)
    # Such a label is the name of a lab result, or heads a row of sample names.
    starts_with_label = not is_wavelength_name(cells[0])
    has_spectrum_pattern = request.spectrum_pattern is not None

    # Sample numbers from 0 or 1 reach the range of wavelengths if there are enough samples.
    has_numbered_samples = (
        not corner and is_header_consecutive and header_axis[0] in (0, 1) and is_column_optical
    )
    evidence_count = sum([has_numbered_samples, not is_column_consecutive, has_axis_label])
    if evidence_count > 1 and not has_spectrum_pattern and not is_corner_requested:
        return True

    if is_header_eem or (is_header_series and (is_header_optical or header_axis[0] < 0)):
        # The header looks spectral, but the evenly spaced levels of a lab result would too.
        return (
            is_corner_requested
            and starts_with_label
            and is_column_longer
            and is_column_optical
            and not has_spectrum_pattern
        )

    if len(header_values) >= MIN_SERIES_LENGTH and not is_header_series:
        rising_fraction = np.mean(np.diff(header_values) > 0)
        if 0.2 < rising_fraction < 0.8:
            return True  # The values are unordered, so the header is the row of lab results.
    if has_spectrum_pattern:
        return False
    if starts_with_label or has_axis_label:
        return True

    # The column could also be the levels of a dilution series, or sample numbers.
    if is_header_optical:
        # Many wavelengths would be evenly spaced, so the header may be sorted lab results.
        return len(header_values) >= MIN_SERIES_LENGTH and is_column_longer and is_column_optical
    if is_column_consecutive and not is_column_eem and (is_header_series or is_header_consecutive):
        return False
    return bool(column_values.max() >= DEEP_UV_WAVELENGTH)


def _parse_wavelengths(names: Sequence[str]) -> tuple[FloatArray, bool]:
    """Parse the `names` that have the most common prefix.

    Return their emission wavelengths, and whether most are excitation-emission pairs.
    """
    parsed_names = [parsed for parsed in map(parse_wavelength_name, names) if parsed[0] is not None]
    modal_prefixes = multimode(prefix for prefix, *_ in parsed_names)[:1]
    pairs = np.array([pair for prefix, *pair in parsed_names if prefix in modal_prefixes])
    pairs = pairs.reshape(-1, 2)
    eem_pair_count = (pairs >= MIN_WAVELENGTH).all(axis=1).sum()
    return pairs[:, 1], bool(2 * eem_pair_count > len(pairs))


def transpose_sheet(sheet: Sheet, axis_column_index: int) -> Sheet:
    """Consume `sheet`, and return its transpose without title rows.

    The column at `axis_column_index` holds the wavelengths, and becomes the header. Any column
    before it is a row counter, and is dropped.
    """
    origin = sheet.origin
    rows = _collect_rows(sheet, axis_column_index)
    width = max(len(strip_trailing_blanks(row.cells)) for row in rows)
    rows = list(dropwhile(lambda row: _is_title_row(row, width), rows))
    top_cells = list(rows[0].cells)
    if len(top_cells) == width - 1 and _lacks_corner_cell(top_cells):  # As R writes tables.
        top_cells.insert(0, "")
    rows[0] = SheetRow(rows[0].line_number, top_cells)

    if any(AXIS_LABEL_PATTERN.match(cell.strip()) for row in rows[:2] for cell in row.cells[1:]):
        raise InputError(
            f"{origin.source} has more than one column of wavelengths. Make a table of it with "
            "`dbp-cv import`"
        )
    for row in rows:
        if len(row.cells) < width:
            raise InputError(
                f"{origin.format_location(row.line_number)}: the row is short, with "
                f"{len(row.cells) + axis_column_index:,} of {width + axis_column_index:,} cells. "
                "Complete or delete it"
            )

    corner = top_cells[0].strip()
    if not corner or AXIS_LABEL_PATTERN.match(corner):  # The top row holds the sample names.
        top_cells[0] = "sample"
    logger.info(
        "%s has wavelengths down its side, so each column is read as a sample", origin.source
    )
    columns = (
        SheetRow(axis_column_index + i + 1, [row.cells[i] for row in rows]) for i in range(width)
    )
    transposed_origin = TableOrigin(origin.source, row_label="column", column_label="row")
    transposed_sheet = build_sheet(transposed_origin, filter(count_nonblank_cells, columns))
    return replace(transposed_sheet, separator=sheet.separator)


def _collect_rows(sheet: Sheet, axis_column_index: int) -> list[SheetRow]:
    """Return all rows from `axis_column_index` on, except for titles of a single cell."""
    rows = []
    cell_count = 0
    for line_number, cells in chain(sheet.head_rows, sheet.remaining_rows):
        row = SheetRow(line_number, cells[axis_column_index:])
        if count_nonblank_cells(row) > 1 or (row.cells and is_wavelength_name(row.cells[0])):
            rows.append(row)
        cell_count += len(cells)
        if cell_count > MAX_TRANSPOSED_CELLS:
            raise InputError(
                f"{sheet.origin.source} has a sample in each column, and such a table is limited "
                f"to {MAX_TRANSPOSED_CELLS:,} cells. Transpose it, so that each sample is a row"
            )
    return rows


def _is_title_row(row: SheetRow, table_width: int) -> bool:
    cell_count = count_nonblank_cells(row)
    return 2 * cell_count < table_width and cell_count <= 2


def _lacks_corner_cell(cells: list[str]) -> bool:
    """Return whether the first of `cells` is a sample name, and not the label of a short row."""
    first_cell = cells[0].strip()
    is_label = (
        not first_cell or AXIS_LABEL_PATTERN.match(first_cell) or ID_HEADING.fullmatch(first_cell)
    )
    return not is_label and not any(map(parse_number_candidates, cells[1:]))
