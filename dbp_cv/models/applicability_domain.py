"""The applicability domain: limits on a spectrum's Hotelling's T², Q residual and intensity.

A spectrum's *distances* are its T² and its Q residual in a PCA of the autoscaled training spectra.
Its *intensity* is its projection on the mean training spectrum, whose own intensity is 1.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dbp_cv.datasets.splitting import build_complement_masks, split_by_group, split_inner_folds
from dbp_cv.features.scaling import Scaler, compute_subset_moments
from dbp_cv.utils.arrays import FloatArray, IntArray, decompose_gram_matrix

COMPONENT_COUNT = 3
DOMAIN_FOLD_COUNT = 10
# A limit is at most this multiple of the 90th percentile, so that one outlier cannot disable it.
MAX_LIMIT_MULTIPLIER = 30
INTENSITY_MARGIN = 0.1  # Of the training range, by which an intensity must exceed it to be flagged.
_BATCH_CELL_COUNT = 250_000  # As many as stay in the processor's cache from one step to the next.


@dataclass(frozen=True)
class ApplicabilityDomain:
    """A PCA model of the training spectra, with limits from their out-of-fold distances."""

    scaler: Scaler
    score_sds: FloatArray  # Shape (component_count,).
    loadings: FloatArray  # Shape (column_count, component_count).
    distance_limits: FloatArray  # Of T² and of the Q residual.
    empty_intensity_limit: float  # Below this, a spectrum is empty or negated.
    max_intensity: float  # Above this, a spectrum is over range.
    min_intensity: float  # Below this, a spectrum is under range.

    @classmethod
    def fit(cls, spectra: FloatArray, group_ids: IntArray) -> tuple[Self, FloatArray]:
        """Return the domain, and each row's out-of-fold distances as multiples of the limits."""
        scaler = Scaler.fit(spectra)
        scaled = scaler.transform(spectra)
        distances = _compute_out_of_fold_distances(scaled, group_ids)
        robust_limits = MAX_LIMIT_MULTIPLIER * np.quantile(distances, 0.9, axis=0)
        limits = np.maximum(np.minimum(distances.max(axis=0), robust_limits), 1e-12)
        intensity = _compute_intensity(scaled, scaler)
        score_sds, loadings = _fit_pca(scaled)
        domain = cls(
            scaler,
            score_sds,
            loadings,
            limits,
            empty_intensity_limit=float(min(0, 2 * intensity.min())),
            max_intensity=float(intensity.max() + INTENSITY_MARGIN * np.ptp(intensity)),
            min_intensity=compute_min_intensity(intensity),
        )
        return domain, distances / limits

    def widen_limits(self, distances: FloatArray, group_ids: IntArray) -> Self:
        """Return a domain that covers `distances`, which are multiples of the present limits.

        Few groups show only part of their population's spread, so they get a wider margin.
        """
        factors = distances.max(axis=0) * (1 + 10 / (group_ids.max() + 1))
        return replace(self, distance_limits=self.distance_limits * np.maximum(factors, 1))

    def shift_to_spectra(self, spectra: FloatArray, group_ids: IntArray) -> Self:
        """Return a domain with the same components, moved to `spectra` and widened to cover them.

        Along the components their mean may differ by ordinary variation between samples, so there
        only the part of the shift that exceeds the limit of T² is applied.
        """
        scaled = np.nan_to_num(self.scaler.transform(spectra))
        out_of_fold = np.vstack(
            [
                scaled[fold] - self._compute_shift(np.delete(scaled, fold, axis=0))
                for fold in split_by_group(group_ids, DOMAIN_FOLD_COUNT)
            ]
        )
        widened = self.widen_limits(self._compute_relative_distances(out_of_fold), group_ids)
        center = self.scaler.center + self._compute_shift(scaled) * self.scaler.scale
        scaler = replace(self.scaler, center=center)
        intensity = _compute_intensity(np.nan_to_num(scaler.transform(spectra)), scaler)
        return replace(
            widened,
            scaler=scaler,
            max_intensity=max(self.max_intensity, float(intensity.max() + np.ptp(intensity))),
            min_intensity=min(self.min_intensity, compute_min_intensity(intensity)),
        )

    def measure_spectra(self, spectra: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the distances as multiples of their limits, and the intensities.

        The distances have shape (row_count, 2). A missing cell counts as the training mean.
        """
        distances = np.empty((len(spectra), 2))
        intensity = np.empty(len(spectra))
        batch_size = max(1, _BATCH_CELL_COUNT // spectra.shape[1])
        for start in range(0, len(spectra), batch_size):
            rows = slice(start, start + batch_size)
            scaled = self.scaler.transform(spectra[rows])
            if not np.isfinite(scaled).all():
                np.nan_to_num(scaled, copy=False)
            distances[rows] = self._compute_relative_distances(scaled)
            intensity[rows] = _compute_intensity(scaled, self.scaler)
        return distances, intensity

    def _compute_relative_distances(self, scaled: FloatArray) -> FloatArray:
        return _compute_distances(scaled, self.score_sds, self.loadings) / self.distance_limits

    def _compute_shift(self, scaled: FloatArray) -> FloatArray:
        """Return the mean of `scaled`, less its part along the components that the limit allows."""
        mean = scaled.mean(axis=0)
        relative_t2 = self._compute_relative_distances(mean[None])[0, 0]
        return mean - self.loadings @ (mean @ self.loadings) / max(relative_t2, 1)


def compute_min_intensity(intensity: FloatArray) -> float:
    """Return the lower limit for the training `intensity`. It stays clear of a blank's zero."""
    return float(intensity.min() - INTENSITY_MARGIN * min(np.ptp(intensity), abs(intensity.min())))


def _compute_intensity(scaled: FloatArray, scaler: Scaler) -> FloatArray:
    return 1 + scaled @ (scaler.scale * scaler.center) / (scaler.center @ scaler.center or 1)


def _compute_out_of_fold_distances(scaled: FloatArray, group_ids: IntArray) -> FloatArray:
    """Return each row's distances, under a scaling and a PCA that were fitted without its fold."""
    row_count = len(group_ids)
    train_masks = build_complement_masks(split_inner_folds(group_ids, DOMAIN_FOLD_COUNT), row_count)
    distances = np.zeros((row_count, 2))
    moments = compute_subset_moments(scaled, train_masks)
    for train_mask, mean, sum_squares in zip(train_masks, *moments, strict=True):
        if train_mask.sum() > 1:
            rescaled = scaled - mean
            rescaled *= np.nan_to_num(np.sqrt((train_mask.sum() - 1) / sum_squares))
            score_sds, loadings = _fit_pca(rescaled[train_mask])
            distances[~train_mask] = _compute_distances(rescaled[~train_mask], score_sds, loadings)
    return distances


def _fit_pca(scaled: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the SD of each leading component's scores, and the loadings."""
    singular_values, vectors = decompose_gram_matrix(scaled @ scaled.T, COMPONENT_COUNT)
    return singular_values / np.sqrt(len(scaled) - 1), scaled.T @ (vectors / singular_values)


def _compute_distances(
    scaled: FloatArray, score_sds: FloatArray, loadings: FloatArray
) -> FloatArray:
    """Return Hotelling's T² and the Q residual, of shape (row_count, 2)."""
    scores = scaled @ loadings
    squared_norms = np.einsum("ij,ij->i", scaled, scaled)
    q_residuals = squared_norms - (scores**2).sum(axis=1)
    # Where the components span the spectrum, the residual is only rounding error.
    q_residuals[q_residuals < 1e-9 * squared_norms] = 0
    return np.column_stack([((scores / score_sds) ** 2).sum(axis=1), q_residuals])
