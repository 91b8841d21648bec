"""A normal approximation of each non-detect's likelihood, by expectation propagation (Minka 2001).

It tunes the sampler, and cannot change the posterior. Each row has a site,
exp(shift * m - precision * m^2 / 2), in its mean m: `shift` is the precision-weighted mean. The
sites of uncensored rows are exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr

from dbp_cv.inference.problem import Hyperparameters, RegressionProblem
from dbp_cv.inference.reparameterization import NormalApproximation, approximate_unpenalized_prior
from dbp_cv.inference.scale_posterior import (
    NEGLIGIBLE_LOG_DENSITY_DROP,
    ScalePosterior,
    compute_scale_log_prior,
    constrain_tau,
)
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray

_MAX_LEADING_COUNT = 40  # Each leading non-detect adds a row to Stan's low-rank algebra.
# A non-detect can be leading if the posterior SD of its mean is over this multiple of a low noise.
_MIN_LEADING_SD_RATIO = 3
# A detection limit this many SDs above a row's mean does not constrain it.
_INACTIVE_LIMIT_DISTANCE = 4
_UPDATES_PER_NOISE_LEVEL = 4  # Few suffice, since each level starts from the sites of the last.
_DAMPING = 0.7  # The fraction of each update that is applied, since all sites move at once.
_LOG_NOISE_RANGE = 14  # The search ends at exp(-this) times the initial noise.


@dataclass(frozen=True)
class _CensoredRegression:
    """The weighted linear regression that the sites approximate."""

    penalized_scores: FloatArray  # The principal component scores of the penalized columns.
    unpenalized_columns: FloatArray  # Scaled so that their coefficients have a prior SD of 1.
    target: FloatArray  # The centered working response, or the limit where censored.
    censored: BoolArray
    coefficient_sds: FloatArray  # A penalized coefficient's prior SD, at each tau of the grid.


@dataclass(frozen=True)
class _Sites:
    """The sites at one noise SD, and the posterior that they were computed from."""

    noise: float
    precision: FloatArray  # (row_count,)
    shift: FloatArray  # (row_count,)
    # (censored_count,). The distance from each non-detect's cavity mean up to its limit, in SDs.
    limit_distances: FloatArray
    covariance_root: FloatArray  # A square root of the covariance of the non-detects' means.
    log_density: FloatArray  # The log posterior density at each tau of the grid.


@np.errstate(all="ignore")
def approximate_censored_posterior(
    problem: RegressionProblem, sd_per_tau: float
) -> tuple[NormalApproximation, ScalePosterior]:
    """Return a normal approximation of the likelihood, and the posterior of tau and the noise.

    `sd_per_tau` is a coefficient's typical prior SD divided by tau.
    """
    response = problem.response
    family = problem.family
    working_response, weights = family.linearize_response(response.values, response.values)
    gamma_center, gamma_sd = approximate_unpenalized_prior(problem)
    left_vectors, singular_values, _ = np.linalg.svd(
        problem.penalized_columns * weights[:, None], full_matrices=False
    )
    y = response.imputed_values
    initial_noise = 3 * float(y.std() / family.compute_unit_sd(y).mean())
    free_tau = np.log(initial_noise / singular_values[0]) + np.arange(-16, 16, 0.15)
    unbounded_tau = np.exp(free_tau)
    regression = _CensoredRegression(
        penalized_scores=left_vectors * singular_values,
        unpenalized_columns=problem.unpenalized_columns * gamma_sd * weights[:, None],
        target=(working_response - problem.unpenalized_columns @ gamma_center) * weights,
        censored=response.censored,
        coefficient_sds=sd_per_tau * constrain_tau(problem.hyperparameters, unbounded_tau),
    )
    levels = _anneal_noise(regression, problem.hyperparameters, unbounded_tau, initial_noise)

    log_noises = np.log([level.noise for level in levels])
    tau_mesh, noise_mesh = np.meshgrid(free_tau, log_noises, indexing="ij")
    scales = ScalePosterior(
        free_parameters=(tau_mesh, noise_mesh),
        coefficient_sd=regression.coefficient_sds[:, None] + 0 * noise_mesh,
        noise=np.exp(noise_mesh),
        log_density=np.array([level.log_density for level in levels]).T,
        eigenvalues=np.empty(0),
        scaled_squared_scores=np.empty(0),
    )

    def get_sites_at_quantile(probability: float) -> _Sites:
        log_noise = scales.compute_quantile(noise_mesh, probability)
        return levels[int(np.abs(log_noises - log_noise).argmin())]

    median_sites = get_sites_at_quantile(0.5)
    low_noise_sites = get_sites_at_quantile(0.01)
    approximation = _build_approximation(
        regression, working_response, weights, median_sites, low_noise_sites
    )
    return approximation, scales


def _anneal_noise(
    regression: _CensoredRegression,
    hyperparameters: Hyperparameters,
    unbounded_tau: FloatArray,
    initial_noise: float,
) -> list[_Sites]:
    """Return the sites at each noise level, from `initial_noise` down to negligible mass."""
    censored = regression.censored
    log_noise_step = min(0.25, (~censored).sum() ** -0.5)
    noise = initial_noise
    precision = np.where(censored, 0.3, 1) / noise**2
    shift = precision * (regression.target - censored * noise)
    levels: list[_Sites] = []
    for _ in range(int(_LOG_NOISE_RANGE / log_noise_step)):
        precision = np.where(censored, precision, noise**-2)
        shift = np.where(censored, shift, regression.target * precision)
        log_prior = compute_scale_log_prior(hyperparameters, unbounded_tau, noise)
        for _ in range(_UPDATES_PER_NOISE_LEVEL):
            sites = _update_sites(regression, noise, precision, shift, log_prior)
            precision = precision + _DAMPING * (sites.precision - precision)
            shift = shift + _DAMPING * (sites.shift - shift)
        if not np.isfinite(sites.log_density).all():  # Rounding error dominates at this noise.
            break
        levels.append(sites)
        maxima = [level.log_density.max() for level in levels]
        if len(maxima) > 2 and maxima[-1] < max(maxima) - NEGLIGIBLE_LOG_DENSITY_DROP:
            break
        noise *= np.exp(-log_noise_step)
    return levels


def _build_approximation(
    regression: _CensoredRegression,
    working_response: FloatArray,
    weights: FloatArray,
    median_sites: _Sites,
    low_noise_sites: _Sites,
) -> NormalApproximation:
    """Split the non-detects into leading and trailing, and give the trailing ones their sites."""
    # These indices count only the non-detects, nearest to their limits first.
    distances = median_sites.limit_distances
    order = np.argsort(distances.round(6), kind="stable")
    active_indices = order[distances[order] < _INACTIVE_LIMIT_DISTANCE]
    leading_indices = _select_leading_non_detects(low_noise_sites, active_indices)
    active_trailing_indices = np.setdiff1d(active_indices, leading_indices)

    component_count = regression.penalized_scores.shape[1]
    trailing_roots = median_sites.covariance_root[active_trailing_indices, :component_count]
    steepness = float((np.linalg.norm(trailing_roots, axis=1) / median_sites.noise).max(initial=1))

    leading_rows = np.flatnonzero(regression.censored)[leading_indices]
    trailing_mask = regression.censored.copy()
    trailing_mask[leading_rows] = False
    # Stan scales a site with the noise. One from a higher noise would be too narrow at a low one.
    low_noise = low_noise_sites.noise
    site_weights = np.where(trailing_mask, low_noise * np.sqrt(low_noise_sites.precision), 1)
    site_means = low_noise_sites.shift / low_noise_sites.precision
    return NormalApproximation(
        working_response=working_response,
        weights=weights * site_weights,
        noise_slope=trailing_mask * (site_means - regression.target) / (low_noise * weights),
        leading=leading_rows,
        trailing=np.flatnonzero(trailing_mask),
        steepness=steepness,
    )


def _select_leading_non_detects(sites: _Sites, candidate_indices: IntArray) -> IntArray:
    """Return those of `candidate_indices` that Stan should impute before the coefficients.

    At a low noise, a detection limit is nearly a hard constraint on the coefficients. Imputing its
    row first removes the constraint, provided that the rows before it do not determine its mean.
    """
    mean_sds = np.linalg.norm(sites.covariance_root, axis=1)
    is_uncertain = mean_sds > _MIN_LEADING_SD_RATIO * sites.noise
    conditional_root = sites.covariance_root.copy()  # Given the rows selected so far.
    leading_indices: list[int] = []
    for index in candidate_indices[is_uncertain[candidate_indices]]:
        row = conditional_root[index]
        conditional_variance = row @ row
        if conditional_variance > sites.noise**2 and len(leading_indices) < _MAX_LEADING_COUNT:
            leading_indices.append(index)
            conditional_root -= np.outer(conditional_root @ row, row / conditional_variance)
    return np.array(leading_indices, int)


def _update_sites(
    regression: _CensoredRegression,
    noise: float,
    precision: FloatArray,
    shift: FloatArray,
    log_prior: FloatArray,
) -> _Sites:
    """Update every non-detect's site in parallel, at the most probable tau."""
    censored = regression.censored
    target = regression.target
    mean, covariance_root, log_density = _compute_posterior(regression, precision, shift, log_prior)
    variance = (covariance_root**2).sum(axis=1)

    # The cavity distribution is the posterior of a row's mean without that row's site.
    cavity_variance = variance / np.maximum(1 - precision[censored] * variance, 1e-9)
    cavity_mean = cavity_variance * (mean / variance - shift[censored])

    # Match the moments of the cavity distribution, given a measurement below the limit.
    predictive_sd = np.sqrt(cavity_variance + noise**2)
    limit_distances = (target[censored] - cavity_mean) / predictive_sd
    inverse_mills_ratio = np.sqrt(2 / np.pi) / erfcx(-limit_distances / np.sqrt(2))
    variance_reduction = np.clip(
        inverse_mills_ratio * (inverse_mills_ratio + limit_distances), 1e-12, 1
    )
    tilted_mean = cavity_mean - cavity_variance * inverse_mills_ratio / predictive_sd
    precision = precision.copy()
    precision[censored] = variance_reduction / (
        noise**2 + cavity_variance * (1 - variance_reduction)
    )
    shift = shift.copy()
    shift[censored] = precision[censored] * tilted_mean - inverse_mills_ratio / predictive_sd

    # Add the sites' normalizing constants.
    site_terms = (
        np.log(variance / cavity_variance) + mean**2 / variance - cavity_mean**2 / cavity_variance
    )
    censored_term = (log_ndtr(limit_distances) - site_terms / 2).sum()
    uncensored_term = (np.log(noise) + (target[~censored] / noise) ** 2 / 2).sum()
    log_density += censored_term - uncensored_term
    return _Sites(noise, precision, shift, limit_distances, covariance_root, log_density)


def _compute_posterior(
    regression: _CensoredRegression, precision: FloatArray, shift: FloatArray, log_prior: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the normal posterior under the sites `precision` and `shift`.

    The results are the mean and a covariance root of the non-detects' means at the most probable
    tau, and the log density of each tau without the sites' normalizing constants.
    """
    # Whiten the unpenalized columns, so that their coefficients can be integrated out.
    covariates = regression.unpenalized_columns
    cholesky = np.linalg.cholesky(
        np.eye(covariates.shape[1]) + covariates.T * precision @ covariates
    )
    whitened_covariates = np.linalg.solve(cholesky, covariates.T).T
    projection = whitened_covariates.T * precision @ regression.penalized_scores
    residuals = regression.penalized_scores - whitened_covariates @ projection
    prior_residuals = np.linalg.solve(cholesky.T, projection)

    # Diagonalize the information on the penalized coefficients, so that each tau is cheap.
    information = residuals.T * precision @ residuals + prior_residuals.T @ prior_residuals
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    components = residuals @ eigenvectors
    scores = components.T @ shift
    prior_sds = regression.coefficient_sds[:, None]
    variances = 1 / (np.maximum(eigenvalues, 0) + prior_sds**-2)
    log_determinants = np.log(variances / prior_sds**2).sum(axis=1)
    log_density = log_prior + (variances @ scores**2 + log_determinants) / 2

    modal_variances = variances[log_density.argmax()]
    covariate_scores = whitened_covariates.T @ shift
    mean = components @ (modal_variances * scores) + whitened_covariates @ covariate_scores
    covariance_root = np.hstack([components * np.sqrt(modal_variances), whitened_covariates])
    log_density += covariate_scores @ covariate_scores / 2 - np.log(cholesky.diagonal()).sum()
    return mean[regression.censored], covariance_root[regression.censored], log_density
