"""The intervals of the Student-t residual model."""

import numpy as np
import pytest
from scipy import stats

from dbp_cv.models.predictive_distributions import StudentPredictive
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.spectra.samples import Response


@pytest.mark.parametrize("noise", [stats.norm(), stats.t(3)], ids=["normal", "heavy"])
@pytest.mark.parametrize(("power", "censored_fraction"), [(0, 0), (1, 0), (0.5, 0.3)])
def test_fitted_t_has_nominal_coverage_at_every_level(noise, power, censored_fraction):
    rng = np.random.default_rng(0)
    coverages = []
    for _ in range(25):
        mean = rng.uniform(20, 200, 560)
        distances = rng.uniform(0, 0.5, (560, 2))
        y = mean + 3 * (mean / 100) ** power * noise.rvs(560, rng)
        limit = np.quantile(y, censored_fraction)
        response = Response(np.maximum(y, limit), y < limit).select_rows(np.arange(60))
        student = ResidualModel.fit(mean[:60], distances[:60], response, 60).build_distribution(
            mean, distances
        )
        tail_distances = np.abs(student.compute_cdf(y) - 0.5)[60:][y[60:] >= limit]
        coverages.append([(tail_distances < level / 2).mean() for level in (0.5, 0.8, 0.95)])
    assert (np.abs(np.mean(coverages, axis=0) - [0.5, 0.8, 0.95]) < [0.04, 0.03, 0.02]).all()


def test_quantiles_draws_density_and_exceedance_describe_one_distribution():
    student = ResidualModel(4, 2, 0, 0, np.zeros(2)).build_distribution(
        np.array([10.0, 10.0]), np.zeros((2, 2))
    )
    predictive = StudentPredictive(student, 40_000, 0)
    exact = stats.t(4, 10, 2)
    log_likelihood = predictive.compute_log_likelihood(
        Response(np.array([8.0, 8.0]), np.array([False, True]))
    )
    np.testing.assert_allclose(log_likelihood[:, 0], [exact.logpdf(8), exact.logcdf(8)])
    np.testing.assert_allclose(predictive.compute_quantile(0.9), exact.ppf(0.9))
    np.testing.assert_allclose(predictive.compute_exceedance_probability(13), exact.sf(13))
    for draws in (
        predictive.draw_measurements(np.random.default_rng(0)),
        predictive.sorted_measurements,
    ):
        assert (draws > 13).mean() == pytest.approx(exact.sf(13), abs=0.005)
        assert draws.min() == 0
