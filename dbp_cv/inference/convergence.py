"""The convergence check that a fit must pass."""

import numpy as np

from dbp_cv.config.inference_options import ConvergenceCriteria
from dbp_cv.inference.mcmc_diagnostics import compute_rhat_and_ess
from dbp_cv.inference.posterior import Posterior, SamplerDiagnostics
from dbp_cv.utils.arrays import FloatArray


def check_convergence(
    posterior: Posterior,
    held_out_predictors: FloatArray,
    criteria: ConvergenceCriteria,
    max_treedepth: int,
    attempt_count: int,
    elapsed_seconds: float,
) -> SamplerDiagnostics:
    """Return the diagnostics of the coefficients, the noise, tau and `held_out_predictors`.

    `held_out_predictors` holds draws of the linear predictor, of shape (row_count, draw_count).
    The diagnostics depend on ranks, and it ranks the draws as the mean does.
    """
    quantities = np.vstack(
        [
            posterior.penalized_coefficients.T,
            posterior.unpenalized_coefficients.T,
            posterior.scales["noise"],
            posterior.scales["tau"],
            held_out_predictors,
        ]
    )
    draws = quantities.reshape(len(quantities), posterior.chain_count, -1)
    max_rhat, min_ess_bulk, min_ess_tail = compute_rhat_and_ess(draws)
    divergence_count = int(posterior.sampler_statistics["divergent__"].sum())
    treedepth_hit_count = int((posterior.sampler_statistics["treedepth__"] >= max_treedepth).sum())
    # NaN fails each of these comparisons.
    has_mixed = (
        max_rhat <= criteria.max_rhat
        and min_ess_bulk >= criteria.min_ess
        and min_ess_tail >= criteria.min_ess
    )
    return SamplerDiagnostics(
        max_rhat=max_rhat,
        min_ess_bulk=min_ess_bulk,
        min_ess_tail=min_ess_tail,
        divergences=divergence_count,
        treedepth_hits=treedepth_hit_count,
        attempts=attempt_count,
        seconds=elapsed_seconds,
        converged=has_mixed and divergence_count == 0 and treedepth_hit_count == 0,
    )
