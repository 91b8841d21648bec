"""Detection of rows of summary statistics."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support.tables import (
    SAMPLE_VALUES,
    SPECTRA,
    STATISTICS_BY_LABEL,
    build_rows,
)

from dbp_cv.errors import InputError
from dbp_cv.io import columnar_reader, summary_rows, table_reader
from dbp_cv.io.table_reader import read_table_batches


def test_error_lists_every_summary_row(read_in_format):
    rows = build_rows() + [
        [label, *STATISTICS_BY_LABEL[label].tolist()] for label in ("Mean", "SD")
    ]
    with pytest.raises(InputError, match=r" 2[56]: 'Mean' .* 2[67] \('SD'\)"):
        read_in_format([*rows, ["n", 24.0, *[None] * 40]])


def test_summary_of_a_replicate_block_is_rejected(read_in_format):
    rows = build_rows([f"s{i // 3}" for i in range(24)])
    rows.insert(4, ["SD", *SAMPLE_VALUES[:3].std(0, ddof=1).round(4).tolist()])
    with pytest.raises(InputError, match="'SD' looks like"):
        read_in_format(rows)


def test_mean_row_is_rejected_under_any_label(read_in_format):
    with pytest.raises(InputError, match="the mean of the other rows"):
        read_in_format(
            [
                *build_rows([f"s{i}" for i in range(24)]),
                ["Ø", *SAMPLE_VALUES.mean(axis=0).round(4).tolist()],
            ]
        )


@pytest.mark.parametrize("start", [0, 10, 20])
@pytest.mark.parametrize("repeat_count", [4, 9])
def test_repeated_scan_is_not_a_mean_row(read_in_format, start, repeat_count):
    spectra = np.insert(SPECTRA[:21], start, [SPECTRA[start]] * (repeat_count - 1), axis=0)
    data = np.column_stack([np.arange(len(spectra)) + 20.5, spectra])
    assert_array_equal(read_in_format(build_rows(data=data)).spectra, spectra)
    with pytest.raises(InputError, match="the mean of the other rows"):
        read_in_format([*build_rows(data=data), ["Ø", *data.mean(axis=0).round(4).tolist()]])


def test_well_id_with_an_empty_spectrum_is_not_a_summary_row(read_in_format):
    rows = [*build_rows([f"s{i}" for i in range(24)]), ["MW-14", 50.0, *[None] * 40]]
    assert len(read_in_format([*rows, ["s25", *SAMPLE_VALUES[0].tolist()]]).row_numbers) == 26


def test_unlabelled_mean_row_is_rejected(read_in_format):
    rows = build_rows() + [
        [None, *STATISTICS_BY_LABEL[name].round(4).tolist()] for name in ("Mean", "SD")
    ]
    for variant in rows, rows[:-1], [row[1:] for row in rows]:
        with pytest.raises(InputError, match=r" 2[56]: the mean of the other rows"):
            read_in_format(variant)


def test_category_may_be_named_like_a_statistic(read_in_format):
    assert len(read_in_format(build_rows(["good", "average", "SD", "total"] * 6)).row_numbers) == 24


@pytest.mark.parametrize("noise", [0, 0.002])
def test_center_point_of_a_design_is_a_sample(read_in_format, noise):
    levels = np.array([(a, b) for a in (1, 2, 3) for b in (1, 2, 3)])[[0, 1, 2, 3, 5, 6, 7, 8, 4]]
    data = (levels @ SAMPLE_VALUES[:2] + np.random.default_rng(1).normal(0, noise, (9, 41))).round(
        4
    )
    rows = build_rows(data=data)
    for variant in rows, [row[1:] for row in rows]:
        assert len(read_in_format(variant).row_numbers) == 9


def test_summary_rows_are_detected_across_batches_and_in_long_tables(monkeypatch):
    for module in table_reader, columnar_reader:
        monkeypatch.setattr(module, "BATCH_CELLS", 200)
    header, *rows = build_rows()
    for label, batch_cells in ("SD", summary_rows.BATCH_CELLS), ("Mean", 300):
        monkeypatch.setattr(summary_rows, "BATCH_CELLS", batch_cells)
        body = [*rows, [label, *STATISTICS_BY_LABEL[label].tolist()]]
        with pytest.raises(InputError, match=f"row 25: '{label}'"):
            list(read_table_batches(pl.DataFrame(body, list(map(str, header)), orient="row")))
