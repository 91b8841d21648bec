"""Split rows into outer and inner cross-validation folds that keep each group whole.

`group_ids` are consecutive from 0. An outer assignment holds each row's fold number, from 1.
"""

import numpy as np

from dbp_cv.spectra.samples import MIN_TRAINING_ROWS
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, factorize_labels

_INITIAL_WINDOW_DIVISOR = 4  # The first forward fold trains on a quarter of the rows, at least.


def assign_random_folds(group_ids: IntArray, fold_count: int, rng: np.random.Generator) -> IntArray:
    """Assign each group to the smallest fold: the largest groups first, and ties at random."""
    group_sizes = np.bincount(group_ids)
    shuffled = rng.permutation(len(group_sizes))
    group_order = shuffled[np.argsort(-group_sizes[shuffled], kind="stable")]
    return _assign_in_batches(group_ids, group_order, fold_count, batch_size=1)


def assign_stratified_folds(
    group_ids: IntArray, y: FloatArray, fold_count: int, rng: np.random.Generator
) -> IntArray:
    """Give each fold one of every `fold_count` groups that are adjacent in their mean of `y`."""
    group_means = np.bincount(group_ids, y) / np.bincount(group_ids)
    ranked = np.lexsort((rng.random(len(group_means)), group_means))
    strata = np.arange(len(ranked)) // fold_count
    group_order = ranked[np.lexsort((rng.random(len(ranked)), strata))]
    return _assign_in_batches(group_ids, group_order, fold_count, batch_size=fold_count)


def _assign_in_batches(
    group_ids: IntArray, group_order: IntArray, fold_count: int, batch_size: int
) -> IntArray:
    """Assign each batch of `group_order` to distinct folds, the largest group to the smallest."""
    group_sizes = np.bincount(group_ids)
    group_folds = np.empty(len(group_sizes), np.int64)
    fold_sizes = np.zeros(fold_count, np.int64)
    for start in range(0, len(group_order), batch_size):
        batch = group_order[start : start + batch_size]
        batch = batch[np.argsort(-group_sizes[batch], kind="stable")]
        fold_indices = np.argsort(fold_sizes, kind="stable")[: len(batch)]
        group_folds[batch] = fold_indices + 1
        fold_sizes[fold_indices] += group_sizes[batch]
    return group_folds[group_ids]


def assign_forward_folds(group_ids: IntArray, time: FloatArray, fold_count: int) -> IntArray:
    """Assign consecutive periods to folds, dating each group by its earliest row.

    Fold 0 is only trained on, and has at least a quarter of the rows. Equal times share a fold,
    so there may be fewer than `fold_count` other folds.
    """
    group_times = np.full(group_ids.max() + 1, np.inf)
    np.minimum.at(group_times, group_ids, time)
    distinct_times, time_indices = np.unique(group_times[group_ids], return_inverse=True)
    earlier_row_counts = np.searchsorted(np.sort(time), distinct_times)
    initial_row_count = max(
        MIN_TRAINING_ROWS, len(group_ids) // min(fold_count + 1, _INITIAL_WINDOW_DIVISOR)
    )
    first_test_index = min(
        int(np.searchsorted(earlier_row_counts, initial_row_count)), len(distinct_times) - 1
    )
    periods = np.array_split(np.arange(first_test_index, len(distinct_times)), fold_count)
    folds_by_time = np.zeros(len(distinct_times), np.int64)
    for fold, period in enumerate(periods, start=1):
        folds_by_time[period] = fold
    return folds_by_time[time_indices]


def build_training_mask(folds: IntArray, fold: int, time: FloatArray | None) -> BoolArray:
    """Return the rows outside `fold` or, given `time`, those earlier than all of its rows."""
    if time is None:
        return folds != fold
    return time < time[folds == fold].min()


def splits_any_group(folds: IntArray | FloatArray, group_ids: IntArray) -> bool:
    """Return whether `folds`, of shape (repeat_count, row_count), puts a group in two folds."""
    group_count = group_ids.max() + 1
    return any(len(set(zip(group_ids, repeat, strict=True))) > group_count for repeat in folds)


def split_inner_folds(group_ids: IntArray, max_fold_count: int | None = None) -> list[IntArray]:
    """Return the test indices of each inner fold, as `split_by_group` does.

    A group is split into single rows if under `MIN_TRAINING_ROWS` others remain to predict it.
    """
    row_count = len(group_ids)
    is_too_large = (row_count - np.bincount(group_ids) < MIN_TRAINING_ROWS)[group_ids]
    if is_too_large.any():
        group_ids = factorize_labels(np.where(is_too_large, -1 - np.arange(row_count), group_ids))
    return split_by_group(group_ids, max_fold_count)


def split_by_group(group_ids: IntArray, max_fold_count: int | None = None) -> list[IntArray]:
    """Return the row indices of each group, or of groups interleaved into `max_fold_count`."""
    fold_indices = group_ids % max_fold_count if max_fold_count else group_ids
    return [np.flatnonzero(fold_indices == index) for index in range(fold_indices.max() + 1)]


def stack_folds_by_size(folds: list[IntArray]) -> list[IntArray]:
    """Return for each distinct fold size, ascending, a matrix with a row of indices per fold."""
    sizes = sorted(set(map(len, folds)))
    return [np.array([fold for fold in folds if len(fold) == size]) for size in sizes]


def build_complement_masks(folds: list[IntArray], row_count: int) -> BoolArray:
    """Return the training masks of the test indices `folds`, of shape (fold_count, row_count)."""
    return np.array([~np.isin(np.arange(row_count), fold) for fold in folds])
