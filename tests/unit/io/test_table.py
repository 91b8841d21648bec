"""Lookup and parsing of non-spectral columns."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dbp_cv.errors import InputError


def test_columns_remain_text_until_parsed(read_csv_text):
    table = read_csv_text("id;pH;PH;ok;thm\n007;7;1;Yes;<0,5\n8;#N/A;2;f;1,234\n")
    assert table.get_column("ID").text == ["007", "8"]
    kinds = [table.get_column(name).kind for name in ("pH", "ok", "thm")]
    assert kinds == ["number", "boolean", "text"]
    assert_array_equal(table.get_column("pH").parse_numbers(), [7, np.nan])
    assert table.get_column("ok").parse_booleans().tolist() == [1, 0]
    thm = table.get_column("thm")
    assert (thm.parse_number(0, "0,5"), thm.parse_number(1)) == (0.5, 1.234)
    with pytest.raises(InputError, match="line 2, column 'thm': '<0,5'"):
        thm.parse_numbers()
    with pytest.raises(InputError, match="could be any of 'pH', 'PH'"):
        table.get_column("ph")
    with pytest.raises(InputError, match=r"t\.csv has no column 'haa'.*'thm'"):
        table.get_column("haa")
