"""Fixtures that write a table and read it back."""

from functools import partial

import pytest
from support.tables import SOURCE_FORMATS, read_rows_in_format

from dbp_cv.io.table_reader import read_table


@pytest.fixture
def read_csv_text(tmp_path):
    """A function that reads its text as the file `t.csv`."""

    def read_text(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read_text


@pytest.fixture(params=SOURCE_FORMATS)
def read_in_format(request, tmp_path):
    return partial(read_rows_in_format, request.param, tmp_path)
