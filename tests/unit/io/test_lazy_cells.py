"""The fast path for large text files."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dbp_cv.io import delimited
from dbp_cv.io.cell_parsing import NumberFormat
from dbp_cv.io.lazy_cells import LazyCells, parse_plain_numbers
from dbp_cv.io.sheet_reader import open_sheet
from dbp_cv.io.table_reader import read_table


@pytest.mark.parametrize("label", ["a", '"a, b"'])
def test_plain_numbers_in_a_large_file_are_parsed_in_bulk(tmp_path, monkeypatch, label):
    path = tmp_path / "table"
    values = np.random.default_rng(0).normal(size=(9, 400))
    lines = [",".join([label, *map(repr, row), "1"]) for row in values.tolist()]
    path.write_text("\n".join([",".join(["id", *map(str, range(300, 700)), "thm"]), *lines]))
    monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 0)
    assert all(
        isinstance(row.cells, LazyCells)
        for row in open_sheet(path, allow_lazy_cells=True).head_rows
    )
    monkeypatch.delattr(NumberFormat, "parse_intensities")
    table = read_table(path)
    assert_array_equal(table.spectra, values)
    assert table.get_column("id").text == [label.strip('"')] * 9


@pytest.mark.parametrize("separator", delimited.SEPARATORS)
def test_bulk_parser_agrees_with_the_cell_parser(separator):
    characters = [character for character in '07.,+-eEdx_" \t\n\r#' if character != separator]
    cells = [
        "".join(combination)
        for size in range(5)
        for combination in product(characters, repeat=size)
    ]
    cells += ["9007199254740993", "1" * 400, "0." + "3" * 400, "4.9e-324", "1e-999", "NaN", ""]
    values = parse_plain_numbers(separator.join(cells), separator)
    assert len(values) == len(cells)
    parsed_indices = np.flatnonzero(np.isfinite(values))
    assert len(parsed_indices) > 100
    expected = NumberFormat().parse_intensities([cells[i] for i in parsed_indices], str)
    assert values[parsed_indices].tobytes() == expected.tobytes()
