"""Assign rows to cross-validation folds, and list the fits that a run needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbp_cv.config.cross_validation_options import CrossValidationOptions
from dbp_cv.datasets.dataset import Dataset
from dbp_cv.datasets.splitting import (
    assign_forward_folds,
    assign_random_folds,
    assign_stratified_folds,
    build_training_mask,
)
from dbp_cv.errors import InputError, logger
from dbp_cv.evaluation.fixed_folds import FoldAssignment, build_fixed_folds
from dbp_cv.evaluation.permutation_testing import permute_response_rows
from dbp_cv.spectra.samples import MIN_TRAINING_ROWS, Response
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, factorize_labels, merge_groups
from dbp_cv.utils.formatting import format_list

# The default of `--folds`.
DEFAULT_FOLD_COUNT = 10
# The training set sizes of the learning curve, besides 100%.
LEARNING_CURVE_PERCENTS = (25, 50, 75)
# A size at which some fold has fewer training rows is omitted from the learning curve.
MIN_LEARNING_CURVE_ROWS = 8

# Each use of the seed has its own random stream, so that none disturbs another. The values enter
# the seeds, so changing one changes results.
FOLD_STREAM = 0
PERMUTATION_STREAM = 1
FIT_STREAM = 2
MEASUREMENT_STREAM = 3
BOOTSTRAP_STREAM = 4
SUBSET_STREAM = 5


@dataclass(frozen=True)
class FoldTask:
    """One fit of a run. Repeats and folds count from 1, and the arrays have one entry per row."""

    permutation: int  # 0 for the true responses.
    repeat: int
    fold: int
    fold_numbers: IntArray  # The fold that holds out each row; 0 if none does.
    response_indices: IntArray  # The index of the row whose response each row takes.
    forward_times: FloatArray | None  # Set if the fold trains only on earlier rows.
    training_percent: int = 100  # Below 100 for the learning curve.
    subset_mask: BoolArray | None = None  # The training rows of a learning curve fit.

    @property
    def is_scored(self) -> bool:
        """Whether the run reports this fit: it is neither permuted nor on a subset."""
        return not self.permutation and self.training_percent == 100

    @property
    def training_mask(self) -> BoolArray:
        if self.subset_mask is not None:
            return self.subset_mask
        return build_training_mask(self.fold_numbers, self.fold, self.forward_times)

    @property
    def held_out_mask(self) -> BoolArray:
        return self.fold_numbers == self.fold

    @property
    def name(self) -> str:
        prefix = f"permutation {self.permutation}, " if self.permutation else ""
        suffix = f" on {self.training_percent}% of its rows" if self.training_percent < 100 else ""
        return f"{prefix}repeat {self.repeat}, fold {self.fold}{suffix}"


def plan_folds(
    dataset: Dataset,
    options: CrossValidationOptions,
    seed: int,
    file_assignments: Iterable[FoldAssignment] = (),
) -> IntArray:
    """Return the fold numbers, of shape (repeat_count, sample_count).

    `file_assignments` is the content of `options.fold_file`, if that is set.
    """
    sample_count = len(dataset.samples)
    if sample_count <= MIN_TRAINING_ROWS:
        raise InputError(
            f"too few rows: {sample_count} have a response, and cross-validation needs at least "
            f"{MIN_TRAINING_ROWS + 1}"
        )
    if options.has_fixed_folds:
        fold_numbers = build_fixed_folds(dataset, options, file_assignments)
        if options.folds not in (None, fold_numbers.max()):
            logger.info("The given folds are used, in place of --folds %d.", options.folds)
        return fold_numbers
    if dataset.group_ids.max() == 0:
        hint = _format_replicate_hint(dataset)
        raise InputError(f"every row is in one group, so nothing can be held out{hint}")
    if (options.folds or 0) > sample_count:
        raise InputError(f"too few rows for --folds {options.folds}: there are {sample_count}")
    fold_numbers = np.array(
        [
            _assign_dataset_folds(dataset, dataset.samples.response, options, seed, repeat)
            for repeat in range(1, options.repeats + 1)
        ]
    )
    if options.scheme != "loo" and fold_numbers.max() < (options.folds or DEFAULT_FOLD_COUNT):
        logger.info("The rows and their groups allow only %d folds.", fold_numbers.max())
    return fold_numbers


def plan_shared_folds(
    datasets: Sequence[Dataset], options: CrossValidationOptions, seed: int
) -> list[IntArray]:
    """Assign folds to the union of the datasets' rows, and return each dataset's fold numbers.

    Rows that are grouped for one response stay together for all. Random folds are balanced in
    which responses their rows have, and stratified folds in the responses' mean rank.
    """
    row_numbers = np.unique(np.concatenate([dataset.row_numbers for dataset in datasets]))
    row_count = len(row_numbers)
    row_indices = [np.searchsorted(row_numbers, dataset.row_numbers) for dataset in datasets]
    group_ids = np.arange(row_count)
    times = np.zeros(row_count)
    ranks = np.full((len(datasets), row_count), np.nan)
    for dataset, indices, response_ranks in zip(datasets, row_indices, ranks, strict=True):
        group_labels = -1 - np.arange(row_count)  # A row that the dataset lacks is its own group.
        group_labels[indices] = dataset.group_ids
        group_ids = merge_groups(group_ids, factorize_labels(group_labels))
        response_values = dataset.samples.response.imputed_values
        response_ranks[indices] = response_values.argsort().argsort() / len(indices)
        if dataset.samples.inputs.time is not None:
            times[indices] = dataset.samples.inputs.time
    if group_ids.max() == 0:
        raise InputError("the responses' groups join every row, so nothing can be held out")

    strata = _compute_shared_strata(ranks, options)
    fold_numbers = np.array(
        [
            _assign_folds(group_ids, strata, times, options, seed, repeat)
            for repeat in range(1, options.repeats + 1)
        ]
    )
    folds_by_dataset = [fold_numbers[:, indices] for indices in row_indices]
    if options.scheme == "forward":
        for dataset_folds, indices in zip(folds_by_dataset, row_indices, strict=True):
            _clear_untrainable_folds(dataset_folds, times[indices])
    return folds_by_dataset


def _compute_shared_strata(ranks: FloatArray, options: CrossValidationOptions) -> FloatArray | None:
    """Return the values to stratify by, or None for plain random folds.

    `ranks` has shape (response_count, row_count), with NaN where a row lacks a response.
    """
    if options.scheme == "stratified":
        return np.nanmean(ranks, axis=0)
    _, missingness_patterns = np.unique(np.isnan(ranks), axis=1, return_inverse=True)
    return missingness_patterns.ravel().astype(float) if missingness_patterns.any() else None


def _clear_untrainable_folds(fold_numbers: IntArray, times: FloatArray) -> None:
    """Set to 0, in place, each forward fold but the last that has too few earlier rows.

    The first rows of a response that began later than the others are then used only for training.
    """
    for fold in np.unique(fold_numbers[fold_numbers > 0])[:-1].tolist():
        if build_training_mask(fold_numbers[0], fold, times).sum() < MIN_TRAINING_ROWS:
            fold_numbers[fold_numbers == fold] = 0


def build_fold_tasks(
    dataset: Dataset, options: CrossValidationOptions, seed: int, fold_numbers: IntArray
) -> list[FoldTask]:
    """Return the tasks of every repeat, then of each permutation, then of the learning curve.

    Permutations and the learning curve use the first repeat only.
    """
    samples = dataset.samples
    forward_times = samples.inputs.time if options.scheme == "forward" else None

    def build_repeat_tasks(
        permutation: int, repeat: int, repeat_folds: IntArray, response_indices: IntArray
    ) -> list[FoldTask]:
        return [
            FoldTask(permutation, repeat, int(fold), repeat_folds, response_indices, forward_times)
            for fold in np.unique(repeat_folds[repeat_folds > 0])
        ]

    tasks = []
    for repeat, repeat_folds in enumerate(fold_numbers, start=1):
        tasks += build_repeat_tasks(0, repeat, repeat_folds, np.arange(len(samples)))
    for permutation in range(1, options.permutations + 1):
        rng = np.random.default_rng([seed, PERMUTATION_STREAM, permutation])
        response_indices = permute_response_rows(replace(samples, group_ids=dataset.group_ids), rng)
        permutation_folds = fold_numbers[0]
        if options.scheme == "stratified" and not options.has_fixed_folds:
            permuted_response = samples.response.select_rows(response_indices)
            permutation_folds = _assign_dataset_folds(dataset, permuted_response, options, seed, 1)
        tasks += build_repeat_tasks(permutation, 1, permutation_folds, response_indices)

    for task in tasks:
        training_row_count = task.training_mask.sum()
        if training_row_count < MIN_TRAINING_ROWS:
            raise InputError(
                f"too few rows: fold {task.fold} would train on {training_row_count}, and a fit "
                f"needs {MIN_TRAINING_ROWS}. Add samples or use more folds"
                f"{_format_replicate_hint(dataset)}"
            )
    if options.learning_curve:
        tasks += _build_learning_curve_tasks(tasks, dataset.group_ids, seed)
    return tasks


def _build_learning_curve_tasks(
    tasks: list[FoldTask], group_ids: IntArray, seed: int
) -> list[FoldTask]:
    """Return the first repeat's tasks at each size that every fold has enough rows for."""
    first_repeat = [task for task in tasks if task.is_scored and task.repeat == 1]
    curve_tasks = []
    for percent in LEARNING_CURVE_PERCENTS:
        subset_tasks = [_subsample_task(task, percent, group_ids, seed) for task in first_repeat]
        if min(task.training_mask.sum() for task in subset_tasks) >= MIN_LEARNING_CURVE_ROWS:
            curve_tasks += subset_tasks
    if not curve_tasks:
        raise InputError(
            f"too few rows for --learning-curve: {LEARNING_CURVE_PERCENTS[-1]}% of some fold's "
            f"training rows are fewer than {MIN_LEARNING_CURVE_ROWS}"
        )
    return curve_tasks


def _subsample_task(task: FoldTask, percent: int, group_ids: IntArray, seed: int) -> FoldTask:
    """Keep a random `percent` of the training groups. A fold's subsets are nested."""
    rng = np.random.default_rng([seed, SUBSET_STREAM, task.fold])
    shuffled_groups = rng.permutation(np.unique(group_ids[task.training_mask]))
    kept_groups = shuffled_groups[: round(len(shuffled_groups) * percent / 100)]
    subset_mask = task.training_mask & np.isin(group_ids, kept_groups)
    return replace(task, training_percent=percent, subset_mask=subset_mask)


def _format_replicate_hint(dataset: Dataset) -> str:
    """Return a sentence to append to an error message, or "" if no replicates were detected."""
    evidence = format_list(dataset.replicates.evidence)
    if not evidence:
        return ""
    return f". Likely replicates, found from {evidence}, stay in one fold; --group overrides that"


def _assign_dataset_folds(
    dataset: Dataset, response: Response, options: CrossValidationOptions, seed: int, repeat: int
) -> IntArray:
    strata = response.imputed_values if options.scheme == "stratified" else None
    times = dataset.samples.inputs.time
    return _assign_folds(dataset.group_ids, strata, times, options, seed, repeat)


def _assign_folds(
    group_ids: IntArray,
    strata: FloatArray | None,
    times: FloatArray | None,
    options: CrossValidationOptions,
    seed: int,
    repeat: int,
) -> IntArray:
    """Return each row's fold number in one repeat."""
    rng = np.random.default_rng([seed, FOLD_STREAM, repeat])
    fold_count = min(options.folds or DEFAULT_FOLD_COUNT, int(group_ids.max()) + 1)
    if times is not None and options.scheme == "forward":
        return assign_forward_folds(group_ids, times, fold_count)
    if options.scheme == "loo":
        return group_ids + 1
    if strata is not None:
        return assign_stratified_folds(group_ids, strata, fold_count, rng)
    return assign_random_folds(group_ids, fold_count, rng)
