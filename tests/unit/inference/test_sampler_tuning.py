"""The sampler's metric, step size and reparameterization."""

import numpy as np
import pytest
from support.regression_problems import build_gamma_problem

from dbp_cv.inference.reparameterization import build_reparameterization
from dbp_cv.inference.sampler_tuning import (
    approximate_posterior,
    build_inverse_metric,
    choose_step_size,
)


@pytest.mark.parametrize("noise", [0, 1e-9, 1e-5])
def test_tuning_is_finite_for_an_exact_fit_with_non_detects(noise):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(30, 4))
    y = np.exp(0.3 * x.sum(axis=1) + noise * rng.normal(size=30))
    problem = build_gamma_problem(x, y, censored_fraction=0.5)
    approximation, scales = approximate_posterior(problem)
    step_size = choose_step_size(problem, approximation, scales, parameter_count=30)
    data = build_reparameterization(problem, approximation, scales, step_size, 1).to_stan_data()
    assert (build_inverse_metric(problem, scales) > 0).all()
    assert step_size >= 0.03
    assert all(np.isfinite(value).all() for value in data.values())
