"""The Stan log density, against a SciPy implementation of the model that shares no code with it."""

import numpy as np
import pytest
from cmdstanpy import CmdStanModel
from scipy import optimize, stats
from support import REPOSITORY_ROOT

from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.inference.families import Family
from dbp_cv.inference.problem import build_problem
from dbp_cv.inference.reparameterization import Reparameterization
from dbp_cv.spectra.samples import Response

ROW_COUNT = 14
PENALIZED_COUNT = 5
UNPENALIZED_COUNT = 2
COEFFICIENT_COUNT = PENALIZED_COUNT + UNPENALIZED_COUNT
# The tau, in standard errors, that gives two effective predictors.
TAU_FOR_TWO_PREDICTORS = optimize.brentq(
    lambda tau: PENALIZED_COUNT * stats.t(3).expect(lambda x: 1 - 1 / (1 + (tau * x) ** 2)) - 2,
    0.1,
    10,
)
# The options of each case, and the name of its file in configs/.
CASES = {
    "trueman": ({}, "trueman-2023"),
    "ralph": ({}, "ralph-2021"),
    "default": ({"link": "log"}, None),
    "identity": ({"link": "identity", "prior": "exponential"}, None),
    "normal-log": ({"likelihood": "normal", "link": "log", "prior": "normal"}, None),
    "relevant": ({"likelihood": "normal", "relevant": 2}, None),
}
LOG_LINK_CASES = ("trueman", "default", "normal-log")
NORMAL_LIKELIHOOD_CASES = ("ralph", "normal-log", "relevant")
COMPLEX_STEP = 1e-20  # Complex-step derivatives are exact to rounding error.


def compute_log_jacobian(function, point):
    """Return the log absolute determinant of the Jacobian of `function` at `point`."""
    steps = 1j * COMPLEX_STEP * np.eye(len(point))
    return np.linalg.slogdet([function(point + step).imag / COMPLEX_STEP for step in steps])[1]


def constrain_below(bound, free):
    """Map `free` to a value below `bound`, as stan/functions/censoring.stan does."""

    def compute_softplus(value):
        return np.log(1 + np.exp(1.14 - 1.2 * value))

    combined = np.sqrt(compute_softplus(bound) ** 2 + compute_softplus(free) ** 2)
    return (1.14 - np.log(np.exp(combined) - 1)) / 1.2


def transform_coefficients(free, transform, prior_sd, noise):
    """Map (w, g, free_leading) to (beta, gamma, move), in the notation of docs/sampler.md."""
    w, free_leading = np.split(free, [COEFFICIENT_COUNT])
    uncensored_rank = len(transform.b) - len(transform.leading)
    identity = np.eye(len(transform.b))
    v = 1 / (1 / prior_sd**2 + transform.d / noise**2)
    m = v * transform.h / noise**2
    sd = np.r_[np.sqrt(v), transform.gamma_sd]
    W = np.hstack([transform.A, transform.G]) * sd
    L = np.linalg.cholesky(noise**2 * identity + W @ W.T)
    limits = transform.b + noise * transform.b_slope - transform.A @ m
    b = limits.astype(complex)
    for i, free_value in enumerate(free_leading, start=uncensored_rank):
        mean = L[i, :i] @ np.linalg.solve(L[:i, :i], b[:i])
        b[i] = mean + L[i, i] * constrain_below((b[i] - mean) / L[i, i], free_value)
    update = np.linalg.solve(L, b) - np.linalg.solve(L + noise * identity, W @ w)
    coefficients = np.r_[m, transform.gamma_center] + sd * (w + W.T @ np.linalg.solve(L.T, update))
    return np.r_[coefficients, (b - limits)[uncensored_rank:]]


def transform_scales(free, case, scale_data):
    """Map Stan's (free_tau, free_noise) to the logs of tau and the noise."""
    ratio, noise = np.exp(free)
    tau = ratio
    if len(scale_data["shares"]):
        noise *= np.sqrt((scale_data["shares"] / (1 + ratio**2 * scale_data["eigenvalues"])).sum())
        tau = ratio * noise
    return np.log([tau / (1 + tau) if case == "ralph" else tau, noise])


def evaluate_shrinkage_prior(case, point, problem, tau, response_sd):
    """Return the log density of the logs of tau, the local scales and the slab, and beta's SDs."""
    if case == "ralph":
        a = np.exp(-point["x"] / 2)
        b = np.exp(-point["x_mixing"])
        log_prior = (stats.halfnorm.logpdf(a) + stats.invgamma.logpdf(b, 0.5, scale=0.5)).sum()
        return log_prior + np.log(a * b).sum() + np.log(tau), tau * a * np.sqrt(b)

    singular_values = np.linalg.svdvals(problem.penalized_columns)
    component_sd = min(1, np.median(singular_values) / np.sqrt(ROW_COUNT - 1))
    tau_scale = {
        "trueman": 1,
        "relevant": TAU_FOR_TWO_PREDICTORS * response_sd / np.sqrt(ROW_COUNT),
        "normal-log": response_sd,
    }.get(case, response_sd / component_sd)
    log_prior = stats.halfcauchy.logpdf(tau, scale=tau_scale) + np.log(tau)
    if case == "normal-log":
        return log_prior, np.full(PENALIZED_COUNT, tau)

    local_scales = np.exp(-point["x"] / 2)
    if case == "identity":
        log_prior += (stats.expon.logpdf(local_scales) + np.log(local_scales)).sum()
        return log_prior, tau * local_scales

    slab_variance = point["slab"][0] ** 2
    slab_scale = 2 if case == "trueman" else 2 * response_sd / component_sd
    log_prior += (stats.t.logpdf(local_scales, 3) + np.log(local_scales)).sum()
    log_prior += stats.invgamma.logpdf(slab_variance, 2, scale=2 * slab_scale**2)
    log_prior += np.log(slab_variance)
    regularized = slab_variance * local_scales**2 / (slab_variance + tau**2 * local_scales**2)
    return log_prior, tau * np.sqrt(regularized)


def compute_noise_log_prior(case, noise, imputed):
    """Return the log density of log(`noise`)."""
    if case == "trueman":
        return stats.gamma.logpdf(noise**-2, 0.01, scale=100) + np.log(noise**-2)
    if case == "ralph":
        return stats.halfnorm.logpdf(noise, scale=10) + np.log(noise)
    prior_mean = imputed.std(ddof=1) / (1 if case in NORMAL_LIKELIHOOD_CASES else imputed.mean())
    return stats.gamma.logpdf(noise, 2, scale=prior_mean / 2) + np.log(noise)


def compute_log_likelihood(case, point, response, transform, mu, noise, leading_moves):
    """Return the log likelihood, and the log Jacobian of the non-detects' latent values."""
    is_normal = case in NORMAL_LIKELIHOOD_CASES
    limits = response.values if is_normal else np.log(response.values)
    location = mu if is_normal else np.log(mu)
    z = limits.copy()
    z[transform.leading] += leading_moves
    standardized_limits = (z - location)[transform.trailing] / noise
    free_trailing = point["free_trailing"] + 1j * COMPLEX_STEP
    residuals = constrain_below(standardized_limits, free_trailing) * noise
    z[transform.trailing] = location[transform.trailing] + residuals.real
    assert (z < limits)[response.censored].all()
    log_jacobian = np.log(residuals.imag / COMPLEX_STEP).sum()
    if is_normal:
        return log_jacobian + stats.norm(mu, noise).logpdf(z).sum()
    log_jacobian += z[response.censored].sum()
    return log_jacobian + stats.gamma(noise**-2, scale=mu * noise**2).logpdf(np.exp(z)).sum()


def compute_log_density(case, point, problem, transform, scale_data):
    """Return the log posterior density of Stan's unconstrained parameters, up to a constant."""
    response = problem.response
    imputed = np.where(response.censored, response.values / 2, response.values)
    linked = np.log(imputed) if case in LOG_LINK_CASES else imputed
    response_sd = linked.std(ddof=1)

    free_scales = np.array([point["free_tau"], point["free_noise"]])
    tau, noise = np.exp(transform_scales(free_scales, case, scale_data))
    total, prior_sd = evaluate_shrinkage_prior(case, point, problem, tau, response_sd)
    total += compute_noise_log_prior(case, noise, imputed)
    total += compute_log_jacobian(lambda x: transform_scales(x, case, scale_data), free_scales)

    free = np.r_[point["w"], point["g"], point["free_leading"]]
    beta, gamma, leading_moves = np.split(
        transform_coefficients(free, transform, prior_sd, noise).real,
        [PENALIZED_COUNT, COEFFICIENT_COUNT],
    )
    total += compute_log_jacobian(
        lambda x: transform_coefficients(x, transform, prior_sd, noise), free
    )
    total += stats.norm.logpdf(beta, scale=prior_sd).sum()
    total += stats.t.logpdf(gamma[1], 3, 0, 2.5 * response_sd)
    if case == "trueman":
        total += stats.t.logpdf(gamma[0], 3, round(np.median(linked), 1), 2.5)
    elif case != "ralph":
        total += stats.t.logpdf(gamma[0], 3, np.median(linked), 2.5 * response_sd)

    mu = eta = problem.penalized_columns @ beta + problem.unpenalized_columns @ gamma
    if case == "identity":
        mu = (eta + np.sqrt(eta**2 + 4 * (0.05 * imputed.mean()) ** 2)) / 2
    elif case in LOG_LINK_CASES:
        mu = np.exp(eta)
    return total + compute_log_likelihood(
        case, point, response, transform, mu, noise, leading_moves
    )


@pytest.mark.parametrize(
    ("uncensored_rank", "leading_count", "trailing_count", "noise"),
    [(3, 0, 0, 0.8), (0, 3, 0, 0.8), (2, 0, 8, 0.2), (3, 4, 4, 0.05)],
)
@pytest.mark.parametrize("case", CASES)
def test_stan_density_equals_scipy_at_random_points(
    stan, case, uncensored_rank, leading_count, trailing_count, noise
):
    censored_count = leading_count + trailing_count
    rank = uncensored_rank + leading_count
    rng = np.random.default_rng(5)
    options, config_name = CASES[case]
    config_path = config_name and REPOSITORY_ROOT / "configs" / f"{config_name}.toml"
    model_config = resolve_run_config(options, config_path).model
    method = model_config.method
    response = Response(rng.gamma(20, 0.1, ROW_COUNT), np.arange(ROW_COUNT) < censored_count)
    unpenalized_columns = np.column_stack([np.ones(ROW_COUNT), rng.normal(size=ROW_COUNT)])
    penalized_columns = 0.5 * rng.normal(size=(ROW_COUNT, PENALIZED_COUNT))
    family = Family.fit(method.likelihood, method.link, response)
    problem = build_problem(
        penalized_columns, unpenalized_columns, response, family, method.prior, model_config.priors
    )
    # The posterior must be exact for any reparameterization, so this one is random.
    transform = Reparameterization(
        leading=np.arange(leading_count)[::-1],
        trailing=np.arange(leading_count, censored_count),
        A=rng.normal(size=(rank, PENALIZED_COUNT)),
        G=rng.normal(size=(rank, UNPENALIZED_COUNT)),
        b=0.1 * rng.normal(size=rank),
        b_slope=0.1 * rng.normal(size=rank),
        d=rng.random(PENALIZED_COUNT),
        h=0.1 * rng.normal(size=PENALIZED_COUNT),
        gamma_center=np.array([0.7 if method.link == "log" else 2, 0]),
        gamma_sd=0.1 * rng.random(UNPENALIZED_COUNT),
        max_step_size=1,
        ridge_coefficients=np.zeros(PENALIZED_COUNT),
    )
    eigenvalue_count = 4 if censored_count == 3 else 0  # Only that case couples tau and the noise.
    scale_data = {
        "K": eigenvalue_count,
        "eigenvalues": 9 * rng.random(eigenvalue_count),
        "shares": rng.random(eigenvalue_count),
    }
    data = problem.to_stan_data() | transform.to_stan_data() | scale_data
    model = CmdStanModel(exe_file=stan.executable)

    stan_densities = []
    scipy_densities = []
    for _ in range(5):
        point = {
            "w": 0.5 * rng.normal(size=PENALIZED_COUNT),
            "g": rng.normal(size=UNPENALIZED_COUNT),
            "x": rng.normal(size=PENALIZED_COUNT * (method.prior != "normal")),
            "x_mixing": rng.normal(size=PENALIZED_COUNT * (method.prior == "horseshoe")),
            "slab": rng.uniform(0.1, 2, int(method.prior == "regularized-horseshoe")),
            "free_leading": rng.normal(size=leading_count),
            "free_trailing": rng.normal(size=trailing_count),
            "free_tau": np.log(rng.uniform(0.02, 0.2)),
            "free_noise": np.log(rng.uniform(0.5, 1) * noise),
        }
        stan_densities.append(model.log_prob(point, data, sig_figs=15)["lp__"][0])
        scipy_densities.append(compute_log_density(case, point, problem, transform, scale_data))
    assert np.ptp(stan_densities) > 1
    assert np.ptp(np.subtract(stan_densities, scipy_densities)) < 1e-6
