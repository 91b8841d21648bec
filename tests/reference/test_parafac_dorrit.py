"""PARAFAC of the Dorrit EEMs, which are mixtures of four known fluorophores."""

import numpy as np
import polars as pl
import pytest
from support.parafac import get_fmax_matrix

import dbp_cv


def test_parafac_recovers_the_four_analytes(reference):
    path = reference / "regression/eem_dorrit.csv"
    options = {"excitation_range": "230:", "range": "250:480"}
    result = dbp_cv.parafac(path, exclude=["row 2", "row 3", "row 5"], **options)
    row_indices = result.scores["row"].unique().sort() - 1
    concentrations = pl.read_csv(path, columns=range(4))[row_indices].to_numpy()
    assert result.summary["components"] == 4
    correlations = np.corrcoef(concentrations.T, get_fmax_matrix(result).T)[:4, 4:]
    assert correlations.max(axis=1).min() >= 0.98
    peaks_of_all_rows = dbp_cv.parafac(path, components=4, **options).summary["peaks"]
    assert min(peak["emission"] for peak in peaks_of_all_rows) == pytest.approx(282, abs=3)
