"""The metric, step size and initial values of NUTS, from a ridge in place of Stan's adaptation.

The constants here are heuristics. They affect the sampler's efficiency, and not the posterior.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dbp_cv.inference.expectation_propagation import approximate_censored_posterior
from dbp_cv.inference.problem import RegressionProblem
from dbp_cv.inference.reparameterization import (
    NormalApproximation,
    Reparameterization,
    is_fit_nearly_exact,
)
from dbp_cv.inference.ridge import fit_ridge_at_response
from dbp_cv.inference.scale_posterior import (
    NOISE_AXIS,
    TAU_AXIS,
    ScalePosterior,
    compute_scale_posterior,
)
from dbp_cv.utils.arrays import FloatArray

_REFERENCE_PARAMETER_COUNT = 80  # The dimension for which `_PriorTuning.step_size` is stated.


@dataclass(frozen=True)
class _PriorTuning:
    """The sampler settings that follow from a prior's local scales."""

    local_parameter_count: int  # Per coefficient: Stan's `x`, and for the horseshoe `x_mixing`.
    local_inverse_metric: float  # The inverse metric of each of those parameters.
    sd_per_tau: float  # A coefficient's typical prior SD, divided by tau.
    step_size: float


_TUNING_BY_PRIOR = {
    "regularized-horseshoe": _PriorTuning(1, 4.4, 1.4, 0.47),
    "horseshoe": _PriorTuning(2, 3.0, 2.5, 0.24),
    "exponential": _PriorTuning(1, 5.0, 1.3, 0.42),
    "normal": _PriorTuning(0, 0.0, 1.0, 0.5),
}


def approximate_posterior(problem: RegressionProblem) -> tuple[NormalApproximation, ScalePosterior]:
    """Return a normal approximation of the likelihood, and the posterior of tau and the noise.

    Without non-detects, those two are coupled if the prior is normal, so that the ridge is the
    model itself, or if the noise could be near zero.
    """
    tuning = _TUNING_BY_PRIOR[problem.prior]
    if problem.response.censored.any():
        return approximate_censored_posterior(problem, tuning.sd_per_tau)
    ridge = problem.ridge
    scales = compute_scale_posterior(
        ridge, problem.hyperparameters, tuning.sd_per_tau, coupled=not tuning.local_parameter_count
    )
    if scales.is_noise_diffuse:
        ridge = fit_ridge_at_response(
            problem.gram_matrix,
            problem.unpenalized_columns,
            problem.response.values,
            problem.family,
        )
        scales = compute_scale_posterior(
            ridge, problem.hyperparameters, tuning.sd_per_tau, coupled=True
        )
    return NormalApproximation(ridge.working_response, ridge.weights), scales


def build_inverse_metric(problem: RegressionProblem, scales: ScalePosterior) -> FloatArray:
    """Return the diagonal inverse metric, in the order of the Stan program's parameters."""
    tuning = _TUNING_BY_PRIOR[problem.prior]
    hyperparameters = problem.hyperparameters
    coefficient_count = problem.penalized_columns.shape[1]
    tau_variance = scales.compute_inverse_metric(TAU_AXIS)
    slab_variance = []
    if problem.prior == "regularized-horseshoe":
        # Coefficients as large as the slab inform its scale, as they would otherwise inform tau.
        slab_weight = scales.compute_mean(
            1 / (1 + (hyperparameters.slab_scale / scales.coefficient_sd) ** 2)
        )
        slab_variance = [1 / (2 * hyperparameters.slab_df + slab_weight / tau_variance)]
    # With local scales, tau is less certain than the ridge's single scale.
    tau_inflation = 2.2 if tuning.local_parameter_count else 1
    scale_variances = np.array(
        [tau_variance * tau_inflation, scales.compute_inverse_metric(NOISE_AXIS)]
    )
    # A diffuse scale is also skewed, and the curvature of its steeper side caps its variance.
    capped_scale_variances = 1 / np.hypot(1 / scale_variances, [1 / 0.8, 1 / 0.3])
    local_count = coefficient_count * tuning.local_parameter_count
    return np.concatenate(
        [
            np.full(coefficient_count, 1.2),  # w
            np.ones(problem.unpenalized_columns.shape[1]),  # g
            np.full(local_count, tuning.local_inverse_metric),  # x, x_mixing
            slab_variance,
            np.ones(problem.response.censored.sum()),  # free_leading, free_trailing
            capped_scale_variances,  # free_tau, free_noise
        ]
    )


def choose_step_size(
    problem: RegressionProblem,
    approximation: NormalApproximation,
    scales: ScalePosterior,
    parameter_count: int,
) -> float:
    """Return the leapfrog step size for a posterior of dimension `parameter_count`."""
    tuning = _TUNING_BY_PRIOR[problem.prior]
    # The energy error grows with the dimension, and with the fourth power of the step size.
    step_size = tuning.step_size * min(1.1, (_REFERENCE_PARAMETER_COUNT / parameter_count) ** 0.25)
    if tuning.local_parameter_count == 1:
        step_size /= _choose_local_scale_divisor(problem, scales)
    step_size = min(step_size, max(1.8 / approximation.steepness, 0.03))

    # Where the IRLS weights depend on the mean, they vary most for noisy or unequal rows.
    family = problem.family
    weights = approximation.weights
    relative_noise = scales.compute_mean(scales.noise) if family.has_relative_noise else 0
    is_noisy_or_unequal = relative_noise > 0.08 or weights.max() > 4 * weights.min()
    if is_noisy_or_unequal and not family.has_constant_weights:
        # A mean that few, noisy rows determine can approach zero, where the Gamma density is steep.
        max_divisor = 3 if scales.is_tau_diffuse else 1.25
        divisor = np.clip(450 * relative_noise**2 / len(weights), 1, max_divisor)
        return min(step_size, 0.64 * tuning.step_size / float(divisor))
    return step_size


def _choose_local_scale_divisor(problem: RegressionProblem, scales: ScalePosterior) -> float:
    """Return the divisor of the step size for a prior with one local parameter per coefficient."""
    if problem.is_wide:
        # The data determine no single local scale. But small steps cost less than whitening every
        # direction, unless a nearly exact fit requires that anyway.
        return 1 if is_fit_nearly_exact(problem, scales) else 2
    # Local scales add curvature once the data determine the coefficients, or the noise is diffuse.
    is_curved = scales.compute_inverse_metric(TAU_AXIS) < 0.06 or scales.is_coupled
    return 1.75 if is_curved else 1


def draw_initial_values(
    problem: RegressionProblem,
    reparameterization: Reparameterization,
    scales: ScalePosterior,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Return one chain's initial values, by Stan's parameter names.

    They are drawn from the bulk of the ridge's posterior. In its tails, a chain with a fixed step
    size could reject every proposal.
    """
    tuning = _TUNING_BY_PRIOR[problem.prior]
    coefficient_count = problem.penalized_columns.shape[1]
    bulk_mask = scales.log_density > scales.log_density.max() - 2
    probabilities = np.where(bulk_mask, scales.probabilities, 0).ravel()
    grid_index = rng.choice(probabilities.size, p=probabilities / probabilities.sum())
    coefficient_sd = scales.coefficient_sd.flat[grid_index]

    # Stan's x is a log local precision. Where a local scale is far below a coefficient that the
    # data determine, the gradient is too steep for a chain to leave.
    min_local_scales = (
        np.abs(reparameterization.ridge_coefficients) * tuning.sd_per_tau / coefficient_sd
    )
    max_x = -2 * np.log(np.maximum(min_local_scales, 1e-3))
    x_count = coefficient_count if tuning.local_parameter_count > 0 else 0
    mixing_count = coefficient_count if tuning.local_parameter_count > 1 else 0
    slab = max(problem.hyperparameters.slab_scale, 1.5 * coefficient_sd)
    return {
        "w": rng.normal(size=coefficient_count) / 2,
        "g": rng.normal(size=problem.unpenalized_columns.shape[1]),
        "x": np.minimum(rng.normal(1, 1.5, coefficient_count), max_x)[:x_count],
        "x_mixing": rng.normal(-1, 1, mixing_count),
        "slab": [slab] if problem.prior == "regularized-horseshoe" else [],
        "free_leading": rng.normal(size=len(reparameterization.leading)) / 2,
        "free_trailing": rng.normal(size=len(reparameterization.trailing)) / 2,
        "free_tau": scales.free_parameters[TAU_AXIS].flat[grid_index],
        "free_noise": scales.free_parameters[NOISE_AXIS].flat[grid_index],
    }
