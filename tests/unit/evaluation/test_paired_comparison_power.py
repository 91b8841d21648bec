"""The sample size that an unclear paired comparison recommends."""

import numpy as np
import pytest

from dbp_cv.evaluation.paired_comparison import compare_paired_errors

FOLD_COUNT = 10


def compare_differences(differences):
    count = len(differences)
    reference_errors = np.full((1, count), 9)
    return compare_paired_errors(
        9 + differences[None], reference_errors, np.arange(count), FOLD_COUNT
    )


def test_recommended_sample_size_has_80_percent_power():
    rng = np.random.default_rng(0)
    pilot = rng.normal(size=40)
    comparison = compare_differences((pilot - pilot.mean()) / pilot.std(ddof=1) - 0.2)
    assert comparison.verdict == "unclear"
    sample_size = comparison.units_needed
    # The corrected interval assumes this much extra variance, from overlapping training sets.
    extra_variance = FOLD_COUNT / (FOLD_COUNT - 1) / sample_size
    trials = (
        rng.normal(0, 1, sample_size) + rng.normal(-0.2, np.sqrt(extra_variance))
        for _ in range(400)
    )
    power = np.mean([compare_differences(trial).verdict == "better" for trial in trials])
    assert power == pytest.approx(0.8, abs=0.06)
