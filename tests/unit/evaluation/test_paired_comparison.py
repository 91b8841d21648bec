"""The corrected paired t test behind a verdict."""

import numpy as np
import pytest
from scipy import stats

from dbp_cv.evaluation.paired_comparison import compare_paired_errors


def test_verdict_is_a_corrected_paired_t_interval_over_groups():
    rng = np.random.default_rng(0)
    small_errors = rng.normal(0, 1, (2, 36))
    large_errors = rng.normal(0, 4, (2, 36))
    groups = np.arange(36) // 3
    differences = (np.abs(small_errors) - np.abs(large_errors)).mean(axis=0)
    group_means = differences.reshape(12, 3).mean(axis=1)
    uncorrected = np.array(stats.ttest_1samp(group_means, 0).confidence_interval())
    expected = group_means.mean() + (uncorrected - group_means.mean()) * np.sqrt(1 + 10 / 9)

    comparison = compare_paired_errors(small_errors, large_errors, groups, 10)
    assert (comparison.lower, comparison.upper) == pytest.approx(expected)
    assert comparison.verdict == "better"
    assert compare_paired_errors(large_errors, small_errors, groups, 10).verdict == "worse"
    reordered_errors = small_errors[:, ::-1]
    assert compare_paired_errors(small_errors, reordered_errors, groups, 10).verdict == "unclear"
    four_group_comparison = compare_paired_errors(small_errors, large_errors, groups // 3, 4)
    assert four_group_comparison.verdict == "unclear"
    assert "only 4" in four_group_comparison.reason


def test_difference_is_a_mean_over_samples_when_groups_are_unequal():
    groups = np.r_[np.arange(30), np.full(30, 30)]
    errors = np.where(groups < 30, 1.0, 12.0)[None]
    comparison = compare_paired_errors(errors, np.full((1, 60), 4.0), groups, 10)
    assert comparison.difference == pytest.approx(6.5 - 4.0)
    assert comparison.verdict == "unclear"
