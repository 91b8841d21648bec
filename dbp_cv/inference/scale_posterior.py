"""The joint posterior of tau and the noise under the ridge approximation, on a grid.

tau is the global scale of the horseshoe prior on the penalized coefficients. The grid posterior
tunes the sampler, and cannot change the posterior that Stan samples.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dbp_cv.inference.problem import Hyperparameters
from dbp_cv.inference.ridge import Ridge
from dbp_cv.utils.arrays import FloatArray

TAU_AXIS = 0  # The grid axis of Stan's `free_tau`.
NOISE_AXIS = 1  # The grid axis of Stan's `free_noise`.
# A log density this far below the maximum has negligible mass: exp(-9) is about 1e-4.
NEGLIGIBLE_LOG_DENSITY_DROP = 9
_POINTS_PER_AXIS = 36
_GRID_PASS_COUNT = 3  # One coarse grid locates the mass, and two finer ones resolve it.
# The bounds of the first grid, as offsets from its center: for `free_tau`, then for `free_noise`.
_COUPLED_BOUND_OFFSETS = np.array([[-16, 16], [-4, 4]])
_UNCOUPLED_BOUND_OFFSETS = np.array([[-20, 10], [-10, 14]])
_DIFFUSE_LOG_NOISE_VARIANCE = 0.1  # The threshold of `is_noise_diffuse`.
_DIFFUSE_TAU_INVERSE_METRIC = 0.2  # The threshold of `is_tau_diffuse`.
_MIN_INVERSE_METRIC = 1e-6  # Stan's inverse metric must be positive.


@dataclass(frozen=True)
class ScalePosterior:
    """A posterior on a grid over Stan's unconstrained parameters `free_tau` and `free_noise`.

    The first four fields, and every `values` argument, have the grid's shape.
    """

    free_parameters: tuple[FloatArray, FloatArray]
    coefficient_sd: FloatArray  # The typical prior SD of a penalized coefficient.
    noise: FloatArray
    log_density: FloatArray
    # These two are the arguments of the Stan function `scales_jacobian`. They are empty unless the
    # free parameters are coupled.
    eigenvalues: FloatArray
    scaled_squared_scores: FloatArray  # The squares of `Ridge.scores`, divided by their count.

    @cached_property
    def probabilities(self) -> FloatArray:
        """The posterior probability of each grid point."""
        density = np.exp(self.log_density - self.log_density.max())
        return density / density.sum()

    @property
    def is_coupled(self) -> bool:
        """Whether `free_tau` is log(tau / noise). See `coupled` in `compute_scale_posterior`."""
        return len(self.scaled_squared_scores) > 0

    @property
    def is_noise_diffuse(self) -> bool:
        """Whether log(noise) has a wide posterior, as when the columns fit almost exactly."""
        return self.compute_variance(np.log(self.noise)) > _DIFFUSE_LOG_NOISE_VARIANCE

    @property
    def is_tau_diffuse(self) -> bool:
        """Whether `free_tau` has a wide posterior, so that the degree of shrinkage is uncertain."""
        return self.compute_inverse_metric(TAU_AXIS) > _DIFFUSE_TAU_INVERSE_METRIC

    def compute_mean(self, values: FloatArray) -> float:
        """Return the posterior mean of `values`."""
        return float((self.probabilities * values).sum())

    def compute_variance(self, values: FloatArray) -> float:
        """Return the posterior variance of `values`."""
        return self.compute_mean((values - self.compute_mean(values)) ** 2)

    def compute_quantile(self, values: FloatArray, probability: float) -> float:
        """Return the posterior quantile of `values` at `probability`."""
        order = values.argsort(axis=None)
        cumulative_probabilities = self.probabilities.flat[order].cumsum()
        return float(values.flat[order[np.searchsorted(cumulative_probabilities, probability)]])

    def compute_penalty_quantile(self, probability: float) -> float:
        """Return the posterior quantile of the ridge penalty at `probability`."""
        return self.compute_quantile((self.noise / self.coefficient_sd) ** 2, probability)

    def compute_inverse_metric(self, axis: int) -> float:
        """Return the geometric mean of a free parameter's variance and its inverse curvature."""
        parameter = self.free_parameters[axis]
        gradient = np.gradient(self.log_density, axis=axis) / np.gradient(parameter, axis=axis)
        # Under the posterior, the mean squared gradient equals the mean negative second derivative.
        curvature = self.compute_mean(gradient**2)
        return max(
            float(np.sqrt(self.compute_variance(parameter) / curvature)), _MIN_INVERSE_METRIC
        )

    def to_stan_data(self) -> dict[str, Any]:
        """Return the Stan data that define the transform of the free parameters."""
        return {
            "K": len(self.scaled_squared_scores),
            "eigenvalues": self.eigenvalues,
            "shares": self.scaled_squared_scores,
        }


def compute_scale_posterior(
    ridge: Ridge, hyperparameters: Hyperparameters, sd_per_tau: float, coupled: bool
) -> ScalePosterior:
    """Return the posterior of tau and the noise, on a grid that is refined around its mass.

    `sd_per_tau` is a coefficient's typical prior SD divided by tau. The free parameters are the
    logs of tau and the noise. With `coupled`, they are log(tau / noise), and log(noise) minus its
    most likely value at that ratio.
    """
    if coupled:
        center = np.array([-np.log(ridge.eigenvalues.mean() or 1) / 2, 0])
        bounds = center[:, None] + _COUPLED_BOUND_OFFSETS
    else:
        penalty, noise = ridge.penalty_and_noise
        center = np.log([noise / np.sqrt(penalty), noise])
        bounds = center[:, None] + _UNCOUPLED_BOUND_OFFSETS
    for _ in range(_GRID_PASS_COUNT):
        axes = [np.linspace(lower, upper, _POINTS_PER_AXIS) for lower, upper in bounds]
        free_tau, free_noise = np.meshgrid(*axes, indexing="ij")
        scales = _evaluate_grid(ridge, hyperparameters, sd_per_tau, coupled, free_tau, free_noise)
        threshold = scales.log_density.max() - NEGLIGIBLE_LOG_DENSITY_DROP
        end_indices = [
            np.clip([indices.min() - 1, indices.max() + 1], 0, _POINTS_PER_AXIS - 1)
            for indices in np.nonzero(scales.log_density > threshold)
        ]
        bounds = np.array([axis[ends] for axis, ends in zip(axes, end_indices, strict=True)])
    return scales


def constrain_tau(hyperparameters: Hyperparameters, unbounded_tau: FloatArray) -> FloatArray:
    """Map the positive `unbounded_tau` to tau, which is below `hyperparameters.tau_upper`."""
    return unbounded_tau / (1 + unbounded_tau / hyperparameters.tau_upper)


def compute_scale_log_prior(
    hyperparameters: Hyperparameters, unbounded_tau: FloatArray, noise: FloatArray | float
) -> FloatArray:
    """Return the log prior density of log(`unbounded_tau`) and log(`noise`), up to a constant."""
    tau = constrain_tau(hyperparameters, unbounded_tau)
    return (
        np.log(tau**2 / unbounded_tau)  # The Jacobian, d tau / d log(unbounded_tau).
        - np.log1p((tau / hyperparameters.tau_scale) ** 2)
        + hyperparameters.noise_shape * hyperparameters.noise_power * np.log(noise)
        - hyperparameters.noise_rate * noise**hyperparameters.noise_power
    )


def _evaluate_grid(
    ridge: Ridge,
    hyperparameters: Hyperparameters,
    sd_per_tau: float,
    coupled: bool,
    free_tau: FloatArray,
    free_noise: FloatArray,
) -> ScalePosterior:
    """Return the posterior on the mesh of `free_tau` and `free_noise`."""
    eigenvalues = sd_per_tau**2 * ridge.eigenvalues
    squared_scores = ridge.scores**2
    scaled_squared_scores = squared_scores / len(squared_scores)
    unbounded_tau = np.exp(free_tau)
    noise = np.exp(free_noise)
    if coupled:
        shrinkage = 1 / (1 + unbounded_tau[:, :1, None] ** 2 * eigenvalues)
        noise *= np.sqrt(shrinkage @ scaled_squared_scores)
        unbounded_tau *= noise
    tau = constrain_tau(hyperparameters, unbounded_tau)
    variances = tau[..., None] ** 2 * eigenvalues + noise[..., None] ** 2
    log_density = compute_scale_log_prior(hyperparameters, unbounded_tau, noise)
    log_density -= (np.log(variances) + squared_scores / variances).sum(axis=-1) / 2
    return ScalePosterior(
        free_parameters=(free_tau, free_noise),
        coefficient_sd=sd_per_tau * tau,
        noise=noise,
        log_density=log_density,
        eigenvalues=eigenvalues if coupled else np.empty(0),
        scaled_squared_scores=scaled_squared_scores if coupled else np.empty(0),
    )
