"""Test partitions of the rows for a random intercept, by Bayes factor (Kass and Raftery 1995).

Under the null, the response is a smooth function of the spectrum plus noise: a Gaussian process
(Rasmussen and Williams 2006, chapter 5). The alternative adds an intercept for each cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    decompose_gram_matrix,
    factorize_labels,
)

MIN_LOG_BAYES_FACTOR = 5  # "Very strong" evidence on the scale of Kass and Raftery.
VARIANCE_RATIOS = (5, 50)  # Intercept over noise: replicates that agree loosely, and closely.
RBF_LENGTH_SCALE = 2  # In RMS distances between spectra: too long to single out a cluster.
MAX_KERNEL_RANK = 32  # Bounds the cost of a partition, which is then linear in the row count.
_AUTOCORRELATIONS = np.arange(10) / 10  # Of AR(1) noise in row order; a search grid.
_PENALTIES = np.geomspace(1e-10, 10, 23)  # Noise variance over the kernel's trace; a search grid.
_MIN_RESIDUAL_FRACTION = 1e-12  # Of the total sum of squares. Less is rounding error.


@dataclass(frozen=True)
class Partition:
    """A candidate clustering of the rows into replicates."""

    labels: IntArray
    evidence: str  # "rows" if the clusters are runs of consecutive rows.
    log_prior: float = 0  # Negative if the partition was derived from the response.
    variance_ratios: tuple[float, ...] = VARIANCE_RATIOS


@dataclass(frozen=True)
class SmoothModel:
    """The null model. Each method returns a log marginal likelihood under one noise covariance."""

    columns: FloatArray  # Fixed effects, then the response on each scale, then each kernel factor.
    fixed_effect_count: int
    scale_count: int

    @classmethod
    def from_distances(
        cls, squared_distances: Sequence[FloatArray], fixed_effects: FloatArray, y: FloatArray
    ) -> Self:
        """Use a linear and an RBF kernel of each distance matrix, for y and, if positive, log y."""
        # Times the geometric mean, log y has a unit Jacobian (Box and Cox 1964).
        scales = [y, np.log(y) * np.exp(np.log(y).mean())] if y.min() > 0 else [y]
        factors = []
        for matrix in squared_distances:
            relative = matrix / (matrix.mean() or 1)
            factors.append(_factor_kernel(-relative))  # Once centred, this is the linear kernel.
            factors.append(_factor_kernel(np.exp(-relative / (2 * RBF_LENGTH_SCALE**2))))
        columns = np.column_stack([fixed_effects, *scales, *factors])
        return cls(columns, fixed_effects.shape[1], len(scales))

    def score_intercepts(self, labels: IntArray, variance_ratios: Sequence[float]) -> float:
        """Give each cluster a random intercept, with the best of `variance_ratios`."""
        sizes = np.bincount(labels)
        cluster_sums = np.add.reduceat(self.columns[labels.argsort()], sizes.cumsum() - sizes)
        scores = []
        for ratio in variance_ratios:
            shrinkage = (1 - (1 + ratio * sizes) ** -0.5) / sizes
            whitened = self.columns - (shrinkage[:, None] * cluster_sums)[labels]
            scores.append(self.score_whitened(whitened, np.log1p(ratio * sizes).sum()))
        return max(scores)

    def score_noisy_singletons(self, labels: IntArray) -> float:
        """Give rows in no cluster the alternative's larger variance, and share no intercept."""
        is_singleton = np.bincount(labels)[labels] == 1
        scores = []
        for ratio in VARIANCE_RATIOS:
            variances = 1 + ratio * is_singleton
            whitened = self.columns / np.sqrt(variances)[:, None]
            scores.append(self.score_whitened(whitened, np.log(variances).sum()))
        return max(scores)

    def score_autoregression(self, correlation: float) -> float:
        """Assume AR(1) noise in row order. A `correlation` of 0 is independent noise."""
        whitened = self.columns.copy()
        whitened[1:] -= correlation * self.columns[:-1]
        whitened[0] *= np.sqrt(1 - correlation**2)
        return self.score_whitened(whitened, -np.log(1 - correlation**2))

    def score_whitened(self, whitened: FloatArray, noise_log_determinant: float) -> float:
        """Maximize the restricted likelihood over kernels, scales of the response and penalties.

        `whitened` is `columns` times the inverse square root of the noise covariance.
        """
        basis, triangular = np.linalg.qr(whitened[:, : self.fixed_effect_count])
        other_columns = whitened[:, self.fixed_effect_count :]
        projected = other_columns - basis @ (basis.T @ other_columns)
        y, factor_columns = np.hsplit(projected, [self.scale_count])
        row_count = len(y)
        factors = factor_columns.T.reshape(-1, min(row_count, MAX_KERNEL_RANK), row_count)
        eigenvalues, eigenvectors = np.linalg.eigh(factors @ factors.mT)

        # From here, the first two axes are kernels and penalties.
        variances = eigenvalues[:, None] + _PENALTIES[:, None]
        total_squares = (y**2).sum(axis=0)
        explained_squares = (1 / variances) @ (eigenvectors.mT @ factors @ y) ** 2
        residual_squares = np.maximum(
            total_squares - explained_squares, total_squares * _MIN_RESIDUAL_FRACTION
        )
        deviance = (row_count - self.fixed_effect_count) * np.log(residual_squares)
        deviance += np.log(variances / _PENALTIES[:, None]).sum(axis=2, keepdims=True)
        fixed_log_determinant = np.log(triangular.diagonal() ** 2).sum()
        return -float(deviance.min() + noise_log_determinant + fixed_log_determinant) / 2


def select_partition(
    model: SmoothModel, candidates: Sequence[Partition], row_mask: BoolArray
) -> Partition | None:
    """Return the most probable candidate whose log Bayes factor exceeds `MIN_LOG_BAYES_FACTOR`.

    `row_mask` selects the rows that `model` holds. The candidates share the alternative's prior
    probability. The null may have noisier singletons, so that an outlier is no evidence. Against
    runs of rows it may also have AR(1) noise, so that drift is none.
    """
    null_scores = [model.score_autoregression(correlation) for correlation in _AUTOCORRELATIONS]
    scored = []
    for partition in candidates:
        labels = factorize_labels(partition.labels[row_mask].tolist())
        score = model.score_intercepts(labels, partition.variance_ratios) + partition.log_prior
        scored.append((score, labels, partition))
    for score, labels, partition in sorted(scored, key=lambda entry: -entry[0]):
        max_null_score = score - np.log(len(candidates)) - MIN_LOG_BAYES_FACTOR
        null_score = max(null_scores) if partition.evidence == "rows" else null_scores[0]
        if null_score < max_null_score and model.score_noisy_singletons(labels) < max_null_score:
            return partition
    return None


def _factor_kernel(kernel: FloatArray) -> FloatArray:
    """Return F of unit norm, with F F' proportional to the centred kernel's leading part.

    One step of subspace iteration finds that part, and is exact up to `MAX_KERNEL_RANK` rows.
    """
    centered = kernel - kernel.mean(axis=0) - kernel.mean(axis=1, keepdims=True) + kernel.mean()
    rank = min(len(kernel), MAX_KERNEL_RANK)
    initial_columns = np.arange(rank) * len(kernel) // rank
    basis = np.linalg.qr(centered @ centered[:, initial_columns])[0]
    singular_values, vectors = decompose_gram_matrix(basis.T @ centered @ basis)
    factor = basis @ vectors * singular_values / (np.linalg.norm(singular_values) or 1)
    return np.pad(factor, [(0, 0), (0, rank - len(singular_values))])
