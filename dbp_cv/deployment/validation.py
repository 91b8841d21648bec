"""Scoring of a saved model on a validation set, and the decision whether it still holds."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from dbp_cv.deployment.validation_set import ValidationSet
from dbp_cv.evaluation.drift import MIN_RESULT_COUNT, Episode, Monitoring, Residuals
from dbp_cv.evaluation.drift_causes import STATUS_BY_CAUSE, Status
from dbp_cv.evaluation.fold_plan import BOOTSTRAP_STREAM
from dbp_cv.evaluation.metrics import (
    compute_interval_coverage,
    compute_nir_metrics,
    draw_bootstrap_weights,
    summarize_performance,
)
from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.evaluation.score_records import MetricEstimates, Performance
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.storage.summary_records import (
    ChangeEpisode,
    InputIdentity,
    ValidationSummary,
    get_utc_timestamp,
)
from dbp_cv.utils.arrays import IntArray

NOMINAL_COVERAGE = 0.95  # Of the prediction intervals that `coverage_95` counts.


@dataclass(frozen=True)
class DriftTests:
    """The sequential tests of a validation set."""

    errors: Monitoring  # Of the usable rows.
    spectra: Monitoring  # Of every row of the timeline.
    group_residuals: Residuals  # Averaged over each group of replicates.


def run_drift_tests(validation_set: ValidationSet) -> DriftTests:
    """Test the prediction errors, and the rate of unusable spectra, for a change."""
    return DriftTests(
        validation_set.monitor_errors(),
        validation_set.timeline.monitor_spectra(),
        validation_set.residuals.average_groups(validation_set.samples.group_ids),
    )


def summarize_validation(
    saved: SavedModel,
    validation_set: ValidationSet,
    tests: DriftTests,
    predictions: pl.DataFrame,
    limit: float | None,
    input_identity: InputIdentity,
) -> ValidationSummary:
    """Return the scores, the episodes of drift and the status.

    `predictions` has the columns of predictions.parquet for the rows of `validation_set`.
    """
    timeline = validation_set.timeline
    performance = _score_predictions(saved, predictions, limit)

    usable_indices = np.flatnonzero(timeline.usable_mask)
    all_indices = np.arange(len(timeline.row_numbers))
    episodes = [
        _summarize_episode(validation_set, episode, indices)
        for test, indices in ((tests.errors, usable_indices), (tests.spectra, all_indices))
        for episode in test.episodes
    ]
    index_by_row = {row: index for index, row in enumerate(timeline.row_numbers.tolist())}
    episodes.sort(key=lambda episode: index_by_row[episode.row])
    ongoing = [episode for episode in episodes if episode.last_row is None]
    deciding_episode = (ongoing or episodes)[-1] if episodes else None

    recent_scores = {} if ongoing else performance.scores
    if episodes and not ongoing:
        last_index = max(index_by_row[episode.last_row] for episode in episodes)
        recent_predictions = predictions.filter(usable_indices > last_index)
        recent_scores = _score_predictions(saved, recent_predictions, None).scores
    contradictions = _find_contradictions(saved, recent_scores)
    has_evidence = any(test.log_evidence[-1:].sum() > 0 for test in (tests.errors, tests.spectra))
    suspects_change = has_evidence and timeline.is_ordered and not ongoing

    group_count = tests.group_residuals.count_informative()
    status: Status = "holds"
    if deciding_episode and deciding_episode.cause:
        status = STATUS_BY_CAUSE[deciding_episode.cause]
    elif group_count < MIN_RESULT_COUNT:
        status = "too_few"
    elif contradictions or suspects_change:
        status = "doubtful"

    log_evidence = np.r_[tests.errors.log_evidence, tests.spectra.log_evidence]
    gross_mask = validation_set.residuals.find_gross_errors()
    predicted = validation_set.predictions.columns["predicted"]
    inlier_errors = validation_set.samples.response.compute_errors(predicted)[~gross_mask]
    inlier_rmsep = np.sqrt(np.mean(inlier_errors**2)) if len(inlier_errors) else None
    return ValidationSummary(
        **dict(performance),
        status=status,
        change=deciding_episode,
        episodes=tuple(episodes),
        contradictions=contradictions,
        gross_error_rows=tuple(validation_set.row_numbers[gross_mask].tolist()),
        rmsep_without_gross_errors=inlier_rmsep,
        suspected_change=suspects_change,
        evidence=float(np.exp(log_evidence).max(initial=0)),
        units=group_count,
        skipped=validation_set.skipped,
        model=saved.id,
        cross_validation=saved.summary.cross_validation,
        response=saved.summary.response,
        unit=saved.summary.unit,
        order=validation_set.order_column,
        input=input_identity,
        created=get_utc_timestamp(),
    )


def _score_predictions(
    saved: SavedModel, predictions: pl.DataFrame, limit: float | None
) -> Performance:
    """Return the scores of a run, and RMSEP, SEP and slope, with bootstrap intervals."""
    if predictions.is_empty():
        return Performance(
            scores={},
            exceedance=None,
            held_out=0,
            worst=[],
            out_of_domain_rows=[],
            over_range_rows=[],
        )
    table = PredictionTable(predictions.with_columns(repeat=1).sort("row"))
    rng = np.random.default_rng([saved.summary.options.seed, BOOTSTRAP_STREAM])
    weights = draw_bootstrap_weights(table.group_indices, rng)
    performance = summarize_performance(table, weights, limit)
    nir_scores = compute_nir_metrics(table.get_matrix("predicted")[0], table.response, weights)
    return performance.model_copy(update={"scores": performance.scores | nir_scores})


def _find_contradictions(saved: SavedModel, scores: MetricEstimates) -> MetricEstimates:
    """Return the scores whose whole 95% interval is worse than the model claims."""
    contradictions = {}
    claimed = saved.summary.cross_validation
    if scores and claimed and scores["rmsep"].lower > claimed["rmse"]:
        contradictions["rmsep"] = scores["rmsep"]
    if scores and scores["coverage_95"].upper < NOMINAL_COVERAGE:
        contradictions["coverage_95"] = scores["coverage_95"]
    return contradictions


def _summarize_episode(
    validation_set: ValidationSet, episode: Episode, timeline_indices: IntArray
) -> ChangeEpisode:
    """Return the rows, times and errors of `episode`, whose indices are into `timeline_indices`."""
    timeline = validation_set.timeline
    first_index = timeline_indices[episode.start]
    alarm_index = timeline_indices[episode.alarm]
    last_index = None if episode.stop is None else timeline_indices[episode.stop - 1]
    timeline_mask = np.zeros(len(timeline.row_numbers), bool)
    timeline_mask[first_index : None if last_index is None else last_index + 1] = True

    sample_mask = timeline_mask[timeline.usable_mask]
    response = validation_set.samples.response.select_rows(sample_mask)
    columns = validation_set.predictions.columns
    predicted = columns["predicted"][sample_mask]
    bias = rmse = slope = np.nan
    if sample_mask.any():
        scores = compute_nir_metrics(predicted, response, np.ones((1, len(predicted))))
        bias = response.compute_errors(predicted).mean()
        rmse = scores["rmsep"].estimate
        slope = scores["slope"].estimate
    coverage = compute_interval_coverage(
        columns["lower"][sample_mask], columns["upper"][sample_mask], response
    )
    return ChangeEpisode(
        cause=episode.cause,
        row=timeline.row_numbers[first_index],
        when=timeline.time_labels[first_index],
        alarm_row=timeline.row_numbers[alarm_index],
        alarm_when=timeline.time_labels[alarm_index],
        last_row=None if last_index is None else timeline.row_numbers[last_index],
        last_when=None if last_index is None else timeline.time_labels[last_index],
        results=int((timeline_mask if episode.cause == "unusable_spectra" else sample_mask).sum()),
        bias=bias,
        rmse=rmse,
        slope=slope,
        misses=int((1 - coverage).sum()),
        unusable=Counter(timeline.faults[timeline_mask & ~timeline.usable_mask]),
    )
