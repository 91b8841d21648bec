"""The filter that smooths the sensitivity map."""

import numpy as np

from dbp_cv.models.feature_effects import apply_triangular_filter
from dbp_cv.spectra.grid import Grid


def test_impulse_response_is_a_triangle_of_height_one():
    grid = Grid.from_names([str(wavelength) for wavelength in range(650, 400, -1)])
    filtered = apply_triangular_filter(np.eye(250)[1], grid)
    np.testing.assert_allclose(filtered[:8], [0.8, 1, 0.8, 0.6, 0.4, 0.2, 0, 0])
