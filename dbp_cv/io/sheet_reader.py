"""Opening of a delimited text file or a workbook as a `Sheet`."""

import re
from collections.abc import Sequence
from pathlib import Path

from dbp_cv.errors import InputError
from dbp_cv.io.delimited import TEXT_ENCODINGS, open_delimited_sheet
from dbp_cv.io.excel import read_workbook_rows
from dbp_cv.io.file_access import is_workbook, read_file_signature
from dbp_cv.io.sheet import Sheet, build_sheet
from dbp_cv.io.table import TableOrigin

_MATLAB_SIGNATURE = re.compile(rb"MATLAB \d\.\d MAT-file")


def open_sheet(
    path: Path,
    encodings: Sequence[str] = TEXT_ENCODINGS,
    sheet_name: str | None = None,
    allow_lazy_cells: bool = False,
) -> Sheet:
    """Open `path` as a sheet that has at least one row.

    `encodings` are the candidates for a text file, and `sheet_name` selects a workbook's sheet.
    With `allow_lazy_cells`, the long lines of a large text file are returned as `LazyCells`.
    """
    if _MATLAB_SIGNATURE.match(read_file_signature(path, byte_count=32)):
        raise InputError(
            f"{path} is a MATLAB file, which dbp-cv does not read. Save the spectra as CSV with "
            "writematrix or writetable, with the wavelengths in the first row"
        )
    if is_workbook(path):
        sheet = build_sheet(TableOrigin(str(path), "row"), read_workbook_rows(path, sheet_name))
    elif sheet_name:
        raise InputError(f"--sheet is for a workbook, and {path} is none")
    else:
        sheet = open_delimited_sheet(path, encodings, allow_lazy_cells)
    if not sheet.head_rows:
        raise InputError(f"{path} is empty")
    return sheet
