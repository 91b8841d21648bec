"""Reading of workbooks."""

import datetime

import numpy as np
import openpyxl
import pytest

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


def test_workbook_preserves_dates_errors_and_row_numbers(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["A cover sheet"])
    sheet = workbook.create_sheet()
    for row in [], ["id", "day", "thm", 250], ["007", datetime.date(2020, 1, 2), "#DIV/0!", "#N/A"]:
        sheet.append(row)
    workbook.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert [table.get_column(name).text for name in ("id", "day")] == [["007"], ["2020-01-02"]]
    assert np.isnan(table.spectra).all()
    with pytest.raises(InputError, match="row 3, column 'thm': '#DIV/0!'"):
        table.get_column("thm").parse_numbers()
