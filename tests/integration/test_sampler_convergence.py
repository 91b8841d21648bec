"""The sampler on difficult posteriors, with real Stan."""

from pathlib import Path

import cmdstanpy
import numpy as np
import pytest
from scipy import stats
from support.regression_problems import build_gamma_problem

from dbp_cv.config.inference_options import SamplingOptions
from dbp_cv.errors import SystemProblem
from dbp_cv.inference.sampler_tuning import approximate_posterior
from dbp_cv.inference.sampling import sample_until_converged
from dbp_cv.inference.stan import cmdstan


def sample_problem(problem, **options):
    no_held_out_rows = problem.penalized_columns[:0], problem.unpenalized_columns[:0]
    rng = np.random.default_rng(0)
    return sample_until_converged(problem, SamplingOptions(**options), rng, no_held_out_rows)


def simulate_absorbance(seed, row_count):
    """Return exponential spectra with skewed heights and nearly equal slopes, and a response."""
    rng = np.random.default_rng(seed)
    heights = rng.lognormal(0, 0.6, row_count)
    exponents = rng.normal(0.5, 0.02, (row_count, 1)) * np.linspace(0, 1, 38)
    x = heights[:, None] * np.exp(-exponents) + 3e-4 * rng.normal(size=(row_count, 38))
    return x, heights * rng.gamma(50, 1 / 50, row_count)


def assert_samples_efficiently(problem):
    """Assert convergence within two attempts and with short trajectories. Return the posterior."""
    posterior, diagnostics = sample_problem(problem)
    assert diagnostics.converged
    assert diagnostics.attempts <= 2
    assert posterior.sampler_statistics["n_leapfrog__"].mean() < 32
    return posterior


@pytest.mark.parametrize(
    ("censored_fraction", "link"), [(0, "log"), (0, "identity"), (0.7, "log"), (0.85, "log")]
)
def test_small_skewed_collinear_data_sample_efficiently(stan, censored_fraction, link):
    x, y = simulate_absorbance(seed=1, row_count=55)
    assert_samples_efficiently(build_gamma_problem(x, y, censored_fraction, link=link))


def test_linearly_separable_non_detects_sample_efficiently(stan):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(22, 24))
    is_treated = np.arange(22) < 8
    y = np.exp(0.1 * x.sum(axis=1) - 3 * is_treated + 0.03 * rng.normal(size=22))
    problem = build_gamma_problem(x, y, 0.7, [is_treated])
    approximation, _ = approximate_posterior(problem)
    assert len(approximation.leading) > 5
    posterior = assert_samples_efficiently(problem)
    assert np.quantile(posterior.unpenalized_coefficients[:, 1], 0.9) < 0.5


def test_chains_mix_at_once_when_the_data_determine_the_coefficients(stan):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(30, 12))
    y = np.exp(x @ (0.06 * rng.standard_t(3, 12)) + 0.01 * rng.normal(size=30))
    _, diagnostics = sample_problem(build_gamma_problem(x, y), retries=0)
    assert diagnostics.max_rhat < 1.01


@pytest.mark.parametrize("censored_fraction", [0, 0.5])
def test_duplicate_rows_do_not_drive_the_noise_to_zero(stan, censored_fraction):
    x, y = simulate_absorbance(seed=5, row_count=30)
    row_indices = np.r_[np.arange(30), np.argsort(y)[-8:]]
    duplicated = build_gamma_problem(x[row_indices], y[row_indices], censored_fraction)
    assert len(duplicated.penalized_columns) == 30
    original = build_gamma_problem(x, y, duplicated.response.censored.mean())
    actual_noise, expected_noise = (
        np.median(assert_samples_efficiently(problem).scales["noise"])
        for problem in (duplicated, original)
    )
    assert actual_noise == pytest.approx(expected_noise, rel=0.1)
    # Three columns cannot fit the rows exactly, so the duplicates stay.
    narrow = build_gamma_problem(x[row_indices, :3], y[row_indices], censored_fraction)
    assert len(narrow.penalized_columns) == 38


@pytest.mark.parametrize("censored_fraction", [0, 0.1])
def test_rounding_error_changes_no_draw_with_balanced_covariate_levels(stan, censored_fraction):
    x, y = simulate_absorbance(seed=7, row_count=60)
    indicators = [np.arange(60) % 6 == level for level in range(1, 6)]
    original, perturbed = (
        sample_problem(build_gamma_problem(x * gain, y, censored_fraction, indicators), draws=50)[0]
        for gain in (1, 1 + 3e-16)
    )
    np.testing.assert_array_equal(
        original.unpenalized_coefficients, perturbed.unpenalized_coefficients
    )


def test_censored_posterior_equals_quadrature_with_the_gamma_cdf(stan):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(25, 1))
    problem = build_gamma_problem(x, rng.gamma(10, np.exp(0.5 * x[:, 0]) / 10), 0.7, prior="normal")
    posterior = assert_samples_efficiently(problem)
    priors = problem.hyperparameters
    response = problem.response

    beta_axis = np.linspace(-0.5, 2.5, 60)
    axes = np.linspace(-2.5, 1, 60), beta_axis, np.linspace(0.03, 1.6, 50)
    intercept, beta, noise = (mesh[..., None] for mesh in np.meshgrid(*axes, indexing="ij"))
    mean_response = np.exp(intercept + beta * problem.penalized_columns.T)
    distribution = stats.gamma(noise**-2, scale=mean_response * noise**2)
    row_likelihoods = np.where(
        response.censored, distribution.cdf(response.values), distribution.pdf(response.values)
    )
    tau_quantiles = priors.tau_scale * np.tan(np.pi / 2 * (np.arange(400) + 0.5) / 400)
    density = (
        row_likelihoods.prod(axis=-1, keepdims=True)
        * stats.norm.pdf(beta_axis[:, None], scale=tau_quantiles).mean(axis=1)[:, None, None]
        * stats.t.pdf(intercept, 3, priors.gamma_location, priors.gamma_scale)
        * stats.gamma.pdf(noise, priors.noise_shape, scale=1 / priors.noise_rate)
    )
    for values, draws in (
        (intercept, posterior.unpenalized_coefficients),
        (beta, posterior.penalized_coefficients),
        (noise, posterior.scales["noise"]),
    ):
        expected_mean = np.average(values, weights=density)
        expected_sd = np.sqrt(np.average((values - expected_mean) ** 2, weights=density))
        assert draws.mean() == pytest.approx(expected_mean, abs=0.1 * expected_sd)
        assert draws.std() == pytest.approx(expected_sd, rel=0.1)


def test_retries_reduce_the_step_size_and_thin_after_slow_mixing(stan, monkeypatch):
    calls = []
    run_sampler = cmdstan.run_sampler

    def record_call(*args, **kwargs):
        calls.append(kwargs)
        return run_sampler(*args, **kwargs)

    monkeypatch.setattr(cmdstan, "run_sampler", record_call)
    problem = build_gamma_problem(*simulate_absorbance(seed=1, row_count=30))
    _, diagnostics = sample_problem(problem, max_treedepth=1, draws=50)
    assert (diagnostics.converged, diagnostics.attempts) == (False, 4)
    assert [call["thin"] for call in calls] == [1, 3, 9, 27]
    np.testing.assert_allclose(
        [call["step_size"] / calls[0]["step_size"] for call in calls], 1.8 ** -np.arange(4.0)
    )


def test_truncated_stan_output_raises(stan, monkeypatch):
    original_sample = cmdstanpy.CmdStanModel.sample

    def sample_and_truncate(*args, **kwargs):
        result = original_sample(*args, **kwargs)
        path = Path(result.csv_files[-1])
        path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-8]))
        return result

    monkeypatch.setattr(cmdstanpy.CmdStanModel, "sample", sample_and_truncate)
    problem = build_gamma_problem(*simulate_absorbance(seed=1, row_count=30))
    with pytest.raises(SystemProblem, match="cut short"):
        sample_problem(problem, draws=50)
