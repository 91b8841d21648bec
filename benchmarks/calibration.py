"""Simulation-based calibration (Talts et al. 2018) of the sampler, with its retries.

Parameters are drawn from the prior and data from the model, and each true value is ranked among
the posterior draws. If the sampler is correct, the ranks are uniform.

Usage: python -m benchmarks.calibration [SIMULATION_COUNT]
"""

import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.measure import print_table
from dbp_cv.config.execution_options import ExecutionOptions
from dbp_cv.config.inference_options import PriorOptions, SamplingOptions
from dbp_cv.inference.executors import execute_tasks
from dbp_cv.inference.families import Family
from dbp_cv.inference.problem import build_problem
from dbp_cv.inference.sampling import sample_until_converged
from dbp_cv.spectra.samples import Response

THINNING = 40  # Leaves 99 of the 4,000 draws, and so 100 possible ranks.
RANK_BIN_COUNT = 10  # Of the chi-square test of uniformity.
FAMILY_WISE_ALPHA = 0.01  # Divided among all cases and quantities, as in the Bonferroni correction.
QUANTITY_NAMES = [
    "intercept",
    "noise",
    "tau",
    "slab",
    "beta[1]",
    "beta[2]",
    "sum of beta",
    "eta[1]",
]
GAMMA_LOG_FAMILY = Family("gamma", "log", 0)

# The default priors take their scales from the response, but calibration needs fixed ones.
FIXED_SCALES = {
    "tau_scale": 0.1,
    "slab_scale": 0.4,
    "intercept_location": 3,
    "intercept_scale": 0.5,
}
PUBLISHED_PRIORS = PriorOptions(
    **FIXED_SCALES, slab_df=8, noise_prior="gamma-precision", precision_shape=8, precision_rate=0.5
)
DEFAULT_PRIORS = PriorOptions(**FIXED_SCALES, noise_scale=0.25)
LOW_NOISE_PRIORS = PriorOptions(**FIXED_SCALES, noise_scale=0.06)


@dataclass(frozen=True)
class CalibrationCase:
    """A model to simulate from and to fit."""

    priors: PriorOptions
    family: Family = GAMMA_LOG_FAMILY
    detection_limit: float = 0
    design_shape: tuple[int, int] = (30, 12)
    independent_sd: float = 0.2  # Relative to the SD of the columns' common factor.

    def generate_columns(self) -> np.ndarray:
        """Return the standardized penalized columns, which are the same in every simulation."""
        rng = np.random.default_rng(0)
        common_factor = rng.normal(size=(self.design_shape[0], 1))
        x = common_factor + self.independent_sd * rng.normal(size=self.design_shape)
        return (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)


CASES = {
    "The published form": CalibrationCase(PUBLISHED_PRIORS),
    "The default form": CalibrationCase(DEFAULT_PRIORS),
    "The identity link": CalibrationCase(DEFAULT_PRIORS, Family("gamma", "identity", 0.15)),
    "Non-detects": CalibrationCase(DEFAULT_PRIORS, detection_limit=30),
    "Non-detects, with little noise": CalibrationCase(
        LOW_NOISE_PRIORS, detection_limit=22, design_shape=(20, 24), independent_sd=2
    ),
}


class Parameters(NamedTuple):
    """One value of each parameter, or draws of each along a last axis."""

    intercept: float | np.ndarray
    noise: float | np.ndarray
    tau: float | np.ndarray
    slab: float | np.ndarray
    beta: np.ndarray

    def compute_quantities(self, x: np.ndarray) -> np.ndarray:
        """Return the quantities of `QUANTITY_NAMES`, for the penalized columns `x`."""
        intercept, noise, tau, slab, beta = self
        first_eta = intercept + x[0] @ beta
        return np.array(
            [intercept, noise, tau, slab, beta[0], beta[1], beta.sum(axis=0), first_eta]
        )


class SimulationResult(NamedTuple):
    ranks: np.ndarray  # Of each quantity's true value among the thinned draws.
    converged: bool
    censored_fraction: float


def simulate_response(
    case: CalibrationCase, x: np.ndarray, rng: np.random.Generator
) -> tuple[Parameters, Response]:
    """Draw parameters from the prior, and a response from the model.

    A response that dbp-cv would reject is drawn again. Rejection depends only on the data, so the
    ranks stay uniform.
    """
    priors = case.priors
    limit = case.detection_limit
    while True:
        tau = priors.tau_scale * abs(rng.standard_cauchy())
        slab = priors.slab_scale / np.sqrt(rng.chisquare(priors.slab_df) / priors.slab_df)
        local_scales = tau * np.abs(rng.standard_t(priors.local_df, x.shape[1]))
        beta = rng.normal(0, slab * local_scales / np.hypot(slab, local_scales))
        intercept = priors.intercept_location + priors.intercept_scale * rng.standard_t(3)
        if priors.noise_prior == "gamma":
            noise = rng.gamma(priors.noise_shape, priors.noise_scale / priors.noise_shape)
        else:
            noise = rng.gamma(priors.precision_shape, 1 / priors.precision_rate) ** -0.5
        y = rng.gamma(noise**-2, case.family.apply_inverse_link(intercept + x @ beta) * noise**2)
        if (y > limit).sum() >= 3 and y.min() > 0:
            response = Response(np.maximum(y, limit), y < limit)
            return Parameters(intercept, noise, tau, slab, beta), response


def run_simulation(case: CalibrationCase, simulation_index: int) -> SimulationResult:
    """Simulate one data set, fit it, and rank the true values among the draws."""
    rng = np.random.default_rng([1, simulation_index])
    x = case.generate_columns()
    ones = np.ones((len(x), 1))
    true_parameters, response = simulate_response(case, x, rng)
    problem = build_problem(x, ones, response, case.family, "regularized-horseshoe", case.priors)
    posterior, diagnostics = sample_until_converged(
        problem, SamplingOptions(), rng, held_out_columns=(x[:0], ones[:0])
    )
    draws = Parameters(
        intercept=posterior.unpenalized_coefficients[:, 0],
        beta=posterior.penalized_coefficients.T,
        **posterior.scales,
    ).compute_quantities(x)
    true_values = true_parameters.compute_quantities(x)
    ranks = (draws[:, THINNING::THINNING] < true_values[:, None]).sum(axis=1)
    return SimulationResult(ranks, diagnostics.converged, response.censored.mean())


def calibrate_case(case_name: str, simulation_count: int) -> list[object]:
    """Return the table row of one case. Its last cell is the smallest p-value."""
    print(case_name, file=sys.stderr)
    results: list[SimulationResult] = []
    execute_tasks(
        run_simulation,
        CASES[case_name],
        range(simulation_count),
        ExecutionOptions(),
        lambda _, result: results.append(result),
    )
    ranks, converged, censored_fractions = map(np.array, zip(*results, strict=True))
    p_values = [
        stats.chisquare(np.bincount(bin_indices, minlength=RANK_BIN_COUNT)).pvalue
        for bin_indices in ranks.T * RANK_BIN_COUNT // 100
    ]
    return [
        case_name,
        f"{censored_fractions.mean():.0%}",
        converged.sum(),
        QUANTITY_NAMES[int(np.argmin(p_values))],
        round(min(p_values), 5),
    ]


def main(simulation_count: int = 100) -> None:
    rows = [calibrate_case(case_name, simulation_count) for case_name in CASES]
    print_table(
        ["Case", "Non-detects", f"Pass the gate, of {simulation_count}", "Least uniform", "Its p"],
        rows,
    )
    if min(row[-1] for row in rows) < FAMILY_WISE_ALPHA / (len(QUANTITY_NAMES) * len(CASES)):
        sys.exit("The ranks are not uniform.")
    print("\nThe ranks are consistent with uniform.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
