"""The posterior predictive mixture, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from dbp_cv.models.predictive_distributions import PosteriorPredictive
from dbp_cv.spectra.samples import Response


def test_log_likelihood_and_draws_are_of_the_same_distribution():
    is_gamma = np.arange(40_000) % 2 == 0
    center = np.full((2, 40_000), 10.0)
    predictive = PosteriorPredictive(center, np.where(is_gamma, 0.2, 3.0), is_gamma, -np.inf)
    gamma = stats.gamma(25, scale=0.4)
    normal = stats.norm(10, 3)
    response = Response(np.array([8.0, 8.0]), np.array([False, True]))
    log_likelihood = predictive.compute_log_likelihood(response)
    expected = [[gamma.logpdf(8), normal.logpdf(8)], [gamma.logcdf(8), normal.logcdf(8)]]
    np.testing.assert_allclose(log_likelihood[:, :2], expected)
    fraction_below = (predictive.draw_measurements(np.random.default_rng(0)) < 8).mean()
    assert fraction_below == pytest.approx(np.exp(log_likelihood[1]).mean(), abs=0.005)
