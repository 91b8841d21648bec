"""Error locations, batches and size limits of the table reader."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from dbp_cv.errors import InputError
from dbp_cv.io import columnar_reader, delimited, table_reader
from dbp_cv.io.table_reader import read_table_batches


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("250,a,250\n1,2,3\n", r"t\.csv, line 1: duplicate header: '250' heads columns 1 and 3"),
        ("250_300,f250_300.0\n1,2\n", "line 1: duplicate header: .* the same wavelength"),
        ("a,250,251\nx,1,2\n\ny,1\n", r"t\.csv, line 4, column '251': the row is short"),
        ("a,250,251,\nx,1,2,\ny,1,\nz,1,2,\n", "line 3, column '251': the row is short"),
        ("a,250,251\nx,1,2\ny,1,2,3\n", "line 3, column 4: the row is longer"),
        ("a,250\nx,1,5\ny,2,5\n", "line 2, column 3: the row is longer"),
        ("a,,251\nx,1,2\n", "line 2, column 2: no header"),
        ('a,250\n"x\ny",1\nz,oops\n', "line 4, column '250': 'oops' is not a finite number"),
        ("a,250\nx,inf\n", "line 2, column '250': 'inf'"),
        ("a,250\nx,1e999\n", "line 2, column '250': '1e999'"),
        ("a,250\nx,²\n", "line 2, column '250': '²' is not a finite number"),
        ("a,250\nx,10²\n", "line 2, column '250': '10²'"),
        ("a;250\nx;0,5\ny; ½\n", "line 3, column '250': '½'"),
        ("a;250\nx;①\n", "line 2, column '250': '①'"),
        ("a,250\nx,1_0\n", "line 2, column '250': '1_0'"),
        ('a,250\nx,0.5\ny,"1,234"\n', "line 3, column '250': '1,234' is ambiguous"),
        ("a;250\nx;0,5\ny;1.234\n", "line 3, column '250': '1.234' is ambiguous"),
        ("a;250\nx;12\ny;1.234\n", "line 3, column '250': '1.234' is ambiguous"),
        ("a\t250\nx\t12\ny\t1,234\n", "line 3, column '250': '1,234' is ambiguous"),
        ('a,250\n"x,1\ny,2\n', "line 2: a quotation mark is never closed"),
        ("a,250\nx,1\nTotal,1\n", "line 3: 'Total' looks like a row of totals"),
        ("a,250\n", "no data rows"),
        ("\n , \n", "is empty"),
    ],
)
def test_errors_state_their_location(read_csv_text, text, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(text, named=["a"])


@pytest.mark.parametrize("source_format", ["csv", "parquet", "frame"])
def test_batches_are_bounded_and_concatenate_to_the_table(tmp_path, monkeypatch, source_format):
    for module in table_reader, columnar_reader:
        monkeypatch.setattr(module, "BATCH_CELLS", 1000)
    values = np.random.default_rng(0).random((130, 49))
    frame = pl.DataFrame(values, schema=[str(250 + i) for i in range(49)]).with_row_index("id")
    frame.write_csv(tmp_path / "csv")
    frame.write_parquet(tmp_path / "parquet", row_group_size=70)
    batches = list(
        read_table_batches(frame if source_format == "frame" else tmp_path / source_format)
    )
    assert max(batch.spectra.size for batch in batches) <= 1000
    assert_array_equal(np.concatenate([batch.spectra for batch in batches]), values)
    assert [row for batch in batches for row in batch.row_numbers] == list(range(1, 131))
    ids = [value for batch in batches for value in batch.get_column("id").parse_numbers()]
    assert ids == list(range(130))


def test_size_limits_apply_to_whole_tables_and_not_to_batches(tmp_path, read_csv_text, monkeypatch):
    text = "250,251\n" + "1,2\n" * 100
    for limit_name in "MAX_TABLE_CELLS", "MAX_TABLE_ROWS":
        with monkeypatch.context() as patch:
            patch.setattr(table_reader, limit_name, 50)
            with pytest.raises(InputError, match="the limit of 50"):
                read_csv_text(text)
            batches = read_table_batches(tmp_path / "t.csv")
            assert sum(len(batch.row_numbers) for batch in batches) == 100
    monkeypatch.setattr(delimited, "MAX_LINE_LENGTH", 5)
    with pytest.raises(InputError, match="line 1: over the limit"):
        read_csv_text(text)
