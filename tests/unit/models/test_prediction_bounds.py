"""The ceiling, the linear continuation of the log link, and spike clipping."""

import numpy as np

from dbp_cv.inference.families import Family
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.spectra.samples import Response


def test_high_detection_limit_does_not_raise_the_ceiling():
    response = Response(np.array([1000.0, 2, 10, 20, 90]), np.arange(5) < 2)
    assert response.imputed_values.tolist() == [20, 1, 10, 20, 90]
    assert PredictionBounds.fit(response, positive=True, capped=True).ceiling == 180


def test_spikes_are_clipped_but_a_rise_in_the_influential_columns_is_not():
    scaled = np.array([[1.0, 1, 15], [9, 8, 0], [9, 9, 9]])
    influence = np.array([3.0, 3, 1])
    clipped = PredictionBounds(10, 0, 20).clip_spikes(scaled, influence, max_abs_value=2.5)
    assert clipped.tolist() == [[1, 1, 2.5], [9, 8, 0], [9, 9, 9]]


def test_log_link_is_linear_above_the_range_and_clipped_at_twice_its_maximum():
    response = Response(np.array([1.0, 10.0]), np.zeros(2, bool))
    bounds = PredictionBounds.fit(response, positive=True, capped=True)
    linear_predictor = np.log(10) + np.array([-1, 0, 0.25, 0.5, 900])
    mean = bounds.compute_mean(Family("gamma", "log", 0), linear_predictor)
    np.testing.assert_allclose(mean, [10 / np.e, 10, 12.5, 15, 20])
