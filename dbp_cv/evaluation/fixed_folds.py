"""Validate the folds that the user fixed with `--fold-file` or the config key `fold_rows`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dbp_cv.config.cross_validation_options import CrossValidationOptions
from dbp_cv.datasets.dataset import Dataset
from dbp_cv.errors import InputError
from dbp_cv.utils.arrays import IntArray
from dbp_cv.utils.formatting import format_list


class FoldAssignment(NamedTuple):
    """One line of a fold file."""

    repeat: int
    row_number: int
    fold: int  # 0 for a row that is never held out.


def build_fixed_folds(
    dataset: Dataset, options: CrossValidationOptions, file_assignments: Iterable[FoldAssignment]
) -> IntArray:
    """Return fold numbers of shape (repeat_count, sample_count).

    They come from `file_assignments` if `options.fold_file` is set, and else from
    `options.fold_rows`.
    """
    source = str(options.fold_file or "the config's fold_rows")
    assignments = file_assignments
    if options.fold_file is None:
        assignments = (
            FoldAssignment(1, row_number, fold)
            for fold, row_numbers in enumerate(options.fold_rows or [], start=1)
            for row_number in row_numbers
        )
    folds_by_repeat = _index_assignments(assignments, dataset, options, source)
    if not folds_by_repeat or options.repeats not in (1, len(folds_by_repeat)):
        raise InputError(
            f"{source} holds {len(folds_by_repeat)} repeats, but --repeats is {options.repeats}. "
            "Give --folds to assign new folds"
        )
    repeats: list[IntArray] = []
    for _, fold_by_row in sorted(folds_by_repeat.items()):
        if missing_rows := [row for row in dataset.row_numbers if row not in fold_by_row]:
            raise InputError(f"{source} gives no fold for data row {format_list(missing_rows)}")
        fold_numbers = np.array([fold_by_row[row] for row in dataset.row_numbers])
        _check_groups_are_whole(fold_numbers, dataset, source)
        holds_out_other_rows = repeats and ((fold_numbers > 0) != (repeats[0] > 0)).any()
        if not fold_numbers.any() or holds_out_other_rows:
            raise InputError(f"{source} must hold out some rows, and the same in every repeat")
        repeats.append(fold_numbers)
    return np.array(repeats)


def _index_assignments(
    assignments: Iterable[FoldAssignment],
    dataset: Dataset,
    options: CrossValidationOptions,
    source: str,
) -> dict[int, dict[int, int]]:
    """Return the fold numbers by repeat and row number. `source` is named in error messages."""
    excluded_rows = (excluded.row for excluded in dataset.load_summary.rows_left_out)
    table_rows = {*dataset.row_numbers.tolist(), *excluded_rows}
    folds_by_repeat: dict[int, dict[int, int]] = {}
    for repeat, row, fold in assignments:
        fold_by_row = folds_by_repeat.setdefault(repeat, {})
        if row not in table_rows:
            raise InputError(f"{source} names row {row}, but the data have {len(table_rows)} rows")
        if row in fold_by_row:
            raise InputError(f"{source} names row {row} twice in repeat {repeat}")
        if fold == 0 and options.scheme != "forward":
            raise InputError(f"{source}: folds count from 1; 0 is only for --scheme forward")
        fold_by_row[row] = fold
    return folds_by_repeat


def _check_groups_are_whole(fold_numbers: IntArray, dataset: Dataset, source: str) -> None:
    """Reject folds that split a `--group` or identical spectra. Likely replicates may be split."""
    group_ids = dataset.samples.group_ids
    for group_id in range(group_ids.max() + 1):
        group_mask = group_ids == group_id
        if np.ptp(fold_numbers[group_mask]) > 0:
            raise InputError(
                f"{source} splits data rows {format_list(dataset.row_numbers[group_mask])}, which "
                "share a group or a spectrum; put them in one fold"
            )
