"""The roles of unused columns, and the detection of tables sorted by their response."""

import numpy as np
import polars as pl
import pytest
from support import load_test_dataset, simulate_eem_frame

from benchmarks.unrelated import format_dates
from dbp_cv.datasets.replicates import is_nearly_monotonic


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("taken", format_dates(range(24)), ["order"]),
        ("taken", format_dates(np.arange(24) // 4), ["order", "label"]),
        ("taken", [None, *(f"{day}/01/2024" for day in range(1, 24))], ["order"]),
        ("RunDay", 7 * np.arange(24), ["order"]),
        ("batch_no", 100 + 5 * (np.arange(24) % 4), ["order", "label"]),
        ("tray", np.arange(24) % 4 + 1, ["order", "label"]),
        ("tray", [*"abc"] * 8, ["label"]),
        ("hardness", 100 + 5 * (np.arange(24) % 4), ["result"]),
        ("thm_7_day", 7 * np.arange(24), ["result"]),
        ("SAMPLEDATE", 45000 + 7 * np.arange(24), ["order"]),
        ("chloroform", ["4 ug/L", "5 ug/L", "9 ug/L"] * 8, []),
        ("bromoform", ["ND", "Detect"] * 12, []),
        ("rank", np.arange(24), ["result"]),
        ("bromide", ["<5", "7", "9"] * 8, []),
        ("comment", [f"bottle {letter}" for letter in "abcdefghijklmnopqrstuvwx"], []),
        ("method", ["GC-ECD"] * 24, []),
    ],
)
def test_unused_columns_are_classified(name, values, expected):
    frame = simulate_eem_frame(24).drop("thm_true").with_columns(pl.Series(name, values))
    assert [column.role for column in load_test_dataset(frame)[0].unused_columns] == expected


def test_separated_batches_are_not_a_binning_of_the_response():
    is_high = np.arange(24) % 2 == 0
    frame = simulate_eem_frame(24).select(
        pl.exclude("thm_true"), kind=pl.Series(np.where(is_high, "a", "b"))
    )
    frame = frame.with_columns(pl.col("thm_ppb") + 500 * is_high)
    assert [column.role for column in load_test_dataset(frame)[0].unused_columns] == ["label"]


def test_a_response_sorted_within_blocks_is_sorted_and_a_random_walk_is_not():
    steps = np.random.default_rng(0).normal(size=40)
    assert is_nearly_monotonic(np.r_[np.sort(steps[:25]), np.sort(steps[25:])])
    assert is_nearly_monotonic(-np.sort(steps))
    assert not is_nearly_monotonic(steps.cumsum())
