"""Interpolation of missing spectral values."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from dbp_cv.io.gap_interpolation import interpolate_short_gaps


def test_only_short_interior_gaps_are_interpolated(read_csv_text):
    rows = ["0,,,30,40,50", ",10,20,30,40,", "0,,,,40,50", "0,,saturated,30,,50"]
    table = read_csv_text("\n".join(["250_300,250_301,250_302,250_303,250_304,250_305", *rows]))
    spectra = interpolate_short_gaps(table)
    expected = table.spectra.copy()
    expected[0, 1:3] = 10, 20
    expected[3, 4] = 40
    assert_allclose(spectra, expected)


def test_interpolation_is_by_wavelength_within_one_emission_scan(read_csv_text):
    table = read_csv_text("260_300,250_304,250_301,250_300,250_305,260_301\n9,4,,0,,9\n")
    assert_array_equal(interpolate_short_gaps(table), [[9, 4, 1, 0, np.nan, 9]])
