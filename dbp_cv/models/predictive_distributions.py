"""Distributions of a new measurement: a residual model's, or the posterior predictive."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from dbp_cv.models.residual_model import MIN_PROBABILITY, StudentT
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_sorted_quantiles,
    generate_golden_ratio_sequence,
)

_QUANTILE_COUNT = 1000  # The evenly spaced quantiles that represent a Student t in the CRPS.


@dataclass(frozen=True)
class StudentPredictive:
    """A Student t for each row, clipped below at `min_measurement`."""

    student: StudentT
    draw_count: int
    min_measurement: float

    def draw_measurements(self, rng: np.random.Generator) -> FloatArray:
        """Return simulated measurements, of shape (row_count, draw_count)."""
        shape = (len(self.student.center), self.draw_count)
        return self._unstandardize_values(rng.standard_t(self.student.df, shape))

    @property
    def sorted_measurements(self) -> FloatArray:
        """Evenly spaced quantiles of each row, which substitute for sorted draws."""
        probabilities = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
        return self._unstandardize_values(special.stdtrit(self.student.df, probabilities))

    def compute_quantile(self, probability: float) -> FloatArray:
        """Return each row's quantile at `probability`."""
        return np.maximum(self.student.compute_quantile(probability), self.min_measurement)

    def compute_exceedance_probability(self, limit: float) -> FloatArray:
        """Return each row's probability of a measurement above `limit`."""
        return 1 - self.student.compute_cdf(limit if limit >= self.min_measurement else -np.inf)

    def compute_log_likelihood(self, response: Response) -> FloatArray:
        """Return each row's log-likelihood, repeated to shape (row_count, draw_count)."""
        log_likelihood = self.student.compute_log_likelihood(response)
        return np.repeat(log_likelihood[:, None], self.draw_count, axis=1)

    def _unstandardize_values(self, standard_values: FloatArray) -> FloatArray:
        values = self.student.center[:, None] + self.student.scale[:, None] * standard_values
        return np.maximum(values, self.min_measurement)


@dataclass(frozen=True)
class PosteriorPredictive:
    """For each row, a mixture with one Gamma or normal component per posterior draw."""

    center: FloatArray  # The components' means, of shape (row_count, draw_count).
    noise: FloatArray  # Per draw: a Gamma's coefficient of variation, or a normal's SD.
    is_gamma: BoolArray  # Per draw.
    min_measurement: float  # Simulated measurements are clipped below at this value.

    def draw_measurements(self, rng: np.random.Generator, shared: bool = False) -> FloatArray:
        """Return simulated measurements, of shape (row_count, draw_count).

        With `shared`, all rows use the same random numbers, so that a row's quantiles do not
        depend on which other rows are predicted with it.
        """
        size = (1 if shared else len(self.center), len(self.noise))
        shape = np.where(self.is_gamma, self.noise, 1) ** -2.0
        factor = np.where(self.is_gamma, rng.standard_gamma(shape, size) / shape, 1)
        shift = np.where(self.is_gamma, 0, rng.standard_normal(size) * self.noise)
        return np.maximum(self.center * factor + shift, self.min_measurement)

    @cached_property
    def sorted_measurements(self) -> FloatArray:
        """Simulated measurements, sorted within each row."""
        return np.sort(self.draw_measurements(np.random.default_rng(0), shared=True))

    def compute_quantile(self, probability: float) -> FloatArray:
        """Return each row's quantile at `probability`."""
        return compute_sorted_quantiles(self.sorted_measurements, probability)[0]

    def compute_exceedance_probability(self, limit: float) -> FloatArray:
        """Return each row's probability of a measurement above `limit`."""
        return (self.sorted_measurements > limit).mean(axis=1)

    def compute_log_likelihood(self, response: Response) -> FloatArray:
        """Return the log density, or a non-detect's log CDF, of shape (row_count, draw_count)."""
        is_gamma = self.is_gamma
        log_likelihood = np.empty_like(self.center)
        if is_gamma.any():
            log_likelihood[:, is_gamma] = _compute_gamma_log_likelihood(
                response, self.center[:, is_gamma], self.noise[is_gamma] ** -2.0
            )
        log_likelihood[:, ~is_gamma] = _compute_normal_log_likelihood(
            response, self.center[:, ~is_gamma], self.noise[~is_gamma]
        )
        return log_likelihood


def _compute_gamma_log_likelihood(
    response: Response, mean: FloatArray, shape: FloatArray
) -> FloatArray:
    y = response.values[:, None]
    scaled = shape * y / mean
    log_likelihood = shape * np.log(scaled) - scaled - special.gammaln(shape) - np.log(y)
    cdf = special.gammainc(shape, scaled[response.censored])
    log_likelihood[response.censored] = np.log(np.maximum(cdf, MIN_PROBABILITY))
    return log_likelihood


def _compute_normal_log_likelihood(
    response: Response, mean: FloatArray, sd: FloatArray
) -> FloatArray:
    z = (response.values[:, None] - mean) / sd
    log_likelihood = -(z**2) / 2 - np.log(sd * np.sqrt(2 * np.pi))
    log_likelihood[response.censored] = special.log_ndtr(z[response.censored])
    return log_likelihood


def assign_draws(weights: FloatArray, draw_count: int) -> IntArray:
    """Return the index of the member that supplies each draw, of shape (row_count, draw_count).

    `weights` has shape (member_count, row_count), and each of its columns sums to one.
    """
    boundaries = np.cumsum(weights, axis=0)[:-1].T
    positions = generate_golden_ratio_sequence(draw_count)
    member_indices = [np.searchsorted(row, positions, side="right") for row in boundaries]
    return np.array(member_indices).reshape(-1, draw_count)


def compute_draw_median(draws: FloatArray) -> FloatArray:
    """Return the median of each row of `draws`, which has shape (row_count, draw_count)."""
    return compute_sorted_quantiles(np.sort(draws), 0.5)[0]
