"""False-alarm rates, power and memory of the sequential test, by simulation."""

import tracemalloc

import numpy as np
import pytest
from support.drift import monitor_residuals


def test_false_alarms_are_rare_in_long_histories_and_a_bias_is_detected_quickly():
    stable = np.random.default_rng(0).normal(size=(400, 1000))
    assert np.mean([bool(monitor_residuals(values).episodes) for values in stable[:100]]) <= 0.05
    late = [
        monitor_residuals(values[:60] + 2 * (np.arange(60) >= 50)).episodes for values in stable
    ]
    first = [episodes[0] for episodes in late if episodes]
    assert sum(entry.cause == "bias" and entry.alarm >= 50 for entry in first) >= 0.9 * len(stable)
    assert np.median([entry.start for entry in first]) == 50


@pytest.mark.parametrize("training_count", [12, 20, 40])
def test_false_alarms_are_rare_when_the_error_scale_is_an_estimate(training_count):
    rng = np.random.default_rng(training_count)
    alarms = []
    for _ in range(200):
        training, new = np.split(rng.normal(size=training_count + 100), [training_count])
        values = (new - training.mean()) / training.std(ddof=1)
        alarms.append(
            monitor_residuals(values, rng.normal(size=100), training_count, training_count)
        )
    assert np.mean([bool(entry.episodes) for entry in alarms]) <= 0.05


def test_ten_thousand_results_need_little_memory():
    values = np.random.default_rng(0).normal(size=10_000) + 3 * (np.arange(10_000) >= 5000)
    tracemalloc.start()
    episodes = monitor_residuals(values).episodes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [(entry.cause, entry.start, entry.stop) for entry in episodes] == [("bias", 5000, None)]
    assert peak < 20e6
