"""The goodness of fit of a PARAFAC model, and its outlying samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.spectra.parafac import ParafacFitter
from dbp_cv.spectra.parafac_model import ParafacModel
from dbp_cv.utils.arrays import BoolArray, FloatArray

# A sample is an outlier if its leverage exceeds both this multiple of the mean,
_MAX_LEVERAGE_RATIO = 3
# and this value, above which the sample largely determines a component.
_MIN_LEVERAGE_LIMIT = 0.5
# It is also an outlier if its residual exceeds both this multiple of the median,
_MAX_RESIDUAL_RATIO = 3
# and this value, so that a nearly exact fit has no outliers.
_MIN_RESIDUAL_LIMIT = 1e-3


@dataclass(frozen=True)
class ParafacDiagnostics:
    """The scores and fit statistics of the EEMs that a model was fitted to."""

    scores: FloatArray  # Fmax, of shape (sample_count, component_count).
    explained_fraction: float  # Of the normalized EEMs' sum of squares.
    core_consistency: float  # In per cent.
    residual: FloatArray  # Each sample's residual norm, as a fraction of its own norm.
    leverage: FloatArray  # Each sample's leverage in the normalized scores.

    @classmethod
    def from_model(cls, model: ParafacModel, fitter: ParafacFitter) -> Self:
        """Return the diagnostics of `model` on the observed cells of the EEMs in `fitter`."""
        values = fitter.normalized_values
        is_observed = fitter.eems.mask & np.isfinite(fitter.eems.values)
        scores = model.compute_scores(fitter.eems.values)
        normalized_scores = scores / fitter.sample_norms[:, None]
        fitted_values = np.tensordot(normalized_scores, model.profiles, 1)
        errors = np.where(is_observed, values - fitted_values, 0)
        squared_errors = np.einsum("ikj,ikj->i", errors, errors)
        factors = [normalized_scores, model.excitation.T, model.emission.T]
        return cls(
            scores=scores,
            explained_fraction=float(1 - squared_errors.sum() / (values[is_observed] ** 2).sum()),
            core_consistency=compute_core_consistency(values, is_observed, factors),
            residual=np.sqrt(squared_errors),
            leverage=np.einsum("ir,ri->i", normalized_scores, np.linalg.pinv(normalized_scores)),
        )

    @property
    def outlier_limits(self) -> tuple[float, float]:
        """The leverage and the residual above which a sample is an outlier."""
        return (
            max(_MAX_LEVERAGE_RATIO * float(self.leverage.mean()), _MIN_LEVERAGE_LIMIT),
            max(_MAX_RESIDUAL_RATIO * float(np.median(self.residual)), _MIN_RESIDUAL_LIMIT),
        )

    @property
    def outlier_mask(self) -> BoolArray:
        leverage_limit, residual_limit = self.outlier_limits
        return (self.leverage > leverage_limit) | (self.residual > residual_limit)


def compute_core_consistency(
    values: FloatArray, is_observed: BoolArray, factors: Sequence[FloatArray]
) -> float:
    """Return the core consistency in per cent, as the N-way toolbox's `corcond` defines it.

    `factors` holds one matrix of shape (axis_length, rank) for each axis of `values`. The Tucker
    core is fitted by least squares to the cells in the mask `is_observed`. Its squared distance
    from the superidentity is divided by its own sum of squares, not by the rank.
    """
    rank = factors[0].shape[1]
    norms = np.array([np.linalg.norm(factor, axis=0) for factor in factors]).clip(1e-30)
    scales = norms.prod(axis=0) ** (1 / 3) / norms  # Each component gets one norm in all modes.
    balanced = [factor * scale for factor, scale in zip(factors, scales, strict=True)]

    # The normal equations of the core.
    products = [(factor[:, :, None] * factor[:, None]).reshape(-1, rank**2) for factor in balanced]
    gram = _project_modes(is_observed.astype(float), products)
    gram = gram.reshape([rank] * 6).transpose(0, 2, 4, 1, 3, 5).reshape(rank**3, rank**3)
    target = _project_modes(np.where(is_observed, values, 0), balanced).ravel()
    tolerance = len(gram) * np.finfo(float).eps  # The default of MATLAB's pinv.
    core = np.linalg.pinv(gram, hermitian=True, rtol=tolerance) @ target
    if not core.any():
        return 0.0
    superidentity = np.zeros((rank, rank, rank))
    np.fill_diagonal(superidentity, 1)
    return float(100 * (1 - ((core - superidentity.ravel()) ** 2).sum() / (core @ core)))


def _project_modes(values: FloatArray, matrices: Sequence[FloatArray]) -> FloatArray:
    """Multiply each axis of `values` by the transpose of its matrix."""
    for matrix in matrices:
        values = np.tensordot(values, matrix, axes=(0, 0))
    return values
