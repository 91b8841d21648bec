"""Fit a `CalibrationModel` to training rows, for a cross-validation fold or for `dbp-cv fit`.

A fit has two stages. Model selection needs no Stan, and gives the out-of-fold predictions. The
second stage samples the selected regression, if the method is one that uses Stan.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dbp_cv.config.model_options import ModelConfig
from dbp_cv.errors import InputError
from dbp_cv.features.covariate_encoding import (
    CovariateEncoder,
    UnpenalizedDesign,
    has_rows_for_covariates,
)
from dbp_cv.features.design_matrix import DesignTransformer, FeatureExtractor
from dbp_cv.features.extractors import FEATURE_EXTRACTORS
from dbp_cv.features.preprocessing import (
    is_linear_pipeline,
    list_default_pipelines,
    list_extra_pipelines,
)
from dbp_cv.inference.families import Family
from dbp_cv.inference.problem import build_problem
from dbp_cv.inference.sampling import sample_until_converged
from dbp_cv.models.applicability_domain import ApplicabilityDomain
from dbp_cv.models.bayesian_regression import BayesianRegression
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.extrapolation import LinearExtrapolation, blend_predictions
from dbp_cv.models.gp_search import (
    reweight_and_impute,
    search_processes,
    select_or_run_linear_trials,
)
from dbp_cv.models.model_averaging import WeightedTrials, build_ensemble
from dbp_cv.models.model_protocol import PredictiveModel
from dbp_cv.models.outliers import winsorize_results
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.regression_selection import run_ridge_trials, select_ridge_trial
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.models.search_context import CONSTANT_SPECTRA_MESSAGE, SearchContext
from dbp_cv.spectra.samples import Inputs, Samples
from dbp_cv.utils.arrays import FloatArray

MIN_MEASURED_COUNT = 3  # Training results that are not non-detects.
# The last number of each seed, which gives each step of a fit an independent random stream.
_SAMPLER_STREAM = 0
_ENSEMBLE_STREAM = 1
_EXTRACTOR_STREAM = 2


@dataclass(frozen=True)
class RegressionSpec:
    """A Stan regression that is selected but not yet sampled."""

    training: Samples  # With the response winsorized, if the method does that.
    extractor: FeatureExtractor
    preprocessing: str
    family: Family


@dataclass(frozen=True)
class ModelSelection:
    """The components of a `CalibrationModel` that can be fitted without Stan."""

    inputs: Inputs  # Of the training rows.
    regression: PredictiveModel | RegressionSpec
    bounds: PredictionBounds
    domain: ApplicabilityDomain
    extrapolation: LinearExtrapolation | None
    residual_model: ResidualModel | None
    out_of_fold_predictions: FloatArray


class _SearchResult(NamedTuple):
    regression: PredictiveModel | RegressionSpec
    extrapolation: LinearExtrapolation | None
    out_of_fold_predictions: FloatArray


@dataclass(frozen=True)
class CalibrationFitter:
    """The settings of one fit."""

    config: ModelConfig
    stream: Sequence[int] = ()  # Appended to the seed, to identify this fit's random streams.
    held_out: Inputs | None = None  # A fold's test rows. Only the convergence check sees them.

    def fit(self, training: Samples) -> CalibrationModel:
        """Return the model that `config` specifies, fitted to `training`."""
        config = self.config
        if self.held_out and not (config.requires_model_selection or config.method.calibration):
            return self._fit_fixed_model(training)
        return self.fit_selection(self.select_model(training))

    def select_model(self, training: Samples) -> ModelSelection:
        """Run the inner cross-validation, and fit every component that needs no Stan."""
        _check_training_rows(training)
        method = self.config.method
        bounds = self._fit_bounds(training)
        domain, distances = ApplicabilityDomain.fit(training.inputs.spectra, training.group_ids)
        if method.uses_stan:
            result = self._search_regressions(training, bounds, distances)
        else:
            result = self._search_ensemble(training, bounds)
        predicted = result.out_of_fold_predictions
        residual_model = None
        if method.calibration:
            residual_model = ResidualModel.from_samples(training, predicted, distances)
        return ModelSelection(
            training.inputs,
            result.regression,
            bounds,
            domain,
            result.extrapolation,
            residual_model,
            predicted,
        )

    def fit_selection(self, selection: ModelSelection) -> CalibrationModel:
        """Sample the selected regression if it needs Stan, and compose the model."""
        regression = selection.regression
        if isinstance(regression, RegressionSpec):
            regression = self._sample_regression(regression, selection.bounds)
        return CalibrationModel(
            selection.inputs.grid,
            CovariateEncoder.fit(selection.inputs.variables),
            regression,
            selection.bounds,
            selection.domain,
            selection.extrapolation,
            selection.residual_model,
            out_of_fold_predictions=selection.out_of_fold_predictions,
        )

    def _fit_fixed_model(self, training: Samples) -> CalibrationModel:
        """Fit a fold that needs no inner cross-validation: it has no choices or residual model."""
        _check_training_rows(training)
        inputs = training.inputs
        bounds = self._fit_bounds(training)
        domain, _ = ApplicabilityDomain.fit(inputs.spectra, training.group_ids)
        spec = RegressionSpec(
            training,
            self._fit_extractor(training),
            self._list_pipelines(training)[0],
            self._fit_families(training)[0],
        )
        regression = self._sample_regression(spec, bounds)
        encoder = CovariateEncoder.fit(inputs.variables)
        return CalibrationModel(inputs.grid, encoder, regression, bounds, domain)

    def _search_ensemble(self, training: Samples, bounds: PredictionBounds) -> _SearchResult:
        """Fit the Gaussian process ensemble of `--features auto`."""
        method = self.config.method
        pipelines = self._list_pipelines(training)
        links = sorted(self.config.candidate_links)
        context = SearchContext.from_samples(training, training.inputs.variables, bounds, links)
        context = reweight_and_impute(context, pipelines)
        if method.preprocessing_spec == "auto":
            pipelines = pipelines + list_extra_pipelines(pipelines)
        trials = search_processes(context, pipelines, method.top)
        weighted = WeightedTrials.from_trials(trials, training)
        linear_trials = select_or_run_linear_trials(context, pipelines[0], trials)
        linear = WeightedTrials.from_trials(linear_trials, training)
        extrapolation, predicted = self._fit_extrapolation(
            context, weighted.out_of_fold_predictions, weighted, linear
        )
        return _SearchResult(extrapolation.ensemble, extrapolation, predicted)

    def _search_regressions(
        self, training: Samples, bounds: PredictionBounds, distances: FloatArray
    ) -> _SearchResult:
        """Select the preprocessing and link of a Stan regression, and fit its extrapolation."""
        config = self.config
        inputs = training.inputs
        pipelines = self._list_pipelines(training)
        extractor = self._fit_extractor(training)
        families = self._fit_families(training)
        links = config.candidate_links
        context = SearchContext.from_samples(training, inputs.covariates, bounds, links)
        if training.response.censored.any():
            context = reweight_and_impute(context, pipelines[:1])
        trials = [
            trial
            for pipeline in pipelines
            for trial in run_ridge_trials(context, extractor, config.method.top, pipeline, families)
        ]
        best = select_ridge_trial(trials, training)
        predicted = best.out_of_fold_predictions

        spec = RegressionSpec(training, extractor, best.preprocessing, best.family)
        if config.method.winsorizes_response:
            spec = replace(spec, training=winsorize_results(training, predicted, distances))
        is_linear = best.family.link == "identity" and (
            best.preprocessing == pipelines[0] or is_linear_pipeline(best.preprocessing)
        )
        if is_linear or not config.requires_model_selection:
            return _SearchResult(spec, None, predicted)

        if has_rows_for_covariates(inputs.variables, len(training)):
            # In the linear calibration the candidates are unpenalized, as the covariates are.
            covariates = UnpenalizedDesign.fit(inputs.variables, len(training))
            context = replace(context, covariates=covariates)
        linear = WeightedTrials.from_trials(
            select_or_run_linear_trials(context, pipelines[0]), training
        )
        return _SearchResult(spec, *self._fit_extrapolation(context, predicted, None, linear))

    def _fit_extrapolation(
        self,
        context: SearchContext,
        base_predictions: FloatArray,
        weighted: WeightedTrials | None,
        linear: WeightedTrials,
    ) -> tuple[LinearExtrapolation, FloatArray]:
        """Return the extrapolation, and the out-of-fold `base_predictions` blended with its own.

        The `weighted` trials, if any, become the main members of the same ensemble.
        """
        draw_count = self.config.sampling.chains * self.config.sampling.draws
        seed = self._get_seed(_ENSEMBLE_STREAM)
        ensemble = build_ensemble(context, weighted, linear, draw_count, seed)
        extrapolation = LinearExtrapolation.from_ensemble(ensemble)
        linear_predictions = linear.out_of_fold_predictions
        blend_weights = extrapolation.compute_blend_weights(base_predictions, linear_predictions)
        return extrapolation, blend_predictions(base_predictions, linear_predictions, blend_weights)

    def _sample_regression(
        self, spec: RegressionSpec, bounds: PredictionBounds
    ) -> BayesianRegression:
        config = self.config
        training = spec.training
        design = DesignTransformer.fit(
            training, spec.extractor, spec.preprocessing, config.method.top
        )
        penalized, unpenalized = design.transform_training_rows(training.inputs)
        problem = build_problem(
            penalized,
            unpenalized,
            training.response,
            spec.family,
            config.method.prior,
            config.priors,
        )
        held_out_columns = (penalized[:0], unpenalized[:0])
        if self.held_out:
            held_out_columns = design.transform(self.held_out)
        rng = np.random.default_rng(self._get_seed(_SAMPLER_STREAM))
        posterior, diagnostics = sample_until_converged(
            problem, config.sampling, rng, held_out_columns
        )
        return BayesianRegression(
            design, spec.family, posterior, diagnostics, bounds, (penalized, unpenalized)
        )

    def _fit_bounds(self, training: Samples) -> PredictionBounds:
        config = self.config
        # Only a fully specified model can have a log link and no linear extrapolation.
        capped = not config.requires_model_selection and config.candidate_links == ("log",)
        positive = config.method.requires_positive_response
        return PredictionBounds.fit(training.response, positive, config.method.extrapolate, capped)

    def _fit_extractor(self, training: Samples) -> FeatureExtractor:
        extractor = FEATURE_EXTRACTORS[self.config.method.features]
        return extractor.fit(training, self.config.parafac, self._get_seed(_EXTRACTOR_STREAM))

    def _fit_families(self, training: Samples) -> list[Family]:
        """Return the families to compare, the preferred one first."""
        links = self.config.candidate_links
        if training.response.censored.any():
            # A non-detect may be nearly zero, which the Gamma's identity link can barely reach.
            links = links[:1]
        likelihood = self.config.method.likelihood
        return [Family.fit(likelihood, link, training.response) for link in links]

    def _list_pipelines(self, training: Samples) -> list[str]:
        """Return the preprocessing pipelines to compare, the preferred one first."""
        spec = self.config.method.preprocessing_spec
        return list_default_pipelines(training.inputs.grid) if spec == "auto" else [spec]

    def _get_seed(self, step: int) -> list[int]:
        return [self.config.sampling.seed, *self.stream, step]


def _check_training_rows(training: Samples) -> None:
    """Raise `InputError` unless both the response and the spectra vary."""
    response = training.response
    if np.ptp(response.imputed_values) == 0 or (~response.censored).sum() < MIN_MEASURED_COUNT:
        raise InputError("the training rows need at least three measured responses, not all equal")
    spectra = training.inputs.spectra
    if (spectra == spectra[0]).all():
        raise InputError(CONSTANT_SPECTRA_MESSAGE)
