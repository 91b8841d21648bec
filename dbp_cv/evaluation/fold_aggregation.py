"""Aggregate the results of a run's folds into its scores, verdicts and effects."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl
import pyarrow as pa

from dbp_cv.config.optical_index_labels import OPTICAL_INDEX_LABELS
from dbp_cv.config.run_config import RunConfig
from dbp_cv.datasets.data_summary import DataSummary
from dbp_cv.datasets.dataset import Dataset
from dbp_cv.datasets.splitting import splits_any_group
from dbp_cv.evaluation.competing_predictors import compare_competing_predictors
from dbp_cv.evaluation.detail_aggregation import (
    RepeatResult,
    SensitivityStatistics,
    aggregate_fold_details,
)
from dbp_cv.evaluation.effect_aggregation import average_fold_effects
from dbp_cv.evaluation.fold_plan import BOOTSTRAP_STREAM, FoldTask
from dbp_cv.evaluation.fold_result import CompletedFold, FoldDetails, list_member_diagnostics
from dbp_cv.evaluation.metrics import (
    compute_error_metrics,
    draw_bootstrap_weights,
    summarize_performance,
)
from dbp_cv.evaluation.out_of_fold import OutOfFoldPredictions, find_unscored_rows
from dbp_cv.evaluation.paired_comparison import compare_paired_errors, compare_with_baselines
from dbp_cv.evaluation.permutation_testing import summarize_permutation_test
from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.evaluation.score_records import (
    BaselineVerdicts,
    CompetingPredictor,
    CovariateAblation,
    FoldParafacSummary,
    LearningCurvePoint,
    MeanEffect,
    MetricEstimates,
    Performance,
    PermutationTest,
)
from dbp_cv.models.member_summaries import compute_weight_fractions
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import BoolArray, FloatArray


@dataclass(frozen=True)
class CrossValidationResult:
    """The aggregate of a run's folds."""

    data_summary: DataSummary
    unscored_rows: list[int]  # Row numbers; see `find_unscored_rows`.
    fold_count: int
    repeat_count: int
    replicates_split: bool
    performance: Performance
    per_draw_errors: MetricEstimates
    verdicts: BaselineVerdicts
    competing_predictors: list[CompetingPredictor]  # Best first.
    permutation_test: PermutationTest | None
    learning_curve: list[LearningCurvePoint] | None
    ablations: list[CovariateAblation]
    effects: list[MeanEffect]
    sensitivity: SensitivityStatistics
    weight_fractions: dict[str, dict[str, float]]  # See `compute_weight_fractions`.
    selected_feature_fractions: dict[str, float]  # Of the univariate baseline.
    parafac_summaries: list[FoldParafacSummary]
    extrapolates_linearly: bool  # In any fold.


def aggregate_fold_results(
    dataset: Dataset,
    config: RunConfig,
    folds: Sequence[CompletedFold],
    load_details: Callable[[FoldTask], FoldDetails],
    on_repeat: Callable[[RepeatResult], None],
) -> CrossValidationResult:
    """Aggregate `folds`, which are in the order of `build_fold_tasks`.

    To bound memory, the results' `details` are fetched with `load_details`, and each repeat's are
    passed to `on_repeat` and then released.
    """
    options = config.cross_validation
    scored_folds = [fold for fold in folds if fold.task.is_scored]
    unscored_mask = find_unscored_rows(dataset, scored_folds)
    repeats = [
        OutOfFoldPredictions(dataset, list(repeat_folds), unscored_mask)
        for _, repeat_folds in groupby(scored_folds, lambda fold: fold.task.repeat)
    ]
    details = aggregate_fold_details(repeats, load_details, on_repeat)

    table = pa.concat_tables(repeat.prediction_table for repeat in repeats)
    predictions = PredictionTable(pl.DataFrame(table))
    rng = np.random.default_rng([config.model.sampling.seed, BOOTSTRAP_STREAM])
    bootstrap_weights = draw_bootstrap_weights(predictions.group_indices, rng)
    fold_numbers = np.array([repeat.folds[0].task.fold_numbers for repeat in repeats])
    replicates_split = splits_any_group(fold_numbers, dataset.group_ids)

    baselines = _stack_repeats([repeat.merge_baseline_predictions() for repeat in repeats])
    verdicts = compare_with_baselines(predictions, baselines, bootstrap_weights, replicates_split)
    splits = [
        [(task.training_mask, task.held_out_mask) for task, _ in repeat.folds] for repeat in repeats
    ]
    verdicts, competing_predictors = compare_competing_predictors(
        dataset, splits, predictions, baselines, verdicts
    )
    learning_curve = None
    if options.learning_curve:
        learning_curve = _compute_learning_curve(
            dataset, folds, unscored_mask, predictions.response, bootstrap_weights
        )

    fold_scores = [fold.scores for fold in scored_folds]
    index_names = OPTICAL_INDEX_LABELS.keys() - dataset.samples.inputs.variables.keys()
    members = list_member_diagnostics(scored_folds)
    return CrossValidationResult(
        data_summary=dataset.build_summary(details.mean_exclusions),
        unscored_rows=dataset.row_numbers[unscored_mask].tolist(),
        fold_count=len(repeats[0].folds),
        repeat_count=len(repeats),
        replicates_split=replicates_split,
        performance=summarize_performance(predictions, bootstrap_weights, options.limit),
        per_draw_errors=details.per_draw_errors,
        verdicts=verdicts,
        competing_predictors=competing_predictors,
        permutation_test=summarize_permutation_test(
            predictions.errors[0], _compute_permutation_errors(folds)
        ),
        learning_curve=learning_curve,
        ablations=_compare_ablations(predictions, repeats),
        effects=average_fold_effects((scores.effects for scores in fold_scores), index_names),
        sensitivity=details.sensitivity,
        weight_fractions=compute_weight_fractions(member.summary for member in members),
        selected_feature_fractions=_compute_selected_feature_fractions(scored_folds),
        parafac_summaries=[
            summary for scores in fold_scores for summary in scores.parafac_summaries
        ],
        extrapolates_linearly=any(scores.extrapolates_linearly for scores in fold_scores),
    )


def _stack_repeats(repeats: Sequence[dict[str, FloatArray]]) -> dict[str, FloatArray]:
    """Stack each repeat's arrays, by name, into shape (repeat_count, sample_count)."""
    return {name: np.array([arrays[name] for arrays in repeats], float) for name in repeats[0]}


def _compute_permutation_errors(folds: Sequence[CompletedFold]) -> list[float]:
    """Return each permutation's mean absolute error, over the rows that have a prediction."""
    mean_abs_errors = []
    for permutation, permutation_folds in groupby(folds, lambda fold: fold.task.permutation):
        if permutation:
            errors = [np.asarray(fold.result.held_out_errors) for fold in permutation_folds]
            mean_abs_errors.append(float(np.nanmean(np.abs(np.concatenate(errors)))))
    return mean_abs_errors


def _compute_selected_feature_fractions(folds: Sequence[CompletedFold]) -> dict[str, float]:
    """Return the fraction of `folds` in which a baseline selected each feature, largest first."""
    counts = Counter(
        baseline.selected_feature
        for fold in folds
        for baseline in fold.result.baselines.values()
        if baseline.selected_feature is not None
    )
    return {feature: count / len(folds) for feature, count in counts.most_common()}


def _compare_ablations(
    predictions: PredictionTable, repeats: Sequence[OutOfFoldPredictions]
) -> list[CovariateAblation]:
    """Compare the model with itself when each covariate is replaced by its training average."""
    ablations = []
    ablated = _stack_repeats([repeat.merge_ablation_predictions() for repeat in repeats])
    for covariate, predicted in ablated.items():
        errors = predictions.response.compute_errors(predicted)
        comparison = compare_paired_errors(
            predictions.errors, errors, predictions.group_indices, predictions.fold_count
        )
        mean_abs_error = np.abs(errors).mean()
        ablations.append(
            CovariateAblation(**dict(comparison), column=covariate, mean_abs_error=mean_abs_error)
        )
    return ablations


def _compute_learning_curve(
    dataset: Dataset,
    folds: Sequence[CompletedFold],
    unscored_mask: BoolArray,
    response: Response,
    bootstrap_weights: FloatArray,
) -> list[LearningCurvePoint]:
    """Return the first repeat's errors by training set size, for the scored rows' `response`.

    A size at which some fold could not be fitted, or could not predict a row, is omitted.
    """
    first_repeat = [fold for fold in folds if fold.task.repeat == 1 and not fold.task.permutation]
    points = []
    for percent in sorted({fold.task.training_percent for fold in first_repeat}):
        size_folds = [fold for fold in first_repeat if fold.task.training_percent == percent]
        if any(fold.result.predicted is None for fold in size_folds):
            continue
        out_of_fold = OutOfFoldPredictions(dataset, size_folds, unscored_mask)
        model_predictions = out_of_fold.merge_model_predictions()
        if not np.isfinite(model_predictions).all():
            continue
        predictors = {"model": model_predictions} | out_of_fold.merge_baseline_predictions()
        mean_abs_errors = {}
        for name, predicted in _stack_repeats([predictors]).items():
            metrics = compute_error_metrics(predicted, response, bootstrap_weights, {})
            mean_abs_errors[name] = metrics["mean_abs_error"]
        mean_row_count = sum(fold.result.training_row_count for fold in size_folds) / len(
            size_folds
        )
        points.append(
            LearningCurvePoint(training_samples=mean_row_count, mean_abs_errors=mean_abs_errors)
        )
    return points
