"""Sample a regression with Stan, and retry with more conservative settings until it converges."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from dbp_cv.config.inference_options import SamplingOptions
from dbp_cv.inference.convergence import check_convergence
from dbp_cv.inference.posterior import Posterior, SamplerDiagnostics
from dbp_cv.inference.problem import RegressionProblem
from dbp_cv.inference.reparameterization import (
    build_reparameterization,
    compute_decorrelating_rotation,
)
from dbp_cv.inference.sampler_tuning import (
    approximate_posterior,
    build_inverse_metric,
    choose_step_size,
    draw_initial_values,
)
from dbp_cv.inference.stan import cmdstan, toolchain
from dbp_cv.utils.arrays import FloatArray

# Each retry divides the step size by this.
_RETRY_STEP_DIVISOR = 1.8
# Each retry divides by this the penalty for which the reparameterization's rank is chosen.
_RETRY_PENALTY_DIVISOR = 3
# A retry after slow mixing multiplies the iterations per stored draw by this.
_RETRY_THINNING_FACTOR = 3
# Discarded on the first attempt. Nothing is adapted, and chains start in the posterior's bulk.
_WARMUP_ITERATION_COUNT = 40
_SCALE_NAMES = ("noise", "tau", "slab")  # The Stan parameters in `Posterior.scales`.


def sample_until_converged(
    problem: RegressionProblem,
    options: SamplingOptions,
    rng: np.random.Generator,
    held_out_columns: tuple[FloatArray, FloatArray],
) -> tuple[Posterior, SamplerDiagnostics]:
    """Return the first posterior that meets the convergence criteria, or else the last one.

    Each retry takes a smaller step and whitens more directions. After slow mixing, it also thins
    more. The criteria also apply to the linear predictors of `held_out_columns`, which are the
    penalized and unpenalized columns of the rows to be predicted.
    """
    start_time = time.perf_counter()
    complete_row_mask = ~np.isnan(held_out_columns[0]).any(axis=1)
    approximation, scales = approximate_posterior(problem)
    rotation = None
    if problem.prior == "normal":
        # This prior is isotropic, so the coefficients can be rotated to be uncorrelated.
        rotation = compute_decorrelating_rotation(problem, approximation)
        problem = replace(problem, penalized_columns=problem.penalized_columns @ rotation.T)

    inverse_metric = build_inverse_metric(problem, scales)
    base_step_size = choose_step_size(problem, approximation, scales, len(inverse_metric))
    thinning = 1
    for retry in range(options.retries + 1):
        reparameterization = build_reparameterization(
            problem, approximation, scales, base_step_size, _RETRY_PENALTY_DIVISOR**retry
        )
        stable_step_size = min(base_step_size, reparameterization.max_step_size)
        step_size = stable_step_size / _RETRY_STEP_DIVISOR**retry
        data = problem.to_stan_data() | reparameterization.to_stan_data() | scales.to_stan_data()
        initial_values = [
            draw_initial_values(problem, reparameterization, scales, rng)
            for _ in range(options.chains)
        ]
        cmdstan_version, draws = cmdstan.run_sampler(
            toolchain.ensure_compiled_program().executable,
            ["beta", "gamma", *_SCALE_NAMES],
            data=_round_to_single_precision(data) | {"y": problem.response.values},
            inits=[_round_to_single_precision(values) for values in initial_values],
            inv_metric=_round_to_single_precision(inverse_metric),
            seed=int(rng.integers(2**31)),
            chains=options.chains,
            step_size=float(_round_to_single_precision(step_size)),
            adapt_engaged=False,
            iter_warmup=_WARMUP_ITERATION_COUNT * (1 + 2 * retry),
            iter_sampling=options.draws * thinning,
            thin=thinning,
            max_treedepth=options.max_treedepth,
        )
        posterior = _build_posterior(draws, rotation, cmdstan_version, options.chains)
        diagnostics = check_convergence(
            posterior,
            posterior.compute_linear_predictor(*held_out_columns)[complete_row_mask],
            options.convergence_criteria,
            options.max_treedepth,
            attempt_count=retry + 1,
            elapsed_seconds=time.perf_counter() - start_time,
        )
        if diagnostics.converged:
            break
        if not diagnostics.divergences:
            thinning *= _RETRY_THINNING_FACTOR
    return posterior, diagnostics


def _build_posterior(
    draws: dict[str, FloatArray],
    rotation: FloatArray | None,
    cmdstan_version: str,
    chain_count: int,
) -> Posterior:
    """Return Stan's `draws` as a posterior, with any `rotation` of the coefficients undone."""
    return Posterior(
        cmdstan_version=cmdstan_version,
        chain_count=chain_count,
        penalized_coefficients=draws["beta"] if rotation is None else draws["beta"] @ rotation,
        unpenalized_coefficients=draws["gamma"],
        scales={name: draws[name][:, 0] for name in _SCALE_NAMES if name in draws},
        sampler_statistics={name: draws[name][:, 0] for name in draws if name.endswith("__")},
    )


def _round_to_single_precision(value: Any) -> Any:
    """Round the floats in `value`, an array, scalar or dict of those, to about seven digits.

    CPUs differ in the last bits of a matrix product, and a Markov chain would amplify that into
    different draws. Entries that are rounding error beside the largest become zero.
    """
    if isinstance(value, dict):
        return {name: _round_to_single_precision(item) for name, item in value.items()}
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return value
    tolerance = 1e-13 * np.abs(array).max(initial=0, where=np.isfinite(array))
    mantissa, exponent = np.frexp(np.where(np.abs(array) < tolerance, 0, array))
    return np.ldexp(mantissa.astype(np.float32).astype(float), exponent)
