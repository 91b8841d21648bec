"""Read a plate reader's spectra: a row or column per well, between a log and blocks of results."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.source_file import SourceFile, count_numeric_cells, get_row_labels
from dbp_cv.io.file_access import is_parquet
from dbp_cv.io.header import TableHeader
from dbp_cv.io.orientation import AXIS_LABEL_PATTERN
from dbp_cv.io.sheet import SheetRow
from dbp_cv.spectra.grid import parse_axis_wavelength
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.utils.formatting import format_list

_WELL_PATTERN = re.compile(r"[A-P](0?[1-9]|1\d|2[0-4])")  # Up to a 384-well plate.
_WELL_HEADING = re.compile(r"well( positions?)?|<>", re.IGNORECASE)
_TEMPERATURE_HEADING = re.compile(r"temp|t ?°", re.IGNORECASE)
_READ_MODE_PATTERN = re.compile(
    r"(?:mode\W*|raw data\W*)?(abs(?:orbance)?|transmittance|fluorescence|luminescence)\b",
    re.IGNORECASE,
)
_SOFTMAX_MARKER = "##BLOCKS="


class _PlateBlock(NamedTuple):
    """A header row and the data rows under it."""

    header: SheetRow
    rows: list[SheetRow]
    corner_index: int  # The column of the header's first label. The values follow it.
    key_index: int  # The column that holds each data row's well or wavelength.
    has_well_rows: bool  # Whether each row is a well, and not a wavelength.

    def is_data_row(self, row: SheetRow) -> bool:
        key = row.get_cell(self.key_index)
        if self.has_well_rows:
            return bool(_WELL_PATTERN.fullmatch(key))
        return bool(parse_axis_wavelength(key))


def sniff(source: SourceFile) -> bool:
    if is_parquet(source.path) or source.spectrum_column:
        return False
    if source.has_marker(_SOFTMAX_MARKER):
        return True
    has_header = any(_parse_header(*rows) for rows in pairwise(source.sheet.head_rows))
    return has_header and bool(_find_blocks(source.rows))


def read(source: SourceFile) -> list[Scan]:
    blocks = _find_blocks(source.rows)
    if not blocks:
        raise InputError(
            f"{source.path} is a SoftMax Pro export in plate format, which dbp-cv does not read. "
            "Save it as a table with a column headed Wavelength, and a column for each well"
        )
    read_mode = _parse_read_mode(source.rows)
    scans = []
    empty_wells = []
    block_counts: Counter[str] = Counter()  # By well. Repeats within one block are for --repeats.
    for block in blocks:
        block_scans = []
        for scan in _read_block(source, block, read_mode):
            if np.isnan(scan.values).all():
                empty_wells.append(scan.name)
            else:
                block_scans.append(scan)
        block_counts.update({scan.name: 1 for scan in block_scans})
        scans += block_scans
    if empty_wells:
        logger.warning("%s has no values for the wells %s", source.path, format_list(empty_wells))
    if not scans:
        raise InputError(f"{source.path} has no values for any well. Export the scan again")
    well, block_count = block_counts.most_common(1)[0]
    if block_count > 1:
        header_lines = format_list(block.header.line_number for block in blocks)
        raise InputError(
            f"{source.path} has {block_count} scans of well {well}, under the headers in "
            f"{source.sheet.origin.row_label}s {header_lines}. Export one read of one plate to a "
            "file"
        )
    return scans


def _parse_header(header: SheetRow, first_row: SheetRow) -> _PlateBlock | None:
    """Return a block without rows, if `header` and `first_row` start a plate's spectra."""
    corner_index = next((index for index, cell in enumerate(header.cells) if cell.strip()), 0)
    corner = header.cells[corner_index].strip()
    if not (AXIS_LABEL_PATTERN.match(corner) or _WELL_HEADING.fullmatch(corner)):
        return None
    labels = get_row_labels(header)[corner_index + 1 :]
    wells = [label for label in labels if not _TEMPERATURE_HEADING.match(label)]
    if len(wells) > 1 and all(map(_WELL_PATTERN.fullmatch, wells)):
        if parse_axis_wavelength(first_row.get_cell(corner_index)):
            return _PlateBlock(header, [], corner_index, corner_index, has_well_rows=False)
    elif len(labels) > 1 and all(map(parse_axis_wavelength, labels)):
        for key_index in range(corner_index + 1):  # BMG has a column of contents after the wells.
            if _WELL_PATTERN.fullmatch(first_row.get_cell(key_index)):
                return _PlateBlock(header, [], corner_index, key_index, has_well_rows=True)
    return None


def _find_blocks(rows: Sequence[SheetRow]) -> list[_PlateBlock]:
    """Return the blocks, or none if a spectral row lies outside them, as in an ordinary table."""
    blocks_by_start = {
        index: block
        for index, (header, first_row) in enumerate(pairwise(rows))
        if (block := _parse_header(header, first_row))
    }
    blocks = []
    for start, stop in pairwise([*blocks_by_start, len(rows)]):
        block = blocks_by_start[start]
        section_rows = rows[start + 1 : stop]
        data_rows = list(takewhile(block.is_data_row, section_rows))
        if _contains_spectral_row(section_rows[len(data_rows) :], block):
            return []
        blocks.append(block._replace(rows=data_rows))
    return blocks


def _contains_spectral_row(rows: Sequence[SheetRow], block: _PlateBlock) -> bool:
    """Return whether any of `rows` has a key and mostly numbers in the columns of `block`."""
    width = len(get_row_labels(block.header))
    for row in rows:
        value_cells = row.cells[block.corner_index + 1 : width]
        # With a column for each well, a row of another width belongs to a block of results.
        has_block_width = block.has_well_rows or len(get_row_labels(row)) == width
        has_values = has_block_width and 2 * count_numeric_cells(value_cells) > len(value_cells)
        # The header of a plate-shaped block of results numbers the columns, and has no key.
        if has_values and row.get_cell(block.key_index):
            return True
    return False


def _parse_read_mode(rows: Sequence[SheetRow]) -> SpectrumKind:
    """Return the quantity from a log line such as `Mode: Absorbance`, if the log has only one."""
    cells = {cell.strip() for row in rows for cell in row.cells}
    return SpectrumKind.from_consensus(
        SpectrumKind.from_labels(quantity_label=match[1])
        for match in map(_READ_MODE_PATTERN.match, cells)
        if match
    )


def _read_block(source: SourceFile, block: _PlateBlock, read_mode: SpectrumKind) -> Iterator[Scan]:
    labels = get_row_labels(block.header)
    corner = labels[block.corner_index]
    kind = (
        SpectrumKind.from_labels(corner, corner)
        .fill_unknowns(read_mode)
        .fill_unknowns(SpectrumKind(axis_unit="nm"))
    )
    value_indices = [
        index
        for index in range(block.corner_index + 1, len(labels))
        if not _TEMPERATURE_HEADING.match(labels[index])
    ]
    header = TableHeader.from_names(block.rows, source.sheet, block.header.line_number, labels)
    values = header.parse_intensities(list(header.validate_rows(block.rows)), value_indices)
    column_keys = [labels[index] for index in value_indices]
    row_keys = [row.get_cell(block.key_index) for row in block.rows]
    wells, wavelengths = (row_keys, column_keys) if block.has_well_rows else (column_keys, row_keys)
    axis = np.array([parse_axis_wavelength(cell) for cell in wavelengths])
    for index, spectrum in enumerate(values if block.has_well_rows else values.T):
        scan = source.build_spectrum(wells[index], axis, spectrum, kind)
        if block.key_index < block.corner_index:
            content = block.rows[index].get_cell(block.corner_index)
            scan = replace(scan, metadata={"content": content})
        yield scan
