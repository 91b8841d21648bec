"""Regression problems for the tests of the sampler and its tuning."""

import numpy as np

from dbp_cv.config.inference_options import PriorOptions
from dbp_cv.inference.families import Family
from dbp_cv.inference.problem import build_problem
from dbp_cv.spectra.samples import Response


def build_gamma_problem(
    x, y, censored_fraction=0.0, covariates=(), link="log", prior="regularized-horseshoe"
):
    """Return a Gamma regression on the standardized `x`, with the lowest values of `y` censored."""
    limit = np.quantile(y, censored_fraction)
    response = Response(np.maximum(y, limit), y < limit)
    penalized_columns = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    unpenalized_columns = np.column_stack([np.ones(len(y)), *covariates])
    family = Family.fit("gamma", link, response)
    return build_problem(
        penalized_columns, unpenalized_columns, response, family, prior, PriorOptions()
    )
