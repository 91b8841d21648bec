"""One member of a Gaussian process ensemble: its specification, and its fitted process."""

from dataclasses import dataclass
from typing import NamedTuple

from dbp_cv.features.kernels import GramMatrix, compute_cross_gram_matrix
from dbp_cv.features.preprocessing import PreprocessingPipeline
from dbp_cv.features.scaling import center_columns
from dbp_cv.inference.families import Family
from dbp_cv.inference.gaussian_process import GaussianProcess
from dbp_cv.spectra.grid import Grid
from dbp_cv.utils.arrays import FloatArray, IntArray

KernelKey = tuple[str, str, str]  # The names of a preprocessing, a feature weighting and a kernel.


@dataclass(frozen=True)
class CenteringPipeline:
    """A preprocessing pipeline, the columns that vary after it, and their training means."""

    preprocessor: PreprocessingPipeline
    columns: IntArray
    center: FloatArray

    def transform(self, spectra: FloatArray, grid: Grid) -> FloatArray:
        """Return the preprocessed and centered `columns` of `spectra`."""
        return center_columns(self.preprocessor.transform(spectra, grid), self.columns, self.center)


@dataclass(frozen=True)
class ProcessSpec:
    """The features, kernel and hyperparameters of a Gaussian process, and its ensemble weights."""

    pipeline: CenteringPipeline
    weighting: str  # The name of the method that gave `feature_weights`.
    feature_weights: FloatArray  # The multiplier of each of the pipeline's columns.
    kernel: str
    link: str  # With "log", the process models the logarithm of the response.
    penalty: float
    noise: float
    median_variance: float = 1  # The median out-of-fold predictive variance of the training rows.
    weight: float = 0  # In the ensemble's prediction.
    linear_weight: float = 0  # In the linear calibration that extrapolates.

    @property
    def preprocessing(self) -> str:
        """The name of the preprocessing pipeline."""
        return self.pipeline.preprocessor.name

    @property
    def kernel_key(self) -> KernelKey:
        """Identifies the kernel matrix, which specifications that differ only in link share."""
        return self.preprocessing, self.weighting, self.kernel

    @property
    def family(self) -> Family:
        return Family("lognormal" if self.link == "log" else "normal", self.link, 0.0)


class KernelInputs(NamedTuple):
    """The arguments with which a `GaussianProcess` predicts some rows."""

    cross_kernel: FloatArray  # Shape (row_count, training_row_count).
    kernel_diagonal: FloatArray  # The kernel of each row with itself.
    unpenalized: FloatArray  # The intercept and covariate columns.

    @classmethod
    def from_gram_matrix(
        cls, gram: GramMatrix, kernel: str, unpenalized: FloatArray
    ) -> KernelInputs:
        """Evaluate the kernel named `kernel` on the inner products in `gram`."""
        return cls(gram.compute_kernel(kernel), gram.compute_kernel_diagonal(kernel), unpenalized)


@dataclass(frozen=True)
class FittedProcess:
    """A solved Gaussian process, with the training features that its kernel needs."""

    spec: ProcessSpec
    process: GaussianProcess
    centered_spectra: FloatArray  # The training rows, after `spec.pipeline`.
    squared_norms: FloatArray  # Of the weighted training rows, divided by `normalizer`.
    normalizer: float  # The mean of those squared norms before the division.

    def compute_gram_matrix(self, centered: FloatArray, squares: FloatArray) -> GramMatrix:
        """Return the inner products of `centered` with the training rows.

        `squares` is `centered**2`, which members with one preprocessing share.
        """
        return compute_cross_gram_matrix(
            centered,
            squares,
            self.centered_spectra,
            self.spec.feature_weights,
            self.squared_norms,
            self.normalizer,
        )

    def draw_linear_predictor(self, inputs: KernelInputs, normals: FloatArray) -> FloatArray:
        """Return the linear predictor, of shape (row_count, len(normals))."""
        posterior = self.process.sample_posterior(normals)
        penalized = self.process.compute_penalized_columns(*inputs)
        return posterior.compute_linear_predictor(penalized, inputs.unpenalized)
