"""Detection of gross errors, and winsorizing."""

import numpy as np
import polars as pl
import pytest
from support import (
    load_test_dataset,
    replace_cells,
)
from support.outlier_tables import (
    COLUMNS,
    CORRUPTED_TABLES,
    FRAME,
    add_storms,
    find_outliers,
    scale_rows,
)

from dbp_cv.models.outliers import winsorize_results


@pytest.mark.parametrize("case", CORRUPTED_TABLES)
def test_each_gross_error_is_found_and_nothing_else(case):
    frame, expected = CORRUPTED_TABLES[case]
    assert find_outliers(frame) == expected


def test_a_typo_is_found_beside_non_detects_and_in_a_response_that_can_be_negative():
    typo = CORRUPTED_TABLES["typo"][0]
    assert find_outliers(replace_cells(typo, "thm_ppb", {0: "<500", 1: "<90"})) == {16: "pair"}
    assert find_outliers(typo.with_columns(pl.col("thm_ppb") - 80), likelihood="normal") == {
        16: "pair"
    }


def test_a_real_extreme_that_the_others_predict_is_no_error():
    assert find_outliers(scale_rows(FRAME, [*COLUMNS, "thm_ppb"], {16: 10})) == {}
    linear = FRAME.with_columns(thm_ppb=pl.col("thm_ppb") - 0.1)
    assert find_outliers(scale_rows(linear, [*COLUMNS, "thm_ppb"], {16: 0.01})) == {}


def test_a_negative_code_among_positive_results_is_a_gross_error():
    coded = replace_cells(FRAME, "thm_ppb", {16: "-99"})
    assert find_outliers(coded, likelihood="normal") == {16: "pair"}


def test_a_second_population_is_no_error():
    assert find_outliers(scale_rows(FRAME, COLUMNS, dict.fromkeys(range(8), 10))) == {}


def test_equally_high_results_that_no_spectrum_shows_are_gross_errors():
    assert find_outliers(add_storms(FRAME, 3, 0, 600, seed=0)) == dict.fromkeys(range(3), "pair")


def test_winsorizing_moves_only_a_measured_result_outside_its_interval():
    samples = load_test_dataset(
        replace_cells(scale_rows(FRAME, "thm_ppb", {16: 2.5}), "thm_ppb", {0: "<900"})
    )[0]
    samples = samples.samples
    truth = FRAME["thm_true"].to_numpy()
    values = winsorize_results(samples, truth, np.zeros((40, 2))).response.values
    assert np.flatnonzero(values != samples.response.values).tolist() == [16]
    assert truth[16] < values[16] < 1.6 * truth[16]
