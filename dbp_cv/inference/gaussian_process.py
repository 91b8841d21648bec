"""Gaussian process regression with unpenalized covariates, whose posterior has a closed form.

It equals a regression on the kernel's principal components under a normal prior. One more column
holds the part of a new sample that the training rows do not span. Its coefficient keeps its prior.

New samples are passed as three arrays:

- `cross_kernel`, (sample_count, training_row_count): their kernel with the training rows;
- `kernel_diagonal`, (sample_count,): the kernel of each with itself;
- `unpenalized_columns`, (sample_count, column_count): their intercept and covariates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.inference.posterior import Posterior
from dbp_cv.inference.ridge import Contrasts, Ridge
from dbp_cv.utils.arrays import FloatArray, IntArray, normalize_signs

DEFLATION_ROW_THRESHOLD = 200  # A kernel with more rows uses `decompose_by_deflation`.
# The prior density is noise^this: the boundary-avoiding Gamma(2) prior of Chung et al. (2013). A
# kernel of full rank can absorb all the noise, so the likelihood alone is flat down to zero.
NOISE_PRIOR_POWER = 1
_EIGENVALUE_TOLERANCE = 1e-11  # An eigenvalue below this fraction of the largest is rounding error.


@dataclass(frozen=True)
class GaussianProcess:
    """A Gaussian process that has been fitted to one response."""

    ridge: Ridge
    contrasts: Contrasts
    kernel_coefficients: FloatArray  # The regression of the kernel on the unpenalized columns.
    penalty: float  # The noise variance over the signal variance.
    noise: float  # An SD.

    @classmethod
    def fit(
        cls,
        kernel: FloatArray,
        contrasts: Contrasts,
        responses: list[FloatArray],
        hyperparameters: list[tuple[float, float]] | None = None,
    ) -> list[Self]:
        """Return a process for each of `responses`, from one eigendecomposition of `kernel`.

        `hyperparameters` holds each one's (penalty, noise). The default is their marginal
        posterior mode.
        """
        if len(kernel) > DEFLATION_ROW_THRESHOLD:
            eigenvectors, eigenvalues = decompose_by_deflation(kernel, contrasts)
        else:
            eigenvectors, eigenvalues = contrasts.decompose_kernel(kernel)
        eigenvectors = normalize_signs(eigenvectors)
        ridges = [
            Ridge(y, contrasts.weights, eigenvectors, eigenvalues, NOISE_PRIOR_POWER)
            for y in responses
        ]
        kernel_coefficients = contrasts.pseudoinverse @ kernel
        hyperparameters = hyperparameters or [ridge.penalty_and_noise for ridge in ridges]
        return [
            cls(ridge, contrasts, kernel_coefficients, penalty, noise)
            for ridge, (penalty, noise) in zip(ridges, hyperparameters, strict=True)
        ]

    def predict(
        self, cross_kernel: FloatArray, kernel_diagonal: FloatArray, unpenalized_columns: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each new sample's linear predictor, and the variance of a measurement of it."""
        covariances, prior_variance = self._project_samples(
            cross_kernel, kernel_diagonal, unpenalized_columns
        )
        inverse_variances = 1 / (self.ridge.eigenvalues + self.penalty)
        covariate_mean = unpenalized_columns @ self._least_squares_coefficients
        mean = covariate_mean + covariances @ (self.ridge.scores * inverse_variances)
        # Both are multiples of the noise variance.
        process_variance = (
            np.maximum(prior_variance - covariances**2 @ inverse_variances, 0) / self.penalty
        )
        covariate_variance = ((unpenalized_columns @ self.contrasts.covariance_root) ** 2).sum(1)
        return mean, self.noise**2 * (1 + process_variance + covariate_variance)

    def compute_penalized_columns(
        self, cross_kernel: FloatArray, kernel_diagonal: FloatArray, unpenalized_columns: FloatArray
    ) -> FloatArray:
        """Return the new samples' component scores, and then the norm of what those leave out."""
        covariances, prior_variance = self._project_samples(
            cross_kernel, kernel_diagonal, unpenalized_columns
        )
        indices = self._component_indices
        scores = covariances[:, indices] / np.sqrt(self.ridge.eigenvalues[indices])
        residual_variance = np.maximum(prior_variance - (scores**2).sum(axis=1), 0)
        return np.column_stack([scores, np.sqrt(residual_variance)])

    def sample_posterior(self, normals: FloatArray) -> Posterior:
        """Return a posterior draw for each row of `normals`, from `draw_standard_normals`.

        The penalty is fixed, and the noise has Jeffreys's prior. The coefficients apply to the
        columns from `compute_penalized_columns`.
        """
        # The Wilson-Hilferty transformation turns a normal into a chi-square over its df.
        residual_df = len(self.ridge.scores)
        cube_root_variance = 2 / (9 * residual_df)
        cube_root = 1 - cube_root_variance + normals[:, :1] * np.sqrt(cube_root_variance)
        noise = self.noise / np.sqrt(np.maximum(cube_root, 0.05) ** 3)

        indices = self._component_indices
        eigenvalues = np.append(self.ridge.eigenvalues[indices], 0)
        precision = eigenvalues + self.penalty
        mean = np.append(self.ridge.scores[indices], 0) * np.sqrt(eigenvalues) / precision

        covariance_root = self.contrasts.covariance_root
        covariate_errors = normals[:, 1 : 1 + covariance_root.shape[1]] @ covariance_root.T
        return Posterior(
            cmdstan_version="",
            chain_count=1,
            penalized_coefficients=mean + noise * normals[:, -len(mean) :] / np.sqrt(precision),
            unpenalized_coefficients=self._least_squares_coefficients + noise * covariate_errors,
            scales={"noise": noise[:, 0], "tau": noise[:, 0] / np.sqrt(self.penalty)},
            sampler_statistics={},
        )

    def sample_covariate_effects(self, posterior: Posterior, normals: FloatArray) -> FloatArray:
        """Return draws of the unpenalized coefficients, adjusted for the spectrum.

        Those in `posterior` also include the part of the spectrum's effect that is collinear with
        the covariates. `normals` are those that `posterior` was drawn from.
        """
        component_effects = self.kernel_coefficients @ self.loadings
        # The prior covariance of the collinear part that the components do not determine.
        residual_covariance = (
            self.kernel_coefficients @ self.contrasts.pseudoinverse.T
            - component_effects @ component_effects.T
        )
        eigenvalues, eigenvectors = np.linalg.eigh(residual_covariance)
        start = 1 + self.contrasts.covariance_root.shape[1]
        deviates = normals[:, start : start + len(eigenvalues)] * np.sqrt(eigenvalues.clip(min=0))
        residual_effects = posterior.scales["tau"][:, None] * deviates @ eigenvectors.T
        spectral_effects = posterior.penalized_coefficients[:, :-1] @ component_effects.T
        return posterior.unpenalized_coefficients - spectral_effects - residual_effects

    @property
    def loadings(self) -> FloatArray:
        """The map from a kernel with the training rows to component scores."""
        ridge = self.ridge
        indices = self._component_indices
        weighted_eigenvectors = ridge.weights[:, None] * ridge.eigenvectors[:, indices]
        return weighted_eigenvectors / np.sqrt(ridge.eigenvalues[indices])

    def compute_dual_coefficients(self) -> FloatArray:
        """Return the coefficient of each training row's kernel in the posterior mean."""
        ridge = self.ridge
        shrunken_scores = ridge.scores / (ridge.eigenvalues + self.penalty)
        return ridge.eigenvectors @ shrunken_scores * ridge.weights

    @property
    def _least_squares_coefficients(self) -> FloatArray:
        """The coefficients of the response's regression on the unpenalized columns alone."""
        return self.contrasts.pseudoinverse @ self.ridge.working_response

    @property
    def _component_indices(self) -> IntArray:
        """The indices of the eigenvalues that exceed rounding error, largest first."""
        eigenvalues = self.ridge.eigenvalues
        return np.flatnonzero(eigenvalues > _EIGENVALUE_TOLERANCE * eigenvalues[-1])[::-1]

    def _project_samples(
        self, cross_kernel: FloatArray, kernel_diagonal: FloatArray, unpenalized_columns: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the new samples' prior covariance with each eigenvector, and their prior variance,
        with the unpenalized columns projected out."""
        hat_matrix = unpenalized_columns @ self.contrasts.pseudoinverse
        fitted_kernel = unpenalized_columns @ self.kernel_coefficients
        covariances = (cross_kernel - fitted_kernel) * self.ridge.weights @ self.ridge.eigenvectors
        explained_variance = np.einsum("ij,ij->i", hat_matrix, 2 * cross_kernel - fitted_kernel)
        return covariances, kernel_diagonal - explained_variance


def decompose_by_deflation(
    kernel: FloatArray, contrasts: Contrasts
) -> tuple[FloatArray, FloatArray]:
    """Return the eigendecomposition of `Contrasts.decompose_kernel`, by a low-rank update.

    That method spends half its time on products of square matrices, which this avoids. The update
    gives the unpenalized directions a negative eigenvalue, so that they sort first and are dropped.
    """
    weights = contrasts.weights
    rank = contrasts.covariance_root.shape[1]
    right_vectors = np.linalg.svd(contrasts.pseudoinverse / weights, full_matrices=False)[2]
    basis = right_vectors[:rank].T  # Orthonormal, and spans the weighted unpenalized columns.
    matrix = kernel * weights * weights[:, None]
    shift = (matrix.diagonal().mean() or 1) * np.eye(rank)
    update = matrix @ basis
    update -= basis @ (basis.T @ update - shift) / 2
    matrix -= np.hstack([basis, update]) @ np.hstack([update, basis]).T
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return eigenvectors[:, rank:], np.maximum(eigenvalues[rank:], 0)


def draw_standard_normals(
    draw_count: int, unpenalized_columns: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return `draw_count` rows of standard normals, enough to sample any process whose training
    rows have these `unpenalized_columns`."""
    return rng.standard_normal((draw_count, sum(unpenalized_columns.shape) + 2))
