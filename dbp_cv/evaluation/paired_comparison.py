"""The corrected paired t test of absolute errors, and the verdicts against the baselines."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri, stdtrit

from dbp_cv.evaluation.metrics import compute_error_metrics
from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.evaluation.score_records import (
    BaselineComparison,
    BaselineVerdicts,
    Comparison,
    Verdict,
)
from dbp_cv.models.baseline_registry import BASELINES
from dbp_cv.utils.arrays import FloatArray, IntArray

# With fewer groups the variance estimate is unreliable, so the verdict is `unclear`.
MIN_COMPARISON_GROUP_COUNT = 5
# The statistical power for `units_needed`: the group count that would detect the mean difference.
TARGET_POWER = 0.8
# A difference below this fraction of the interval's half-width gets no `units_needed`, which
# would be unbounded.
_NEGLIGIBLE_DIFFERENCE_RATIO = 1e-3
_UPPER_QUANTILE_PROBABILITY = 0.975  # Of a two-sided 95% confidence interval.


def compare_with_baselines(
    predictions: PredictionTable,
    baseline_predictions: Mapping[str, FloatArray],
    bootstrap_weights: FloatArray,
    replicates_split: bool,
) -> BaselineVerdicts:
    """Compare the model with the best non-spectral baseline and with each spectral baseline.

    `baseline_predictions` have shape (repeat_count, sample_count). `replicates_split` means that
    probable replicates of one sample are in different folds. That leaks data, so no verdict is then
    `better`.
    """
    response = predictions.response
    metrics = {
        name: compute_error_metrics(predicted, response, bootstrap_weights, {})
        for name, predicted in baseline_predictions.items()
    }
    spectral_names = [name for name in metrics if BASELINES[name].uses_spectra]
    best_non_spectral = min(
        (name for name in metrics if name not in spectral_names),
        key=lambda name: (metrics[name]["mean_abs_error"].estimate, name),
    )
    baseline_names_by_key = {"no_spectra": best_non_spectral} | {
        name: name for name in spectral_names
    }
    comparisons = {}
    for comparison_key, name in baseline_names_by_key.items():
        baseline_errors = response.compute_errors(baseline_predictions[name])
        comparison = compare_paired_errors(
            predictions.errors, baseline_errors, predictions.group_indices, predictions.fold_count
        )
        if replicates_split:
            comparison = comparison.withhold_verdict("better", "the folds split likely replicates")
        comparisons[comparison_key] = BaselineComparison(baseline=name, **dict(comparison))
    return BaselineVerdicts(
        verdict=comparisons["no_spectra"].verdict,
        verdict_pls=comparisons["pls"].verdict,
        verdict_simple=comparisons["simple"].verdict,
        comparisons=comparisons,
        baselines=metrics,
    )


def compare_paired_errors(
    errors: FloatArray, reference_errors: FloatArray, group_indices: IntArray, fold_count: int
) -> Comparison:
    """Test the mean absolute value of `errors` minus that of `reference_errors`.

    Both have shape (repeat_count, sample_count). Repeats are averaged first, as they are not new
    samples. The variance is the jackknife's over groups, which for groups of equal size is the
    paired t test's. Nadeau and Bengio's (2003) factor inflates it, because the folds share training
    rows.
    """
    differences = np.abs(errors).mean(axis=0) - np.abs(reference_errors).mean(axis=0)
    mean_difference = float(differences.mean())
    group_sums = np.bincount(group_indices, differences)
    group_sizes = np.bincount(group_indices)
    group_count = len(group_sums)
    if group_count < MIN_COMPARISON_GROUP_COUNT:
        reason = (
            f"a comparison needs {MIN_COMPARISON_GROUP_COUNT} independent groups or samples, and "
            f"there {'is' if group_count == 1 else 'are'} only {group_count}"
        )
        return Comparison(
            verdict="unclear", difference=mean_difference, units=group_count, reason=reason
        )

    jackknife_means = (group_sums.sum() - group_sums) / (group_sizes.sum() - group_sizes)
    # Nadeau and Bengio's 1 / k + test_size / training_size for k folds, divided by 1 / k.
    variance_correction = 1 + fold_count / max(fold_count - 1, 1)
    variance = (group_count - 1) * jackknife_means.var() * variance_correction
    half_width = float(stdtrit(group_count - 1, _UPPER_QUANTILE_PROBABILITY) * np.sqrt(variance))
    lower, upper = mean_difference - half_width, mean_difference + half_width
    verdict: Verdict = "better" if upper < 0 else "worse" if lower > 0 else "unclear"
    comparison = Comparison(
        verdict=verdict, difference=mean_difference, lower=lower, upper=upper, units=group_count
    )
    if verdict != "unclear" or abs(mean_difference) <= _NEGLIGIBLE_DIFFERENCE_RATIO * half_width:
        return comparison

    required_z_score = ndtri(_UPPER_QUANTILE_PROBABILITY) + ndtri(TARGET_POWER)
    required_group_count = group_count * variance * (required_z_score / mean_difference) ** 2
    units_needed = max(int(np.ceil(required_group_count)), group_count + 1)
    return comparison.model_copy(update={"units_needed": units_needed})
