"""Fit the model and the baselines to one fold's training rows, and predict its held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from dbp_cv.config.model_options import ModelConfig
from dbp_cv.datasets.dataset import Dataset
from dbp_cv.errors import InputError
from dbp_cv.evaluation.fold_plan import FIT_STREAM, MEASUREMENT_STREAM, FoldTask
from dbp_cv.evaluation.fold_result import BaselinePrediction, FoldDetails, FoldResult, FoldScores
from dbp_cv.evaluation.metrics import score_pointwise
from dbp_cv.evaluation.score_records import FoldParafacSummary
from dbp_cv.features.optical_features import ParafacFeatures
from dbp_cv.models.baseline_registry import fit_baselines
from dbp_cv.models.calibration_fitting import CalibrationFitter
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.feature_effects import SensitivityAnalysis
from dbp_cv.models.member_summaries import summarize_coefficients, summarize_parameters
from dbp_cv.models.training_preparation import prepare_training_set


@dataclass(frozen=True)
class FoldContext:
    """The data and options that every fold of a run shares."""

    dataset: Dataset
    model_config: ModelConfig
    limit: float | None  # The threshold whose exceedance is scored.


def evaluate_fold(context: FoldContext, task: FoldTask) -> FoldResult:
    """Return the result of `task`; an empty one if its learning curve subset cannot be fitted."""
    try:
        return _fit_and_predict(context, task)
    except InputError:
        if task.training_percent == 100:
            raise
        return FoldResult()  # The subset has too few rows of some kind, such as detects.


def _fit_and_predict(context: FoldContext, task: FoldTask) -> FoldResult:
    config = context.model_config
    # Outside a permutation test, `response_indices` is the identity.
    dataset = context.dataset.permute_response(task.response_indices)
    training, exclusions = prepare_training_set(dataset, task.training_mask, config.method)
    held_out_indices = np.flatnonzero(task.held_out_mask)
    inputs = dataset.samples.inputs.select_rows(held_out_indices)
    inputs = inputs.select_columns(training.column_mask)
    response = dataset.samples.response.select_rows(held_out_indices)

    fold_seed_key = [task.permutation, task.repeat, task.fold]
    model = CalibrationFitter(config, [FIT_STREAM, *fold_seed_key], inputs).fit(training.samples)
    result = FoldResult(members=model.regression.summarize_members())
    if task.permutation:
        return replace(result, held_out_errors=response.compute_errors(model.predict(inputs)))

    baselines = {
        name: BaselinePrediction(baseline.predict(inputs), baseline.selected_feature)
        for name, baseline in fit_baselines(training.samples).items()
    }
    result = replace(result, baselines=baselines, training_row_count=len(training.samples))
    if not task.is_scored:
        return replace(result, predicted=model.predict(inputs))

    rng = np.random.default_rng([config.sampling.seed, MEASUREMENT_STREAM, *fold_seed_key])
    prediction = model.predict_distribution(inputs, context.limit, with_draws=True)
    prediction_columns, draws = score_pointwise(prediction, response, rng)
    analysis = SensitivityAnalysis(model, training.samples.inputs)
    sensitivity = np.zeros(len(training.column_mask))
    sensitivity[training.column_mask] = analysis.compute_sensitivity()
    coefficients = []
    parameters = []
    for member in model.regression.iter_member_posteriors():
        coefficients.append(summarize_coefficients(member, model.grid))
        parameters.append(summarize_parameters(member))
    scores = FoldScores(
        prediction_columns=prediction_columns,
        ablation_predictions=analysis.predict_ablations(inputs),
        effects=list(analysis.iter_effects()),
        parafac_summaries=_summarize_parafac_models(model),
        extrapolates_linearly=model.extrapolation is not None,
    )
    details = FoldDetails(draws, coefficients, parameters, sensitivity, exclusions)
    predicted = prediction_columns["predicted"]
    return replace(result, predicted=predicted, scores=scores, details=details)


def _summarize_parafac_models(model: CalibrationModel) -> list[FoldParafacSummary]:
    return [
        FoldParafacSummary(
            components=len(features.parafac_model),
            explained=features.explained_fraction,
            validated=features.validated,
        )
        for features in model.regression.derived_features
        if isinstance(features, ParafacFeatures)
    ]
