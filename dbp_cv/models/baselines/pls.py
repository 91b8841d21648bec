"""Partial least squares (PLS1), with cross-validated preprocessing, scaling and component count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dbp_cv.datasets.splitting import build_complement_masks, split_inner_folds
from dbp_cv.features.covariate_encoding import UnpenalizedDesign
from dbp_cv.features.savitzky_golay import get_savitzky_golay_filters, supports_filter_window
from dbp_cv.models.model_protocol import PredictiveModel
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.imputation import impute_from_reference
from dbp_cv.spectra.samples import Inputs, Samples
from dbp_cv.utils.arrays import BoolArray, FloatArray, apply_snv

MAX_COMPONENT_COUNT = 25  # Bounds the search.
INNER_FOLD_COUNT = 5
DERIVATIVE_WINDOWS = (11, 25)  # The Savitzky-Golay windows to try, in points.


@dataclass(frozen=True)
class PlsRegression(PredictiveModel):
    """The training rows, and the hyperparameters that determine their PLS regression."""

    training: Samples
    covariates: UnpenalizedDesign
    preprocessing_index: int  # Into the output of `_iter_preprocessed_spectra`.
    scaling_index: int  # 0 for centered columns, and 1 for autoscaled ones.
    component_count: int

    def predict(self, inputs: Inputs) -> FloatArray:
        """Predict with missing cells imputed, so that PLS is scored on all of a model's rows."""
        training = self.training.inputs
        training_count = len(training)
        imputed = impute_from_reference(inputs.spectra, training.spectra)
        spectra = np.vstack([training.spectra, imputed])
        (features,) = _iter_preprocessed_spectra(spectra, training.grid, [self.preprocessing_index])
        grams = _compute_gram_matrices(features, training_count)[self.scaling_index, None]
        unpenalized = np.vstack(
            [self.covariates.transform(rows.variables, len(rows)) for rows in (training, inputs)]
        )
        response = self.training.response.imputed_values
        all_rows = np.ones((1, training_count), bool)
        paths = compute_pls_paths(grams, unpenalized, response, all_rows, self.component_count)
        return paths[0, 0, -1, training_count:]


def fit_pls(training: Samples) -> PlsRegression:
    """Select the preprocessing, scaling and component count of least inner squared error."""
    inputs = training.inputs
    response = training.response.imputed_values
    row_count = len(training)
    covariates = UnpenalizedDesign.fit(inputs.variables, row_count)
    unpenalized = covariates.transform(inputs.variables, row_count)
    inner_folds = split_inner_folds(training.group_ids, INNER_FOLD_COUNT)
    train_masks = build_complement_masks(inner_folds, row_count)
    residual_df = int(train_masks.sum(axis=1).min()) - unpenalized.shape[1]
    max_component_count = min(MAX_COMPONENT_COUNT, max(residual_df - 1, 1))

    squared_errors = []  # By preprocessing, scaling and component count.
    for features in _iter_preprocessed_spectra(inputs.spectra, inputs.grid):
        nonzero_features = features[:, features.any(axis=0)]  # Half of an EEM can be zeros.
        grams = _compute_gram_matrices(nonzero_features, row_count)
        paths = compute_pls_paths(grams, unpenalized, response, train_masks, max_component_count)
        squared_errors.append(((paths - response) ** 2 * ~train_masks[:, None]).sum(axis=(1, 3)))
    best = np.unravel_index(np.argmin(squared_errors), np.shape(squared_errors))
    preprocessing_index, scaling_index, component_index = map(int, best)
    return PlsRegression(
        training, covariates, preprocessing_index, scaling_index, component_index + 1
    )


def _iter_preprocessed_spectra(
    spectra: FloatArray, grid: Grid, indices: Sequence[int] = ()
) -> Iterator[FloatArray]:
    """Yield the spectra and then each derivative, without SNV and with it; or those at `indices`.

    A derivative removes the mean, so after SNV it is the raw derivative over the spectrum's SD.
    """
    row_sds = spectra.std(axis=1, keepdims=True)
    transposed = spectra.T.copy()
    derivative_filters = [
        derivative_filter
        for window in DERIVATIVE_WINDOWS
        if supports_filter_window(grid, window)
        for derivative_filter in get_savitzky_golay_filters(grid, window)[1:]
    ]

    @lru_cache(1)
    def compute_derivative(filter_number: int) -> FloatArray:
        return (derivative_filters[filter_number - 1] @ transposed).T

    for index in indices or range(2 + 2 * len(derivative_filters)):
        filter_number, uses_snv = divmod(index, 2)
        if filter_number == 0:
            yield apply_snv(spectra) if uses_snv else spectra
        elif uses_snv:
            yield compute_derivative(filter_number) / np.where(row_sds, row_sds, 1)
        else:
            yield compute_derivative(filter_number)


def _compute_gram_matrices(features: FloatArray, training_count: int) -> FloatArray:
    """Return each row's inner products with the first `training_count`, centered and autoscaled.

    The shape is (2, row_count, training_count).
    """
    scaled = features - features[:training_count].mean(axis=0)
    centered_gram = scaled @ scaled[:training_count].T
    sum_squares = np.einsum("ij,ij->j", scaled[:training_count], scaled[:training_count])
    is_varying = sum_squares > 1e-20 * sum_squares.max(initial=0)
    scaled *= np.where(is_varying, sum_squares, np.inf) ** -0.5
    return np.array([centered_gram, scaled @ scaled[:training_count].T])


def compute_pls_paths(
    grams: FloatArray,
    unpenalized: FloatArray,
    response: FloatArray,
    train_masks: BoolArray,
    max_component_count: int,
) -> FloatArray:
    """Return PLS1 predictions, of shape (gram_count, mask_count, max_component_count, row_count).

    `grams` has shape (gram_count, row_count, training_count), and the training rows come first.
    Each of `train_masks` selects the training rows of one fit.

    The scores are the orthonormalized products of the Gram matrix with the residual. They begin
    with a basis of `unpenalized`, which centers each fit and regresses out the covariates.
    """
    row_count, unpenalized_count = unpenalized.shape
    training_count = len(response)
    score_count = unpenalized_count + max_component_count
    masks = train_masks[:, None, :]
    scores = np.zeros((len(grams), len(train_masks), score_count, row_count))
    for mask_index, train_mask in enumerate(train_masks):
        _, singular_values, axes = np.linalg.svd(
            unpenalized[:training_count][train_mask], full_matrices=False
        )
        is_kept = singular_values > 1e-9 * singular_values[0]
        basis = axes[is_kept] @ unpenalized.T / singular_values[is_kept, None]
        scores[:, mask_index, : is_kept.sum()] = basis
    train_scores = scores[..., :training_count] * masks  # Zero outside each fit's training rows.
    residual = (response - (train_scores @ response)[:, :, None] @ train_scores) * masks
    gram_scales = np.abs(grams[:, :training_count]).max(axis=(1, 2), keepdims=True)
    tolerance = 1e-13 * gram_scales[..., None]

    for index in range(unpenalized_count, score_count):
        score = (residual[:, :, 0] @ grams.mT)[:, :, None]
        # After one pass of Gram-Schmidt, rounding leaves part of earlier scores.
        for _ in range(2):
            overlaps = score[..., :training_count] @ train_scores[:, :, :index].mT
            score -= overlaps @ scores[:, :, :index]
        train_score = score[..., :training_count] * masks
        norm = np.sqrt(train_score @ train_score.mT)
        # Once the rank is exhausted the score is rounding error, which an infinite norm removes.
        norm[norm <= tolerance * np.sqrt(residual @ residual.mT) + 1e-150] = np.inf
        scores[:, :, index, None] = score / norm
        train_scores[:, :, index, None] = train_score / norm
        residual -= (residual @ train_score.mT) * train_score / norm**2
    contributions = (train_scores @ response)[..., None] * scores
    return np.cumsum(contributions, axis=2)[:, :, unpenalized_count:]
