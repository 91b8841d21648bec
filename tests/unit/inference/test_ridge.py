"""Ridge regression in its kernel and primal forms."""

import numpy as np
import pytest

from dbp_cv.inference.families import NORMAL_IDENTITY_FAMILY
from dbp_cv.inference.ridge import fit_primal_ridge, fit_ridge
from dbp_cv.spectra.samples import Response


def test_out_of_fold_prediction_equals_a_refit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 4))
    intercept = np.ones((20, 1))
    y = x[:, 0] + rng.normal(size=20)
    ridge = fit_ridge(x @ x.T, intercept, Response(y, np.zeros(20, bool)), NORMAL_IDENTITY_FAMILY)
    design = np.hstack([intercept, x])
    penalty = np.diag([0] + [ridge.penalty_and_noise[0]] * 4)
    coefficients = np.linalg.solve(design[3:].T @ design[3:] + penalty, design[3:].T @ y[3:])
    predicted, _ = ridge.predict_out_of_fold([np.arange(3)[None], np.arange(3, 20)[:, None]])
    np.testing.assert_allclose(predicted[:3], design[:3] @ coefficients, atol=1e-7)


@pytest.mark.parametrize("row_count", [12, 60])
def test_primal_ridge_equals_kernel_ridge(row_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 20))
    unpenalized = np.c_[np.ones(row_count), rng.normal(size=row_count)]
    y = x[:, 0] + unpenalized[:, 1] + rng.normal(size=row_count)
    response = Response(y, np.zeros(row_count, bool))
    ridge = fit_ridge(x @ x.T, unpenalized, response, NORMAL_IDENTITY_FAMILY)
    coefficients = fit_primal_ridge(x, unpenalized, y, NORMAL_IDENTITY_FAMILY)
    np.testing.assert_allclose(np.c_[x, unpenalized] @ coefficients, ridge.fitted_values)
