"""Plot coordinates of EEMs and of one-dimensional spectra."""

import numpy as np
import polars as pl
import pytest

from dbp_cv.report.plots.spectrum_coordinates import MAX_EEM_BINS, SpectrumCoordinates


def build_coordinates(excitation, emission):
    columns = pl.DataFrame({"excitation": excitation, "emission": emission})
    return SpectrumCoordinates.from_table(columns.with_columns(name=pl.lit("")))


def test_fine_eem_is_binned_and_unmeasured_bins_are_nan():
    excitation, emission = (axis.ravel() for axis in np.mgrid[200.0:500, 200.0:700])
    is_measured = emission >= excitation
    coordinates = build_coordinates(excitation[is_measured], emission[is_measured])
    x, y, means = coordinates.bin_values(coordinates.x)
    assert max(means.shape) <= MAX_EEM_BINS
    np.testing.assert_allclose(means[0], x, atol=1)
    assert np.isnan(means[-1, x < y[-1] - 5]).all()


@pytest.mark.parametrize("excitation_slope", [0, 1], ids=["one-excitation", "synchronous"])
def test_single_scan_is_one_dimensional(excitation_slope):
    emission = np.arange(300.0, 400)
    coordinates = build_coordinates(250 + excitation_slope * (emission - 300), emission)
    assert not coordinates.is_eem
    np.testing.assert_array_equal(coordinates.x, emission)
