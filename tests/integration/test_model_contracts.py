"""The contract of every value of `--features`. A new extractor gets these tests by being listed."""

import numpy as np
import polars as pl
import pytest
from support import QUICK_OPTIONS
from support.model_contracts import (
    COLUMN_ROLES,
    FRAME,
    HELD_OUT,
    TRAINING,
    assert_rows_are_independent_and_model_pickles,
)

import dbp_cv
from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.evaluation.metrics import draw_bootstrap_weights, score_pointwise, summarize_performance
from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.features.extractors import FEATURE_EXTRACTORS
from dbp_cv.models.calibration_fitting import CalibrationFitter

OPTIONS = QUICK_OPTIONS | COLUMN_ROLES | {"draws": 100}
FEATURES = [*FEATURE_EXTRACTORS, "auto"]


@pytest.mark.parametrize("features", FEATURES)
def test_model_predicts_rows_independently_and_can_be_pickled(stan, features):
    config = resolve_run_config(OPTIONS | {"features": features}).model
    model = CalibrationFitter(config).fit(TRAINING)
    assert_rows_are_independent_and_model_pickles(model)
    uncorrected = model.predict_uncorrected(HELD_OUT.inputs)
    np.testing.assert_array_equal(model.regression.predict(HELD_OUT.inputs), uncorrected[0])


@pytest.mark.parametrize("features", FEATURES)
def test_saved_model_round_trips_and_is_scored_like_a_fold(stan, tmp_path, features):
    def score_held_out(saved):
        prediction = saved.model.predict_distribution(HELD_OUT.inputs, 80, with_draws=True)
        return score_pointwise(prediction, HELD_OUT.response, np.random.default_rng(0))[0]

    saved = dbp_cv.fit(FRAME.head(30), **OPTIONS, features=features)
    saved.save(tmp_path / "m")
    columns = score_held_out(dbp_cv.load(tmp_path / "m"))
    np.testing.assert_equal(columns, score_held_out(saved))

    rows = np.arange(6)
    table = pl.DataFrame(columns).with_columns(repeat=1, row=rows, unit=rows, id=pl.lit(None))
    weights = draw_bootstrap_weights(rows, np.random.default_rng(0))
    performance = summarize_performance(PredictionTable(table), weights, 80)
    errors = dbp_cv.predict(saved, FRAME.tail(6))["predicted"] - HELD_OUT.response.values
    assert performance.scores["mean_abs_error"].estimate == pytest.approx(errors.abs().mean())
