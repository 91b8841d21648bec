"""Read an EEM that is one matrix, with a wavelength at the head of each row and each column."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from dbp_cv.config.import_options import RowAxis
from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.readers import unsupported_formats
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.source_file import (
    NumericBlock,
    SourceFile,
    count_numeric_cells,
    get_row_labels,
    is_column_numbering,
)
from dbp_cv.io.cell_parsing import parse_number_candidates
from dbp_cv.io.sheet import SheetRow, strip_trailing_blanks
from dbp_cv.spectra.grid import (
    DEEP_UV_WAVELENGTH,
    MAX_WAVELENGTH,
    is_evenly_spaced,
    parse_axis_wavelength,
)
from dbp_cv.utils.arrays import FloatArray

_HITACHI_SATURATION_LIMIT = 9999.9  # A Hitachi writes exactly this for a saturated cell.
_EXCITATION_ROWS_MARKER = r"EX Wavelength/EM Wavelength|励起波長/蛍光波長|RawData$"  # Shimadzu.
_EMISSION_ROWS_MARKER = r"(Data Points|ﾃﾞｰﾀﾘｽﾄ|XYDATA|Sample - Blank)$"  # Hitachi, Jasco, Horiba.
_EMISSION_CORNER_PATTERN = re.compile(r"em(ission)?[ _.]*(wl|wavelength)\W*(nm)?\W*", re.IGNORECASE)
_ID_CORNER_PATTERN = re.compile(r"(sample[ _.]?)?(id|no\.?|nr\.?|number|#)$", re.IGNORECASE)
# nm on each side of the diagonal. Scatter there is symmetric, so it does not show the orientation.
_RAYLEIGH_HALF_WIDTH = 15
# The ratio of the intensities on the two sides of the diagonal that decides the orientation.
_MIN_INTENSITY_RATIO = 3
# The von Neumann ratio, of squared successive differences to squared deviations, is 2 for
# unrelated rows and near 0 along a scan.
_MAX_SCAN_VON_NEUMANN_RATIO = 0.5
_MAX_OUT_OF_RANGE_ROWS = 2  # With more rows outside the optical range, the axis is not in nm.
_MAX_DISTINCT_STEPS = 3  # An integer axis with more step sizes is too irregular for a scan.


def sniff(source: SourceFile) -> bool:
    """Accept a matrix of which both axes could be wavelengths."""
    if source.row_layout in ("samples", "wavelengths") or source.median_width < 3:
        return False
    # An unsupported Edinburgh export also has a header row of wavelengths.
    if unsupported_formats.sniff(source) or not source.numeric_block.body:
        return False
    block, header_row = _find_header_row(source.numeric_block)
    labels = get_row_labels(header_row)
    column_wavelengths = [parse_axis_wavelength(label) for label in labels[1:]]
    if len(labels) < 3 or 2 * column_wavelengths.count(None) > len(column_wavelengths):
        return False
    row_axis = np.array(
        [wavelength for row in block.body if (wavelength := parse_axis_wavelength(row.cells[0]))]
    )
    if not (len(row_axis) and _has_optical_range(source, block, header_row, row_axis)):
        return False
    steps = np.diff(row_axis)
    is_ordered = (steps >= 0).all() or (steps <= 0).all() or is_evenly_spaced(np.sort(row_axis))
    return bool(source.row_layout or (is_ordered and not _ID_CORNER_PATTERN.match(labels[0])))


def read(source: SourceFile) -> list[Scan]:
    block, header_row = _find_header_row(source.numeric_block)
    labels = get_row_labels(header_row)
    column_wavelengths = [parse_axis_wavelength(label) for label in labels[1:]]
    if None in column_wavelengths:
        index = column_wavelengths.index(None) + 1
        raise InputError(
            f"{block.sheet.origin.format_location(header_row.line_number, index + 1)}: "
            f"{labels[index][:40]!r} is not a wavelength in nm, so this row cannot head an EEM. "
            "If these are spectra, give --rows samples or --rows wavelengths"
        )
    matrix = block.parse_matrix(header_row.line_number, labels)
    row_axis, values = matrix[:, 0], matrix[:, 1:]
    column_axis = np.array(column_wavelengths)
    stated_layout = _infer_layout_from_preamble(block, labels[0], column_axis)
    if not (source.row_layout or stated_layout):
        _check_not_spectra_table(source.path, row_axis, column_axis, values)
    return [build_oriented_eem(source, stated_layout, row_axis, column_axis, values)]


def build_oriented_eem(
    source: SourceFile,
    stated_layout: RowAxis | None,
    row_axis: FloatArray,
    column_axis: FloatArray,
    values: FloatArray,
) -> Scan:
    """Return the EEM of `values`, of shape (len(row_axis), len(column_axis)).

    `stated_layout` is the axis that the file assigns to the rows, if it states one.
    """
    row_layout = _resolve_row_layout(source, stated_layout, row_axis, column_axis, values)
    is_clipped = np.fmax.reduce(values, axis=None) == _HITACHI_SATURATION_LIMIT
    limit = _HITACHI_SATURATION_LIMIT if is_clipped else np.inf
    if row_layout == "emission":
        return source.build_eem(source.path.stem, column_axis, row_axis, values.T, limit)
    return source.build_eem(source.path.stem, row_axis, column_axis, values, limit)


def _find_header_row(block: NumericBlock) -> tuple[NumericBlock, SheetRow]:
    """Return the block and the numeric row above its body, which is empty if there is none.

    A header row that lacks its corner cell starts with a wavelength, and is moved out of the body.
    """
    width = block.width
    first_row = block.body[0]
    first_cells = strip_trailing_blanks(first_row.cells)
    has_header = any(count_numeric_cells(row.cells[1:]) + 1 >= width for row in block.preamble)
    if (
        not has_header
        and len(first_cells) + 1 == width
        and all(map(parse_axis_wavelength, first_cells))
    ):
        header_row = SheetRow(first_row.line_number, ["", *first_row.cells])
        block = replace(block, preamble=[*block.preamble, header_row], body=block.body[1:])
    numeric_rows = [
        row
        for row in block.preamble
        if count_numeric_cells(row.cells[1:]) and not is_column_numbering(row)
    ]
    full_width_rows = (row for row in numeric_rows if len(get_row_labels(row)) == block.width)
    return block, next(full_width_rows, numeric_rows[-1] if numeric_rows else SheetRow(0, []))


def _has_optical_range(
    source: SourceFile, block: NumericBlock, header_row: SheetRow, row_axis: FloatArray
) -> bool:
    """Return whether both axes are within the range of optical wavelengths in nm.

    An axis that extends beyond that range holds wavenumbers or sample numbers.
    """
    header_numbers = [
        next(iter(candidates.values()))
        for label in get_row_labels(header_row)[1:]
        if (candidates := parse_number_candidates(label))
    ]
    is_below_header = [row.line_number > header_row.line_number for row in source.rows]
    row_count = len(block.preamble) + len(block.body)
    row_numbers = source.first_column_values[is_below_header][:row_count]
    is_out_of_range = (row_numbers < DEEP_UV_WAVELENGTH) | (row_numbers > MAX_WAVELENGTH)
    if is_out_of_range.sum() > _MAX_OUT_OF_RANGE_ROWS:
        return False
    if max(header_numbers, default=0) > MAX_WAVELENGTH:
        return False
    return bool(min([*header_numbers, *row_axis]) >= DEEP_UV_WAVELENGTH)


def _infer_layout_from_preamble(
    block: NumericBlock, corner: str, column_axis: FloatArray
) -> RowAxis | None:
    """Return the axis of the rows, by the convention of the instrument that wrote the preamble."""
    if block.has_marker(_EXCITATION_ROWS_MARKER):
        return "excitation"
    if _EMISSION_CORNER_PATTERN.fullmatch(corner):
        return "emission"
    is_aqualog = block.has_marker("Wavelength$") and column_axis[0] > column_axis[-1]
    return "emission" if is_aqualog or block.has_marker(_EMISSION_ROWS_MARKER) else None


def _check_not_spectra_table(
    path: Path, row_axis: FloatArray, column_axis: FloatArray, values: FloatArray
) -> None:
    """Raise InputError if an axis may hold sample numbers that only resemble wavelengths."""
    for dimension, axis, spectra, suggested_layout in (
        ("rows", row_axis, values, "samples"),
        ("columns", column_axis, values.T, "wavelengths"),
    ):
        if _is_sample_numbering(axis, spectra):
            raise InputError(
                f"{path} looks like a table of spectra, not an EEM: its {dimension} are numbered "
                f"{axis.min():g} to {axis.max():g}, like samples. If so, give --rows "
                f"{suggested_layout}. If it is an EEM, give --rows emission or --rows excitation"
            )


def _is_sample_numbering(axis: FloatArray, spectra: FloatArray) -> bool:
    """Return whether `axis`, which labels the rows of `spectra`, may hold sample numbers.

    Those are integers, consecutive or irregular. A scan in steps of 1 nm differs in being the
    longer axis, along which the values change smoothly.
    """
    steps = np.diff(np.unique(axis))
    if (axis % 1).any() or not (1 in steps or len(set(steps)) > _MAX_DISTINCT_STEPS):
        return False
    values = np.nan_to_num(spectra, posinf=0)
    values = values / (abs(values).max() or 1)
    squared_differences = (np.diff(values, axis=0) ** 2).sum()
    smooth_limit = _MAX_SCAN_VON_NEUMANN_RATIO * len(values) * values.var(axis=0).sum()
    return bool(squared_differences > smooth_limit) or len(axis) < values.shape[1]


def _resolve_row_layout(
    source: SourceFile,
    stated_layout: RowAxis | None,
    row_axis: FloatArray,
    column_axis: FloatArray,
    values: FloatArray,
) -> RowAxis:
    """Return the axis of the rows: from --rows, or else from `stated_layout` and `values`.

    Emission is at longer wavelengths than excitation, so the intensity on one side of the
    diagonal is near zero.
    """
    intensities = np.abs(np.nan_to_num(values, posinf=0))
    wavelength_shift = row_axis[:, None] - column_axis
    below_diagonal = intensities[wavelength_shift > _RAYLEIGH_HALF_WIDTH]
    above_diagonal = intensities[wavelength_shift < -_RAYLEIGH_HALF_WIDTH]
    observed_layout: RowAxis | None = None
    if below_diagonal.sum() > _MIN_INTENSITY_RATIO * above_diagonal.sum():
        observed_layout = "emission"
    elif above_diagonal.sum() > _MIN_INTENSITY_RATIO * below_diagonal.sum():
        observed_layout = "excitation"
    if stated_layout and not (below_diagonal.size and above_diagonal.size):
        observed_layout = None
    indicated_layouts = {layout for layout in (stated_layout, observed_layout) if layout}
    if source.row_layout:
        if indicated_layouts and source.row_layout not in indicated_layouts:
            logger.warning(
                "%s: taking the rows as %s, but they look like the other axis",
                source.path,
                source.row_layout,
            )
        return source.row_layout
    if len(indicated_layouts) != 1:
        raise InputError(
            f"{source.path}: cannot tell the orientation, that is, which axis the rows "
            f"({row_axis.min():g} to {row_axis.max():g} nm) are. Give --rows emission or "
            "--rows excitation"
        )
    return indicated_layouts.pop()
