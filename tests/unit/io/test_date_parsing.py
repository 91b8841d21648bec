"""Parsing of the dates that order the samples."""

import numpy as np
import polars as pl
import pytest
from support import load_test_dataset, simulate_eem_frame
from support.exports import write_file

from dbp_cv.errors import InputError
from dbp_cv.io.date_parsing import parse_order_column
from dbp_cv.io.table_reader import read_table


@pytest.mark.parametrize(
    "dates",
    [
        ["2023-12-31", "2024-01-02", "2024-02-01 08:00"],
        ["31/12/2023", "02/01/2024", "01/02/2024"],
        ["12/31/23", "1/2/24", "2/1/24 8:00 AM"],
        ["31.12.2023", "2.1.2024", "2024-02-01"],
        ["31 Dec 2023", "January 2, 2024", "Feb 2024"],
        ["01/01/2023", "02/02/2023", "03/04/2023"],
        ["31/12/23", "02/01/24", "01/02/24"],
        ["20231231", "20240102", "20240201"],
        ["9", "10", "11.5"],
    ],
)
def test_common_date_formats_are_ordered_correctly(dates):
    frame = simulate_eem_frame(3).with_columns(day=pl.Series(dates))
    dataset, _ = load_test_dataset(frame, order="day", scheme="forward")
    assert (np.diff(dataset.samples.inputs.time) > 0).all()


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["01/02/2024", "02/01/2024", "03/01/2024"], "ambiguous"),
        (["13/02/2024", "02/13/2024", "03/01/2024"], "has the day first, but"),
        (["2024-01-01", "spring", "2024-03-01"], "row 2.*not a date"),
        (["23-06-01", "23-06-20", "24-01-15"], "year first or last"),
        (["01062023", "12062023", "01072023"], "ambiguous"),
        (["06.2023", "12.2023", "01.2024"], "ambiguous"),
        (["3 Dec", "4 Jan", "5 Feb"], "has no year"),
    ],
)
def test_ambiguous_and_invalid_dates_are_rejected(dates, message):
    with pytest.raises(InputError, match=message):
        load_test_dataset(
            simulate_eem_frame(3).with_columns(day=pl.Series(dates)), order="day", scheme="forward"
        )


def test_order_of_times_accounts_for_time_zones(tmp_path):
    table = read_table(
        write_file(tmp_path / "t.csv", "t,254\n2024-11-03 01:30 EDT,1\n2024-11-03 01:10 EST,2\n")
    )
    assert np.diff(parse_order_column(table.get_column("t"), np.ones(2, bool))) == [40 * 60]
