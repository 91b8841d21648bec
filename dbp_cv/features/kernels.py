"""Kernel functions of spectra, their Gram matrices, and kernel PCA."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from dbp_cv.features.scaling import to_slice_if_contiguous
from dbp_cv.utils.arrays import FloatArray, compute_squared_distances, decompose_gram_matrix

MAX_PCA_COMPONENTS = 120  # Bounds the number of coefficients that Stan samples.


def _evaluate_matern(_: FloatArray, half_squared_distances: FloatArray) -> FloatArray:
    """Return the Matérn kernel with a smoothness of 3/2."""
    scaled_distances = 0.6 * np.sqrt(half_squared_distances)
    return (1 + scaled_distances) * np.exp(-scaled_distances)


# Each maps inner products and half the squared distances to kernel values. The length scales are
# fixed, for training spectra whose mean squared norm is 1.
KERNELS: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "linear": lambda inner_products, _: inner_products,
    "rbf": lambda _, half_squared_distances: np.exp(-half_squared_distances / 2),
    # An RBF kernel with a long length scale, which is nearly a quadratic.
    "broad": lambda _, half_squared_distances: np.exp(-half_squared_distances / 16),
    "matern": _evaluate_matern,
    "exponential": lambda _, half_squared_distances: np.exp(-np.sqrt(half_squared_distances) / 3),
}


def evaluate_kernel(
    kernel_name: str,
    inner_products: FloatArray,
    left_squared_norms: FloatArray,
    right_squared_norms: FloatArray,
) -> FloatArray:
    """Return the kernel of pairs of vectors. The three arrays are broadcast together."""
    half_squared_distances = (
        compute_squared_distances(inner_products, left_squared_norms, right_squared_norms) / 2
    )
    return KERNELS[kernel_name](inner_products, half_squared_distances)


@dataclass(frozen=True)
class GramMatrix:
    """The inner products of weighted spectra with the weighted training spectra.

    All three arrays have been divided by `normalizer`, the training rows' mean squared norm.
    """

    inner_products: FloatArray  # (row_count, training_row_count)
    squared_norms: FloatArray  # (row_count,)
    training_squared_norms: FloatArray  # (training_row_count,)
    normalizer: float

    @classmethod
    def from_rows(
        cls,
        centered_spectra: FloatArray,
        feature_weights: FloatArray,
        training_row_count: int | None = None,
    ) -> Self:
        """Return the square Gram matrix of `centered_spectra * feature_weights`.

        The normalizer comes from the first `training_row_count` rows, or by default from all.
        """
        active_columns = to_slice_if_contiguous(np.flatnonzero(feature_weights))
        weighted = centered_spectra[:, active_columns] * feature_weights[active_columns]
        inner_products = weighted @ weighted.T
        normalizer = float(np.diag(inner_products)[:training_row_count].mean()) or 1
        inner_products /= normalizer
        squared_norms = np.diag(inner_products)
        return cls(inner_products, squared_norms.copy(), squared_norms.copy(), normalizer)

    def compute_kernel(self, kernel_name: str) -> FloatArray:
        """Return the kernel of each row with each training row."""
        return evaluate_kernel(
            kernel_name,
            self.inner_products,
            self.squared_norms[:, None],
            self.training_squared_norms,
        )

    def compute_kernel_diagonal(self, kernel_name: str) -> FloatArray:
        """Return the kernel of each row with itself."""
        squared_norms = self.squared_norms
        return evaluate_kernel(kernel_name, squared_norms, squared_norms, squared_norms)


def compute_cross_gram_matrix(
    spectra: FloatArray,
    squared_spectra: FloatArray,
    training_spectra: FloatArray,
    feature_weights: FloatArray,
    training_squared_norms: FloatArray,
    normalizer: float,
) -> GramMatrix:
    """Return the Gram matrix of the centered `spectra` with the centered `training_spectra`.

    `squared_spectra` is `spectra**2`, which callers reuse for several weightings. The last two
    arguments are from the training rows' `GramMatrix`. NaN is ignored in a column of zero weight.
    """
    active_columns = to_slice_if_contiguous(np.flatnonzero(feature_weights))
    new_rows = spectra[:, active_columns]
    training_rows = training_spectra[:, active_columns]
    squared_weights = feature_weights[active_columns] ** 2 / normalizer
    if len(new_rows) < len(training_rows):  # Weight the smaller matrix.
        inner_products = (new_rows * squared_weights) @ training_rows.T
    else:
        inner_products = new_rows @ (training_rows * squared_weights).T
    squared_norms = squared_spectra[:, active_columns] @ squared_weights
    return GramMatrix(inner_products, squared_norms, training_squared_norms, normalizer)


@dataclass(frozen=True)
class KernelPca:
    """Kernel PCA, whose scores are not whitened: each SD is proportional to its singular value.

    A last column holds the norm of the residual outside the components. It is zero in training, so
    its coefficient keeps its prior, and a spectrum unlike the training ones gets a wider interval.
    """

    kernel: str
    training_spectra: FloatArray  # After scaling.
    row_means: FloatArray  # The row means of the training kernel matrix.
    projection: FloatArray  # (training_row_count, component_count)
    score_scale: float  # The geometric mean of the scores' SDs, by which the output is divided.
    mean_squared_residual: float  # Over the training rows.

    @classmethod
    def fit(cls, kernel_name: str, scaled_spectra: FloatArray) -> Self:
        """Return the leading components of the training `scaled_spectra`."""
        row_count, column_count = scaled_spectra.shape
        gram_matrix = GramMatrix.from_rows(scaled_spectra, np.ones(column_count))
        kernel = gram_matrix.compute_kernel(kernel_name)
        row_means = kernel.mean(axis=0)
        centered_kernel = kernel - row_means - row_means[:, None] + row_means.mean()
        singular_values, vectors = decompose_gram_matrix(centered_kernel, MAX_PCA_COMPONENTS)
        residual = float(np.trace(centered_kernel) - singular_values @ singular_values)
        return cls(
            kernel=kernel_name,
            training_spectra=scaled_spectra,
            row_means=row_means,
            projection=vectors / singular_values,
            score_scale=float(np.exp(np.log(singular_values).mean()) / np.sqrt(row_count - 1)),
            mean_squared_residual=max(residual / row_count, 0),
        )

    def transform(self, scaled_spectra: FloatArray) -> FloatArray:
        """Return the scores and the residual norm, of shape (row_count, component_count + 1)."""
        training_squared_norms = np.einsum("ij,ij->i", self.training_spectra, self.training_spectra)
        normalizer = training_squared_norms.mean()
        gram_matrix = GramMatrix(
            inner_products=scaled_spectra @ self.training_spectra.T / normalizer,
            squared_norms=np.einsum("ij,ij->i", scaled_spectra, scaled_spectra) / normalizer,
            training_squared_norms=training_squared_norms / normalizer,
            normalizer=normalizer,
        )
        kernel = gram_matrix.compute_kernel(self.kernel)
        means = kernel.mean(axis=1)
        grand_mean = self.row_means.mean()
        scores = (kernel - self.row_means - means[:, None] + grand_mean) @ self.projection

        centered_diagonal = (
            gram_matrix.compute_kernel_diagonal(self.kernel) - 2 * means + grand_mean
        )
        squared_residuals = centered_diagonal - (scores**2).sum(axis=1)
        excess_residuals = np.sqrt(np.maximum(squared_residuals - self.mean_squared_residual, 0))
        return np.column_stack([scores, excess_residuals]) / self.score_scale

    def compute_loadings(self) -> FloatArray:
        """Return the map from scaled spectra to scores. It holds only for the linear kernel."""
        spectra = self.training_spectra
        normalizer = np.einsum("ij,ij->", spectra, spectra) / len(spectra)
        return spectra.T @ self.projection / (normalizer * self.score_scale)
