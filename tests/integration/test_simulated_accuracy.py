"""A regression test of accuracy, on simulated EEMs whose true responses are known."""

from typing import NamedTuple

import numpy as np
import pytest
from support import simulate_eem_frame

import dbp_cv

SIMULATION_SEEDS = range(1, 6)
TRAINING_ROW_COUNT = 40
TEST_ROW_COUNT = 400
# Another sampler seed moves the default model's error by about 1%. `top=5` raises it by 12%, and
# `link="log"` by 13%.
MAX_DEGRADATION = 1.05


class Accuracy(NamedTuple):
    """Means over the test rows and SIMULATION_SEEDS."""

    mean_abs_error: float  # Against the noise-free response.
    coverage: float  # Of the measured response, by the 95% intervals.
    interval_width: float


# Measured with `measure_accuracy`. Lower these when a model improves.
EXPECTED_ACCURACY = {
    "top": Accuracy(mean_abs_error=2.09, coverage=0.965, interval_width=27.8),
    "auto": Accuracy(mean_abs_error=2.03, coverage=0.962, interval_width=28.0),
}


def measure_accuracy(features):
    results = []
    for seed in SIMULATION_SEEDS:
        row_count = TRAINING_ROW_COUNT + TEST_ROW_COUNT
        frame = simulate_eem_frame(row_count, seed, excitations=12, emissions=24)
        training_rows, test_rows = frame.head(TRAINING_ROW_COUNT), frame.tail(TEST_ROW_COUNT)
        model = dbp_cv.fit(training_rows, response="thm_ppb", features=features, draws=300)
        predicted, lower, upper = dbp_cv.predict(model, test_rows).select(
            "predicted", "lower", "upper"
        )
        results.append(
            Accuracy(
                mean_abs_error=(predicted - test_rows["thm_true"]).abs().mean(),
                coverage=test_rows["thm_ppb"].is_between(lower, upper).mean(),
                interval_width=(upper - lower).mean(),
            )
        )
    return Accuracy(*np.mean(results, axis=0))


@pytest.mark.parametrize("features", EXPECTED_ACCURACY)
def test_accuracy_on_simulated_data_does_not_degrade(stan, features):
    actual, expected = measure_accuracy(features), EXPECTED_ACCURACY[features]
    assert actual.mean_abs_error <= MAX_DEGRADATION * expected.mean_abs_error
    assert actual.interval_width <= MAX_DEGRADATION * expected.interval_width
    assert actual.coverage == pytest.approx(expected.coverage, abs=0.02)
