"""The scikit-learn estimator, and pandas input."""

import logging
import os
import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import get_spectral_names, replace_cells, simulate_eem_frame
from threadpoolctl import threadpool_info

import dbp_cv
from dbp_cv import Regressor

FRAME = simulate_eem_frame(40).with_columns(plant=pl.Series(["north", "south"] * 20))
COLUMNS = get_spectral_names(FRAME)
X = FRAME[COLUMNS].to_numpy()
Y = FRAME["thm_ppb"].to_numpy()


@parametrize_with_checks([Regressor("auto", draws=10, preprocess="none")])
def test_estimator_passes_the_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("features", ["top", "auto"])
def test_arrays_and_frames_give_the_same_model_as_the_fit_function(stan, features):
    options = {"features": features, "draws": 200}
    expected = dbp_cv.predict(dbp_cv.fit(FRAME, response="thm_ppb", **options), FRAME)
    for inputs, names in ((X, COLUMNS), (FRAME[COLUMNS], None), (FRAME[COLUMNS].to_pandas(), None)):
        fitted = Regressor(**options, wavelengths=names).fit(inputs, Y)
        np.testing.assert_allclose(fitted.predict(inputs), expected["predicted"], rtol=1e-6)
        np.testing.assert_allclose(
            fitted.predict_interval(inputs), expected["lower", "upper"], rtol=1e-6
        )
    widths_50 = np.diff(fitted.predict_interval(inputs, 0.5))
    assert (widths_50 < np.diff(fitted.predict_interval(inputs))).all()


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_frame_and_its_array_are_interchangeable():
    for fit_inputs, other_inputs in ((FRAME[COLUMNS], X), (X, FRAME[COLUMNS])):
        estimator = Regressor("auto", preprocess="none").fit(fit_inputs, Y)
        np.testing.assert_array_equal(
            estimator.predict(other_inputs), estimator.predict(fit_inputs)
        )


def test_covariates_groups_and_non_detects_reach_the_model():
    inputs = FRAME[[*COLUMNS, "plant"]].to_pandas()
    y = np.array(["<60", *map(str, Y[1:])])
    fitted = Regressor("auto", covariate="plant").fit(inputs, y, groups=np.arange(40) // 4)
    assert fitted.model_.summary.non_detects == 1
    assert fitted.model_.history.samples.group_ids.max() == 9
    table = fitted.predict_table(inputs.assign(plant="north"), limit=80)
    assert table["p_exceed"].is_between(0, 1).all()
    with pytest.raises(ValueError, match="has not seen the level 'east'"):
        fitted.predict(inputs.assign(plant="east"))


def test_estimator_works_in_pipelines_searches_and_cross_validation():
    estimator = Regressor("auto", draws=10, preprocess="none")
    groups = np.arange(40) // 2
    search = GridSearchCV(
        make_pipeline(StandardScaler(), estimator), {"regressor__link": ["identity", "log"]}, cv=2
    )
    assert search.fit(X, Y).best_score_ > 0.7
    predicted = cross_val_predict(
        estimator, X, Y, groups=groups, cv=GroupKFold(2), params={"groups": groups}
    )
    assert np.corrcoef(predicted, Y)[0, 1] > 0.85


def test_score_counts_only_the_excess_over_a_detection_limit(monkeypatch):
    options = {"detection_limit": 4}
    fitted = Regressor("auto", draws=10, preprocess="none", options=options).fit(X, Y)
    monkeypatch.setattr(fitted, "predict", lambda _: np.array([1.0, 7, 11, 18, 99]))
    # The errors are 0, 3, 1 and -2, and each non-detect enters the variance as 2.
    expected = 1 - 14 / (4 * np.var([2, 2, 10, 20]))
    for y in (["<4", "<4", 10, 20, "NA"], pd.Series(["ND", 0, 10.0, "20 J", np.nan])):
        assert fitted.score(X[:5], y) == pytest.approx(expected)
    weighted = fitted.score(X[:5], ["<4", "<4", 10, 20, ""], sample_weight=[0, 2, 1, 1, 1])
    assert weighted == pytest.approx(1 - 23 / (4 * np.var([2, 2, 10, 20])))
    with pytest.raises(ValueError, match=r"row 2.*'high'"):
        fitted.score(X[:5], [1, "high", 3, 4, 5])


def test_score_equals_the_r2_of_validate_and_works_in_searches_with_non_detects():
    limit = round(float(np.quantile(Y, 0.25)))
    y = np.array([f"<{limit}" if value < limit else str(value) for value in Y])
    estimator = Regressor("auto", draws=10, preprocess="none", wavelengths=COLUMNS)
    scores = cross_val_score(estimator, X, y, cv=2, error_score="raise")
    search = GridSearchCV(estimator, {"link": ["auto"]}, cv=2, refit=False).fit(X, y)
    assert search.best_score_ == pytest.approx(scores.mean())

    estimator.fit(X[:20], y[:20])
    held_out = FRAME[COLUMNS].with_columns(y=y).tail(20)
    expected = dbp_cv.validate(estimator.model_, held_out).summary["scores"]["r2"]["estimate"]
    assert scores[1] == pytest.approx(expected)
    assert estimator.score(X, Y - 50) == r2_score(Y - 50, estimator.predict(X))


def test_fit_leaves_the_process_state_unchanged(stan, monkeypatch):
    def capture_process_state():
        stan_log = logging.getLogger("cmdstanpy")
        threads = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return {
            "environment": dict(os.environ),
            "thread_counts": threads,
            "random_state": np.random.get_state()[1].tobytes(),
            "floating_point_errors": np.geterr(),
            "interrupt_handler": signal.getsignal(signal.SIGINT),
            "logging": (stan_log.propagate, [*stan_log.filters]),
        }

    monkeypatch.delenv("STAN_NUM_THREADS", raising=False)
    before = capture_process_state()
    Regressor(draws=200).fit(X, Y).predict(X)
    assert capture_process_state() == before


def test_api_accepts_pandas_with_a_named_index_numeric_names_and_mixed_cells():
    table = replace_cells(FRAME, "thm_ppb", {0: "<60", 1: None}).select(
        "sample", "thm_ppb", *COLUMNS[:16]
    )
    table = table.rename({name: str(400 + i) for i, name in enumerate(COLUMNS[:16])})
    frame = table.to_pandas().set_index("sample")
    frame = frame.rename(columns=lambda name: int(name) if name.isdigit() else name)
    frame["thm_ppb"] = pd.Series(["<60", np.nan, *Y[2:]], frame.index, object)
    polars_model = dbp_cv.fit(table, response="thm_ppb", features="auto")
    pandas_model = dbp_cv.fit(frame, response="thm_ppb", features="auto")
    predictions = dbp_cv.predict(pandas_model, frame).drop("model")
    assert dbp_cv.predict(polars_model, table).drop("model").equals(predictions)
    assert predictions["id"].to_list() == FRAME["sample"].to_list()
    assert len(repr(polars_model)) < 200
    assert len(repr(polars_model.model)) < 200
