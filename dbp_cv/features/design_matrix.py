"""The design matrix of the Stan regression, and the protocol of its feature extractors."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from dbp_cv.config.optics_options import ParafacOptions
from dbp_cv.errors import InputError
from dbp_cv.features.covariate_encoding import CovariateEncoder, UnpenalizedDesign
from dbp_cv.features.kernels import KernelPca
from dbp_cv.features.optical_features import OpticalFeatures
from dbp_cv.features.preprocessing import PreprocessingPipeline
from dbp_cv.features.scaling import Scaler, compute_subset_correlations
from dbp_cv.spectra.samples import Inputs, Response, Samples, Variables
from dbp_cv.utils.arrays import BoolArray, FloatArray

# Estimating the noise needs more than this many rows beyond the number of unpenalized columns.
MIN_RESIDUAL_ROWS = 3


@dataclass(frozen=True)
class FeaturePool:
    """The training data from which an extractor selects features."""

    candidate_encoder: CovariateEncoder
    unpenalized_design: UnpenalizedDesign
    # The encoded candidate variables, then the preprocessed spectrum or its optical features.
    columns: FloatArray
    unpenalized_columns: FloatArray
    response: Response
    top_count: int  # The number of columns that top-k selection keeps.


class FeatureExtractor(Protocol):
    """A method that selects and scales the penalized columns."""

    name: str  # The `basis` value in output files.
    option: str  # The value of --features that selects it.
    # The kernel of its PCA, or None for no PCA. Only without PCA are the candidate variables (the
    # covariates that are subject to feature selection) among the penalized columns.
    kernel: str | None
    is_supervised: bool = False  # Whether `fit_scalers` uses the response.
    optical_features: OpticalFeatures | None = None  # Set by `fit`, if they replace the spectrum.

    def fit(self, training: Samples, options: ParafacOptions, seed: list[int]) -> Self:
        """Return this extractor, with any optical features fitted to the `training` spectra."""
        return self

    def fit_scalers(self, pool: FeaturePool, subset_masks: BoolArray) -> list[Scaler]:
        """Return a scaler of `pool.columns` for each row of `subset_masks`.

        A scaler must not depend on responses outside its subset, since those rows will test it.
        """


@dataclass(frozen=True)
class DesignTransformer:
    """The fitted transformation from inputs to the penalized and unpenalized columns.

    The penalized columns are the scaled features, or their principal components. PCA selects no
    features, so with it the candidate variables are unpenalized, as the covariates are.
    """

    extractor_name: str
    preprocessor: PreprocessingPipeline
    candidate_encoder: CovariateEncoder
    unpenalized_design: UnpenalizedDesign
    scaler: Scaler
    response_correlations: FloatArray  # One for each of the scaler's columns.
    max_abs_value: float  # Over the scaled training columns.
    kernel_pca: KernelPca | None
    optical_features: OpticalFeatures | None = None

    @classmethod
    def fit(
        cls, training: Samples, extractor: FeatureExtractor, pipeline_spec: str, top_count: int
    ) -> Self:
        """Fit the preprocessing `pipeline_spec` and the `extractor`'s scaler to `training`."""
        inputs = training.inputs
        preprocessor, spectra = PreprocessingPipeline.fit_transform(
            pipeline_spec, inputs.spectra, inputs.grid
        )
        pool = build_feature_pool(training, spectra, extractor, top_count)
        all_rows = np.ones((1, len(training)), bool)
        (scaler,) = extractor.fit_scalers(pool, all_rows)
        scaled = scaler.transform(pool.columns)
        (correlations,) = compute_subset_correlations(
            scaled, training.response.imputed_values, all_rows
        )
        return cls(
            extractor_name=extractor.name,
            preprocessor=preprocessor,
            candidate_encoder=pool.candidate_encoder,
            unpenalized_design=pool.unpenalized_design,
            scaler=scaler,
            response_correlations=correlations,
            max_abs_value=float(np.abs(scaled).max()),
            kernel_pca=KernelPca.fit(extractor.kernel, scaled) if extractor.kernel else None,
            optical_features=extractor.optical_features,
        )

    def transform(self, inputs: Inputs) -> tuple[FloatArray, FloatArray]:
        """Return the penalized and the unpenalized columns of `inputs`."""
        scaler = self.scaler
        wavelength_indices = None
        if not (self.optical_features or self.kernel_pca):
            # Preprocess only the selected wavelengths, and renumber the scaler's columns to match.
            candidate_count = len(self.candidate_encoder.column_names)
            is_spectral = scaler.columns >= candidate_count
            wavelength_indices = scaler.columns[is_spectral] - candidate_count
            renumbered = candidate_count + is_spectral.cumsum() - 1
            scaler = replace(scaler, columns=np.where(is_spectral, renumbered, scaler.columns))
        spectra = self.preprocessor.transform(inputs.spectra, inputs.grid, wavelength_indices)
        penalized_columns = scaler.transform(
            _join_features(self.candidate_encoder, inputs, spectra, self.optical_features)
        )
        if self.kernel_pca:
            penalized_columns = self.kernel_pca.transform(penalized_columns)
        return penalized_columns, self.unpenalized_design.transform(inputs.variables, len(inputs))

    def transform_training_rows(self, inputs: Inputs) -> tuple[FloatArray, FloatArray]:
        """Return the columns as `transform` does, with the PCA's residual column set to zero.

        That last column is the norm of the spectrum's residual outside the components.
        """
        penalized_columns, unpenalized_columns = self.transform(inputs)
        if self.kernel_pca:
            penalized_columns[:, -1] = 0
        return penalized_columns, unpenalized_columns


def build_feature_pool(
    training: Samples, spectra: FloatArray, extractor: FeatureExtractor, top_count: int
) -> FeaturePool:
    """Return the pool for `extractor`. `spectra` are those of `training`, after preprocessing."""
    inputs = training.inputs
    candidate_encoder = CovariateEncoder.fit({} if extractor.kernel else inputs.candidates)
    unpenalized_variables = inputs.variables if extractor.kernel else inputs.covariates
    unpenalized_design = fit_unpenalized_design(unpenalized_variables, len(inputs))
    return FeaturePool(
        candidate_encoder=candidate_encoder,
        unpenalized_design=unpenalized_design,
        columns=_join_features(candidate_encoder, inputs, spectra, extractor.optical_features),
        unpenalized_columns=unpenalized_design.transform(inputs.variables, len(inputs)),
        response=training.response,
        top_count=top_count,
    )


def fit_unpenalized_design(variables: Variables, row_count: int) -> UnpenalizedDesign:
    """Return the design of `variables`, or raise `InputError` if `row_count` is too few for it."""
    design = UnpenalizedDesign.fit(variables, row_count)
    column_count = len(design.column_names)
    if column_count + MIN_RESIDUAL_ROWS >= row_count:
        raise InputError(
            f"{row_count} training rows are too few for {column_count - 1} covariate "
            "columns (text takes one for each level but the first); name fewer covariates"
        )
    return design


def _join_features(
    candidate_encoder: CovariateEncoder,
    inputs: Inputs,
    spectra: FloatArray,
    optical_features: OpticalFeatures | None,
) -> FloatArray:
    """Return the encoded candidates, followed by `spectra` or their `optical_features`."""
    features = optical_features.transform(spectra, inputs.grid) if optical_features else spectra
    if not candidate_encoder.terms:
        return features
    return np.hstack([candidate_encoder.transform(inputs.candidates, len(inputs)), features])
