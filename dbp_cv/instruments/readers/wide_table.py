"""Read a wide table with a sample in each row, such as an s::can log or an earlier import."""

import numpy as np

from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.matched_scan import to_portable_cell
from dbp_cv.instruments.readers import cary, eem_matrix, long_table, microplate, unsupported_formats
from dbp_cv.instruments.scan import EEM_KIND, Scan, ScanAxes
from dbp_cv.instruments.source_file import SourceFile
from dbp_cv.io.file_access import is_parquet
from dbp_cv.io.header import TableHeader
from dbp_cv.io.spectral_columns import ColumnRequest
from dbp_cv.io.stated_spectrum_kind import find_corner_label, infer_table_spectrum_kind
from dbp_cv.io.table import ID_HEADING, Table, TransposedTableError
from dbp_cv.io.table_reader import read_table
from dbp_cv.spectra.grid import (
    DEEP_UV_WAVELENGTH,
    DEFAULT_WAVELENGTH_PREFIXES,
    MIN_SERIES_LENGTH,
    MIN_WAVELENGTH,
    is_consecutive_numbering,
    is_evenly_spaced,
    parse_axis_wavelength,
    parse_wavelength_name,
)

_MAX_EEM_MATRIX_BYTES = 30_000_000  # No export of a single EEM is this large.


def sniff(source: SourceFile) -> bool:
    """Accept a table whose header names wavelengths, unless a more specific reader accepts it."""
    if is_parquet(source.path):
        return not long_table.sniff(source)
    if source.row_layout:
        return source.row_layout == "samples"
    head_rows = source.sheet.head_rows
    if max(len(row.cells) for row in head_rows) < MIN_SERIES_LENGTH:
        return False
    if unsupported_formats.sniff(source) or cary.sniff(source) or microplate.sniff(source):
        return False
    try:
        header = TableHeader.from_sheet(source.sheet, ColumnRequest.from_options(None, ()))
    except TransposedTableError:
        return False
    spectral_names = list(filter(_is_wavelength_name, header.column_names))
    unique_count = len(set(spectral_names))
    if unique_count < MIN_SERIES_LENGTH or 2 * unique_count < len(spectral_names):
        return False
    may_be_eem_matrix = (
        any(parse_axis_wavelength(row.cells[0]) for row in head_rows[1:])
        and source.path.stat().st_size < _MAX_EEM_MATRIX_BYTES
    )
    return not (may_be_eem_matrix and eem_matrix.sniff(source))


def read(source: SourceFile) -> list[Scan]:
    table = read_table(source.path, sheet=source.sheet_name)
    grid = table.grid
    eem_grid = grid.eem_grid
    if not grid.names or (not eem_grid and np.isfinite(grid.excitation).any()):
        raise InputError(
            f"{source.path} has no columns named like the wavelengths of a spectrum or of an EEM "
            "(254, 240_413.5)"
        )
    if not source.row_layout and _has_ambiguous_orientation(table):
        raise InputError(
            f"{source.path}: both its first row and its first column could be wavelengths. Say "
            "what each row is, with --rows samples or --rows wavelengths"
        )
    spectra = np.where(table.saturated_mask, np.inf, table.spectra)
    kind = infer_table_spectrum_kind(table)
    if eem_grid:
        kind = kind.fill_unknowns(EEM_KIND)
        axes = ScanAxes(eem_grid.excitation, eem_grid.emission)
        values = eem_grid.to_matrices(spectra)
    else:
        (column_order,) = grid.emission_scans
        axes = ScanAxes.from_single_axis(grid.emission[column_order])
        values = spectra[:, None, column_order]
    id_column = _find_id_column(table, source.id_column)
    metadata_columns = [table.get_column(name) for name in table.column_names if name != id_column]
    ids = [None] * len(table.row_numbers) if id_column is None else table.get_column(id_column).text
    return [
        Scan(
            ids[index] or f"{source.path.stem}_{table.row_numbers[index]}",
            source.path,
            axes,
            values[index],
            kind=kind,
            metadata={column.name: to_portable_cell(column, index) for column in metadata_columns},
            is_table_row=True,
            has_generated_name=not ids[index],
        )
        for index in range(_count_sample_rows(table))
    ]


def _is_wavelength_name(name: str) -> bool:
    """Return whether `name` labels a wavelength. Names such as S1 and S2 label samples."""
    prefix, _, wavelength = parse_wavelength_name(name)
    return prefix in DEFAULT_WAVELENGTH_PREFIXES or wavelength >= MIN_WAVELENGTH


def _count_sample_rows(table: Table) -> int:
    """Count the rows before a trailing log, which an empty line after the last spectrum starts."""
    has_spectrum = (np.isfinite(table.spectra) | table.saturated_mask).any(axis=1)
    last_index = len(has_spectrum) - 1 - has_spectrum[::-1].argmax()
    gap_offsets = np.flatnonzero(np.diff(table.line_numbers[last_index:]) > 1)
    if not len(gap_offsets):
        return len(table.row_numbers)
    row_count = int(last_index + gap_offsets[0] + 1)
    logger.warning(
        "%s: the rows from here on have no spectrum, and are not read as samples",
        table.origin.format_location(table.line_numbers[row_count]),
    )
    return row_count


def _has_ambiguous_orientation(table: Table) -> bool:
    """Return whether the only non-spectral column could also be a wavelength axis."""
    if len(table.cells) != 1:
        return False
    column = table.get_column(next(iter(table.cells)))
    if column.kind != "number":
        return False
    numbers = column.parse_numbers()
    is_numbering = is_consecutive_numbering(numbers) and len(numbers) <= len(table.grid.names)
    is_axis = is_evenly_spaced(numbers) and bool(numbers.min() >= DEEP_UV_WAVELENGTH)
    return is_axis and not is_numbering


def _find_id_column(table: Table, requested_name: str | None) -> str | None:
    """Return the id column, which may be unnamed or under a corner cell that describes the axis."""
    if requested_name and table.has_column(requested_name):
        return table.get_column(requested_name).name
    row_name_column = "" if "" in table.cells else find_corner_label(table)
    return next(filter(ID_HEADING.fullmatch, table.column_names), row_name_column)
