"""A regression on the covariates and one peak, optical index or wavelength."""

from dataclasses import dataclass, replace

import numpy as np

from dbp_cv.datasets.splitting import build_complement_masks, split_inner_folds
from dbp_cv.features.covariate_encoding import UnpenalizedDesign, has_rows_for_covariates
from dbp_cv.features.optical_features import IndexFeatures
from dbp_cv.features.scaling import compute_subset_correlations
from dbp_cv.inference.families import NORMAL_IDENTITY_FAMILY, Family
from dbp_cv.models.error_comparison import is_significant_improvement
from dbp_cv.models.model_protocol import PredictiveModel
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.spectra.imputation import impute_from_reference
from dbp_cv.spectra.samples import Inputs, Response, Samples
from dbp_cv.utils.arrays import BoolArray, FloatArray

INNER_FOLD_COUNT = 5
_CORRELATION_DECIMALS = 12  # So that column order, and not rounding error, breaks a tie.


@dataclass(frozen=True)
class UnivariateRegression(PredictiveModel):
    training: Inputs
    covariates: UnpenalizedDesign
    index_features: IndexFeatures | None  # If None, the features are the spectrum's columns.
    feature_index: int
    family: Family
    bounds: PredictionBounds
    coefficients: FloatArray  # Of the intercept, the covariates, and last the feature.

    @property
    def selected_feature(self) -> str:
        return (self.index_features or self.training.grid).names[self.feature_index]

    def predict(self, inputs: Inputs) -> FloatArray:
        """Predict with missing cells imputed, as the PLS baseline does."""
        features = inputs.spectra
        if np.isnan(features).any():
            features = impute_from_reference(features, self.training.spectra)
        if self.index_features:
            features = self.index_features.transform(features, inputs.grid)
        unpenalized = self.covariates.transform(inputs.variables, len(inputs))
        columns = np.column_stack([unpenalized, features[:, self.feature_index]])
        return self.bounds.compute_mean(self.family, columns @ self.coefficients)


def fit_univariate_regression(training: Samples) -> UnivariateRegression:
    """Regress the response or its logarithm on the feature of greatest partial correlation.

    Each inner fold repeats that selection. A wavelength must be a significant improvement on the
    peaks and indices there, since the best of thousands is partly chance.
    """
    inputs = training.inputs
    response = training.response
    row_count = len(training)
    has_enough_rows = has_rows_for_covariates(inputs.variables, row_count)
    variables = inputs.variables if has_enough_rows else inputs.covariates
    covariates = UnpenalizedDesign.fit(variables, row_count)
    unpenalized = covariates.transform(variables, row_count)
    bounds = PredictionBounds.fit(response, bool(response.imputed_values.min() > 0), capped=True)
    inner_folds = split_inner_folds(training.group_ids, INNER_FOLD_COUNT)
    train_masks = build_complement_masks([*inner_folds, np.empty(0, int)], row_count)
    template = UnivariateRegression(
        inputs, covariates, None, 0, NORMAL_IDENTITY_FAMILY, bounds, np.empty(0)
    )

    wavelength_model, wavelength_errors = _fit_best_feature(
        template, inputs.spectra, unpenalized, response, train_masks
    )
    index_features, index_values = IndexFeatures.fit_transform(inputs.spectra, inputs.grid)
    if not index_features.names:
        return wavelength_model
    template = replace(template, index_features=index_features)
    index_model, index_errors = _fit_best_feature(
        template, index_values, unpenalized, response, train_masks
    )
    if is_significant_improvement(wavelength_errors, index_errors, training.group_ids):
        return wavelength_model
    return index_model


def _fit_best_feature(
    template: UnivariateRegression,
    features: FloatArray,
    unpenalized: FloatArray,
    response: Response,
    train_masks: BoolArray,
) -> tuple[UnivariateRegression, FloatArray]:
    """Return `template` with the best feature and link, and its absolute out-of-fold errors.

    The last of `train_masks` selects every row, and gives the model that is returned.
    """
    families = [NORMAL_IDENTITY_FAMILY]
    if response.imputed_values.min() > 0:
        families.append(Family("lognormal", "log", 0.0))
    targets = np.array([family.apply_link(response.imputed_values) for family in families])

    pseudoinverse = np.linalg.pinv(unpenalized)
    varying_indices = np.flatnonzero((features != features[0]).any(axis=0))
    feature_residuals = features.take(varying_indices, axis=1)
    if unpenalized.shape[1] > 1:
        feature_residuals -= unpenalized @ (pseudoinverse @ feature_residuals)
    target_residuals = targets - targets @ pseudoinverse.T @ unpenalized.T
    # The axes are family, fold and feature.
    correlations = compute_subset_correlations(feature_residuals, target_residuals, train_masks)
    magnitudes = np.nan_to_num(np.abs(correlations)).round(_CORRELATION_DECIMALS)
    best_indices = varying_indices[magnitudes.argmax(axis=2)]

    fits = []
    for family, target, feature_indices in zip(families, targets, best_indices, strict=True):
        linear_predictor = np.empty(len(target))
        for train_mask, feature_index in zip(train_masks, feature_indices, strict=True):
            center = features[train_mask, feature_index].mean()
            scale = np.ptp(features[train_mask, feature_index]) or 1
            columns = np.column_stack([unpenalized, (features[:, feature_index] - center) / scale])
            coefficients = np.linalg.lstsq(columns[train_mask], target[train_mask])[0]
            linear_predictor[~train_mask] = columns[~train_mask] @ coefficients
        # Convert the last fit to the feature's own units.
        coefficients[-1] /= scale
        coefficients[0] -= coefficients[-1] * center
        model = replace(
            template, feature_index=int(feature_index), family=family, coefficients=coefficients
        )
        predicted = template.bounds.compute_mean(family, linear_predictor)
        fits.append((model, np.abs(response.compute_errors(predicted))))
    return min(fits, key=lambda fit: fit[1].sum())
