"""Model averaging: softmax weights for Gaussian process trials, and the ensemble that they give.

The weights depend on each trial's own score, as in pseudo-Bayesian model averaging. They are not
optimized jointly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from dbp_cv.errors import InputError
from dbp_cv.models.gp_ensemble import PRECISION_EXPONENT, GaussianProcessEnsemble
from dbp_cv.models.search_context import CONSTANT_SPECTRA_MESSAGE, SearchContext, SearchTrial
from dbp_cv.spectra.samples import Samples
from dbp_cv.utils.arrays import FloatArray

MAX_MEMBER_COUNT = 64  # Bounds the cost of a prediction. Weights are multiples of its inverse.
MAX_LINEAR_MEMBER_COUNT = MAX_MEMBER_COUNT // 2  # The same, for the linear calibration.
INVERSE_TEMPERATURE = 1.77  # Of the softmax, per square root of the effective sample size.
_RELATIVE_FLOOR = 1e-12  # Keeps the logarithm of an error finite.


@dataclass(frozen=True)
class WeightedTrials:
    """Trials with their weights, and the weighted average's out-of-fold predictions."""

    trials: Sequence[SearchTrial]
    weights: FloatArray
    out_of_fold_predictions: FloatArray
    relative_variances: FloatArray  # Of those predictions, relative to the median row's.

    @classmethod
    def from_trials(cls, trials: Sequence[SearchTrial], training: Samples) -> Self:
        """Weight each trial by the mean of its log evidence and its negative log out-of-fold error.

        A row's out-of-fold prediction uses weights that omit the errors of its own group.
        """
        if not trials:
            raise InputError(CONSTANT_SPECTRA_MESSAGE)
        response = training.response
        group_ids = training.group_ids
        # Matrices have shape (trial_count, row_count).
        predictions = np.array([trial.out_of_fold_predictions for trial in trials])
        errors = np.abs(response.compute_errors(predictions)) * training.inputs.testable_mask
        errors += _RELATIVE_FLOOR * np.abs(response.imputed_values).mean()

        # A supervised trial has no evidence. It gets its accuracy plus the others' mean offset.
        accuracy = -np.log(errors.mean(axis=1))
        evidence = np.array([trial.log_evidence for trial in trials])
        has_evidence = np.isfinite(evidence)
        offset = (evidence - accuracy)[has_evidence].mean()
        scores = (accuracy + np.where(has_evidence, evidence, accuracy + offset)) / 2
        # Chance differences in the scores shrink with the root of the effective sample size, which
        # is the geometric mean of the row count and the group count.
        inverse_temperature = INVERSE_TEMPERATURE * (len(group_ids) * (group_ids.max() + 1)) ** 0.25

        group_errors = np.array([np.bincount(group_ids, row) for row in errors])[:, group_ids]
        other_fraction = 1 - group_errors / errors.sum(axis=1, keepdims=True)
        # The error is half of a score that has evidence, and all of any other.
        adjustments = np.log(np.maximum(other_fraction, _RELATIVE_FLOOR)) / (
            1 + has_evidence[:, None]
        )
        row_weights = softmax(inverse_temperature * (scores[:, None] - adjustments), axis=0)

        variances = np.array([trial.relative_variances for trial in trials])
        pooled_variances = 1 / (row_weights / variances).sum(axis=0)
        row_weights /= variances**PRECISION_EXPONENT
        mean = (row_weights * predictions).sum(axis=0) / row_weights.sum(axis=0)
        return cls(trials, softmax(inverse_temperature * scores), mean, pooled_variances)

    @property
    def ranked_trials(self) -> list[SearchTrial]:
        """The trials in order of decreasing weight."""
        return [self.trials[index] for index in np.argsort(-self.weights, kind="stable")]

    def resample_weights(self, max_count: int) -> dict[int, float]:
        """Return the weights of at most `max_count` trials, keyed by the `id` of each trial.

        Systematic resampling keeps the total weight of each kind of trial, which truncation to the
        largest weights would not.
        """
        positions = (np.arange(max_count) + 0.5) / max_count
        counts = np.bincount(np.searchsorted(np.cumsum(self.weights), positions))
        return {
            id(self.trials[index]): count / max_count for index, count in enumerate(counts) if count
        }


def build_ensemble(
    context: SearchContext,
    weighted: WeightedTrials | None,
    linear: WeightedTrials,
    draw_count: int,
    seed: Sequence[int],
) -> GaussianProcessEnsemble:
    """Return an ensemble with a `weight` from `weighted`, and a `linear_weight` from `linear`."""
    weights = weighted.resample_weights(MAX_MEMBER_COUNT) if weighted else {}
    linear_weights = linear.resample_weights(MAX_LINEAR_MEMBER_COUNT)
    all_trials = [*(weighted.trials if weighted else ()), *linear.trials]
    specs = [
        replace(trial.spec, weight=weights.get(key, 0), linear_weight=linear_weights.get(key, 0))
        for key, trial in {id(trial): trial for trial in all_trials}.items()
        if key in weights or key in linear_weights
    ]
    inputs = context.training.inputs
    return GaussianProcessEnsemble(
        grid=inputs.grid,
        spectra=inputs.spectra,
        unpenalized=context.unpenalized,
        response=context.response,
        row_weights=context.row_weights,
        covariates=context.covariates,
        specs=tuple(sorted(specs, key=lambda spec: -spec.weight)),
        draw_count=draw_count,
        seed=tuple(seed),
        bounds=context.bounds,
    )
