"""Each baseline against a known answer or an independent implementation."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from support import get_spectral_names, load_test_dataset, simulate_eem_frame

from dbp_cv.models.baseline_registry import fit_baselines
from dbp_cv.models.baselines.pls import compute_pls_paths
from dbp_cv.spectra.samples import Response


def predict_last_rows(frame, row_count=4, **options):
    """Return each baseline's predictions of the last `row_count` rows, fitted to the others."""
    samples = load_test_dataset(frame, **options)[0].samples
    training = samples.select_rows(slice(-row_count))
    held_out = samples.inputs.select_rows(slice(-row_count, None))
    return {name: model.predict(held_out) for name, model in fit_baselines(training).items()}


def test_mean_and_median_overall_and_by_level():
    frame = simulate_eem_frame(30).with_columns(high=np.arange(30) % 2 == 0)
    predictions = predict_last_rows(frame, covariate=["high"])
    y = frame["thm_ppb"].to_numpy()[:26]
    np.testing.assert_allclose(predictions["mean"], y.mean())
    np.testing.assert_allclose(predictions["median"], np.median(y))
    for name, statistic in (("covariates", np.mean), ("covariates_median", np.median)):
        np.testing.assert_allclose(predictions[name], [statistic(y[::2]), statistic(y[1::2])] * 2)
    assert list(predict_last_rows(frame)) == ["mean", "median", "simple", "pls"]


@pytest.mark.parametrize("seed", range(10))
def test_median_minimizes_absolute_error_with_non_detects(seed):
    rng = np.random.default_rng(seed)
    response = Response(rng.gamma(2, 10, 20), rng.random(20) < seed / 9)
    constants = np.r_[response.median, np.linspace(0, 80, 2000)]
    losses = np.abs(response.compute_errors(constants[:, None])).sum(axis=1)
    assert losses[0] <= losses.min() + 1e-9


def test_covariate_regressions_select_the_log_link():
    warmth = np.r_[np.random.default_rng(0).permutation(26) / 10, 1.31, 1.42, 1.53, 1.64]
    frame = simulate_eem_frame(30).with_columns(warmth=warmth, thm_ppb=np.exp(warmth))
    predictions = predict_last_rows(frame, covariate=["warmth"])
    for name in ("covariates", "covariates_median"):
        np.testing.assert_allclose(predictions[name], np.exp(warmth[-4:]))


def test_median_regression_selects_among_the_candidates():
    rng = np.random.default_rng(0)
    x = rng.random((40, 20))
    frame = simulate_eem_frame(40).with_columns(thm_ppb=20 + 50 * x[:, 7] + rng.normal(0, 2, 40))
    names = [f"candidate {chr(97 + index)}" for index in range(20)]
    frame = frame.hstack(pl.DataFrame(x, names, orient="row"))
    predictions = predict_last_rows(frame, 15, candidate=names)
    errors = {name: np.abs(y - 20 - 50 * x[-15:, 7]).mean() for name, y in predictions.items()}
    assert errors["covariates_median"] < errors["covariates"] / 2


def test_time_interpolation_is_linear_and_extends_the_last_result():
    frame = simulate_eem_frame(30).with_columns(day=np.r_[np.arange(26), 3.25, 7, 40, 50])
    y = frame["thm_ppb"].to_numpy()
    expected = [0.75 * y[3] + 0.25 * y[4], y[7], y[25], y[25]]
    np.testing.assert_allclose(predict_last_rows(frame, order="day")["neighbours"], expected)


def test_time_baselines_treat_each_level_as_a_separate_series():
    walks = 100 + np.random.default_rng(0).normal(0, 5, (30, 2)).cumsum(axis=0)
    frame = simulate_eem_frame(60).with_columns(
        thm_ppb=walks.ravel(), day=np.arange(60) // 2, a=np.arange(60) % 2 == 0
    )
    predictions = predict_last_rows(frame, 2, order="day", covariate=["a"])
    np.testing.assert_allclose(predictions["neighbours"], walks[-2])
    np.testing.assert_allclose(predictions["trend"], walks[-2], atol=3)


def test_time_trend_smooths_noise_that_interpolation_reproduces():
    rng = np.random.default_rng(0)
    day = rng.permutation(150)
    wet = rng.random(150) < 0.5
    truth = 60 + 20 * np.sin(day / 25) + 15 * wet
    frame = simulate_eem_frame(150).with_columns(day=day, wet=wet, thm_ppb=rng.normal(truth, 5))
    predictions = predict_last_rows(frame, 40, order="day", covariate=["wet"])
    errors = {name: np.abs(y - truth[-40:]).mean() for name, y in predictions.items()}
    assert errors["trend"] < min(2, 0.6 * errors["neighbours"])


def test_kernel_pls_equals_scikit_learn_on_the_residuals_of_the_covariates():
    frame = simulate_eem_frame(30)
    x = frame[get_spectral_names(frame)].to_numpy()
    y = frame["thm_ppb"].to_numpy()[:26]
    unpenalized = np.column_stack([np.ones(30), np.arange(30)])
    train_mask = np.arange(26) % 5 > 0
    paths = compute_pls_paths((x @ x[:26].T)[None], unpenalized, y, train_mask[None], 25)[0, 0]

    hat_matrix = unpenalized @ np.linalg.pinv(unpenalized[:26][train_mask])
    x_residuals = x - hat_matrix @ x[:26][train_mask]
    covariate_fit = hat_matrix @ y[train_mask]
    y_residuals = y - covariate_fit[:26]
    for component_count in (1, 4, 10):
        reference = PLSRegression(component_count, scale=False)
        reference.fit(x_residuals[:26][train_mask], y_residuals[train_mask])
        expected = covariate_fit + reference.predict(x_residuals)
        np.testing.assert_allclose(paths[component_count - 1], expected, rtol=1e-7)
    np.testing.assert_allclose(paths[-1], paths[17], rtol=1e-6)  # The rank is 18.


def test_pls_search_is_as_accurate_as_an_independent_search():
    rng = np.random.default_rng(1)
    axis = np.arange(80.0)
    y = rng.uniform(5, 15, 34)
    x = np.outer(y, np.exp(-(((axis - 30) / 5) ** 2))) + 20 * np.exp(-(((axis - 55) / 6) ** 2))
    x = rng.normal(x * rng.uniform(0.5, 2, (34, 1)) + rng.normal(0, 5, (34, 1)), 0.02)
    names = [f"{400 + offset:g}" for offset in axis]
    frame = pl.DataFrame(x, names, orient="row").with_columns(thm_ppb=y)

    def compute_errors(hyperparameters, train_rows, test_rows):
        features, scaling_power, component_count = hyperparameters
        scaled = features / features[:30].std(axis=0) ** scaling_power
        model = PLSRegression(component_count, scale=False).fit(scaled[train_rows], y[train_rows])
        return model.predict(scaled[test_rows]) - y[test_rows]

    def compute_inner_error(hyperparameters):
        folds = [np.arange(start, 30, 5) for start in range(5)]
        return sum(
            (compute_errors(hyperparameters, np.delete(np.arange(30), fold), fold) ** 2).sum()
            for fold in folds
        )

    def compute_test_error(hyperparameters):
        return np.abs(compute_errors(hyperparameters, np.arange(30), np.arange(30, 34))).mean()

    feature_sets = [x, (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)]
    feature_sets += [savgol_filter(features, 11, 2, 1) for features in feature_sets]
    best = min(product(feature_sets, (0, 1), range(1, 9)), key=compute_inner_error)
    raw_error = min(map(compute_test_error, product([x], (0, 1), range(1, 9))))
    actual_error = np.abs(predict_last_rows(frame)["pls"] - y[30:]).mean()
    assert actual_error < 1.2 * compute_test_error(best) < raw_error / 2
