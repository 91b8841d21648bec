"""A fitted calibration: one regression with its domain, intervals, extrapolation and correction."""

from dataclasses import dataclass, replace

import numpy as np

from dbp_cv.features.covariate_encoding import CovariateEncoder
from dbp_cv.models.applicability_domain import ApplicabilityDomain
from dbp_cv.models.extrapolation import LinearExtrapolation, blend_predictions
from dbp_cv.models.gp_ensemble import MemberPredictions
from dbp_cv.models.model_protocol import BasePrediction, PredictiveModel
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.prediction_flags import FlagCause, PredictionFlag, PredictionFlags
from dbp_cv.models.predictive_distributions import (
    PosteriorPredictive,
    StudentPredictive,
    compute_draw_median,
)
from dbp_cv.models.residual_model import ResidualModel
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.samples import Inputs
from dbp_cv.utils.arrays import BoolArray, FloatArray, compute_sorted_quantiles
from dbp_cv.utils.column_types import ColumnsByName

MAX_MISSING_FRACTION = 0.01  # Of a spectrum's cells. With more, its distances are unreliable.
OVER_RANGE_PROBABILITY = 0.05  # Of exceeding the training range, at which a high row is flagged.
INTERVAL_SUFFIXES = {50: "_50", 80: "_80", 95: ""}  # The column suffix of each level, in percent.
_CEILING_TOLERANCE = 1e-3  # Relative. A prediction this near the ceiling counts as clipped.


@dataclass(frozen=True)
class CalibrationPrediction:
    """The predictions of a `CalibrationModel` for some rows."""

    mean_draws: FloatArray  # Shape (row_count, draw_count), or the predictions as one column.
    predictive: StudentPredictive | PosteriorPredictive  # The distribution of a new measurement.
    columns: ColumnsByName  # One value per row, under the names of the output files.
    flags: PredictionFlags
    is_clipped: BoolArray  # Whether the prediction is at the ceiling, and so only a lower bound.

    def compute_interval(self, level: float) -> tuple[FloatArray, FloatArray]:
        """Return the limits of the central prediction interval with probability `level`."""
        lower = self.predictive.compute_quantile(0.5 - level / 2)
        upper = self.predictive.compute_quantile(0.5 + level / 2)
        return lower, np.where(self.is_clipped, np.inf, upper)


@dataclass(frozen=True)
class SlopeBiasCorrection:
    """The correction that `update` fits. The linear calibration drifts apart, so it has its own."""

    offset: float = 0
    slope: float = 1
    linear_offset: float = 0
    linear_slope: float = 1

    def correct_base(self, values: FloatArray) -> FloatArray:
        """Return the corrected predictions of the regression."""
        return self.offset + self.slope * values

    def correct_linear(self, values: FloatArray) -> FloatArray:
        """Return the corrected predictions of the linear calibration."""
        return self.linear_offset + self.linear_slope * values


@dataclass(frozen=True, repr=False)
class CalibrationModel:
    """The fitted state that a cross-validation fold and a model file share."""

    grid: Grid
    variable_encoding: CovariateEncoder  # Of the covariates and the candidates.
    regression: PredictiveModel
    bounds: PredictionBounds
    domain: ApplicabilityDomain
    extrapolation: LinearExtrapolation | None = None
    residual_model: ResidualModel | None = None  # If None, the posterior gives the intervals.
    correction: SlopeBiasCorrection = SlopeBiasCorrection()
    out_of_fold_predictions: FloatArray | None = None  # Of the training rows.

    @property
    def converged(self) -> bool:
        return all(member.converged for member in self.regression.summarize_members())

    @property
    def draw_count(self) -> int:
        return self.regression.get_draw_count()

    @property
    def requires_draws(self) -> bool:
        """Whether every prediction allocates arrays of shape (row_count, draw_count)."""
        return self.regression.requires_draws or self.residual_model is None

    def get_residual_model(self) -> ResidualModel:
        """Return `residual_model`, or else the one that is closest to the posterior's intervals."""
        return self.residual_model or self.regression.approximate_residual_model(
            self.out_of_fold_predictions
        )

    def predict(self, inputs: Inputs) -> FloatArray:
        """Return the prediction of each row, or NaN if it lacks a cell that the model needs."""
        return self.predict_distribution(inputs).columns["predicted"]

    @np.errstate(invalid="ignore")
    def predict_uncorrected(self, inputs: Inputs) -> FloatArray:
        """Return the predictions of the regression and of the linear calibration, as two rows.

        With no `extrapolation`, both rows are the regression's.
        """
        return self._predict_components(inputs, with_draws=False)[2]

    def combine_predictions(self, uncorrected: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Correct and blend the output of `predict_uncorrected`.

        Return the predictions, and the weight of the linear calibration in each.
        """
        base = self.correction.correct_base(uncorrected[0])
        linear = self.correction.correct_linear(uncorrected[1])
        if self.extrapolation:
            blend_weights = self.extrapolation.compute_blend_weights(base, linear)
        else:
            blend_weights = np.zeros(len(base))
        blended = blend_predictions(base, linear, blend_weights)
        return np.maximum(blended, self.bounds.floor), blend_weights

    @np.errstate(invalid="ignore")
    def predict_distribution(
        self, inputs: Inputs, limit: float | None = None, with_draws: bool = False
    ) -> CalibrationPrediction:
        """Return the predictions with their intervals and flags.

        `limit` adds the column `p_exceed`. Unless `with_draws`, a model that has a `residual_model`
        makes no draws of the mean. A row that lacks a cell that the model needs is NaN.
        """
        with_draws = with_draws or self.residual_model is None
        base, linear_members, uncorrected = self._predict_components(inputs, with_draws)
        predicted, blend_weights = self.combine_predictions(uncorrected)
        if with_draws:
            mean_draws = self._combine_draws(base, linear_members, predicted, blend_weights)
        else:
            mean_draws = predicted[:, None]

        distances, intensity = self.domain.measure_spectra(inputs.spectra)
        domain_flags = self._compute_domain_flags(inputs, distances, intensity, base.spike_mask)
        over_range_flags = self._compute_over_range_flags(predicted, uncorrected[1], intensity)
        under_range_flags = self._compute_under_range_flags(predicted, intensity)
        ceiling = self.bounds.ceiling
        prediction = CalibrationPrediction(
            mean_draws,
            self._build_predictive(base, predicted, mean_draws, distances),
            columns={},
            flags=domain_flags | over_range_flags | under_range_flags,
            is_clipped=base.point >= ceiling - _CEILING_TOLERANCE * abs(ceiling),
        )

        columns: ColumnsByName = {"predicted": predicted, **_compute_interval_columns(prediction)}
        columns["leverage"], columns["spectral_residual"] = distances.T
        if limit is not None:
            is_unknown = (prediction.is_clipped & (limit > predicted)) | np.isnan(predicted)
            probability = prediction.predictive.compute_exceedance_probability(limit)
            columns["p_exceed"] = np.where(is_unknown, np.nan, probability)
        columns["in_domain"] = ~np.any([*domain_flags.values(), np.isnan(predicted)], axis=0)
        columns["over_range"] = np.any([*over_range_flags.values()], axis=0)
        columns["under_range"] = np.any([*under_range_flags.values()], axis=0)
        return replace(prediction, columns=columns)

    def _predict_components(
        self, inputs: Inputs, with_draws: bool
    ) -> tuple[BasePrediction, MemberPredictions | None, FloatArray]:
        """Return the output of the regression, of the extrapolation, and `predict_uncorrected`."""
        base = self.regression.predict_posterior(inputs, with_draws)
        if self.extrapolation is None:
            return base, None, np.array([base.point, base.point])
        members = self.extrapolation.predict_members(inputs, base)
        return base, members, np.array([base.point, members.compute_mean(linear=True)])

    def _combine_draws(
        self,
        base: BasePrediction,
        linear_members: MemberPredictions | None,
        predicted: FloatArray,
        blend_weights: FloatArray,
    ) -> FloatArray:
        """Correct and blend the draws of the mean, and keep `predicted` as their median."""
        draws = np.maximum(self.correction.correct_base(base.mean_draws), self.bounds.floor)
        if linear_members is None:
            return draws
        linear_draws = self.correction.correct_linear(linear_members.draw_means(linear=True))
        draws = blend_predictions(draws, linear_draws, blend_weights[:, None])
        shift = predicted - compute_draw_median(draws)
        return np.maximum(draws + shift[:, None], self.bounds.floor)

    def _build_predictive(
        self,
        base: BasePrediction,
        predicted: FloatArray,
        mean_draws: FloatArray,
        distances: FloatArray,
    ) -> StudentPredictive | PosteriorPredictive:
        """Return the distribution of a new measurement of each row."""
        if self.residual_model:
            student = self.residual_model.build_distribution(predicted, distances)
            return StudentPredictive(student, self.draw_count, self.bounds.min_measurement)
        if base.predictive is None:
            raise ValueError("a regression with no posterior needs a residual_model")
        return (
            replace(base.predictive, center=mean_draws) if self.extrapolation else base.predictive
        )

    def _compute_domain_flags(
        self, inputs: Inputs, distances: FloatArray, intensity: FloatArray, spike_mask: BoolArray
    ) -> PredictionFlags:
        is_missing = np.isnan(inputs.spectra)
        is_empty = ((inputs.spectra == 0) | is_missing).all(axis=1)
        is_negated = intensity < self.domain.empty_intensity_limit
        is_incomplete = np.zeros(len(inputs), bool)
        if is_missing.any():
            is_incomplete = is_missing.mean(axis=1) > MAX_MISSING_FRACTION
        flags = {
            PredictionFlag(FlagCause.HOTELLING_T2): distances[:, 0] > 1,
            PredictionFlag(FlagCause.Q_RESIDUAL): distances[:, 1] > 1,
            PredictionFlag(FlagCause.EMPTY_SPECTRUM): is_empty | is_negated,
            PredictionFlag(FlagCause.MISSING_CELLS): is_incomplete,
        }
        for term in self.variable_encoding.terms:
            flag = PredictionFlag(FlagCause.UNUSUAL_VARIABLE, term.name)
            flags[flag] = term.is_out_of_range(inputs.variables[term.name])
        flags[PredictionFlag(FlagCause.SPIKE)] = spike_mask
        return flags

    def _compute_over_range_flags(
        self, predicted: FloatArray, uncorrected_linear: FloatArray, intensity: FloatArray
    ) -> PredictionFlags:
        bounds = self.bounds
        highest = np.fmax(predicted, self.correction.correct_linear(uncorrected_linear))
        if self.residual_model:
            # A high row is judged by an upper quantile, as if its spectrum were central.
            student = self.residual_model.build_distribution(highest, np.zeros((len(highest), 2)))
            upper = student.compute_quantile(1 - OVER_RANGE_PROBABILITY)
            highest = np.where(highest > bounds.high_response_threshold, upper, highest)
        # `--extrapolate` makes the bound infinite, which disables both flags.
        is_intense = (intensity > self.domain.max_intensity) & np.isfinite(bounds.max_response)
        return {
            PredictionFlag(FlagCause.HIGH_PREDICTION): highest > bounds.max_response,
            PredictionFlag(FlagCause.HIGH_INTENSITY): is_intense,
        }

    def _compute_under_range_flags(
        self, predicted: FloatArray, intensity: FloatArray
    ) -> PredictionFlags:
        min_response = self.bounds.min_response
        is_faint = (intensity < self.domain.min_intensity) & np.isfinite(min_response)
        return {
            PredictionFlag(FlagCause.LOW_PREDICTION): predicted < min_response,
            PredictionFlag(FlagCause.LOW_INTENSITY): is_faint,
        }


def _compute_interval_columns(prediction: CalibrationPrediction) -> ColumnsByName:
    """Return the 95% credible interval of the mean, and each prediction interval."""
    lower, upper = compute_sorted_quantiles(np.sort(prediction.mean_draws), 0.025, 0.975)
    upper[prediction.is_clipped] = np.inf
    columns = {"mean_lower": lower, "mean_upper": upper}
    for percent, suffix in INTERVAL_SUFFIXES.items():
        lower, upper = prediction.compute_interval(percent / 100)
        columns[f"lower{suffix}"] = lower
        columns[f"upper{suffix}"] = upper
    return columns
