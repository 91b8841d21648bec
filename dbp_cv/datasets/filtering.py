"""Select the wavelengths and the rows that the user's options include or exclude."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbp_cv.config.data_options import ColumnOptions, parse_range_bounds
from dbp_cv.errors import InputError
from dbp_cv.io.table import Column, Table
from dbp_cv.utils.arrays import BoolArray, FloatArray
from dbp_cv.utils.formatting import format_list

_ROW_REFERENCE = re.compile(r"(?P<keyword>row\s*)?(?P<number>[0-9]{1,9})", re.IGNORECASE)
_MAX_LISTED_IDS = 5  # Keeps an error message short.


def select_wavelength_ranges(table: Table, options: ColumnOptions) -> BoolArray:
    """Return a mask of the spectral columns that the range options keep. Bounds are inclusive."""
    emission, excitation = table.grid.emission, table.grid.excitation
    column_mask = np.ones(len(emission), bool)
    if options.range:
        column_mask &= _match_ranges(table, emission, "wavelengths", "--range", options.range)
    if options.skip_range:
        column_mask &= ~_match_ranges(
            table, emission, "wavelengths", "--skip-range", options.skip_range
        )
    if options.excitation_range:
        column_mask &= _match_ranges(
            table, excitation, "excitations", "--excitation-range", options.excitation_range
        )
    if not column_mask.all() and np.isnan(table.spectra[:, column_mask]).all():
        raise InputError(f"the ranges leave nothing of the spectrum of {table.source}")
    return column_mask


def _match_ranges(
    table: Table, axis: FloatArray, axis_name: str, flag: str, ranges: Sequence[str]
) -> BoolArray:
    """Return where `axis` lies in any of the `LO:HI` `ranges`. Raise if one matches nothing."""
    is_in_any_range = np.zeros(len(axis), bool)
    for range_text in ranges:
        low, high = parse_range_bounds(range_text)
        is_in_range = (low <= axis) & (axis <= high)
        if not is_in_range.any():
            extent = "The columns' names give none"
            if np.isfinite(axis).any():
                extent = f"They run from {np.nanmin(axis):g} to {np.nanmax(axis):g}"
            raise InputError(
                f"{flag} {range_text} holds none of the {axis_name} of {table.source}. {extent}"
            )
        is_in_any_range |= is_in_range
    return is_in_any_range


def find_excluded_rows(table: Table, labels: list[str | None], references: list[str]) -> BoolArray:
    """Return a mask of the rows that `references` name, by their label or as `row 17`.

    If no row has a label, `17` is a row number too. Raise if a reference matches no row.
    """
    excluded_mask = np.zeros(len(labels), bool)
    for reference in map(str.strip, references):
        is_match = np.array([label == reference for label in labels], bool)
        row_reference = _ROW_REFERENCE.fullmatch(reference)
        if not is_match.any() and row_reference and (row_reference["keyword"] or not any(labels)):
            is_match = table.row_numbers == int(row_reference["number"])
        if not is_match.any():
            ids = format_list(dict.fromkeys(filter(None, labels)), _MAX_LISTED_IDS)
            hint = f"Its ids are {ids}" if ids else "Name the column of ids with --id"
            raise InputError(
                f"--exclude {reference!r} names no sample of {table.source}. {hint}; "
                f"or give a data row, from 'row 1' to 'row {len(labels)}'"
            )
        excluded_mask |= is_match
    return excluded_mask


def clear_cells(column: Column, row_mask: BoolArray) -> Column:
    """Return `column` with the cells in `row_mask` empty, so that they raise no parse error."""
    cells = zip(column.text, row_mask, strict=True)
    return replace(column, text=[None if is_cleared else cell for cell, is_cleared in cells])
