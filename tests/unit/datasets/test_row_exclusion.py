"""How `--exclude` identifies a row."""

import numpy as np
import pytest
from support import (
    load_test_dataset,
)
from support.outlier_tables import FRAME

from dbp_cv.errors import InputError


def test_a_number_is_an_id_where_there_are_ids_and_otherwise_a_row():
    numbered = FRAME.with_columns(sample=np.arange(40, 0, -1))
    assert 38 not in load_test_dataset(numbered, exclude=3)[0].row_numbers
    assert 3 not in load_test_dataset(FRAME.drop("sample"), exclude=3)[0].row_numbers
    for name in ("3", "row 41", "nobody"):
        with pytest.raises(InputError, match="names no sample"):
            load_test_dataset(FRAME, exclude=name)
