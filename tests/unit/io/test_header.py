"""Row names, units rows and unnamed columns."""

import pytest
from numpy.testing import assert_array_equal
from support.tables import NIR_WAVELENGTHS, SPECTRA, build_rows, read_rows

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


def test_row_names_may_lack_a_header_cell_as_in_r(tmp_path):
    path = tmp_path / "table"
    path.write_text('"thm"\t"250"\n"a"\t1\t2\n"b"\t3\t4\n')
    table = read_table(path)
    assert (table.get_column("thm").text, table.spectra.tolist()) == (["1", "3"], [[2], [4]])


@pytest.mark.parametrize("units", [["", "µg/L", *["AU"] * 40], ["units", "(mg L-1)", *[""] * 40]])
def test_units_row_is_not_a_sample(tmp_path, units):
    header, *rows = build_rows()
    table = read_rows(tmp_path, [header, units, *rows], named=["thm"])
    assert_array_equal(table.spectra, SPECTRA)
    assert table.row_numbers[0] == 1


def test_unnamed_logger_columns_are_accepted_but_stray_separators_are_not(tmp_path):
    header, *rows = build_rows()
    table = read_rows(tmp_path, [header, *([*row, 3, "19/6/1 0:2"] for row in rows)])
    assert_array_equal(table.spectra, SPECTRA)
    assert table.get_column("column 43 (unnamed)").text == ["3"] * 24
    with pytest.raises(InputError, match="longer than the header"):
        read_rows(tmp_path, [header, *([row[0], 85, *row[1:]] for row in rows)])


@pytest.mark.parametrize(("header_end", "row_end"), [([""], []), ([], ["NaN"]), ([], ["OK"])])
def test_shifted_intensities_are_not_read_as_logger_columns(tmp_path, header_end, row_end):
    rows = [
        ["id", "thm", *NIR_WAVELENGTHS, *header_end],
        *(["a", 6, 73, *row, *row_end] for row in SPECTRA),
    ]
    with pytest.raises(InputError, match="stray separator"):
        read_rows(tmp_path, rows)
