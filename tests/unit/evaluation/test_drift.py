"""The sequential test of `validate`."""

import numpy as np
import pytest
from support.drift import monitor_residuals

from dbp_cv.evaluation.drift import monitor_spectra


def test_the_evidence_depends_only_on_earlier_results_and_one_outlier_raises_no_alarm():
    values = np.random.default_rng(0).normal(size=50)
    np.testing.assert_allclose(
        monitor_residuals(values[:20]).log_evidence, monitor_residuals(values).log_evidence[:20]
    )
    for index in range(50):
        assert not monitor_residuals(np.where(np.arange(50) == index, 1e6, values), 3).episodes


@pytest.mark.parametrize("cause", ["bias", "slope", "spread", "gross_errors"])
def test_an_episode_is_named_by_its_cause(cause):
    noise, levels = np.random.default_rng(0).normal(size=(2, 60))
    values = {
        "bias": noise - 50,
        "slope": noise + 2 * levels,
        "spread": 2.5 * noise,
        "gross_errors": noise + 30 * (np.arange(60) % 10 == 5),
    }[cause]
    assert [(entry.cause, entry.stop) for entry in monitor_residuals(values, levels).episodes] == [
        (cause, None)
    ]


def test_unusable_spectra_alarm_by_their_rate():
    def find_episodes(unusable):
        return monitor_spectra(unusable, np.arange(len(unusable))).episodes

    draws = np.random.default_rng(0).random((200, 100))
    assert np.mean([bool(find_episodes(entry < 0.01)) for entry in draws]) <= 0.05
    assert np.mean([bool(find_episodes(entry < 0.2)) for entry in draws]) >= 0.95
    assert not any(find_episodes(np.arange(30) == index) for index in range(30))
