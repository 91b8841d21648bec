"""Prediction intervals: a heteroscedastic Student t, fitted to out-of-fold residuals."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from dbp_cv.features.covariate_encoding import CovariateEncoder
from dbp_cv.spectra.samples import Response, Samples
from dbp_cv.utils.arrays import FloatArray

ROBUST_DF = 4  # The degrees of freedom of the Student t in outlier-robust fits.
MIN_PROBABILITY = 1e-300  # Keeps the logarithm of a CDF finite.

# The grid over which the posterior of the parameters is evaluated, with a uniform prior.
_DF_GRID = np.array([2.5, 3, 4, 6, 10, 30])
_POWER_GRID = np.array([0, 0.5, 1])  # From constant to proportional errors.
# The relative increase in variance from zero distances to the mean training distances.
_VARIANCE_INCREASE_GRID = np.array([0.03, 0.1, 0.3])
_SCALE_GRID = np.exp(np.linspace(-2.5, 2.5, 81))  # Relative to half the mean absolute residual.

_MIN_GROUP_COUNT = 5  # The floor of `group_count` in the correction 1 / df += 1 / group_count.
_OFFSET_DIVISOR = 10  # `offset` is the mean absolute response divided by this.
_MIN_DISTANCE_DIVISOR = 1e-3  # Prevents division by zero if a distance is zero in every row.
_MIN_RELATIVE_SCALE = 1e-12  # Of the mean absolute response. It applies if the fit is exact.


@dataclass(frozen=True)
class StudentT:
    """One Student t distribution for each row."""

    center: FloatArray
    scale: FloatArray
    df: float

    def compute_quantile(self, probability: FloatArray | float) -> FloatArray:
        """Return each row's quantile at `probability`."""
        return self.center + self.scale * special.stdtrit(self.df, probability)

    def compute_cdf(self, values: FloatArray | float) -> FloatArray:
        """Return each row's probability of lying below `values`."""
        return special.stdtr(self.df, (values - self.center) / self.scale)

    def compute_log_likelihood(self, response: Response) -> FloatArray:
        """Return the log density of each result, or for a non-detect the log CDF at its limit."""
        residuals = response.values - self.center
        return _compute_log_likelihood(residuals, self.scale, self.df, response)


@dataclass(frozen=True)
class ResidualModel:
    """A Student t about each prediction, whose scale is

        scale * (prediction + offset) ** power * sqrt(1 + distances @ distance_coefficients)

    A negative prediction counts as zero. `distances` has shape (row_count, 2), and holds multiples
    of the domain's limits, as from `ApplicabilityDomain.measure_spectra`.
    """

    df: float
    scale: float
    offset: float
    power: float
    distance_coefficients: FloatArray  # Of Hotelling's T² and of the Q residual.

    @classmethod
    def from_samples(
        cls,
        training: Samples,
        predicted: FloatArray,
        distances: FloatArray,
        df_grid: FloatArray = _DF_GRID,
    ) -> Self:
        """Fit to the rows of `training`, given their out-of-fold `predicted` values.

        A row with a categorical level that no other row has is omitted (`Inputs.testable_mask`),
        unless only non-detects would remain. The `group_count` for `fit` is capped at the row count
        minus the number of covariate columns.
        """
        row_mask = training.inputs.testable_mask
        if not (row_mask & ~training.response.censored).any():
            row_mask = np.ones_like(row_mask)
        covariate_count = len(CovariateEncoder.fit(training.inputs.variables).column_names)
        group_count = min(int(training.group_ids.max()) + 1, len(training) - covariate_count)
        response = training.response.select_rows(row_mask)
        return cls.fit(predicted[row_mask], distances[row_mask], response, group_count, df_grid)

    @classmethod
    def fit(
        cls,
        predicted: FloatArray,
        distances: FloatArray,
        response: Response,
        group_count: int,
        df_grid: FloatArray = _DF_GRID,
    ) -> Self:
        """Set each parameter to its posterior mean over a grid.

        `predicted` and `distances` are out-of-fold values of the training rows. `group_count`, the
        number of independent groups, lowers the degrees of freedom if it is small.
        """
        mean_abs_response = float(np.abs(response.imputed_values).mean())
        powers = _POWER_GRID if response.imputed_values.min() >= 0 else _POWER_GRID[:1]
        variance_increases = (
            _VARIANCE_INCREASE_GRID if distances.any() else _VARIANCE_INCREASE_GRID[:1]
        )
        # At its mean, each of the two distances contributes half of the variance increase.
        mean_distances = np.minimum(distances, 1).mean(axis=0)  # Clipped at the domain's limit.
        distance_weights = 1 / np.maximum(2 * mean_distances, _MIN_DISTANCE_DIVISOR)

        def build_normalized_model(power: float, variance_increase: float) -> ResidualModel:
            """Return a model whose scales have geometric mean 1, to decorrelate the parameters."""
            offset = mean_abs_response / _OFFSET_DIVISOR
            model = cls(np.inf, 1, offset, power, variance_increase * distance_weights)
            log_scales = np.log(model._compute_scales(predicted, distances))
            return replace(model, scale=float(np.exp(-log_scales.mean())))

        def compute_relative_scales(power: float, variance_increase: float) -> FloatArray:
            return build_normalized_model(power, variance_increase)._compute_scales(
                predicted, distances
            )

        relative_scales = np.array(
            [
                [
                    compute_relative_scales(power, variance_increase)
                    for variance_increase in variance_increases
                ]
                for power in powers
            ]
        )
        residuals = response.values - predicted
        mean_abs_residual = float(np.abs(residuals[~response.censored]).mean())
        reference_scale = max(mean_abs_residual / 2, _MIN_RELATIVE_SCALE * mean_abs_response)
        # The axes are power, variance increase, scale and row.
        scales = reference_scale * _SCALE_GRID[:, None] * relative_scales[:, :, None]
        log_likelihoods = [
            _compute_log_likelihood(residuals, scales, df, response).sum(axis=-1) for df in df_grid
        ]
        posterior = special.softmax(np.array(log_likelihoods))
        inverse_df = _compute_marginal_mean(posterior, 0, 1 / df_grid)
        power = _compute_marginal_mean(posterior, 1, powers)
        log_variance_increase = _compute_marginal_mean(posterior, 2, np.log(variance_increases))
        log_scale = _compute_marginal_mean(posterior, 3, np.log(_SCALE_GRID))

        model = build_normalized_model(power, np.exp(log_variance_increase))
        # The scale is itself an estimate, which makes the tails heavier, as in Student's t test.
        df = 1 / (inverse_df + 1 / max(group_count, _MIN_GROUP_COUNT))
        scale = model.scale * reference_scale * float(np.exp(log_scale))
        return cls(df, scale, model.offset, power, model.distance_coefficients)

    def build_distribution(self, predicted: FloatArray, distances: FloatArray) -> StudentT:
        """Return the distribution of a measurement about each of `predicted`."""
        return StudentT(predicted, self._compute_scales(predicted, distances), self.df)

    def _compute_scales(self, predicted: FloatArray, distances: FloatArray) -> FloatArray:
        power_factor = (np.maximum(predicted, 0) + self.offset) ** self.power
        return self.scale * power_factor * np.sqrt(1 + distances @ self.distance_coefficients)


def _compute_marginal_mean(posterior: FloatArray, axis: int, values: FloatArray) -> float:
    """Return the posterior mean of the parameter that takes `values` along `axis`."""
    other_axes = tuple(other for other in range(posterior.ndim) if other != axis)
    return float(posterior.sum(axis=other_axes) @ values)


def _compute_log_likelihood(
    residuals: FloatArray, scales: FloatArray, df: float, response: Response
) -> FloatArray:
    """Return the log density of a t, or its log CDF for a non-detect. The last axis is the row."""
    z = residuals / scales
    log_normalizer = -special.betaln(df / 2, 0.5) - np.log(df) / 2
    log_likelihood = log_normalizer - (df + 1) / 2 * np.log1p(z**2 / df) - np.log(scales)
    cdf = special.stdtr(df, z[..., response.censored])
    log_likelihood[..., response.censored] = np.log(np.maximum(cdf, MIN_PROBABILITY))
    return log_likelihood
