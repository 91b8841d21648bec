"""Read EEMs from a long table, which has a row per sample, excitation and emission."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.instruments.scan import EEM_KIND, Scan, ScanAxes
from dbp_cv.instruments.source_file import SourceFile
from dbp_cv.io.cell_parsing import normalize_cell
from dbp_cv.io.file_access import is_parquet
from dbp_cv.io.spectral_columns import NO_SPECTRUM_PATTERN
from dbp_cv.io.table import Table
from dbp_cv.io.table_reader import read_table_batches
from dbp_cv.spectra.grid import MAX_WAVELENGTH, MIN_WAVELENGTH
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.formatting import format_list

_WAVELENGTH_SUFFIX_REGEX = r"(?:[\W_]*(?:wavelength|wl|nm))*\W*"
_HEADINGS_BY_ROLE = {
    "excitation": re.compile(rf"ex(?:c|citation)?{_WAVELENGTH_SUFFIX_REGEX}", re.IGNORECASE),
    "emission": re.compile(rf"em(?:ission)?{_WAVELENGTH_SUFFIX_REGEX}", re.IGNORECASE),
    "intensity": re.compile(
        r"(?:int(?:ensity)?|value|fluo[a-z]*|signal|counts)(?:[\W_].*)?", re.IGNORECASE
    ),
    "sample": re.compile(r"(?:sample|file)?[\W_]*(?:id|name)|sample|file", re.IGNORECASE),
}
_HEADER_SEARCH_ROW_COUNT = 20  # The leading rows that are searched for the header.
_HEADER_SEARCH_COLUMN_COUNT = 50  # Keeps the search fast in a wide table.
_MAX_CELLS_PER_POINT = 10  # In a sparser matrix, the wavelengths do not form a grid.


def sniff(source: SourceFile) -> bool:
    return bool(_find_header(source))


def read(source: SourceFile) -> list[Scan]:
    path = source.path
    numeric_columns, sample_column = _find_columns(source)
    batches = read_table_batches(
        path,
        spectrum="|".join(f"^{re.escape(name)}$" for name in numeric_columns),
        named=[] if sample_column is None else [sample_column],
        sheet=source.sheet_name,
    )
    chunks_by_sample: dict[str, list[FloatArray]] = defaultdict(list)
    for batch in batches:
        points = _parse_points(batch, numeric_columns)
        if sample_column is None:
            sample_names = [path.stem] * len(points)
        else:
            sample_names = _get_sample_names(batch, sample_column)
        rows_by_sample = defaultdict(list)
        for row_index, name in enumerate(sample_names):
            rows_by_sample[name].append(row_index)
        for name, row_indices in rows_by_sample.items():
            chunks_by_sample[name].append(points[row_indices])
    intensity_column = numeric_columns[2]
    # Popping frees each sample's points as soon as its matrix is built.
    return [
        _pivot_points(name, path, np.concatenate(chunks_by_sample.pop(name)), intensity_column)
        for name in list(chunks_by_sample)
    ]


def _find_header(source: SourceFile) -> list[str]:
    """Return the column names of the long table, or an empty list if the file is not one."""
    if is_parquet(source.path):
        first_batch = next(read_table_batches(source.path, spectrum=NO_SPECTRUM_PATTERN))
        rows = [list(first_batch.column_names)]
    else:
        rows = [list(row.cells) for row in source.sheet.head_rows[:_HEADER_SEARCH_ROW_COUNT]]
    for cells in rows:
        names = [normalize_cell(cell) for cell in cells[:_HEADER_SEARCH_COLUMN_COUNT]]
        if len(names) < 3:
            continue
        roles = {
            role
            for role, pattern in _HEADINGS_BY_ROLE.items()
            if any(map(pattern.fullmatch, names))
        }
        if roles >= {"excitation", "emission"} and roles & {"intensity", "sample"}:
            return names
    return []


def _find_columns(source: SourceFile) -> tuple[list[str], str | None]:
    """Return the excitation, emission and intensity columns, and the sample column, if any."""
    names = _find_header(source)
    columns_by_role = {
        role: list(filter(pattern.fullmatch, names)) for role, pattern in _HEADINGS_BY_ROLE.items()
    }
    if source.id_column:
        id_columns = [name for name in names if name.casefold() == source.id_column.casefold()]
        columns_by_role["sample"] = id_columns or columns_by_role["sample"]
    for role, columns in columns_by_role.items():
        if len(columns) > 1 or (role != "sample" and not columns):
            raise InputError(
                f"{source.path}: a long table needs one column named {role!r} or the like; "
                f"its columns are {format_list(map(repr, names))}"
            )
    numeric_columns = [columns_by_role[role][0] for role in ("excitation", "emission", "intensity")]
    return numeric_columns, next(iter(columns_by_role["sample"]), None)


def _parse_points(batch: Table, numeric_columns: list[str]) -> FloatArray:
    """Return each row's excitation, emission, intensity and line number, as (row_count, 4)."""
    if not set(numeric_columns) <= set(batch.grid.names):
        raise InputError(f"{batch.source}: delete the rows above the header of the long table")
    column_order = [batch.grid.names.index(name) for name in numeric_columns]
    points = np.where(batch.saturated_mask, np.inf, batch.spectra)[:, column_order]
    wavelengths = points[:, :2]
    is_invalid = ~((wavelengths >= MIN_WAVELENGTH) & (wavelengths <= MAX_WAVELENGTH))
    if is_invalid.any():
        row_index, column_index = np.argwhere(is_invalid)[0]
        location = batch.origin.format_location(
            batch.line_numbers[row_index], numeric_columns[column_index]
        )
        raise InputError(f"{location}: not a wavelength in nm")
    return np.column_stack([points, batch.line_numbers])


def _get_sample_names(batch: Table, sample_column: str) -> list[str]:
    column = batch.get_column(sample_column)
    if None in column.text:
        location = column.format_location(column.text.index(None))
        raise InputError(f"{location}: the sample has no name")
    return list(filter(None, column.text))


def _pivot_points(name: str, path: Path, points: FloatArray, intensity_column: str) -> Scan:
    """Return the EEM of one sample's `points`, as `_parse_points` returns them."""
    excitation, excitation_indices = np.unique(points[:, 0], return_inverse=True)
    emission, emission_indices = np.unique(points[:, 1], return_inverse=True)
    if len(excitation) * len(emission) > _MAX_CELLS_PER_POINT * len(points):
        raise InputError(f"{path}: the wavelengths of {name!r} do not form a grid. Round them")
    cell_indices = excitation_indices * len(emission) + emission_indices
    _, first_occurrences = np.unique(cell_indices, return_index=True)
    if len(first_occurrences) < len(points):
        duplicates = np.delete(points, first_occurrences, axis=0)
        duplicate_excitation, duplicate_emission, _, line_number = duplicates[0]
        raise InputError(
            f"{path}, line {line_number:.0f}: sample {name!r} has excitation "
            f"{duplicate_excitation:g} and emission {duplicate_emission:g} a second time. Give "
            "each sample its own name, in a column called 'sample'"
        )
    values = np.full((len(excitation), len(emission)), np.nan)
    values[excitation_indices, emission_indices] = points[:, 2]
    axes = ScanAxes(excitation, emission)
    return Scan(name, path, axes, values, header_notes=[intensity_column], kind=EEM_KIND)
