"""Reading of a response with its non-detects, flags, units and qualifiers."""

import polars as pl
import pytest
from support import get_spectral_names, load_test_dataset, replace_cells, simulate_eem_frame

from dbp_cv.errors import InputError

FRAME = simulate_eem_frame().with_columns(ph=pl.int_range(pl.len()) / 10, site=pl.lit("a"))


def test_common_non_detect_notations_are_parsed():
    cells = dict(enumerate(["<0.5", "< 0.5", "ND<0.5", "nd", "0", "<LOD", "ND (<2)", "0.5"]))
    dataset, _ = load_test_dataset(replace_cells(FRAME, "thm_ppb", cells), detection_limit=0.1)
    response = dataset.samples.response
    assert response.values[:8].tolist() == [0.5, 0.5, 0.5, 0.1, 0.1, 0.1, 2, 0.5]
    assert response.censored.tolist() == [True] * 7 + [False] * 23


def test_zero_is_a_measurement_under_the_normal_likelihood():
    frame = replace_cells(FRAME, "thm_ppb", {0: "0", 1: "-1"})
    response = load_test_dataset(frame, likelihood="normal")[0].samples.response
    assert response.values[:2].tolist() == [0, -1]
    assert not response.censored.any()


def test_units_and_estimate_qualifiers_are_parsed_and_reported():
    cells = {0: "85 ug/L", 1: "60.5 J", 2: "<40 µg/l", 3: "7.1e1µg L-1 (J)", 4: "90 ppb"}
    dataset = load_test_dataset(replace_cells(FRAME, "thm_ppb", cells))[0]
    assert dataset.samples.response.values[:5].tolist() == [85, 60.5, 40, 71, 90]
    assert dataset.samples.response.censored[:5].tolist() == [False, False, True, False, False]
    assert dataset.load_summary.unit_in_cells == "ug/L"
    assert dataset.load_summary.estimated_rows == (2, 4)


def test_only_named_and_spectral_columns_are_used():
    dataset, _ = load_test_dataset(
        replace_cells(FRAME, "thm_ppb", {0: "NA", 7: ""}), covariate=["ph"]
    )
    assert list(dataset.samples.inputs.grid.names) == get_spectral_names(FRAME)
    assert list(dataset.samples.inputs.variables) == ["ph"]
    assert dataset.load_summary.unused_columns == ["sample", "thm_true", "site"]
    assert [excluded.row for excluded in dataset.load_summary.rows_left_out] == [1, 8]
    assert dataset.row_numbers[:7].tolist() == [2, 3, 4, 5, 6, 7, 9]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("state", ["ND", "SD"]),
        ("reach", ["U", "D"]),
        ("bromoform", ["ND", None]),
        ("haa", ["<0.5", "ND"]),
        ("formation", ["T", "F"]),
        ("notes", ["below normal water level", None]),
        ("site", ["U1", "D1"]),
        ("analyst", ["JU", None]),
        ("ecoli_detected", ["yes", "no"]),
        ("below_dam", ["yes", "no"]),
        ("br_nd", ["<20", "35"]),
    ],
)
def test_ordinary_columns_are_not_read_as_flags(heading, cells):
    dataset, _ = load_test_dataset(
        simulate_eem_frame(8).with_columns(pl.Series(heading, cells * 4))
    )
    assert not dataset.samples.response.censored.any()
    assert heading in dataset.load_summary.unused_columns


def test_result_column_that_mixes_analytes_is_rejected():
    frame = (
        simulate_eem_frame(8)
        .rename({"thm_ppb": "result_va"})
        .with_columns(parm_cd=pl.Series([1, 2] * 4))
    )
    with pytest.raises(InputError, match="mixes the analytes"):
        load_test_dataset(frame, response="result_va")


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("thm_flag", ["U", "0"]),
        ("thm_flag", ["<20", None]),
        ("thmflag", ["BLD", None]),
        ("thm_flag", ["U, H", "J; H"]),
        ("thm_detect", ["0.0", "1.0"]),
        ("thm_cens", ["left", "none"]),
    ],
)
def test_each_non_detect_flag_notation_censors_the_result(heading, cells):
    dataset, _ = load_test_dataset(
        simulate_eem_frame(8).with_columns(pl.Series(heading, cells * 4))
    )
    assert dataset.samples.response.censored.tolist() == [True, False] * 4


@pytest.mark.parametrize(
    ("heading", "cells", "message"),
    [
        ("thm_flag", ["1", "0"], "which is a non-detect"),
        ("thm_lod_flag", ["TRUE", "FALSE"], "which is a non-detect"),
        ("thm_qualifier", ["K", None], "'K' is no unit or qualifier"),
    ],
)
def test_unknown_flag_is_rejected(heading, cells, message):
    with pytest.raises(InputError, match=message):
        load_test_dataset(simulate_eem_frame(8).with_columns(pl.Series(heading, cells * 4)))
