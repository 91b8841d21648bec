"""Spectral blocks and the imputation of non-detects."""

import numpy as np
import pytest

from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.samples import Inputs, Response, Samples, SpectralBlock, concatenate_samples

EEM = SpectralBlock(Grid.from_names(["240_300", "240_310"]), np.arange(6.0).reshape(3, 2))
ABSORBANCE = SpectralBlock(Grid.from_names(["254"]), np.array([[0.1], [0.2], [0.3]]))
TWO_BLOCKS = Inputs({"eem": EEM, "absorbance": ABSORBANCE}, {"ph": np.array([6.0, 7, 8])}, {})


def test_selection_and_concatenation_apply_to_every_block():
    samples = Samples(TWO_BLOCKS, Response(np.ones(3), np.zeros(3, bool)), np.arange(3))
    inputs = concatenate_samples(samples, samples.select_rows(np.array([2]))).inputs
    assert inputs.blocks["eem"].spectra[:, 0].tolist() == [0, 2, 4, 4]
    assert inputs.blocks["absorbance"].spectra[:, 0].tolist() == [0.1, 0.2, 0.3, 0.3]
    assert inputs.covariates["ph"].tolist() == [6, 7, 8, 8]


def test_single_block_accessors_reject_two_blocks():
    with pytest.raises(ValueError, match="expected one spectral block"):
        TWO_BLOCKS.replace_spectra(EEM.spectra)


def test_an_estimate_of_a_non_detect_is_clipped_and_a_measurement_is_kept():
    response = Response(np.array([20.0, 6, 6, 6]), np.array([False, True, True, True]))
    estimates = np.array([5.0, 9, 4, -2])
    assert response.imputed_values.tolist() == [20, 3, 3, 3]
    assert response.impute_non_detects(estimates).tolist() == [20, 6, 4, -2]
    assert response.impute_non_detects(estimates, positive=True).tolist() == [20, 6, 4, 1]
