"""Aggregate the folds' large results, holding at most one repeat of them in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from dbp_cv.datasets.data_summary import Exclusions
from dbp_cv.evaluation.fold_plan import FoldTask
from dbp_cv.evaluation.fold_result import FoldDetails
from dbp_cv.evaluation.metrics import (
    PredictionDraws,
    build_percentile_estimate,
    compute_per_draw_errors,
)
from dbp_cv.evaluation.out_of_fold import OutOfFoldPredictions
from dbp_cv.evaluation.score_records import MetricEstimates
from dbp_cv.models.member_summaries import CoefficientSummary, ParameterSummary
from dbp_cv.utils.arrays import FloatArray


@dataclass(frozen=True)
class RepeatResult:
    """One repeat's results at full detail."""

    out_of_fold: OutOfFoldPredictions
    draws: PredictionDraws  # By scored row. Draw i pairs draw i of every fold.
    per_draw_errors: dict[str, FloatArray]  # See `compute_per_draw_errors`.
    coefficients: list[list[CoefficientSummary]]  # By fold and member.
    parameters: list[list[ParameterSummary]]  # By fold and member.


class SensitivityStatistics:
    """Running statistics of the folds' sensitivities, by wavelength."""

    def __init__(self, wavelength_count: int) -> None:
        self.minimum = np.full(wavelength_count, np.inf)
        self.maximum = np.full(wavelength_count, -np.inf)
        self._total = np.zeros(wavelength_count)
        self._positive_counts = np.zeros(wavelength_count)
        self._negative_counts = np.zeros(wavelength_count)
        self._fold_count = 0

    def add_fold(self, sensitivity: FloatArray) -> None:
        self.minimum = np.minimum(self.minimum, sensitivity)
        self.maximum = np.maximum(self.maximum, sensitivity)
        self._total += sensitivity
        self._positive_counts += sensitivity > 0
        self._negative_counts += sensitivity < 0
        self._fold_count += 1

    @property
    def mean(self) -> FloatArray:
        return self._total / self._fold_count

    @property
    def sign_agreement(self) -> FloatArray:
        """The fraction of the folds in which the sensitivity has the sign of the mean."""
        counts = np.where(self._total > 0, self._positive_counts, self._negative_counts)
        return counts / self._fold_count


class _ExclusionFrequencies:
    """Running counts of the folds that excluded each row and column."""

    def __init__(self) -> None:
        self._counts = {field.name: np.zeros(1) for field in fields(Exclusions)}
        self._fold_count = 0

    def add_fold(self, exclusions: Exclusions) -> None:
        for name, counts in self._counts.items():
            self._counts[name] = counts + getattr(exclusions, name)
        self._fold_count += 1

    @property
    def mean(self) -> Exclusions:
        return Exclusions(
            **{name: counts / self._fold_count for name, counts in self._counts.items()}
        )


@dataclass(frozen=True)
class DetailSummary:
    """The statistics of every scored fold's `FoldDetails`."""

    per_draw_errors: MetricEstimates  # The median and 95% interval over draws and repeats.
    sensitivity: SensitivityStatistics
    mean_exclusions: Exclusions


def aggregate_fold_details(
    repeats: Sequence[OutOfFoldPredictions],
    load_details: Callable[[FoldTask], FoldDetails],
    on_repeat: Callable[[RepeatResult], None],
) -> DetailSummary:
    """Load each fold's details once, and pass each repeat's merged result to `on_repeat`."""
    samples = repeats[0].dataset.samples
    sensitivity = SensitivityStatistics(len(samples.inputs.grid.names))
    exclusions = _ExclusionFrequencies()

    def merge_repeat(out_of_fold: OutOfFoldPredictions) -> RepeatResult:
        fold_draws = []
        coefficients = []
        parameters = []
        for fold in out_of_fold.folds:
            details = load_details(fold.task)
            sensitivity.add_fold(details.sensitivity)
            exclusions.add_fold(details.exclusions)
            fold_draws.append(details.draws)
            coefficients.append(details.coefficients)
            parameters.append(details.parameters)
        draws = PredictionDraws(*map(out_of_fold.merge_arrays, zip(*fold_draws, strict=True)))
        response = samples.response.select_rows(out_of_fold.row_indices)
        errors = compute_per_draw_errors(draws.mu, response)
        return RepeatResult(out_of_fold, draws, errors, coefficients, parameters)

    errors_by_repeat = []
    for out_of_fold in repeats:
        repeat_result = merge_repeat(out_of_fold)
        on_repeat(repeat_result)
        errors_by_repeat.append(repeat_result.per_draw_errors)
        del repeat_result  # Frees its draws before the next repeat's are loaded.

    per_draw_errors = {}
    for metric in errors_by_repeat[0]:
        values = np.concatenate([errors[metric] for errors in errors_by_repeat])
        per_draw_errors[metric] = build_percentile_estimate(float(np.median(values)), values)
    return DetailSummary(per_draw_errors, sensitivity, exclusions.mean)
