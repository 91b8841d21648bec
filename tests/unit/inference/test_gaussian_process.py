"""The closed-form Gaussian process, against the textbook formulas and explicit refits."""

import numpy as np
import pytest

from dbp_cv.datasets.splitting import stack_folds_by_size
from dbp_cv.features.kernels import KERNELS, GramMatrix
from dbp_cv.inference.gaussian_process import (
    GaussianProcess,
    decompose_by_deflation,
    draw_standard_normals,
)
from dbp_cv.inference.ridge import Contrasts


@pytest.mark.parametrize("kernel_name", KERNELS)
def test_process_equals_the_textbook_one_with_a_vague_prior_on_the_covariates(kernel_name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25, 30))
    weights = rng.uniform(0.5, 2, 20)
    unpenalized = np.c_[np.ones(25), x[:, 0] + rng.normal(size=25)]
    y = (x[:, :3].sum(axis=1) + unpenalized[:, 1] + rng.normal(size=25))[:20]
    kernel = GramMatrix.from_rows(x, np.ones(30)).compute_kernel(kernel_name)
    penalty = 0.3
    noise = 0.7
    contrasts = Contrasts.from_columns(unpenalized[:20], weights)
    (process,) = GaussianProcess.fit(kernel[:20, :20], contrasts, [y], [(penalty, noise)])

    prior = noise**2 / penalty * kernel + 1e6 * unpenalized @ unpenalized.T
    covariance = prior[:20, :20] + np.diag((noise / weights) ** 2)
    precision = np.linalg.inv(covariance)
    mean = prior[20:, :20] @ precision @ y
    explained = prior[20:, :20] @ np.linalg.solve(covariance, prior[:20, 20:])
    variance = np.diag(prior[20:, 20:] - explained)
    test_inputs = kernel[20:, :20], np.diag(kernel)[20:], unpenalized[20:]
    np.testing.assert_allclose(
        process.predict(*test_inputs), [mean, variance + noise**2], atol=1e-4
    )

    normals = draw_standard_normals(40_000, unpenalized[:20], rng)
    normals[:, 0] = 0  # The noise then keeps its median, which is within 2% of the estimate.
    posterior = process.sample_posterior(normals)
    penalized = process.compute_penalized_columns(*test_inputs)
    draws = posterior.compute_linear_predictor(penalized, unpenalized[20:])
    np.testing.assert_allclose(draws.mean(axis=1), mean, atol=0.03)
    np.testing.assert_allclose(draws.std(axis=1), np.sqrt(variance), rtol=0.04)

    effects = process.sample_covariate_effects(posterior, normals)
    effect_mean = 1e6 * unpenalized[:20].T @ precision @ y
    np.testing.assert_allclose(effects.mean(axis=0), effect_mean, atol=0.03)
    residual_covariance = noise**2 * (kernel[:20, :20] / penalty + np.diag(weights**-2.0))
    effect_precision = unpenalized[:20].T @ np.linalg.solve(residual_covariance, unpenalized[:20])
    effect_sds = np.sqrt(np.diag(np.linalg.inv(effect_precision)))
    np.testing.assert_allclose(effects.std(axis=0), effect_sds, rtol=0.04)


def test_out_of_fold_mean_and_variance_equal_those_of_refits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 5))
    y = rng.normal(size=12) + 2 * x[:, 0]
    weights = rng.uniform(0.5, 2, 12)
    kernel = x @ x.T
    intercept = np.ones((12, 1))
    (process,) = GaussianProcess.fit(kernel, Contrasts.from_columns(intercept, weights), [y])
    folds = np.split(np.arange(12), [1, 2, 5, 8])
    actual = np.array(process.ridge.predict_out_of_fold(stack_folds_by_size(folds)))
    for test in folds:
        train = np.setdiff1d(np.arange(12), test)
        (refit,) = GaussianProcess.fit(
            kernel[np.ix_(train, train)],
            Contrasts.from_columns(intercept[train], weights[train]),
            [y[train]],
            [process.ridge.penalty_and_noise],
        )
        cross_kernel = kernel[np.ix_(test, train)]
        expected = refit.predict(cross_kernel, np.diag(kernel)[test], intercept[test])
        np.testing.assert_allclose(actual[:, test], expected, rtol=1e-6)


@pytest.mark.parametrize("column_count", [0, 3, 60])
def test_decomposition_by_deflation_equals_the_direct_one(column_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, column_count))
    unpenalized = np.c_[np.ones(30), rng.normal(size=(30, 2))]
    rank_deficient = np.c_[unpenalized, unpenalized[:, 1], np.zeros(30)]
    contrasts = Contrasts.from_columns(rank_deficient, rng.uniform(0.02, 1, 30))
    vectors, values = decompose_by_deflation(x @ x.T, contrasts)
    expected_vectors, expected_values = contrasts.decompose_kernel(x @ x.T)
    np.testing.assert_allclose(values, expected_values, atol=1e-10)
    np.testing.assert_allclose(
        vectors / (values + 0.1) @ vectors.T,
        expected_vectors / (expected_values + 0.1) @ expected_vectors.T,
        atol=1e-10,
    )
