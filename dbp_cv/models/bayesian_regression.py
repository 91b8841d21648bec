"""The fitted Stan regression: its posterior draws, and its predictions for new rows."""

from dataclasses import dataclass

import numpy as np

from dbp_cv.features.design_matrix import DesignTransformer
from dbp_cv.features.optical_features import OpticalFeatures
from dbp_cv.inference.families import Family
from dbp_cv.inference.posterior import Posterior, SamplerDiagnostics
from dbp_cv.models.member_summaries import CoefficientMap, MemberPosterior, MemberSummary
from dbp_cv.models.model_protocol import BasePrediction, PredictiveModel
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.predictive_distributions import PosteriorPredictive, compute_draw_median
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.spectra.samples import Inputs
from dbp_cv.utils.arrays import BoolArray, FloatArray

SPIKE_RATIO = 2  # A row has a spike if clipping shrinks one of its predictors by over this factor.


@dataclass(frozen=True)
class BayesianRegression(PredictiveModel):
    """A generalized linear model with a shrinkage prior. It is its own only member."""

    design: DesignTransformer
    family: Family
    posterior: Posterior
    diagnostics: SamplerDiagnostics
    bounds: PredictionBounds
    training_columns: tuple[FloatArray, FloatArray]  # The penalized and the unpenalized columns.

    def predict(self, inputs: Inputs) -> FloatArray:
        """Return the posterior median of each row's mean."""
        return compute_draw_median(self.draw_means(inputs)[0])

    def predict_posterior(self, inputs: Inputs, with_draws: bool) -> BasePrediction:
        """Return the predictions, always with the draws, since each is the median of its own."""
        mean_draws, spike_mask = self.draw_means(inputs)
        noise = self.posterior.scales["noise"]
        is_gamma = np.full(len(noise), self.family.has_relative_noise)
        predictive = PosteriorPredictive(mean_draws, noise, is_gamma, self.bounds.min_measurement)
        return BasePrediction(compute_draw_median(mean_draws), mean_draws, predictive, spike_mask)

    def draw_means(self, inputs: Inputs) -> tuple[FloatArray, BoolArray]:
        """Return draws of the mean, of shape (row_count, draw_count), and a mask of spiked rows."""
        penalized, unpenalized = self.design.transform(inputs)
        clipped = penalized
        if not self.design.kernel_pca:
            magnitudes = np.abs(self.posterior.penalized_coefficients.mean(axis=0))
            influence = magnitudes * np.sign(self.design.response_correlations)
            clipped = self.bounds.clip_spikes(penalized, influence, self.design.max_abs_value)
        linear_predictor = self.posterior.compute_linear_predictor(clipped, unpenalized)
        spike_mask = (np.abs(penalized) > SPIKE_RATIO * np.abs(clipped)).any(axis=1)
        return self.bounds.compute_mean(self.family, linear_predictor), spike_mask

    def get_draw_count(self) -> int:
        return len(self.posterior.penalized_coefficients)

    @property
    def requires_draws(self) -> bool:
        return True

    @property
    def derived_features(self) -> tuple[OpticalFeatures, ...]:
        return (self.design.optical_features,) if self.design.optical_features else ()

    def summarize_members(self) -> list[MemberSummary]:
        summary = MemberSummary.from_diagnostics(
            self.diagnostics,
            weight=1.0,
            basis=self.design.extractor_name,
            kernel=self.design.kernel_pca.kernel if self.design.kernel_pca else "linear",
            preprocess=self.design.preprocessor.name,
            family=self.family,
            cmdstan_version=self.posterior.cmdstan_version,
        )
        return [summary]

    def compute_member_posterior(self, index: int) -> MemberPosterior:
        return MemberPosterior(
            self.summarize_members()[index],
            self.family,
            self.posterior,
            self.design.unpenalized_design.column_names,
            self._build_coefficient_map(),
            lambda: self.posterior.compute_linear_predictor(*self.training_columns),
        )

    def approximate_residual_model(
        self, out_of_fold_predictions: FloatArray | None
    ) -> ResidualModel:
        """Return a Student t whose scale is the posterior median of the noise."""
        max_response = self.bounds.max_response
        return ResidualModel(
            df=10,
            scale=float(np.median(self.posterior.scales["noise"])),
            offset=max_response / 50 if np.isfinite(max_response) else 0,
            power=float(self.family.has_relative_noise),
            distance_coefficients=np.full(2, 0.3),
        )

    def _build_coefficient_map(self) -> CoefficientMap | None:
        """Return None for the components of a nonlinear kernel, which have no loadings."""
        design = self.design
        if design.kernel_pca and design.kernel_pca.kernel != "linear":
            return None
        return CoefficientMap(
            design.scaler,
            design.response_correlations,
            design.candidate_encoder.column_names,
            loadings=design.kernel_pca.compute_loadings() if design.kernel_pca else None,
            derived_grid=design.optical_features.grid if design.optical_features else None,
        )
