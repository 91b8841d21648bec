"""Numeric, boolean and text variables as numeric columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dbp_cv.features.scaling import Scaler
from dbp_cv.spectra.samples import Variables
from dbp_cv.utils.arrays import BoolArray, FloatArray

_KIND_BY_DTYPE_KIND = {"f": "number", "b": "boolean", "U": "text"}
_MIN_ROWS_PER_COLUMN = 3  # Unpenalized columns need more rows each than this, or they overfit.


@dataclass(frozen=True)
class VariableEncoder:
    """The encoder of one variable. Text is dummy coded, with the first level as the reference."""

    name: str
    kind: str  # "number", "boolean" or "text".
    levels: tuple[str, ...]  # The sorted training levels. Empty unless `kind` is "text".
    level_frequencies: FloatArray  # The fraction of training rows at each level.
    # The training range, extended by half its width on either side. True counts as 1.
    expected_range: tuple[float, ...]

    @classmethod
    def fit(cls, name: str, values: NDArray[Any]) -> Self:
        """Return the encoder of the training `values`."""
        kind = _KIND_BY_DTYPE_KIND[values.dtype.kind]
        levels, counts = np.unique(values if kind == "text" else [], return_counts=True)
        expected_range = (-np.inf, np.inf)
        if kind != "text":
            minimum = float(values.min())
            maximum = float(values.max())
            margin = (maximum - minimum) / 2
            expected_range = (minimum - margin, maximum + margin)
        return cls(name, kind, tuple(levels.tolist()), counts / len(values), expected_range)

    @property
    def column_names(self) -> list[str]:
        if self.kind != "text":
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels[1:]]

    def is_unseen_level(self, values: NDArray[Any]) -> BoolArray:
        """Return a mask of the text `values` that no training row had."""
        return ~np.isin(values, self.levels) if self.levels else np.zeros(len(values), bool)

    def is_out_of_range(self, values: NDArray[Any]) -> BoolArray:
        """Return a mask of the `values` that are unseen levels, or outside `expected_range`."""
        if self.kind == "text":
            return self.is_unseen_level(values)
        return (values < self.expected_range[0]) | (values > self.expected_range[1])

    def transform(self, values: NDArray[Any]) -> FloatArray:
        """Return the columns of `values`. An unseen level is encoded as `level_frequencies`."""
        if self.kind != "text":
            return values[:, None].astype(float)
        indicators = values[:, None] == np.array(self.levels)
        is_unseen = self.is_unseen_level(values)
        return np.where(is_unseen[:, None], self.level_frequencies, indicators)[:, 1:]


@dataclass(frozen=True)
class CovariateEncoder:
    """The encoders of several variables, in column order."""

    terms: tuple[VariableEncoder, ...]

    @classmethod
    def fit(cls, variables: Variables) -> Self:
        """Return the encoder of the training `variables`."""
        return cls(tuple(VariableEncoder.fit(name, values) for name, values in variables.items()))

    @property
    def column_names(self) -> list[str]:
        return [name for term in self.terms for name in term.column_names]

    def transform(self, variables: Variables, row_count: int) -> FloatArray:
        """Return the encoded `variables`, of shape (row_count, column_count)."""
        blocks = [term.transform(variables[term.name]) for term in self.terms]
        return np.hstack([np.empty((row_count, 0)), *blocks])


@dataclass(frozen=True)
class UnpenalizedDesign:
    """The transformer from variables to an intercept and standardized covariate columns."""

    encoder: CovariateEncoder
    scaler: Scaler

    @classmethod
    def fit(cls, variables: Variables, row_count: int) -> Self:
        """Return the design, without columns that are constant or collinear with earlier ones."""
        encoder = CovariateEncoder.fit(variables)
        encoded = encoder.transform(variables, row_count)
        scaler = Scaler.fit(encoded)
        scaled = scaler.transform(encoded)
        independent_indices: list[int] = []
        for index in range(scaled.shape[1]):
            rank = np.linalg.matrix_rank(scaled[:, [*independent_indices, index]], rtol=1e-7)
            if rank > len(independent_indices):
                independent_indices.append(index)
        return cls(encoder, Scaler.fit(encoded, scaler.columns[independent_indices]))

    @property
    def column_names(self) -> list[str]:
        return ["intercept", *(self.encoder.column_names[index] for index in self.scaler.columns)]

    def transform(self, variables: Variables, row_count: int) -> FloatArray:
        """Return a column of ones, followed by the standardized `variables`."""
        scaled = self.scaler.transform(self.encoder.transform(variables, row_count))
        return np.column_stack([np.ones(row_count), scaled])


def has_rows_for_covariates(variables: Variables, row_count: int) -> bool:
    """Return whether `row_count` rows are enough to leave all of `variables` unpenalized."""
    return row_count > _MIN_ROWS_PER_COLUMN * len(CovariateEncoder.fit(variables).column_names)
