"""Select the Stan regression's preprocessing and link, with ridge regression as a surrogate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dbp_cv.datasets.splitting import build_complement_masks, split_inner_folds
from dbp_cv.errors import InputError
from dbp_cv.features.design_matrix import DesignTransformer, FeatureExtractor, build_feature_pool
from dbp_cv.features.preprocessing import PreprocessingPipeline
from dbp_cv.inference.families import Family
from dbp_cv.inference.ridge import fit_primal_ridge
from dbp_cv.models.error_comparison import is_significant_improvement
from dbp_cv.models.search_context import CONSTANT_SPECTRA_MESSAGE, SearchContext
from dbp_cv.spectra.samples import Samples
from dbp_cv.utils.arrays import FloatArray

INNER_FOLD_COUNT = 10
_CONSTANT_TOLERANCE = 1e-12  # A relative range below this is rounding error.


@dataclass(frozen=True)
class RidgeTrial:
    """The cross-validated result of one preprocessing and family."""

    preprocessing: str
    family: Family
    out_of_fold_predictions: FloatArray  # A supervised extractor is refitted in each inner fold.


def run_ridge_trials(
    context: SearchContext,
    extractor: FeatureExtractor,
    top_count: int,
    preprocessing: str,
    families: Sequence[Family],
) -> Iterator[RidgeTrial]:
    """Yield a trial for each of `families`, or none if `preprocessing` makes the spectra constant.

    `top_count` is the number of columns that top-k feature selection keeps.
    """
    training = context.training
    inputs = training.inputs
    _, spectra = PreprocessingPipeline.fit_transform(preprocessing, inputs.spectra, inputs.grid)
    if np.ptp(spectra, axis=0).max() <= _CONSTANT_TOLERANCE * np.abs(spectra).max():
        return
    pool = build_feature_pool(training, spectra, extractor, top_count)
    inner_folds = split_inner_folds(training.group_ids, INNER_FOLD_COUNT)
    train_masks = build_complement_masks(inner_folds, len(training))
    if extractor.is_supervised:
        scalers = extractor.fit_scalers(pool, train_masks)
        penalized_by_fold = [scaler.transform(pool.columns) for scaler in scalers]
    else:
        design = DesignTransformer.fit(training, extractor, preprocessing, top_count)
        penalized_by_fold = [design.transform_training_rows(inputs)[0]] * len(train_masks)

    unpenalized = pool.unpenalized_columns
    for family in families:
        linear_predictor = np.empty(len(training))
        for train_mask, penalized in zip(train_masks, penalized_by_fold, strict=True):
            coefficients = fit_primal_ridge(
                penalized[train_mask], unpenalized[train_mask], context.response[train_mask], family
            )
            test_columns = np.hstack([penalized[~train_mask], unpenalized[~train_mask]])
            linear_predictor[~train_mask] = test_columns @ coefficients
        predicted = context.bounds.compute_mean(family, linear_predictor)
        yield RidgeTrial(preprocessing, family, predicted)


def select_ridge_trial(trials: Sequence[RidgeTrial], training: Samples) -> RidgeTrial:
    """Return the first of `trials`, unless another is a significant improvement on it.

    `trials` must be grouped by preprocessing. The best trial of the first preprocessing is tested
    first, and then the best of all the trials.
    """
    if not trials:
        raise InputError(CONSTANT_SPECTRA_MESSAGE)
    predictions = np.array([trial.out_of_fold_predictions for trial in trials])
    errors = np.abs(training.response.compute_errors(predictions))
    total_errors = errors.sum(axis=1)
    family_count = sum(trial.preprocessing == trials[0].preprocessing for trial in trials)
    selected_index = 0
    for trial_count in (family_count, len(trials)):
        best_index = int(np.argmin(total_errors[:trial_count]))
        if is_significant_improvement(
            errors[best_index], errors[selected_index], training.group_ids
        ):
            selected_index = best_index
    return trials[selected_index]
