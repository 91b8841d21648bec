"""Ridge regression with unpenalized covariates, tuned by marginal likelihood.

It preconditions the sampler, replaces the sampler in inner folds, and supplies the linear algebra
of every Gaussian process. Non-linear families are fitted by iteratively reweighted least squares
(IRLS).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dbp_cv.inference.families import Family
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import FloatArray, IntArray

# The penalties that are searched, as multiples of the kernel's mean eigenvalue.
_RELATIVE_PENALTIES = np.logspace(-9, 3, 61)
# A singular value below this fraction of the largest is treated as zero.
_RANK_TOLERANCE = 1e-11
# IRLS keeps each mean between its response / this and the largest response * this.
_MAX_MEAN_RATIO = 3


@dataclass(frozen=True)
class Contrasts:
    """The weighted row space, split into the span of the unpenalized columns and its complement.

    The complement holds the error contrasts of restricted maximum likelihood (REML).
    """

    weights: FloatArray  # (row_count,). Each row's noise SD is divided by its weight.
    residual_basis: FloatArray  # (row_count, row_count - rank), orthonormal in weighted units.
    # (column_count, rank). A square root of the covariance of the unpenalized coefficients, for a
    # noise SD of 1.
    covariance_root: FloatArray
    pseudoinverse: FloatArray  # (column_count, row_count). Maps a response to those coefficients.

    @classmethod
    def from_columns(cls, unpenalized_columns: FloatArray, weights: FloatArray) -> Self:
        """Return the contrasts of `unpenalized_columns`, whose first column is the intercept."""
        column_scales = _build_column_scales(unpenalized_columns)
        left_vectors, singular_values, right_vectors = np.linalg.svd(
            unpenalized_columns * column_scales * weights[:, None]
        )
        rank = int((singular_values > _RANK_TOLERANCE * singular_values[0]).sum())
        covariance_root = column_scales[:, None] * right_vectors[:rank].T / singular_values[:rank]
        pseudoinverse = covariance_root @ left_vectors[:, :rank].T * weights
        return cls(weights, left_vectors[:, rank:], covariance_root, pseudoinverse)

    def decompose_kernel(self, kernel: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the eigenvectors and ascending eigenvalues of the weighted `kernel`, with the
        unpenalized columns projected out."""
        weighted_basis = self.residual_basis * self.weights[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(weighted_basis.T @ kernel @ weighted_basis)
        return self.residual_basis @ eigenvectors, np.maximum(eigenvalues, 0)


def _build_column_scales(unpenalized_columns: FloatArray) -> FloatArray:
    """Return column multipliers that make the intercept by far the largest column.

    A subset of the rows may lack a level of a covariate, and so be rank deficient. The minimum-norm
    solution then assigns the mean to the intercept, and no effect to that level.
    """
    return np.r_[1e3, np.ones(unpenalized_columns.shape[1] - 1)]


def optimize_penalty(
    eigenvalues: FloatArray, scores: FloatArray, noise_prior_power: float = 0
) -> tuple[float, float]:
    """Return the penalty and noise SD that maximize marginal likelihood * noise^noise_prior_power.

    `scores` are the coordinates of the weighted response along the kernel's eigenvectors.
    """
    penalties = _RELATIVE_PENALTIES * (eigenvalues.mean() or 1)
    variances = eigenvalues + penalties[:, None]
    signal_variances = np.maximum((1 / variances) @ scores**2 / len(scores), 1e-200)
    log_prior = noise_prior_power * (np.log(signal_variances) + np.log(penalties)) / len(scores)
    best_index = np.argmin(np.log(variances).mean(axis=1) + np.log(signal_variances) - log_prior)
    penalty = penalties[best_index]
    return float(penalty), float(np.sqrt(signal_variances[best_index]) * np.sqrt(penalty))


@dataclass(frozen=True)
class Ridge:
    """A kernel ridge regression, in the eigenbasis from `Contrasts.decompose_kernel`.

    The model is working_response ~ N(unpenalized effects + f, (noise / weights)^2), with
    f ~ N(0, noise^2 * kernel / penalty).
    """

    working_response: FloatArray
    weights: FloatArray
    eigenvectors: FloatArray
    eigenvalues: FloatArray
    noise_prior_power: float = 0

    @cached_property
    def scores(self) -> FloatArray:
        """The coordinates of the weighted working response along the eigenvectors."""
        return self.eigenvectors.T @ (self.working_response * self.weights)

    @cached_property
    def penalty_and_noise(self) -> tuple[float, float]:
        """The optimal penalty and noise SD."""
        return optimize_penalty(self.eigenvalues, self.scores, self.noise_prior_power)

    @cached_property
    def residuals(self) -> FloatArray:
        """The weighted residuals at the optimal penalty."""
        penalty, _ = self.penalty_and_noise
        return self.eigenvectors @ (self.scores * penalty / (self.eigenvalues + penalty))

    @property
    def fitted_values(self) -> FloatArray:
        """The linear predictor of each training row."""
        return self.working_response - self.residuals / self.weights

    @property
    def log_marginal_likelihood(self) -> float:
        """The log marginal likelihood of the working response, per row and up to a constant."""
        penalty, noise = self.penalty_and_noise
        complexity = np.log1p(self.eigenvalues / penalty).mean() / 2
        return float(np.log(self.weights).mean() - np.log(noise) - complexity)

    def predict_out_of_fold(self, stacked_folds: list[IntArray]) -> tuple[FloatArray, FloatArray]:
        """Return each row's out-of-fold linear predictor and predictive variance, in closed form.

        Each array of `stacked_folds` holds the row indices of all folds of one size, with shape
        (fold_count, fold_size).
        """
        penalty, noise = self.penalty_and_noise
        # root @ root.T is the identity minus the hat matrix.
        root = self.eigenvectors * np.sqrt(penalty / (self.eigenvalues + penalty))
        # The jitter matters only where a fold holds every row of a covariate's level.
        jitter = 1e-9 * np.einsum("ij,ij->", root, root) / len(root)
        errors, inverse_diagonal = np.empty((2, len(root)))
        for row_indices in stacked_folds:
            fold_size = row_indices.shape[1]
            blocks = root[row_indices] @ root[row_indices].mT + jitter * np.eye(fold_size)
            inverses = np.linalg.inv(blocks) if fold_size > 1 else 1 / blocks
            errors[row_indices] = (inverses @ self.residuals[row_indices, None])[..., 0]
            inverse_diagonal[row_indices] = np.diagonal(inverses, axis1=1, axis2=2)
        relative_variance = 1 + np.maximum(inverse_diagonal - 1, 0) / self.weights**2
        return self.working_response - errors / self.weights, noise**2 * relative_variance


def fit_ridge(
    kernel: FloatArray, unpenalized_columns: FloatArray, response: Response, family: Family
) -> Ridge:
    """Fit a ridge by IRLS, imputing the non-detects from the fit at each iteration."""
    y = response.imputed_values
    ridge = _fit_linearized_ridge(
        kernel, unpenalized_columns, y, _initialize_mean(y, family), family
    )
    for _ in range(_choose_iteration_count(response, family) - 1):
        mu = family.apply_inverse_link(ridge.fitted_values)
        if not family.is_linear:
            mu = np.clip(mu, response.imputed_values / _MAX_MEAN_RATIO, _MAX_MEAN_RATIO * y.max())
        y = impute_from_ridge(ridge, response, family)
        if family.has_constant_weights:  # The eigendecomposition is unchanged.
            ridge = Ridge(*family.linearize_response(y, mu), ridge.eigenvectors, ridge.eigenvalues)
        else:
            ridge = _fit_linearized_ridge(kernel, unpenalized_columns, y, mu, family)
    return ridge


def _initialize_mean(y: FloatArray, family: Family) -> FloatArray:
    """Return the means at which IRLS starts."""
    return y if family.has_constant_weights else (y + y.mean()) / 2


def _choose_iteration_count(response: Response, family: Family) -> int:
    """Return the fixed number of IRLS iterations of `fit_ridge`."""
    if response.censored.any():
        return 8
    if family.is_linear:
        return 1
    return 4 if family.has_constant_weights else 6


def _fit_linearized_ridge(
    kernel: FloatArray,
    unpenalized_columns: FloatArray,
    y: FloatArray,
    mu: FloatArray,
    family: Family,
) -> Ridge:
    """Fit a ridge to the working response of `y` at the means `mu`."""
    working_response, weights = family.linearize_response(y, mu)
    contrasts = Contrasts.from_columns(unpenalized_columns, weights)
    return Ridge(working_response, weights, *contrasts.decompose_kernel(kernel))


def impute_from_ridge(ridge: Ridge, response: Response, family: Family) -> FloatArray:
    """Return the response, with each non-detect at its fitted mean, within plausible bounds."""
    fitted_means = family.apply_inverse_link(ridge.fitted_values)
    return response.impute_non_detects(fitted_means, positive=not family.is_linear)


def fit_ridge_at_response(
    kernel: FloatArray, unpenalized_columns: FloatArray, y: FloatArray, family: Family
) -> Ridge:
    """Fit a ridge that is linearized at mu = `y`, which is exact as the noise goes to zero."""
    return _fit_linearized_ridge(kernel, unpenalized_columns, y, y, family)


def fit_primal_ridge(
    penalized_columns: FloatArray, unpenalized_columns: FloatArray, y: FloatArray, family: Family
) -> FloatArray:
    """Return the penalized and then the unpenalized coefficients of a ridge, fitted by IRLS.

    It forms no kernel, so its time is linear in the number of rows.
    """
    mu = _initialize_mean(y, family)
    for _ in range(1 if family.has_constant_weights else 3):
        coefficients = _solve_primal_ridge(
            penalized_columns, unpenalized_columns, *family.linearize_response(y, mu)
        )
        eta = np.hstack([penalized_columns, unpenalized_columns]) @ coefficients
        mu = np.clip(family.apply_inverse_link(eta), y / _MAX_MEAN_RATIO, _MAX_MEAN_RATIO * y.max())
    return coefficients


def _solve_primal_ridge(
    penalized_columns: FloatArray,
    unpenalized_columns: FloatArray,
    working_response: FloatArray,
    weights: FloatArray,
) -> FloatArray:
    """Return the coefficients of one weighted ridge, at its optimal penalty."""
    # Regress the unpenalized columns out of both the penalized columns and the response.
    targets = np.column_stack([penalized_columns, working_response]) * weights[:, None]
    covariates = unpenalized_columns * weights[:, None]
    column_scales = _build_column_scales(covariates)
    projection, _, rank, _ = np.linalg.lstsq(
        covariates * column_scales, targets, rcond=_RANK_TOLERANCE
    )
    projection *= column_scales[:, None]
    x, y = np.hsplit(targets - covariates @ projection, [-1])

    left_vectors, singular_values, right_vectors = np.linalg.svd(x, full_matrices=False)
    scores = left_vectors.T @ y[:, 0]
    residual_df = len(y) - int(rank)
    # The part of y outside the span of x counts as one more score, with an eigenvalue of zero.
    residual_norm = np.linalg.norm(y[:, 0] - left_vectors @ scores)
    eigenvalues_and_scores = np.zeros((2, max(residual_df, len(scores)) + 1))
    eigenvalues_and_scores[0, : len(scores)] = singular_values**2
    eigenvalues_and_scores[1, : len(scores) + 1] = np.append(scores, residual_norm)
    penalty, _ = optimize_penalty(*eigenvalues_and_scores[:, : max(residual_df, 1)])

    beta = right_vectors.T @ (scores * singular_values / (singular_values**2 + penalty))
    gamma = projection[:, -1] - projection[:, :-1] @ beta
    return np.concatenate([beta, gamma])
