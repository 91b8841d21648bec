"""Read spectra that run down a text file: one per column or column pair, or stacked vertically."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.kind_headings import parse_column_kind, parse_declared_kind
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.scan_sections import ScanSection, find_scan_sections, find_section_titles
from dbp_cv.instruments.source_file import (
    ABSORBANCE_HEADING,
    NoScanError,
    SourceFile,
    count_numeric_cells,
    find_absorbance_saturation_limit,
    get_row_labels,
    subsample_evenly,
)
from dbp_cv.io.header import TableHeader
from dbp_cv.io.orientation import AXIS_LABEL_PATTERN
from dbp_cv.io.sheet import SheetRow, strip_trailing_blanks
from dbp_cv.io.table import ID_HEADING
from dbp_cv.io.units import is_units_row
from dbp_cv.spectra.grid import is_consecutive_numbering
from dbp_cv.spectra.spectrum_kind import ABSORBANCE
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.formatting import format_list

type _Headings = list[list[str]]  # The heading rows, from the top, with a label for each column.

_MIN_MONOTONIC_FRACTION = 0.95  # More of an axis's steps than this are in one direction.
_NUMBER_FORMAT_ROW_COUNT = 12  # The rows that are sampled to detect the number format.
_HEADING_SUFFIX_REGEX = r"\b\W*\d*([(\[].*[)\]])?"  # An optional number and a bracketed unit.
_RESULT_HEADING = re.compile(
    rf"(transmi\w+|reflect\w+|%? ?[tr]|percent t|intensity|counts){_HEADING_SUFFIX_REGEX}",
    re.IGNORECASE,
)
# The raw signals from which a spectrometer computes its result.
_RAW_SIGNAL_HEADING = re.compile(
    r"(dark|ref(erence)?|background|white|raw data)( subtracted| ref\w*| spectrum)?"
    + _HEADING_SUFFIX_REGEX,
    re.IGNORECASE,
)
_NON_SPECTRAL_HEADING = re.compile(
    rf"(pixels?|st(d|andard)\W*dev\w*|temp(erature)?|ht){_HEADING_SUFFIX_REGEX}", re.IGNORECASE
)


class _ColumnPair(NamedTuple):
    """The columns of one spectrum's wavelengths and of its values."""

    axis_index: int
    value_index: int


def sniff(source: SourceFile) -> bool:
    """Accept every file. This reader comes last, and explains why a file cannot be read."""
    return True


def read(source: SourceFile) -> list[Scan]:
    sections = find_scan_sections(source)
    stated_titles = find_section_titles(sections, source.path.stem)
    titles = stated_titles or _generate_names(source.path.stem, len(sections))
    return [
        scan
        for section, title in zip(sections, titles, strict=True)
        for scan in _read_section(source, section, title, is_title_generated=not stated_titles)
    ]


def _generate_names(stem: str, count: int) -> list[str]:
    return [f"{stem}_{number}" for number in range(1, count + 1)]


def _read_section(
    source: SourceFile, section: ScanSection, title: str, is_title_generated: bool
) -> Iterator[Scan]:
    width = max(len(strip_trailing_blanks(row.cells)) for row in subsample_evenly(section.body))
    preamble_labels = [get_row_labels(row) for row in section.preamble]
    jasco_keys = _find_jasco_keys(preamble_labels)
    headings = [] if jasco_keys else _find_headings(preamble_labels, width)
    matrix = _parse_body(source, section.body, width)
    _check_layout(source, headings, preamble_labels[-1] if preamble_labels else [], matrix)
    pairs = _find_spectrum_pairs(source, matrix, headings)
    # Jasco's second channel, such as the detector voltage, is not a sample.
    pairs = pairs[:1] if "Y2UNITS" in jasco_keys else _select_result_pairs(source, pairs, headings)
    names = [title] if len(pairs) == 1 else _find_sample_names(source, pairs, headings)
    has_generated_name = is_title_generated if len(pairs) == 1 else not names
    declared_kind = parse_declared_kind(section.preamble)
    for name, pair in zip(names or _generate_names(title, len(pairs)), pairs, strict=True):
        axis = matrix[:, pair.axis_index]
        values = matrix[:, pair.value_index]
        row_mask = ~np.isnan(axis)
        # A value without a wavelength is an error, except after a leading column of pixel numbers.
        if pairs[0].axis_index == 0:
            row_mask |= ~np.isnan(values)
        column_kind = parse_column_kind(headings, pair.axis_index, pair.value_index, names)
        kind = declared_kind.fill_unknowns(column_kind)
        scan = source.build_spectrum(name, axis[row_mask], values[row_mask], kind)
        if kind.quantity == ABSORBANCE:
            scan = replace(scan, saturation_limit=find_absorbance_saturation_limit(scan.values))
        yield replace(scan, has_generated_name=has_generated_name)


def _find_jasco_keys(preamble_labels: list[list[str]]) -> set[str]:
    """Return the keys of a Jasco preamble, which has key-value rows and ends in `XYDATA`."""
    if preamble_labels[-1:] != [["XYDATA"]]:
        return set()
    return {labels[0] for labels in preamble_labels if len(labels) == 2}


def _find_headings(preamble_labels: list[list[str]], width: int) -> _Headings:
    """Return the rows that label all `width` columns, or all but the last, padded to `width`."""
    return [
        (labels + [""] * width)[:width]
        for labels in preamble_labels
        if width - 1 <= len(labels) <= width and len(labels) > 1
    ]


def _parse_body(source: SourceFile, rows: list[SheetRow], width: int) -> FloatArray:
    """Return `rows` as a matrix of shape (row_count, `width`)."""
    header = TableHeader.from_names(
        subsample_evenly(rows, _NUMBER_FORMAT_ROW_COUNT),
        source.sheet,
        rows[0].line_number,
        [str(index + 1) for index in range(width)],
    )
    if any(len(row.cells) != width for row in rows):
        rows = list(header.validate_rows(rows))
    return header.parse_intensities(rows, range(width))


def _check_layout(
    source: SourceFile, headings: _Headings, last_labels: list[str], matrix: FloatArray
) -> None:
    """Raise InputError if decimal commas split the columns, or if each row may be a sample.

    `last_labels` are those of the row directly above `matrix`.
    """
    row_count, width = matrix.shape
    has_split_decimals = (
        2 * len(last_labels) == width > 2 and not headings and not (matrix % 1).any()
    )
    if has_split_decimals and source.sheet.separator == ",":
        raise InputError(
            f"{source.path} has twice as many columns as headings, as if commas both parted the "
            "numbers and marked their decimals. Export it with tabs or semicolons between them"
        )
    corner = headings[-1][0] if headings and width > 2 and not source.row_layout else ""
    if ID_HEADING.fullmatch(corner) and not (row_count > width and matrix[0, 0] > 1):
        raise InputError(
            f"{source.path}: its first column is headed {corner!r}, and could as well hold "
            "wavelengths. Say what each row is, with --rows samples or --rows wavelengths"
        )


def _find_spectrum_pairs(
    source: SourceFile, matrix: FloatArray, headings: _Headings
) -> list[_ColumnPair]:
    """Return the column pairs that may be spectra. Without --column, omit non-spectral ones."""
    pairs = _find_pairs_from_headings(source, matrix, headings) or _find_pairs_from_values(matrix)
    if not pairs:
        raise NoScanError(
            f"{source.path} is not an export that dbp-cv reads: the numbers that open its rows "
            "neither rise nor fall, as wavelengths do. If these are the scans of an EEM, it has no "
            "excitation axis: export the whole matrix"
        )
    if source.spectrum_column:
        return pairs
    non_spectral_pairs = _filter_by_heading(_NON_SPECTRAL_HEADING, pairs, headings)
    return [pair for pair in pairs if pair not in non_spectral_pairs] or pairs


def _is_monotonic(values: FloatArray) -> bool:
    """Return whether nearly all steps between the finite `values` are in one direction."""
    steps = np.diff(values[np.isfinite(values)])
    if not len(steps):
        return False
    return bool(max((steps > 0).mean(), (steps < 0).mean()) > _MIN_MONOTONIC_FRACTION)


def _find_pairs_from_headings(
    source: SourceFile, matrix: FloatArray, headings: _Headings
) -> list[_ColumnPair]:
    """Pair each value column with a column that is labelled as an axis, if there is one.

    A repeated axis label starts each sample's columns. Different labels are one axis in several
    units, of which the Raman shift or else the first is used.
    """
    nonempty_indices = np.flatnonzero(~np.isnan(matrix).all(axis=0)).tolist()
    axis_labels = {
        index: match[0].lower()
        for heading in reversed(headings)
        for index in nonempty_indices
        if (match := AXIS_LABEL_PATTERN.match(heading[index])) and _is_monotonic(matrix[:, index])
    }
    if not axis_labels:
        return []
    empty_labels = [
        label for index, label in enumerate(headings[0]) if label and index not in nonempty_indices
    ]
    if empty_labels:
        logger.warning(
            "%s has no values under %s", source.path, format_list(map(repr, empty_labels))
        )
    value_indices = [index for index in nonempty_indices if index not in axis_labels]
    first_axis_index = min(axis_labels)
    if len(axis_labels) > 1 and len(set(axis_labels.values())) == 1:
        return [
            _ColumnPair(max(index for index in axis_labels if index < value_index), value_index)
            for value_index in value_indices
            if value_index > first_axis_index
        ]
    axis_index = next(
        (index for index, label in axis_labels.items() if "raman" in label), first_axis_index
    )
    if len(axis_labels) > 1:
        logger.info(
            "%s has several axes, of which the %s is taken", source.path, axis_labels[axis_index]
        )
    return [
        _ColumnPair(axis_index, value_index)
        for value_index in value_indices
        if not (value_index < axis_index and is_consecutive_numbering(matrix[:, value_index]))
    ]


def _find_pairs_from_values(matrix: FloatArray) -> list[_ColumnPair]:
    """Pair the columns of `matrix` by which of them are monotonic, or return an empty list."""
    width = matrix.shape[1]
    first_column = matrix[:, 0]
    if not _is_monotonic(first_column):
        return []
    if width == 2:
        return [_ColumnPair(0, 1)]
    if is_consecutive_numbering(first_column) and first_column[0] in (0, 1):  # Row numbers.
        if not _is_monotonic(matrix[:, 1]):
            return []
        return [_ColumnPair(1, index) for index in range(2, width)]
    axis_min, axis_max = np.nanmin(first_column), np.nanmax(first_column)
    is_axis = [True] + [
        _is_monotonic(column) and axis_min <= np.nanmedian(column) <= axis_max
        for column in matrix.T[1:]
    ]
    if width % 2 == 0 and all(is_axis[::2]) and not any(is_axis[1::2]):
        return [_ColumnPair(index, index + 1) for index in range(0, width, 2)]
    return [_ColumnPair(0, index) for index in range(1, width)]


def _filter_by_heading(
    pattern: re.Pattern[str], pairs: list[_ColumnPair], headings: _Headings
) -> list[_ColumnPair]:
    """Return the `pairs` whose value column has a heading that matches `pattern`."""
    return [
        pair
        for pair in pairs
        if any(pattern.fullmatch(heading[pair.value_index]) for heading in headings)
    ]


def _has_separate_axes(pairs: list[_ColumnPair]) -> bool:
    return len({pair.axis_index for pair in pairs}) > 1


def _select_result_pairs(
    source: SourceFile, pairs: list[_ColumnPair], headings: _Headings
) -> list[_ColumnPair]:
    """Return the pair of --column, or else the result among one sample's signals, or else `pairs`.

    Some files hold one sample's dark signal, reference signal and result side by side.
    """
    column_list = "unnamed"
    if headings:
        column_list = format_list(repr(headings[0][pair.value_index]) for pair in pairs)
    if source.spectrum_column:
        pattern = re.compile(re.escape(source.spectrum_column), re.IGNORECASE)
        requested_pairs = _filter_by_heading(pattern, pairs, headings)
        if len(requested_pairs) != 1:
            raise InputError(
                f"{source.path} needs one column {source.spectrum_column!r}; its are {column_list}"
            )
        return requested_pairs
    if _has_separate_axes(pairs) or len(pairs) == 1:
        return pairs
    absorbance_pairs = _filter_by_heading(ABSORBANCE_HEADING, pairs, headings)
    result_pairs = _filter_by_heading(_RESULT_HEADING, pairs, headings)
    raw_count = len(_filter_by_heading(_RAW_SIGNAL_HEADING, pairs, headings))
    if len(absorbance_pairs) == 1 and (raw_count or result_pairs):
        return absorbance_pairs
    if len(result_pairs) == 1 and raw_count and 2 * (raw_count + 1) > len(pairs):
        return result_pairs
    if raw_count > max(1, len(pairs) / 4):
        raise InputError(f"{source.path}: name the spectrum with --column, among {column_list}")
    return pairs


def _find_sample_names(
    source: SourceFile, pairs: list[_ColumnPair], headings: _Headings
) -> list[str]:
    """Return the names in the heading row that best distinguishes `pairs`, or an empty list."""
    has_separate_axes = _has_separate_axes(pairs)
    candidates = []
    for heading in headings:
        if is_units_row(heading):
            continue
        # A Cary writes the name above the wavelengths.
        names = [
            heading[value_index] or (heading[axis_index] if has_separate_axes else "")
            for axis_index, value_index in pairs
        ]
        if all(names) and len(set(names)) > 1:
            candidates.append(names)
    if candidates:
        return max(candidates, key=_rank_names)
    if not (has_separate_axes or headings or source.row_layout == "wavelengths"):
        raise InputError(
            f"{source.path} has no heading for its columns. If it is an EEM, it has no excitation "
            "axis: export the whole matrix. If each column is a sample, give --rows wavelengths"
        )
    return []


def _rank_names(names: list[str]) -> tuple[bool, int]:
    has_text = count_numeric_cells(names) < len(names)
    return has_text, len(set(names))
