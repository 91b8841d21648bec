"""Selection of the rows that decide an update: those since the last change, less gross errors."""

from dataclasses import dataclass, replace

import numpy as np

from dbp_cv.datasets.data_summary import ExcludedRow
from dbp_cv.deployment.update_screening import check_response_unit, find_gross_rows
from dbp_cv.deployment.validation_set import ValidationSet
from dbp_cv.errors import InputError
from dbp_cv.evaluation.drift import Episode
from dbp_cv.models.training_history import MAX_REPLICATE_COUNT
from dbp_cv.spectra.samples import Samples
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.arrays import BoolArray, FloatArray, factorize_labels, find_nearest_rows
from dbp_cv.utils.formatting import format_list

MIN_GROUP_COUNT = 3  # An out-of-fold correction needs two other results.
CHANGE_POINT_ALPHA = 0.05  # The conventional level of a test.


@dataclass(frozen=True)
class UpdateRows:
    """The role of each row of a validation set in an update."""

    samples: Samples  # With the replicates of one lab result as one group.
    current_mask: BoolArray  # The rows since the last change point, without gross errors.
    unchanged_mask: BoolArray  # The same, before the first change point. A refit may use them.
    gross_mask: BoolArray
    start_index: int  # Of the last change point, or 0.
    has_alarm: bool  # Whether `validate` raises one on these rows.
    skipped: list[ExcludedRow]

    @property
    def current_samples(self) -> Samples:
        return self.samples.select_rows(self.current_mask)


def select_update_rows(
    saved: SavedModel, validation_set: ValidationSet, predicted: FloatArray
) -> UpdateRows:
    """Assign the roles. `predicted` has the saved model's prediction of each row."""
    samples = _merge_replicates(saved, validation_set.samples)
    indices = np.arange(len(samples))
    episodes = validation_set.monitor_errors().episodes
    first_change, last_change = _find_change_indices(validation_set, episodes, predicted)
    current_mask = indices >= last_change
    unchanged_mask = indices < first_change
    check_response_unit(saved, samples.select_rows(current_mask), predicted[current_mask])

    gross_mask = np.zeros(len(samples), bool)
    for period_mask in (unchanged_mask, current_mask):
        if period_mask.any():
            period = samples.select_rows(period_mask)
            gross_mask[period_mask] = find_gross_rows(saved, period, predicted[period_mask])
    current_mask &= ~gross_mask
    unchanged_mask &= ~gross_mask
    skipped = validation_set.skipped + [
        ExcludedRow(
            row=validation_set.row_numbers[index],
            reason="a likely typo" if gross_mask[index] else "before the change",
        )
        for index in indices[~current_mask]
    ]
    check_result_count(samples.select_rows(current_mask), skipped)
    skipped.sort(key=lambda entry: entry.row)
    return UpdateRows(
        samples, current_mask, unchanged_mask, gross_mask, last_change, bool(episodes), skipped
    )


def check_result_count(samples: Samples, skipped: list[ExcludedRow]) -> None:
    """Raise InputError if `samples` has under `MIN_GROUP_COUNT` groups with a measured result."""
    group_count = len(np.unique(samples.group_ids[~samples.response.censored]))
    if group_count < MIN_GROUP_COUNT:
        reasons = format_list(dict.fromkeys(entry.reason for entry in skipped))
        raise InputError(
            f"an update needs {MIN_GROUP_COUNT} independent new results that are not non-detects, "
            f"and there are {group_count}{reasons and f'. Rows were skipped as: {reasons}'}"
        )


def find_change_point(errors: FloatArray) -> int:
    """Return the index at which `errors` move to another level, or 0 if they do not.

    This is the maximally selected Mann-Whitney test, with Bonferroni's correction.
    """
    from scipy.stats import mannwhitneyu, rankdata

    row_count = len(errors)
    splits = np.arange(MIN_GROUP_COUNT, row_count - MIN_GROUP_COUNT + 1)
    if not len(splits) or not np.ptp(errors):
        return 0
    rank_sums = np.cumsum(rankdata(errors) - (row_count + 1) / 2)[splits - 1]
    split = int(splits[np.argmax(rank_sums**2 / (splits * (row_count - splits)))])
    p_value = mannwhitneyu(errors[:split], errors[split:]).pvalue
    return split if p_value * len(splits) < CHANGE_POINT_ALPHA else 0


def _merge_replicates(saved: SavedModel, samples: Samples) -> Samples:
    """Group each row with its nearest spectrum, if that is a new row with the same result.

    A result on over `MAX_REPLICATE_COUNT` rows is a standard's, whose every scan shows the bias.
    """
    results = samples.response.values
    training_spectra = [saved.history.samples.inputs.spectra] if saved.history else []
    spectra = np.nan_to_num(np.vstack([samples.inputs.spectra, *training_spectra]), copy=False)
    nearest, _ = find_nearest_rows(spectra[: len(samples)], spectra, skip_diagonal=True)
    nearest = np.where(nearest < len(samples), nearest, np.arange(len(samples)))
    _, result_ids, result_counts = np.unique(results, return_inverse=True, return_counts=True)
    is_linked = (results[nearest] == results) & (result_counts[result_ids] <= MAX_REPLICATE_COUNT)
    group_ids = samples.group_ids.copy()
    for index in np.flatnonzero(is_linked & ~samples.response.censored):
        group_ids[group_ids == group_ids[index]] = group_ids[nearest[index]]
    return replace(samples, group_ids=factorize_labels(group_ids))


def _find_change_indices(
    validation_set: ValidationSet, episodes: list[Episode], predicted: FloatArray
) -> tuple[int, int]:
    """Return the indices of the rows at which the model's errors first and last changed.

    Each side of a change point needs `MIN_GROUP_COUNT` results. Fewer are outliers.
    """

    def has_enough_groups(rows: slice) -> bool:
        return len(np.unique(validation_set.samples.group_ids[rows])) >= MIN_GROUP_COUNT

    boundaries = []
    for episode in episodes:
        if episode.cause != "gross_errors":
            boundaries += [episode.start, *filter(None, [episode.stop])]
    boundaries = [index for index in boundaries if has_enough_groups(slice(index, None))]
    if not boundaries or not validation_set.timeline.is_ordered:
        return 0, 0
    boundaries = [index if has_enough_groups(slice(index)) else 0 for index in boundaries]
    errors = validation_set.samples.response.compute_errors(predicted)
    last_change = boundaries[-1]
    while split := find_change_point(errors[last_change:]):
        last_change += split
    return boundaries[0], last_change
