"""Decide whether `import` may replace an existing table. See `prepare_output_file`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.instruments.matched_scan import to_portable_cell
from dbp_cv.io.import_record import ImportRecord, get_import_record_path, read_import_record
from dbp_cv.io.table import ID_HEADING, Table
from dbp_cv.io.table_reader import read_table
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.hashing import hash_file

_MAX_LISTED_LOSSES = 3  # Limits the length of an error message.


def is_reproducible(path: Path) -> bool:
    """Return whether the table is unedited, and was built only from exports and a lab sheet."""
    record = _read_valid_record(path)
    return bool(record and not record.is_appended and record.sha256 == hash_file(path))


def find_replacement_obstacle(path: Path, draft_path: Path, is_input: bool) -> str | None:
    """Return why the table at `path` may not be replaced by `draft_path`, or None if it may.

    The hash in the table's import record decides. If there is no hash, or the table was appended
    to, or it `is_input`, the draft must contain all of the table's data.
    """
    record = _read_valid_record(path)
    is_unedited = is_reproducible(path)
    if record and record.sha256 and not (is_input or record.is_appended):
        return None if is_unedited else "was edited after `dbp-cv import` wrote it"
    try:
        old_table = read_table(path)
        new_table = read_table(draft_path)
    except InputError:
        return "is not a table that `dbp-cv import` wrote"
    # Version 0.2.0 recorded no hash, and wrote the record just after the table. Copying may change
    # that order, so the order permits only the loss of samples that the draft does not have.
    is_legacy = record is not None and not (record.sha256 or is_input)
    allows_row_loss = (
        is_legacy and path.stat().st_mtime <= get_import_record_path(path).stat().st_mtime
    )
    losses = [
        f"the column {name!r}" for name in old_table.column_names if not new_table.has_column(name)
    ]
    if not losses:
        losses += _find_row_losses(
            old_table, new_table, require_rows=not allows_row_loss, require_metadata=not is_unedited
        )
    return f"would lose {format_list(losses, _MAX_LISTED_LOSSES)}" if losses else None


def _read_valid_record(path: Path) -> ImportRecord | None:
    """Return the table's import record, or None if it is missing or damaged."""
    with suppress(InputError):
        return read_import_record(path)
    return None


def _find_row_losses(
    old_table: Table, new_table: Table, require_rows: bool, require_metadata: bool
) -> Iterator[str]:
    """Describe each row of `old_table` that no row of `new_table` reproduces.

    Rows are paired by their spectra. A missing spectrum is a loss if `require_rows`, and a changed
    non-spectral cell is one if `require_metadata`.
    """
    new_column_indices = {pair: index for index, pair in enumerate(_get_wavelengths(new_table))}
    column_indices = [new_column_indices.get(pair) for pair in _get_wavelengths(old_table)]
    if None in column_indices:
        if require_rows:
            yield f"the wavelength {old_table.grid.names[column_indices.index(None)]}"
        return
    shared_columns = np.array(column_indices, int)
    new_rows_by_hash = defaultdict(list)
    for new_row, spectrum in enumerate(new_table.spectra):
        new_rows_by_hash[hash(spectrum[shared_columns].tobytes())].append(new_row)
    old_names = old_table.column_names
    column_pairs = [
        (old_table.get_column(name), new_table.get_column(name))
        for name in old_names
        if require_metadata
    ]
    id_name = next(chain(filter(ID_HEADING.fullmatch, old_names), old_names), None)
    ids = old_table.get_column(id_name).text if id_name else [None] * len(old_table.row_numbers)
    for old_row, spectrum in enumerate(old_table.spectra):
        sample = ids[old_row] or f"{old_table.origin.row_label} {old_table.line_numbers[old_row]}"
        changes_per_candidate = (
            [
                old_column.name
                for old_column, new_column in column_pairs
                if old_column.text[old_row]
                and str(to_portable_cell(old_column, old_row)) != new_column.text[new_row]
            ]
            for new_row in new_rows_by_hash[hash(spectrum.tobytes())]
        )
        changed_names = min(changes_per_candidate, key=len, default=None)
        if changed_names is None and require_rows:
            yield f"the spectrum of {sample}"
        elif changed_names:
            yield f"{changed_names[0]!r} of {sample}"


def _get_wavelengths(table: Table) -> list[tuple[float, float]]:
    """Return each spectral column's excitation, which is 0 if it has none, and its emission."""
    excitations = np.nan_to_num(table.grid.excitation).tolist()
    return list(zip(excitations, table.grid.emission.tolist(), strict=True))
