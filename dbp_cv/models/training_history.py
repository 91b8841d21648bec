"""The rows that a model was given, kept for refitting and to keep them out of its validation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbp_cv.spectra.samples import Response, Samples, concatenate_samples
from dbp_cv.utils.arrays import (
    BoolArray,
    FloatArray,
    factorize_labels,
    find_nearest_rows,
    merge_groups,
)

# Labs seldom scan a sample more often. More rows with one label or result are a site or a standard.
MAX_REPLICATE_COUNT = 5
# As a fraction of the median distance from the mean spectrum. It allows for rounding in a CSV.
_DUPLICATE_TOLERANCE = 1e-3
# Evenly spaced. More columns add time and distinguish no more spectra.
_MAX_COMPARED_COLUMNS = 2_000


@dataclass(frozen=True)
class TrainingHistory:
    """The rows that `fit` and `update` were given, which `validate` must not count."""

    samples: Samples
    labels: tuple[str | None, ...]  # Each row's sample id.
    usable_mask: BoolArray  # True where a refit may use the row: no outlier, no missing values.
    is_complete: bool  # False if the rows of the first fit are absent, as in formats 1 and 2.

    @property
    def training_samples(self) -> Samples:
        """The rows for a refit. Scans with the same id and result form one group."""
        results = zip(drop_site_labels(self.labels), self.samples.response.values, strict=True)
        keys = ((label, value) if label else index for index, (label, value) in enumerate(results))
        group_ids = merge_groups(self.samples.group_ids, factorize_labels(keys))
        return replace(self.samples, group_ids=group_ids).select_rows(self.usable_mask)

    def find_known_results(self, response: Response, labels: Sequence[str | None]) -> BoolArray:
        """Return a mask of the rows whose id and measured result are both in the history."""
        known = {*zip(drop_site_labels(self.labels), self.samples.response.values, strict=True)}
        results = zip(drop_site_labels(labels), response.values, response.censored, strict=True)
        is_known = [
            bool(label) and not is_censored and (label, value) in known
            for label, value, is_censored in results
        ]
        return np.array(is_known, bool)


def drop_site_labels(labels: Sequence[str | None]) -> list[str | None]:
    """Return `labels`, with None for each that occurs over `MAX_REPLICATE_COUNT` times."""
    counts = Counter(labels)
    return [label if counts[label] <= MAX_REPLICATE_COUNT else None for label in labels]


def extend_history(
    history: TrainingHistory | None,
    new_samples: Samples,
    labels: Sequence[str | None],
    usable_mask: BoolArray,
) -> TrainingHistory:
    """Return `history` with `new_samples` appended. `labels` and `usable_mask` describe those."""
    if history is None:
        return TrainingHistory(new_samples, tuple(labels), usable_mask, is_complete=False)
    return TrainingHistory(
        concatenate_samples(history.samples, new_samples),
        (*history.labels, *labels),
        np.r_[history.usable_mask, usable_mask],
        history.is_complete,
    )


def find_duplicate_rows(new_rows: FloatArray, known_rows: FloatArray) -> BoolArray:
    """Return a mask of the `new_rows` that equal one of `known_rows`, apart from rounding."""
    column_step = -(-known_rows.shape[1] // _MAX_COMPARED_COLUMNS)
    known_rows = np.nan_to_num(known_rows[:, ::column_step])
    new_rows = np.nan_to_num(new_rows[:, ::column_step])
    center = known_rows.mean(axis=0)
    known_rows -= center
    new_rows -= center
    squared_norms = np.einsum("ij,ij->i", known_rows, known_rows)
    _, squared_distances = find_nearest_rows(new_rows, known_rows)
    return squared_distances <= _DUPLICATE_TOLERANCE**2 * np.median(squared_norms)


def summarize_out_of_fold_errors(predicted: FloatArray, response: Response) -> dict[str, float]:
    """Return the `cross_validation` entry of a model's summary, from out-of-fold predictions."""
    errors = response.compute_errors(predicted)
    return {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "mean_abs_error": float(np.abs(errors).mean()),
        "bias": float(errors.mean()),
        "samples": len(errors),
    }
