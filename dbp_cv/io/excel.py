"""Reading of a workbook's sheet as rows of text."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbp_cv.errors import InputError, logger
from dbp_cv.io.file_access import is_workbook, wrap_read_errors
from dbp_cv.io.sheet import SheetRow, format_cell
from dbp_cv.utils.formatting import format_list

MAX_WORKBOOK_BYTES = 500_000_000  # Decompressed. A sheet is loaded into memory whole.


def has_sheet(path: Path, sheet_name: str) -> bool:
    """Return whether `path` is a workbook with a sheet called `sheet_name`, in any letter case."""
    if not is_workbook(path):
        return False
    with _open_workbook(path) as workbook:
        return sheet_name.casefold() in map(str.casefold, workbook.sheet_names)


def read_workbook_rows(path: Path, sheet_name: str | None) -> Iterator[SheetRow]:
    """Yield the non-blank rows of `sheet_name`, or else of the first visible sheet with a table."""
    from python_calamine import CellError

    with _open_workbook(path) as workbook:
        sheet = _select_sheet(workbook, path, sheet_name)
        for row_number, values in enumerate(sheet.iter_rows(preserve_errors=True), start=1):
            cells = [
                format_cell(value.value if isinstance(value, CellError) else value)
                for value in values
            ]
            if any(map(str.strip, cells)):
                yield SheetRow(row_number, cells)


def _select_sheet(workbook: Any, path: Path, sheet_name: str | None) -> Any:
    """Load the first candidate sheet that has two rows and, if there are several, two columns."""
    from python_calamine import SheetVisibleEnum

    candidate_names = [
        metadata.name
        for metadata in workbook.sheets_metadata
        if metadata.visible == SheetVisibleEnum.Visible
    ]
    visible_list = format_list(map(repr, candidate_names), max_items=20)
    if sheet_name:
        candidate_names = [
            name for name in workbook.sheet_names if name.casefold() == sheet_name.casefold()
        ]
        if not candidate_names:
            raise InputError(f"{path} has no sheet {sheet_name!r}. Its sheets: {visible_list}")
    has_alternatives = len(candidate_names) > 1
    for name in candidate_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height > 1 and (sheet.width > 1 or not has_alternatives):
            if has_alternatives:
                logger.info(
                    "%s: reading the sheet %r; --sheet chooses among %s",
                    path,
                    sheet.name,
                    visible_list,
                )
            return sheet
    raise InputError(f"{path} has no sheet with at least two rows and two columns")


@contextmanager
def _open_workbook(path: Path) -> Iterator[Any]:
    """Yield a `CalamineWorkbook`. Raise `InputError` if the file is corrupt or too large."""
    from python_calamine import CalamineError, CalamineWorkbook

    parser_errors = CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError
    with wrap_read_errors(path, *parser_errors), path.open("rb") as file:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                decompressed_bytes = sum(entry.file_size for entry in archive.infolist())
            if decompressed_bytes > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES // 10**6} MB. "
                    "Save it as CSV"
                )
        yield CalamineWorkbook.from_filelike(file)
