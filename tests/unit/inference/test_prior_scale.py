"""The scale of the global shrinkage prior that `--relevant` implies."""

import numpy as np
import pytest
from scipy import stats

from dbp_cv.config.inference_options import PriorOptions
from dbp_cv.inference.families import NORMAL_IDENTITY_FAMILY
from dbp_cv.inference.problem import build_problem
from dbp_cv.spectra.samples import Response


@pytest.mark.parametrize(
    ("prior", "df", "local_prior"),
    [
        ("regularized-horseshoe", 1, stats.t(1)),
        ("regularized-horseshoe", 3, stats.t(3)),
        ("regularized-horseshoe", 30, stats.t(30)),
        ("horseshoe", 3, stats.cauchy()),
        ("exponential", 3, stats.expon()),
    ],
)
def test_relevant_is_the_expected_effective_number_of_predictors(prior, df, local_prior):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 38))
    y = rng.normal(size=40)
    response = Response(y, np.zeros(40, bool))
    priors = PriorOptions(relevant=5, local_df=df)
    problem = build_problem(x, np.ones((40, 1)), response, NORMAL_IDENTITY_FAMILY, prior, priors)
    scales = problem.hyperparameters.tau_scale * local_prior.rvs(400_000, rng)
    shrinkage = 1 / (1 + 40 * (scales / y.std(ddof=1)) ** 2)
    assert 38 * (1 - shrinkage.mean()) == pytest.approx(5, rel=0.02)
