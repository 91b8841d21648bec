"""Merge the held-out predictions of a repeat's folds into one prediction per row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbp_cv.datasets.dataset import Dataset
from dbp_cv.errors import InputError
from dbp_cv.evaluation.fold_result import CompletedFold
from dbp_cv.io.parquet_output import build_arrow_table
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray
from dbp_cv.utils.formatting import format_list

# Variances, and so R² and the bootstrap, need two samples.
MIN_SCORED_ROWS = 2


def find_unscored_rows(dataset: Dataset, scored_folds: Iterable[CompletedFold]) -> BoolArray:
    """Return the mask of the rows that missing values left without a prediction in some repeat."""
    held_out_mask = np.zeros(len(dataset.row_numbers), bool)
    unscored_mask = np.zeros(len(dataset.row_numbers), bool)
    for task, result in scored_folds:
        assert result.predicted is not None
        held_out_mask |= task.held_out_mask
        unscored_mask[task.held_out_mask] |= np.isnan(result.predicted)
    if held_out_mask.sum() - unscored_mask.sum() < MIN_SCORED_ROWS:
        raise InputError(
            "nothing can be scored: the fits need cells that data row "
            f"{format_list(dataset.row_numbers[unscored_mask])} lack. "
            "Complete the gaps, or remove those columns"
        )
    return unscored_mask


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """The folds of one repeat at one training set size.

    Merged arrays have one entry per scored row, in the dataset's order.
    """

    dataset: Dataset
    folds: Sequence[CompletedFold]
    unscored_mask: BoolArray  # See `find_unscored_rows`.

    @cached_property
    def _held_out_indices(self) -> IntArray:
        """The dataset indices of the folds' held-out rows, concatenated."""
        return np.concatenate([np.flatnonzero(fold.task.held_out_mask) for fold in self.folds])

    @cached_property
    def _merge_order(self) -> IntArray:
        order = np.argsort(self._held_out_indices)
        return order[~self.unscored_mask[self._held_out_indices[order]]]

    @property
    def repeat(self) -> int:
        return self.folds[0].task.repeat

    @property
    def row_indices(self) -> IntArray:
        return self._held_out_indices[self._merge_order]

    @property
    def row_numbers(self) -> IntArray:
        return self.dataset.row_numbers[self.row_indices]

    def merge_arrays(self, arrays: Iterable[NDArray | None]) -> NDArray:
        """Merge one array per fold, whose first axis is that fold's held-out rows."""
        return np.concatenate([np.asarray(array) for array in arrays])[self._merge_order]

    def merge_model_predictions(self) -> FloatArray:
        return self.merge_arrays(fold.result.predicted for fold in self.folds)

    def merge_baseline_predictions(self) -> dict[str, FloatArray]:
        """Return the predictions by baseline. The options decide which baselines exist."""
        return {
            name: self.merge_arrays(fold.result.baselines[name].predicted for fold in self.folds)
            for name in self.folds[0].result.baselines
        }

    def merge_selected_features(self, baseline_name: str) -> NDArray[np.object_]:
        """Return the feature, or None, that the baseline selected in each row's fold."""
        return self.merge_arrays(
            np.full(
                task.held_out_mask.sum(), result.baselines[baseline_name].selected_feature, object
            )
            for task, result in self.folds
        )

    def merge_ablation_predictions(self) -> dict[str, FloatArray]:
        """Return, by covariate, the predictions with it replaced by the training average."""
        return {
            name: self.merge_arrays(fold.scores.ablation_predictions[name] for fold in self.folds)
            for name in self.folds[0].scores.ablation_predictions
        }

    @cached_property
    def prediction_table(self) -> pa.Table:
        """This repeat's rows of predictions.parquet."""
        dataset = self.dataset
        indices = self.row_indices
        labels = {
            "repeat": self.repeat,
            "row": self.row_numbers,
            "id": [dataset.ids[index] for index in indices],
            "group": [dataset.group_labels[index] for index in indices],
            "fold": self.folds[0].task.fold_numbers[indices],
        }
        scores = {
            name: self.merge_arrays(fold.scores.prediction_columns[name] for fold in self.folds)
            for name in self.folds[0].scores.prediction_columns
        }
        return build_arrow_table(labels | scores | {"unit": dataset.group_ids[indices] + 1})
