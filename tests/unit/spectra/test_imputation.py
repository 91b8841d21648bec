"""Missing spectral values are dropped, imputed or interpolated."""

import numpy as np
import pytest
from support import (
    load_test_dataset,
)
from support.missing_values import build_frame, simulate_banded_spectra

from dbp_cv.spectra.imputation import impute_from_reference, select_complete_submatrix


def test_each_gap_drops_its_row_or_its_columns_whichever_costs_less():
    x, y = simulate_banded_spectra()
    x[7, 50:58] = np.nan  # 2% of the columns, and nearly all of the signal.
    x[9, 100:130] = np.nan
    x[::2, 200:350] = np.nan
    x[:, 399] = np.nan
    row_mask, column_mask = select_complete_submatrix(x, y)
    assert np.flatnonzero(~row_mask).tolist() == [7]
    assert np.flatnonzero(~column_mask).tolist() == [*range(100, 130), *range(200, 350), 399]


def test_missing_values_are_imputed_from_the_other_cells_of_their_row():
    rng = np.random.default_rng(0)
    x = rng.random((21, 3)) @ rng.random((3, 50))
    incomplete = np.where(np.arange(50) < 20, np.nan, x[20:])
    np.testing.assert_allclose(impute_from_reference(incomplete, x[:20]), x[20:], rtol=1e-3)


def test_interpolated_cells_and_empty_columns_are_counted():
    x, y = simulate_banded_spectra()
    x[0, 2] = x[:, -1] = np.nan
    dataset, _ = load_test_dataset(build_frame(x, y))
    assert (dataset.load_summary.cells_filled, dataset.load_summary.empty_columns) == (1, 1)
    assert dataset.samples.inputs.spectra[0, 2] == pytest.approx(x[0, [1, 3]].mean())
