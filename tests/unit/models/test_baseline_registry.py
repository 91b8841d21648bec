"""The contract of every baseline. A new one gets these tests by being listed."""

from dataclasses import replace

import numpy as np
import pytest
from support.model_contracts import (
    HELD_OUT,
    TRAINING,
    assert_rows_are_independent_and_model_pickles,
)

from dbp_cv.features.covariate_encoding import CovariateEncoder
from dbp_cv.models.applicability_domain import ApplicabilityDomain
from dbp_cv.models.baseline_registry import BASELINES
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.residual_model import ResidualModel


@pytest.mark.parametrize("name", BASELINES)
def test_baseline_predicts_rows_independently_and_can_be_pickled(name):
    assert_rows_are_independent_and_model_pickles(BASELINES[name].fit(TRAINING))


@pytest.mark.parametrize("name", [name for name in BASELINES if not BASELINES[name].uses_spectra])
def test_non_spectral_baseline_ignores_the_spectra(name):
    def erase_spectra(inputs):
        return inputs.replace_spectra(np.full_like(inputs.spectra, np.nan))

    baseline = BASELINES[name]
    expected = baseline.fit(TRAINING).predict(HELD_OUT.inputs)
    model = baseline.fit(replace(TRAINING, inputs=erase_spectra(TRAINING.inputs)))
    np.testing.assert_array_equal(model.predict(erase_spectra(HELD_OUT.inputs)), expected)


@pytest.mark.parametrize("name", BASELINES)
def test_baseline_can_be_the_regression_of_a_calibration_model(name):
    inputs = TRAINING.inputs
    regression = BASELINES[name].fit(TRAINING)
    model = CalibrationModel(
        inputs.grid,
        CovariateEncoder.fit(inputs.variables),
        regression,
        PredictionBounds(np.inf, -np.inf, np.inf),
        ApplicabilityDomain.fit(inputs.spectra, TRAINING.group_ids)[0],
        residual_model=ResidualModel(5, 2, 0, 0, np.zeros(2)),
    )
    columns = model.predict_distribution(HELD_OUT.inputs, with_draws=True).columns
    np.testing.assert_array_equal(columns["predicted"], regression.predict(HELD_OUT.inputs))
    assert (columns["lower"] < columns["predicted"]).all()
    assert (columns["predicted"] < columns["upper"]).all()
    assert model.converged
