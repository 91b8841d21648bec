"""Samples as a model sees them: spectral blocks, covariates, lab results and groups."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray, factorize_labels

MIN_TRAINING_ROWS = 6  # No model is fitted on fewer, in a fold or in an inner fold.
DEFAULT_BLOCK_NAME = "spectrum"  # The key of the block of single-block inputs.
# A positive non-detect is imputed as at least `imputed_values` over this, to stay clear of zero.
_IMPUTATION_FLOOR_DIVISOR = 3

Variables = Mapping[str, NDArray[Any]]  # Each array holds floats, booleans or strings.
RowSelector = IntArray | BoolArray | slice


@dataclass(frozen=True)
class SpectralBlock:
    """One kind of spectrum of each sample, such as its EEM or its absorbance."""

    grid: Grid
    spectra: FloatArray  # Shape (row_count, column_count). NaN is missing or saturated.

    def select_rows(self, rows: RowSelector) -> SpectralBlock:
        return SpectralBlock(self.grid, self.spectra[rows])

    def select_columns(self, column_mask: BoolArray) -> SpectralBlock:
        indices = np.flatnonzero(column_mask)
        return SpectralBlock(self.grid.select_columns(indices), self.spectra.take(indices, axis=1))


@dataclass(frozen=True)
class Inputs:
    """The predictors of some samples: all that is known of them without a lab result.

    `grid`, `spectra`, `replace_spectra` and `select_columns` need exactly one block.
    """

    blocks: Mapping[str, SpectralBlock]
    covariates: Variables  # Always in the model.
    candidates: Variables  # These compete with the wavelengths.
    time: FloatArray | None = None

    @classmethod
    def from_spectra(
        cls,
        grid: Grid,
        spectra: FloatArray,
        covariates: Variables,
        candidates: Variables,
        time: FloatArray | None = None,
    ) -> Inputs:
        """Return inputs with one spectral block."""
        return cls({DEFAULT_BLOCK_NAME: SpectralBlock(grid, spectra)}, covariates, candidates, time)

    def __len__(self) -> int:
        return len(next(iter(self.blocks.values())).spectra)

    @property
    def grid(self) -> Grid:
        return self._get_only_block().grid

    @property
    def spectra(self) -> FloatArray:
        return self._get_only_block().spectra

    @property
    def variables(self) -> Variables:
        return {**self.covariates, **self.candidates}

    @property
    def categorical_variables(self) -> Variables:
        """The variables that are not floats, or have at most two distinct values."""
        return {
            name: values
            for name, values in self.variables.items()
            if values.dtype.kind != "f" or len(np.unique(values)) <= 2
        }

    @property
    def testable_mask(self) -> BoolArray:
        """The rows that can be predicted out of fold, since other rows share each of their levels.

        If fewer than `MIN_TRAINING_ROWS` qualify, every row is testable.
        """
        has_shared_levels = np.ones(len(self), bool)
        for values in self.categorical_variables.values():
            _, level_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
            has_shared_levels &= counts[level_indices] > 1
        return has_shared_levels | (has_shared_levels.sum() < MIN_TRAINING_ROWS)

    def select_rows(self, rows: RowSelector) -> Inputs:
        return Inputs(
            {name: block.select_rows(rows) for name, block in self.blocks.items()},
            {name: values[rows] for name, values in self.covariates.items()},
            {name: values[rows] for name, values in self.candidates.items()},
            None if self.time is None else self.time[rows],
        )

    def select_columns(self, column_mask: BoolArray) -> Inputs:
        """Return these inputs with only the spectral columns in `column_mask`."""
        block = self._get_only_block()
        if column_mask.all():
            return self
        return self._replace_only_block(block.select_columns(column_mask))

    def replace_spectra(self, spectra: FloatArray) -> Inputs:
        """Return these inputs with other `spectra` on the same grid."""
        return self._replace_only_block(SpectralBlock(self.grid, spectra))

    def _get_only_block(self) -> SpectralBlock:
        if len(self.blocks) != 1:
            raise ValueError(f"expected one spectral block, got {list(self.blocks)}")
        return next(iter(self.blocks.values()))

    def _replace_only_block(self, block: SpectralBlock) -> Inputs:
        (name,) = self.blocks
        return replace(self, blocks={name: block})


@dataclass(frozen=True)
class Response:
    """Lab results. A censored result is a non-detect, known only to lie below its value."""

    values: FloatArray  # NaN where a row has no result.
    censored: BoolArray

    @classmethod
    def create_missing(cls, row_count: int) -> Response:
        """Return the response of a table that is read for its spectra alone."""
        return cls(np.full(row_count, np.nan), np.zeros(row_count, bool))

    @property
    def is_missing(self) -> bool:
        """Whether no row has a result."""
        return bool(np.isnan(self.values).all())

    @property
    def median(self) -> float:
        """The constant prediction of least absolute error, by `compute_errors`."""
        lower_bounds = np.where(self.censored, -np.inf, self.values)
        return float(max(np.median([self.values, lower_bounds]), self.values.min()))

    @cached_property
    def imputed_values(self) -> FloatArray:
        """The values with each non-detect at half its limit, for steps that have no estimate yet.

        A high limit is uninformative, so the median of the measured values below the limit is
        used where that is less.
        """
        imputed = self.values.copy()
        measured = self.values[~self.censored]
        for limit in np.unique(self.values[self.censored]):
            below_limit = measured[measured < limit]
            value = min(limit / 2, np.median(below_limit)) if len(below_limit) else limit / 2
            imputed[self.censored & (self.values == limit)] = value
        return imputed

    def impute_non_detects(self, estimates: FloatArray, positive: bool = False) -> FloatArray:
        """Return the values with each non-detect replaced by its estimate, clipped to its limit.

        With `positive`, an estimate is also kept clear of zero. The last axis of `estimates` runs
        over the samples.
        """
        if positive:
            estimates = np.maximum(estimates, self.imputed_values / _IMPUTATION_FLOOR_DIVISOR)
        return np.where(self.censored, np.minimum(estimates, self.values), self.values)

    def compute_errors(self, predicted: FloatArray) -> FloatArray:
        """Return predicted minus observed, which is zero below the limit of a non-detect.

        The last axis of `predicted` runs over the samples.
        """
        return predicted - self.impute_non_detects(predicted)

    def select_rows(self, rows: IntArray | BoolArray) -> Response:
        return Response(self.values[rows], self.censored[rows])


@dataclass(frozen=True)
class Samples:
    """Inputs with their lab results. No split separates the rows of one group."""

    inputs: Inputs
    response: Response
    group_ids: IntArray  # Consecutive, from 0.

    def __len__(self) -> int:
        return len(self.group_ids)

    def select_rows(self, rows: IntArray | BoolArray) -> Samples:
        """Return the selected rows, with their groups renumbered from 0."""
        return Samples(
            self.inputs.select_rows(rows),
            self.response.select_rows(rows),
            factorize_labels(self.group_ids[rows]),
        )


def concatenate_samples(first: Samples, second: Samples) -> Samples:
    """Return the rows of both, without times. They must have the same grids and share no group."""
    second_blocks = second.inputs.blocks
    blocks = {
        name: SpectralBlock(block.grid, np.vstack([block.spectra, second_blocks[name].spectra]))
        for name, block in first.inputs.blocks.items()
    }
    covariates = _concatenate_variables(first.inputs.covariates, second.inputs.variables)
    candidates = _concatenate_variables(first.inputs.candidates, second.inputs.variables)
    response = Response(
        np.r_[first.response.values, second.response.values],
        np.r_[first.response.censored, second.response.censored],
    )
    group_ids = np.r_[first.group_ids, second.group_ids + first.group_ids.max() + 1]
    return Samples(Inputs(blocks, covariates, candidates), response, group_ids)


def _concatenate_variables(first: Variables, second: Variables) -> Variables:
    return {name: np.concatenate([values, second[name]]) for name, values in first.items()}
