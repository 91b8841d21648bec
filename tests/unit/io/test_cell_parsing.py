"""Parsing of numbers."""

import polars as pl
import pytest

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


def test_unambiguous_numbers_are_parsed(read_csv_text):
    table = read_csv_text("250;251;252;253\n1.234,5;1\u00a0234,5;−2,5e-1;1,234\n")
    assert table.spectra.tolist() == [[1234.5, 1234.5, -0.25, 1.234]]


def test_superscripts_are_not_digits_but_fullwidth_digits_are(read_csv_text):
    table = read_csv_text("25²,250,251\n1,\uff11\uff12,\u00a00.5\n")
    assert (table.column_names, table.spectra.tolist()) == (("25²",), [[12, 0.5]])
    with pytest.raises(InputError, match="row 1, column '250': '²'"):
        read_table(pl.DataFrame({"250": ["²"]}))
