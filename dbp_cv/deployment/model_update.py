"""The steps of an update: list the candidate models, select one, and record the decision."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dbp_cv.datasets.dataset import MAX_DATASET_ROWS
from dbp_cv.deployment.update_rows import UpdateRows, check_result_count, select_update_rows
from dbp_cv.deployment.update_screening import is_majority_outside_domain
from dbp_cv.deployment.validation_set import ValidationSet
from dbp_cv.models import updating
from dbp_cv.models.applicability_domain import ApplicabilityDomain
from dbp_cv.models.calibration_fitting import ModelSelection
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.outliers import GROSS_FACTOR
from dbp_cv.models.training_history import (
    TrainingHistory,
    extend_history,
    summarize_out_of_fold_errors,
)
from dbp_cv.models.updating import UpdateCandidate
from dbp_cv.spectra.samples import Response
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.storage.summary_records import InputIdentity, UpdateRecord, get_utc_timestamp
from dbp_cv.utils.arrays import BoolArray, FloatArray

# Of the SDs of the new and the training results. Results that vary less, such as repeats of one
# standard, show only a bias: they would favour any model that ignores the spectrum.
MIN_SPREAD_RATIO = 0.4


@dataclass(frozen=True)
class UpdatePlan:
    """The candidate models of an update, and the rows on which they are compared."""

    parent: SavedModel
    validation_set: ValidationSet
    rows: UpdateRows
    predicted: FloatArray  # By `parent`, of each row of `validation_set`.
    distances: FloatArray  # Of the current rows, from the parent's applicability domain.
    refit_mask: BoolArray  # The rows of `validation_set` that a refit trains on.
    history: TrainingHistory  # The parent's, followed by the new rows.
    candidates: dict[str, UpdateCandidate]  # By method.
    rejected_slope: float | None
    refit_obstacle: str | None  # Why a refit cannot be a candidate.

    def add_refit_candidate(self, selection: ModelSelection) -> Self:
        """Return a plan with the refit on `history.training_samples` that `selection` describes.

        Only its out-of-fold predictions and residual model are compared, so it needs no sampling.
        """
        assert selection.out_of_fold_predictions is not None
        predicted = self.predicted.copy()  # A row with missing values keeps the parent's.
        predicted[self.refit_mask] = selection.out_of_fold_predictions[-self.refit_mask.sum() :]
        parent_model = self.parent.model
        residual_model = selection.residual_model or parent_model.get_residual_model()
        refit = UpdateCandidate(
            replace(parent_model, residual_model=residual_model), predicted[self.rows.current_mask]
        )
        return replace(self, candidates=self.candidates | {"refit": refit})

    def select_method(self) -> str:
        """Return the key of the best of `candidates`."""
        rows = self.rows
        return updating.select_method(
            self.candidates, rows.current_samples, self.distances, rows.start_index
        )


def plan_update(parent: SavedModel, validation_set: ValidationSet) -> UpdatePlan:
    """Return the plan with every candidate but the refit."""
    check_result_count(validation_set.samples, validation_set.skipped)
    uncorrected = parent.model.predict_uncorrected(validation_set.samples.inputs)
    predicted = parent.model.combine_predictions(uncorrected)[0]
    rows = select_update_rows(parent, validation_set, predicted)
    current = rows.current_samples

    # Rows from between two change points represent neither the old conditions nor the new.
    representative_mask = rows.unchanged_mask | rows.current_mask
    refit_mask = representative_mask & ~np.isnan(rows.samples.inputs.spectra).any(axis=1)
    # A gross error is not stored, so that its row counts as new once it is corrected.
    stored_mask = ~rows.gross_mask
    history = extend_history(
        parent.history,
        rows.samples.select_rows(stored_mask),
        [validation_set.labels[index] for index in np.flatnonzero(stored_mask)],
        refit_mask[stored_mask],
    )

    with_slope = _has_enough_spread(parent, current.response)
    candidates = updating.fit_corrections(
        parent.model, uncorrected[:, rows.current_mask], current, with_slope
    )
    rejected_slope = _reject_gross_slope(candidates)
    # A refit also trains on the rows before the change, which add to the spread.
    refit_response = rows.samples.response.select_rows(representative_mask)
    is_varied = bool(np.ptp(current.response.values)) and _has_enough_spread(parent, refit_response)
    return UpdatePlan(
        parent,
        validation_set,
        rows,
        predicted,
        parent.model.domain.measure_spectra(current.inputs.spectra)[0],
        refit_mask,
        history,
        candidates,
        rejected_slope,
        _find_refit_obstacle(parent, refit_mask, rows.current_mask, is_varied),
    )


def apply_update(
    plan: UpdatePlan, method: str, refitted: SavedModel | None, input_identity: InputIdentity
) -> SavedModel:
    """Return the updated model, with its domain, intervals, history and record of the update.

    `refitted` is the fit on `plan.history.training_samples` if `method` is "refit", else None.
    """
    current = plan.rows.current_samples
    candidate = plan.candidates[method]
    model = refitted.model if refitted else candidate.model
    model = replace(model, domain=_update_domain(plan, method, model.domain))
    model = updating.widen_intervals(method, UpdateCandidate(model, candidate.predicted), current)

    record = _build_update_record(plan, method, model, input_identity)
    changes: dict[str, Any] = {"updates": (*plan.parent.summary.updates, record)}
    if method != "none":
        scores = summarize_out_of_fold_errors(candidate.predicted, current.response)
        changes["cross_validation"] = scores
    # Rows that did not change the model can still test it, and count towards a later update.
    history = plan.history if method != "none" or plan.rows.has_alarm else plan.parent.history
    base = refitted or plan.parent
    summary = base.summary.model_copy(update=changes)
    return replace(base, model=model, summary=summary, history=history)


def _update_domain(
    plan: UpdatePlan, method: str, domain: ApplicabilityDomain
) -> ApplicabilityDomain:
    """Return the applicability domain that includes the current rows."""
    current = plan.rows.current_samples
    if method == "refit":
        training = plan.history.training_samples
        _, distances = ApplicabilityDomain.fit(training.inputs.spectra, training.group_ids)
        new_distances = distances[-plan.refit_mask.sum() :]  # The new rows come last.
        current_distances = new_distances[plan.rows.current_mask[plan.refit_mask]]
        return domain.widen_limits(current_distances, current.group_ids)
    if method != "none" or is_majority_outside_domain(plan.distances):
        return domain.shift_to_spectra(current.inputs.spectra, current.group_ids)
    return domain


def _build_update_record(
    plan: UpdatePlan, method: str, model: CalibrationModel, input_identity: InputIdentity
) -> UpdateRecord:
    validation_set = plan.validation_set
    response = plan.rows.current_samples.response
    predicted = plan.candidates[method].predicted
    error_scales = updating.compute_error_scales(model, predicted)
    parent_error_scales = updating.compute_error_scales(plan.parent.model, predicted)
    order_column = validation_set.order_column
    start_time = validation_set.time_labels[plan.rows.start_index]
    return UpdateRecord(
        parent=plan.parent.id,
        input=input_identity,
        created=get_utc_timestamp(),
        method="slope" if method == "gain" else method,
        mean_abs_errors={
            name: np.abs(response.compute_errors(candidate.predicted)).mean()
            for name, candidate in plan.candidates.items()
        },
        not_refitted=plan.refit_obstacle,
        rejected_slope=plan.rejected_slope,
        rows=validation_set.row_numbers[plan.rows.current_mask].tolist(),
        skipped=plan.rows.skipped,
        offset=model.correction.offset,
        slope=model.correction.slope,
        interval_factor=float(error_scales.mean() / parent_error_scales.mean()),
        since=(order_column, start_time)
        if order_column and start_time and method != "none"
        else None,
    )


def _has_enough_spread(parent: SavedModel, response: Response) -> bool:
    training_sd = parent.response.imputed_values.std()
    return bool(response.imputed_values.std() >= MIN_SPREAD_RATIO * training_sd)


def _reject_gross_slope(candidates: dict[str, UpdateCandidate]) -> float | None:
    """Remove from `candidates` any slope that is over `GROSS_FACTOR` from 1, and return it."""
    rejected_slope = None
    for method in ("gain", "slope"):
        slope = candidates[method].model.correction.slope if method in candidates else 1
        if not 1 / GROSS_FACTOR < slope < GROSS_FACTOR:
            del candidates[method]
            rejected_slope = slope
    return rejected_slope


def _find_refit_obstacle(
    parent: SavedModel, refit_mask: BoolArray, current_mask: BoolArray, is_varied: bool
) -> str | None:
    """Return why a refit cannot be tried, or None if it can."""
    if not (parent.history and parent.history.is_complete):
        return "the model's first file was of an older format, which lacks the training spectra"
    if parent.history.usable_mask.sum() + refit_mask.sum() > MAX_DATASET_ROWS:
        return f"old and new rows together are over the limit of {MAX_DATASET_ROWS:,}"
    if not is_varied:
        return "the new results vary too little to test one, or a slope"
    return None if refit_mask[current_mask].any() else "every new spectrum has gaps"
