"""Reading of data frames and Parquet files."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from dbp_cv.errors import InputError
from dbp_cv.io.table_reader import read_table


def test_spectral_column_may_contain_text_but_not_infinity():
    table = read_table(pl.DataFrame({"250": ["1", "NA", "saturated"], "251": [1, None, 3]}))
    assert_array_equal(table.spectra, [[1, 1], [np.nan, np.nan], [np.nan, 3]])
    assert table.saturated_mask.sum() == table.saturated_mask[2, 0] == 1
    with pytest.raises(InputError, match="row 2, column '250': infinity"):
        read_table(pl.DataFrame({"250": [1, np.inf]}, strict=False))


@pytest.mark.parametrize("names", [["row", "fold"], ["250_300", "250_300.5"]])
def test_columns_may_be_all_spectral_or_all_non_spectral(tmp_path, names):
    frame = pl.DataFrame([[1, 2], [3, 4]], schema=names)
    frame.write_parquet(tmp_path / "t.parquet")
    for table in read_table(frame), read_table(tmp_path / "t.parquet"):
        columns = [
            *table.spectra.T,
            *(table.get_column(name).parse_numbers() for name in table.column_names),
        ]
        assert_array_equal(columns, [[1, 2], [3, 4]])
