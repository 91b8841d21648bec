"""Read Horiba's contour exports: one EEM as three columns of x, y and z."""

import re

import numpy as np

from dbp_cv.config.import_options import RowAxis
from dbp_cv.errors import InputError
from dbp_cv.instruments.readers import eem_matrix, long_table
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.source_file import NumericBlock, SourceFile, get_row_labels
from dbp_cv.spectra.grid import parse_axis_wavelength


def sniff(source: SourceFile) -> bool:
    """Accept three columns, of which the first two hold repeating wavelengths."""
    if source.median_width != 3 or long_table.sniff(source):
        return False
    coordinates = [row.cells[:2] for row in source.numeric_block.body if len(row.cells) > 2]
    unique_axes = [set(cells) for cells in zip(*coordinates, strict=True)]
    return len(coordinates) > 3 and all(
        2 * len(axis) <= len(coordinates) and all(map(parse_axis_wavelength, axis))
        for axis in unique_axes
    )


def read(source: SourceFile) -> list[Scan]:
    block = source.numeric_block
    points = block.parse_matrix(block.body[0].line_number, ["x", "y", "z"])
    row_axis, row_indices = np.unique(points[:, 0], return_inverse=True)
    column_axis, column_indices = np.unique(points[:, 1], return_inverse=True)
    filled_cell_count = len(np.unique(row_indices * len(column_axis) + column_indices))
    if filled_cell_count < len(points) or len(row_axis) * len(column_axis) > len(points):
        raise InputError(
            f"{source.path}: its {len(points):,} rows are not one for each of {len(row_axis)} by "
            f"{len(column_axis)} wavelengths. Export the whole contour again"
        )
    values = np.empty((len(row_axis), len(column_axis)))
    values[row_indices, column_indices] = points[:, 2]
    stated_layout = _parse_first_axis(block)
    return [eem_matrix.build_oriented_eem(source, stated_layout, row_axis, column_axis, values)]


def _parse_first_axis(block: NumericBlock) -> RowAxis | None:
    """Return the axis that the file's first cell names, if any."""
    first_label = get_row_labels(block.preamble[0])[0] if block.preamble else ""
    if match := re.match(r"e(x|m)", first_label, re.IGNORECASE):
        return "emission" if match[1].lower() == "m" else "excitation"
    return None
