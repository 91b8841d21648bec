"""Access to a table of predictions whose true responses are known."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import FloatArray, IntArray, factorize_labels

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class PredictionTable:
    """The columns of `score_pointwise` with `repeat`, `row`, `id` and `unit` (the group number).

    `table` is sorted by repeat and row, and every repeat has the same rows.
    """

    table: pl.DataFrame

    @cached_property
    def samples(self) -> pl.DataFrame:
        """The first repeat: one row per sample."""
        return self.table.filter(repeat=1)

    @property
    def response(self) -> Response:
        return Response(self.samples["observed"].to_numpy(), self.samples["censored"].to_numpy())

    @property
    def group_indices(self) -> IntArray:
        return factorize_labels(self.samples["unit"])

    @property
    def fold_count(self) -> int:
        return self.samples["fold"].n_unique()

    @cached_property
    def errors(self) -> FloatArray:
        """The signed prediction errors, of shape (repeat_count, sample_count)."""
        return self.response.compute_errors(self.get_matrix("predicted"))

    def get_matrix(self, column: str) -> FloatArray:
        """Return `column` as floats of shape (repeat_count, sample_count)."""
        return self.table[column].to_numpy().astype(np.float64).reshape(-1, len(self.samples))

    def average_repeats(self, *extra_columns: str) -> pl.DataFrame:
        """Return one row per sample, with the prediction, errors and `extra_columns` averaged.

        A sample is `in_domain` if it is so in every repeat, and `over_range` if it is so in any.
        """
        return self.samples.with_columns(
            **{name: self.get_matrix(name).mean(axis=0) for name in ("predicted", *extra_columns)},
            error=self.errors.mean(axis=0),
            abs_error=np.abs(self.errors).mean(axis=0),
            in_domain=self.get_matrix("in_domain").min(axis=0) > 0,
            over_range=self.get_matrix("over_range").max(axis=0) > 0,
        )
