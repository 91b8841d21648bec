"""The Stan regression from end to end: its accuracy, its censoring and its model selection."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from support import REPOSITORY_ROOT, get_spectral_names, replace_cells, simulate_eem_frame

import dbp_cv
from dbp_cv.models.member_summaries import summarize_coefficients

FIT_OPTIONS = {"response": "thm_ppb", "draws": 300}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preprocess": "none", "link": "log"},
        {"link": "identity"},
        {"likelihood": "normal"},
        {"likelihood": "normal", "link": "log"},
        {"prior": "horseshoe"},
        {"prior": "exponential"},
        {"prior": "normal", "preprocess": "asinh"},
        {"relevant": 3, "preprocess": "sg1"},
        {"features": "components", "link": "identity"},
        {"features": "auto"},
        {"chains": 1, "top": 1},
    ],
    ids=str,
)
def test_model_recovers_the_simulated_response_with_nominal_coverage(stan, options):
    frame = simulate_eem_frame(240, seed=3)
    held_out = frame.tail(200)
    predictions = dbp_cv.predict(dbp_cv.fit(frame.head(40), **FIT_OPTIONS | options), held_out)
    predicted, lower, upper = predictions["predicted", "lower", "upper"]
    truth = held_out["thm_true"]
    assert (predicted - truth).abs().mean() < 0.4 * (truth - truth.mean()).abs().mean()
    assert held_out["thm_ppb"].is_between(lower, upper).mean() > 0.87
    assert ((upper - lower) / predicted).median() < 0.7


def test_ralph_2021_config_fits(stan):
    frame = simulate_eem_frame().with_columns(pl.col("thm_ppb") / 10)
    saved = dbp_cv.fit(frame, REPOSITORY_ROOT / "configs/ralph-2021.toml", **FIT_OPTIONS)
    assert saved.model.regression.posterior.scales["tau"].max() < 1
    assert np.corrcoef(dbp_cv.predict(saved, frame)["predicted"], frame["thm_ppb"])[0, 1] > 0.9


@pytest.mark.parametrize(
    "options", [{"link": "identity"}, {"likelihood": "normal"}, {"features": "auto"}]
)
def test_censoring_is_less_biased_than_substituting_half_the_limit(stan, options):
    frame = simulate_eem_frame(50, noise=0.03)
    limit = round(frame["thm_ppb"].quantile(0.3))
    is_censored = frame["thm_ppb"] < limit

    def compute_bias(non_detect_text):
        measured_text = pl.col("thm_ppb").cast(pl.String)
        text = pl.when(is_censored).then(pl.lit(non_detect_text)).otherwise(measured_text)
        saved = dbp_cv.fit(frame.with_columns(thm_ppb=text), **FIT_OPTIONS | options)
        errors = dbp_cv.predict(saved, frame)["predicted"] - frame["thm_true"]
        return errors.filter(is_censored).mean()

    assert abs(compute_bias(f"<{limit}")) < 0.25 * abs(compute_bias(str(limit / 2)))


@pytest.mark.parametrize("likelihood", ["gamma", "normal"])
def test_censored_posterior_equals_numerical_integration_with_the_cdf(stan, likelihood):
    """With tau near zero only the intercept and noise remain, and a grid can integrate them."""
    frame = simulate_eem_frame(20)
    y = np.maximum(frame["thm_ppb"].to_numpy(), 65)
    cells = [f"<{value}" if value == 65 else str(value) for value in y]
    frame = frame.with_columns(thm_ppb=pl.Series(cells))
    options = {"tau_upper": 1e-6, "intercept_scale": np.inf, "noise_scale": 20, "top": 2}
    saved = dbp_cv.fit(frame, response="thm_ppb", likelihood=likelihood, **options)

    ranges = ((3, 5), (0.05, 1.5)) if likelihood == "gamma" else ((10, 110), (5, 70))
    axes = [np.linspace(start, stop, 300) for start, stop in ranges]
    intercept, noise = (grid.reshape(-1, 1) for grid in np.meshgrid(*axes))
    if likelihood == "gamma":
        distribution = stats.gamma(noise**-2, scale=np.exp(intercept) * noise**2)
    else:
        distribution = stats.norm(intercept, noise)
    log_likelihood = np.where(y == 65, distribution.logcdf(y), distribution.logpdf(y)).sum(axis=1)
    weights = special.softmax(log_likelihood + stats.gamma.logpdf(noise[:, 0], 2, scale=10))

    posterior = saved.model.regression.posterior
    for grid, draws in (
        (intercept, posterior.unpenalized_coefficients[:, 0]),
        (noise, posterior.scales["noise"]),
    ):
        assert draws.mean() == pytest.approx((weights @ grid)[0], abs=0.15 * draws.std())


def select_preprocessing_and_link(frame, **options):
    (member,) = dbp_cv.fit(frame, **FIT_OPTIONS | options).summary.members
    return member["preprocess"], member["link"]


def test_default_keeps_the_raw_spectrum_unless_another_is_significantly_better(stan):
    frames = [simulate_eem_frame(40, seed, noise=0.15) for seed in range(8)]
    assert [select_preprocessing_and_link(frame)[0] for frame in frames].count("none") >= 6

    gains = pl.Series(np.random.default_rng(0).lognormal(0, 0.4, 60))
    frame = simulate_eem_frame(60, noise=0.01).with_columns(gain=gains)
    shape_only = frame.with_columns(
        pl.col(get_spectral_names(frame)) * pl.col("gain"),
        thm_ppb=pl.col("thm_ppb") / pl.sum_horizontal(get_spectral_names(frame)),
    )
    assert select_preprocessing_and_link(shape_only)[0].split("+")[0] in ("snv", "emsc")
    fixed = select_preprocessing_and_link(shape_only, preprocess="none", link="log")
    assert fixed == ("none", "log")


def test_default_selects_its_link_unless_a_prior_or_a_non_detect_requires_the_log(stan):
    def select_link(frame, **options):
        return select_preprocessing_and_link(frame, preprocess="none", **options)[1]

    frame = simulate_eem_frame(60, noise=0.01)
    assert select_link(frame) == "identity"
    assert select_link(frame.with_columns(thm_ppb=(pl.col("thm_ppb") / 30).exp())) == "log"
    assert select_link(frame, tau_scale=1) == "log"
    assert select_link(replace_cells(frame, "thm_ppb", {0: "<90"})) == "log"


def test_component_coefficients_mapped_to_wavelengths_give_the_same_predictor(stan):
    frame = simulate_eem_frame()
    model = dbp_cv.fit(frame, **FIT_OPTIONS, features="components").model
    (member,) = model.regression.iter_member_posteriors()
    scores, _ = model.regression.training_columns
    coefficients = summarize_coefficients(member, model.grid)
    features = frame[coefficients.name.tolist()].to_numpy()
    scaled = (features - coefficients.center) / coefficients.scale
    expected = scores @ member.posterior.penalized_coefficients.mean(axis=0)
    np.testing.assert_allclose(scaled @ coefficients.mean, expected, atol=1e-7)
