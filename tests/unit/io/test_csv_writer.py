"""Escaping, quoting and atomic replacement of written CSV files."""

import csv

import numpy as np
import pytest

from dbp_cv.io.csv_writer import write_csv
from dbp_cv.io.table_reader import read_table


def test_text_is_escaped_and_numbers_are_not(tmp_path):
    ids = ["=1+1", "+1", "-5", "@a", "'=x", "NA", "007"]
    columns = {"=id": ids, "x": np.full(7, -0.1), "ok": np.ones(7, bool), "none": [None] * 7}
    write_csv(tmp_path / "t.csv", columns)
    with (tmp_path / "t.csv").open() as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows] == ["'=id", *(f"'{text}" for text in ids[:-1]), "007"]
    assert rows[1][1:] == ["-0.1", "true", ""]
    assert read_table(tmp_path / "t.csv").get_column("=id").text == ids


def test_other_separators_are_quoted_and_empty_rows_are_preserved(tmp_path):
    write_csv(tmp_path / "t.csv", {"a;b": ["c|d", None], "x": [np.float64(0.1), np.nan]})
    assert (tmp_path / "t.csv").read_text() == '"a;b",x\n"c|d",0.1\nNA,NA\n'


def test_failed_write_preserves_the_existing_file(tmp_path):
    write_csv(tmp_path / "t.csv", {"a": [1]})
    with pytest.raises(ValueError, match="shorter"):
        write_csv(tmp_path / "t.csv", {"a": [2, 3], "b": [4]})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a\n1\n"]
