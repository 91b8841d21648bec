"""The data and priors of one regression, as the Stan program takes them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np

from dbp_cv.config.inference_options import PriorName, PriorOptions
from dbp_cv.inference.families import Family
from dbp_cv.inference.ridge import Ridge, fit_ridge
from dbp_cv.spectra.samples import Response
from dbp_cv.utils.arrays import BoolArray, FloatArray, decompose_gram_matrix

_WIDE_COLUMNS_PER_ROW = 4  # From this ratio up, the sampler is tuned for a wide design.
_QUADRATURE_POINT_COUNT = 20_000  # Quantiles over which a prior's local scale is integrated.


@dataclass(frozen=True)
class Hyperparameters:
    """The parameters of the priors, named as in the Stan program's data block."""

    # The regularized horseshoe's half-t local scales, and its Student-t slab.
    local_df: float
    slab_df: float
    slab_scale: float
    # The global scale: tau ~ half-Cauchy(0, tau_scale), truncated at tau_upper.
    tau_scale: float
    tau_upper: float
    # noise^noise_power ~ Gamma(noise_shape, noise_rate)
    noise_power: float
    noise_shape: float
    noise_rate: float
    # The unpenalized coefficients: gamma ~ t(gamma_df, gamma_location, gamma_scale).
    gamma_df: float
    gamma_location: FloatArray
    gamma_scale: FloatArray


@dataclass(frozen=True)
class RegressionProblem:
    """A GLM with a shrinkage prior on the coefficients of `penalized_columns`."""

    penalized_columns: FloatArray
    unpenalized_columns: FloatArray  # The intercept, then the covariates.
    response: Response
    family: Family
    prior: str  # A `PriorName`.
    hyperparameters: Hyperparameters

    @property
    def gram_matrix(self) -> FloatArray:
        """The inner products of the rows of `penalized_columns`."""
        return self.penalized_columns @ self.penalized_columns.T

    @property
    def is_wide(self) -> bool:
        """Whether the penalized columns far outnumber the rows."""
        row_count, column_count = self.penalized_columns.shape
        return column_count >= _WIDE_COLUMNS_PER_ROW * row_count

    @cached_property
    def ridge(self) -> Ridge:
        """The ridge regression on the same data."""
        return fit_ridge(self.gram_matrix, self.unpenalized_columns, self.response, self.family)

    def to_stan_data(self) -> dict[str, Any]:
        """Return the Stan data that define the posterior."""
        hyperparameters = self.hyperparameters
        return {
            "N": len(self.penalized_columns),
            "D": self.penalized_columns.shape[1],
            "Q": self.unpenalized_columns.shape[1],
            "X": self.penalized_columns,
            "C": self.unpenalized_columns,
            "y": self.response.values,
            "gamma_likelihood": int(self.family.has_relative_noise),
            "log_link": int(self.family.link == "log"),
            "knee": self.family.transition_scale,
            "prior": get_args(PriorName).index(self.prior) + 1,
            "local_df": hyperparameters.local_df,
            "slab_df": hyperparameters.slab_df,
            "slab_scale": hyperparameters.slab_scale,
            "tau_scale": hyperparameters.tau_scale,
            "tau_upper": hyperparameters.tau_upper,
            "noise_power": hyperparameters.noise_power,
            "noise_shape": hyperparameters.noise_shape,
            "noise_rate": hyperparameters.noise_rate,
            "gamma_df": hyperparameters.gamma_df,
            "gamma_location": hyperparameters.gamma_location,
            "gamma_scale": hyperparameters.gamma_scale,
        }


def build_problem(
    penalized_columns: FloatArray,
    unpenalized_columns: FloatArray,
    response: Response,
    family: Family,
    prior: str,
    options: PriorOptions,
) -> RegressionProblem:
    """Return the problem. Priors that `options` leaves unset take their scale from `response`."""
    row_mask = _find_informative_rows(np.hstack([penalized_columns, unpenalized_columns]), response)
    penalized_columns = penalized_columns[row_mask]
    unpenalized_columns = unpenalized_columns[row_mask]
    response = response.select_rows(row_mask)
    covariate_count = unpenalized_columns.shape[1] - 1
    hyperparameters = _resolve_hyperparameters(
        penalized_columns, covariate_count, response.imputed_values, family, prior, options
    )
    return RegressionProblem(
        penalized_columns, unpenalized_columns, response, family, prior, hyperparameters
    )


def _resolve_hyperparameters(
    penalized_columns: FloatArray,
    covariate_count: int,
    y: FloatArray,
    family: Family,
    prior: str,
    options: PriorOptions,
) -> Hyperparameters:
    """Return the hyperparameters in `options`, with defaults computed from the response `y`."""
    linked_response = np.log(y) if family.link == "log" else y
    response_sd = float(linked_response.std(ddof=1))

    coefficient_scale = response_sd
    if prior != "normal":
        coefficient_scale /= _compute_median_component_sd(penalized_columns)
    tau_scale = options.tau_scale or coefficient_scale
    if options.relevant:
        relevant_fraction = options.relevant / max(penalized_columns.shape[1], options.relevant + 1)
        standardized_tau = _solve_standardized_tau(relevant_fraction, prior, options.local_df)
        tau_scale = standardized_tau * response_sd / np.sqrt(len(y))

    noise_scale = options.noise_scale or float(y.std(ddof=1) / family.compute_unit_sd(y).mean())
    noise_power, noise_shape, noise_rate = {
        "gamma": (1, options.noise_shape, options.noise_shape / noise_scale),
        "half-normal": (2, 0.5, 0.5 / noise_scale**2),
        "gamma-precision": (-2, options.precision_shape, options.precision_rate),
    }[options.noise_prior]

    intercept_location = options.intercept_location
    if intercept_location is None:
        intercept_location = float(np.median(linked_response))
        if options.intercept_digits is not None:
            intercept_location = round(intercept_location, options.intercept_digits)
    intercept_scale = options.intercept_scale or 2.5 * response_sd
    covariate_scale = options.covariate_scale or 2.5 * response_sd

    return Hyperparameters(
        local_df=options.local_df,
        slab_df=options.slab_df,
        slab_scale=options.slab_scale or 2 * coefficient_scale,
        tau_scale=tau_scale,
        tau_upper=options.tau_upper or np.inf,
        noise_power=noise_power,
        noise_shape=noise_shape,
        noise_rate=noise_rate,
        gamma_df=options.intercept_df,
        gamma_location=np.array([intercept_location] + [0.0] * covariate_count),
        gamma_scale=np.array([intercept_scale] + [covariate_scale] * covariate_count),
    )


def _find_informative_rows(columns: FloatArray, response: Response) -> BoolArray:
    """Return a mask of the rows to fit.

    If `columns` can fit the distinct uncensored rows exactly, their exact duplicates are dropped.
    Duplicates would imply a noise of zero, and the posterior would be improper.
    """
    uncensored_indices = np.flatnonzero(~response.censored)
    uncensored_rows = np.column_stack([columns.round(10), response.values])[uncensored_indices]
    distinct_indices = uncensored_indices[np.unique(uncensored_rows, axis=0, return_index=True)[1]]
    row_mask = response.censored.copy()
    row_mask[distinct_indices] = True
    if row_mask.all():
        return row_mask
    rank = np.linalg.matrix_rank(columns[distinct_indices], rtol=1e-9)
    return row_mask if rank == len(distinct_indices) else np.ones(len(row_mask), bool)


def _solve_standardized_tau(relevant_fraction: float, prior: str, local_df: float) -> float:
    """Return the tau, in standard errors, whose mean shrinkage factor is 1 - `relevant_fraction`.

    The number of columns times `relevant_fraction` is Piironen and Vehtari's effective number of
    predictors. Their closed form holds only for half-Cauchy local scales, so this finds the root.
    """
    from scipy.optimize import brentq
    from scipy.special import expit, stdtrit

    probabilities = (np.arange(_QUADRATURE_POINT_COUNT) + 0.5) / _QUADRATURE_POINT_COUNT
    if prior == "exponential":
        local_scales = -np.log(probabilities)
    elif prior == "normal":
        local_scales = np.ones(1)
    else:
        local_scales = stdtrit(1 if prior == "horseshoe" else local_df, (1 + probabilities) / 2)
    log_local_scales = np.log(local_scales).clip(-100, 100)

    def compute_excess_fraction(log_tau: float) -> float:
        return expit(2 * (log_tau + log_local_scales)).mean() - relevant_fraction

    return float(np.exp(brentq(compute_excess_fraction, -500, 500)))


def _compute_median_component_sd(columns: FloatArray) -> float:
    """Return the median SD of the principal components of `columns`, capped at 1.

    Collinear columns need large coefficients that cancel. A prior that excludes those makes the
    posterior bimodal, with one mode near the prior and one near the likelihood.
    """
    singular_values, _ = decompose_gram_matrix(columns @ columns.T)
    return min(1.0, float(np.median(singular_values) / np.sqrt(len(columns) - 1)))
