"""Selection of the new lab results on which a saved model is validated or updated."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbp_cv.config.deployment_options import ValidateOptions
from dbp_cv.datasets.data_summary import ExcludedRow
from dbp_cv.datasets.replicates import build_group_ids
from dbp_cv.deployment import scan_faults
from dbp_cv.evaluation import drift
from dbp_cv.evaluation.metrics import score_pointwise
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.prediction_flags import FlagCause, PredictionFlag, PredictionFlags
from dbp_cv.spectra.samples import Inputs, Response, Samples
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, factorize_labels, merge_groups

_BATCH_SIZE = 250  # Rows whose predictive draws are in memory at once.


@dataclass(frozen=True)
class LabResults:
    """The rows of a table that have a lab result, in the table's order."""

    inputs: Inputs
    response: Response
    row_numbers: IntArray  # From 1.
    labels: NDArray[np.object_]  # Each row's sample id, or None.
    group_labels: NDArray[np.object_]
    order_column: str | None
    time_labels: NDArray[np.object_]  # The text of `order_column`.
    times: FloatArray | None  # The parsed `time_labels`.
    skipped: list[ExcludedRow]  # The table's other rows.


@dataclass(frozen=True)
class RowPredictions:
    """A model's predictions of some rows."""

    columns: dict[str, NDArray[Any]]  # By their names in predictions.parquet.
    flags: PredictionFlags
    residuals: FloatArray  # See `drift.compute_residuals`.

    def select_rows(self, indices: IntArray) -> RowPredictions:
        return RowPredictions(
            {name: values[indices] for name, values in self.columns.items()},
            {flag: mask[indices] for flag, mask in self.flags.items()},
            self.residuals[indices],
        )


@dataclass(frozen=True)
class Timeline:
    """Every new row with a lab result, in order of time, whether or not its spectrum is usable."""

    row_numbers: IntArray
    time_labels: list[str | None]
    group_ids: IntArray
    faults: NDArray[np.object_]  # Why the spectrum is unusable, or "".
    is_ordered: bool  # False if the rows have no times and are sorted by result.

    @property
    def usable_mask(self) -> BoolArray:
        return self.faults == ""

    def monitor_spectra(self) -> drift.Monitoring:
        """Return the episodes of unusable spectra, as indices into `row_numbers`."""
        return drift.monitor_spectra(~self.usable_mask, self.group_ids, self.is_ordered)


@dataclass(frozen=True)
class ValidationSet:
    """The rows that can test a model, in order of time, and why each other row cannot."""

    samples: Samples
    row_numbers: IntArray
    labels: list[str | None]
    order_column: str | None
    time_labels: list[str | None]
    predictions: RowPredictions
    residuals: drift.Residuals
    timeline: Timeline  # Its usable rows are `samples`.
    skipped: list[ExcludedRow]

    def monitor_errors(self) -> drift.Monitoring:
        """Return the episodes of bias, slope, spread and gross errors, as indices of `samples`."""
        group_ids = self.samples.group_ids
        return drift.monitor_errors(self.residuals, group_ids, self.timeline.is_ordered)


def build_validation_set(
    saved: SavedModel,
    results: LabResults,
    accept_rescans: bool = False,
    scoring: ValidateOptions | None = None,
) -> ValidationSet:
    """Predict `results`, and keep the rows that are new to the model and have a usable spectrum.

    With `accept_rescans`, a new scan of a training sample is kept, as a transfer standard.
    With `scoring`, the predictions include the posterior's intervals and each row's scores.
    """
    inputs = results.inputs
    response = results.response
    scan_ids = build_group_ids(inputs.spectra, [None] * len(inputs))
    scans = Samples(inputs, response, scan_ids)
    predictions = _predict_rows(saved.model, scans, scoring)

    empty_mask = predictions.flags[PredictionFlag(FlagCause.EMPTY_SPECTRUM)]
    empty_mask = empty_mask | scan_faults.find_dark_scans(saved, scans)
    scan_times = results.times
    if scan_times is None:
        scan_times = scan_faults.infer_scan_times(scan_ids, response.values, empty_mask)
    frozen_mask = scan_faults.find_frozen_scans(scan_ids, scan_times)
    faults = np.select(
        [np.isnan(predictions.columns["predicted"]), empty_mask, frozen_mask],
        ["no prediction", "an empty or negated spectrum", "a frozen spectrum"],
        "",
    ).astype(object)

    seen_reasons = _find_seen_rows(saved, results, scans, frozen_mask, accept_rescans)
    skip_reasons = np.where(seen_reasons == "", faults, seen_reasons)
    skipped = results.skipped + [
        ExcludedRow(row=row_number, reason=reason)
        for row_number, reason in zip(results.row_numbers, skip_reasons, strict=True)
        if reason
    ]

    group_ids = _group_replicates(results, zip(scan_ids, scan_times, strict=True))
    new_indices = np.flatnonzero(seen_reasons == "")
    if results.times is not None:
        new_indices = new_indices[np.argsort(results.times[new_indices], kind="stable")]
    steps = np.diff(response.values[new_indices])
    timeline = Timeline(
        results.row_numbers[new_indices],
        results.time_labels[new_indices].tolist(),
        factorize_labels(group_ids[new_indices]),
        faults[new_indices],
        is_ordered=results.times is not None or bool((steps > 0).any() and (steps < 0).any()),
    )

    usable_indices = new_indices[timeline.usable_mask]
    predictions = predictions.select_rows(usable_indices)
    return ValidationSet(
        Samples(inputs, response, group_ids).select_rows(usable_indices),
        results.row_numbers[usable_indices],
        results.labels[usable_indices].tolist(),
        results.order_column,
        results.time_labels[usable_indices].tolist(),
        predictions,
        _build_residuals(saved, predictions, response.censored[usable_indices]),
        timeline,
        sorted(skipped, key=lambda entry: entry.row),
    )


def _predict_rows(
    model: CalibrationModel, samples: Samples, scoring: ValidateOptions | None
) -> RowPredictions:
    """Predict `samples` in batches of `_BATCH_SIZE`."""
    rng = np.random.default_rng(0)
    limit = scoring.limit if scoring else None
    batches = []
    for indices in np.split(np.arange(len(samples)), range(_BATCH_SIZE, len(samples), _BATCH_SIZE)):
        batch = samples.select_rows(indices)
        prediction = model.predict_distribution(batch.inputs, limit, with_draws=bool(scoring))
        columns = prediction.columns
        if scoring:
            with np.errstate(invalid="ignore"):  # A row may have no prediction.
                columns = score_pointwise(prediction, batch.response, rng)[0]
        residuals = drift.compute_residuals(model, prediction, batch.response)
        batches.append(RowPredictions(columns, prediction.flags, residuals))
    return RowPredictions(
        _concatenate_by_key([batch.columns for batch in batches]),
        _concatenate_by_key([batch.flags for batch in batches]),
        np.concatenate([batch.residuals for batch in batches]),
    )


def _concatenate_by_key[Key](parts: list[dict[Key, NDArray[Any]]]) -> dict[Key, NDArray[Any]]:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _find_seen_rows(
    saved: SavedModel,
    results: LabResults,
    scans: Samples,
    frozen_mask: BoolArray,
    accept_rescans: bool,
) -> NDArray[np.object_]:
    """Return for each row why it is not new to the model, or "" if it is new."""
    reasons = np.full(len(scans), "", object)
    times = results.times
    for update in saved.summary.updates:
        if update.since and update.since[0] == results.order_column and times is not None:
            # Matched as text, since 03/02 may be parsed another way once the table has grown.
            update_time = times[results.time_labels == update.since[1]].max(initial=-np.inf)
            reasons[times < update_time] = "before the update"
    if len(scans):
        is_training = saved.find_training_spectra(scans.inputs)
        if saved.history and not accept_rescans:
            is_training |= saved.history.find_known_results(scans.response, results.labels.tolist())
        is_ambiguous = is_training & frozen_mask
        ambiguous_scans = scans.select_rows(is_ambiguous)
        is_training[is_ambiguous] = scan_faults.has_training_result(saved, ambiguous_scans)
        reasons[is_training] = "training sample"
    return reasons


def _group_replicates(results: LabResults, scan_keys: Iterable[object]) -> IntArray:
    """Return group ids that join the rows with one of `scan_keys`.

    Rows at one time are also joined if they share a group label, or a sample id and a result.
    """
    group_ids = factorize_labels(scan_keys)
    times = np.zeros(len(group_ids)) if results.times is None else results.times
    sample_keys = [
        (label, value) if label else None
        for label, value in zip(results.labels, results.response.values, strict=True)
    ]
    for keys in (results.group_labels, sample_keys):
        timed_keys = (
            index if key is None else (key, times[index]) for index, key in enumerate(keys)
        )
        group_ids = merge_groups(group_ids, factorize_labels(timed_keys))
    return group_ids


def _build_residuals(
    saved: SavedModel, predictions: RowPredictions, censored: BoolArray
) -> drift.Residuals:
    """Return the residuals with the sample size and degrees of freedom that the test needs."""
    training_values = saved.response.imputed_values
    training_count = len(training_values)
    if saved.history:
        training_count = len(np.unique(saved.history.samples.group_ids))
    if scores := saved.summary.cross_validation:  # After an update, those of the new results.
        training_count = min(training_count, int(scores["samples"]))
    residual_model = saved.model.residual_model
    df = residual_model.df if residual_model else training_count
    levels = (predictions.columns["predicted"] - training_values.mean()) / training_values.std()
    return drift.Residuals(predictions.residuals, censored, levels, df, training_count)
