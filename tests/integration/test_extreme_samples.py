"""Predictions, flags and intervals for samples outside the training range or domain."""

import numpy as np
import polars as pl
import pytest
from support import QUICK_OPTIONS, get_spectral_names, simulate_eem_frame

import dbp_cv

FIT_OPTIONS = {"response": "thm_ppb", "draws": 300}
FRAME = simulate_eem_frame(40)
EVERY_MODEL = pytest.mark.parametrize("features", ["top", "auto"])


def compute_total_intensity(frame):
    return frame.select(pl.sum_horizontal(get_spectral_names(frame))).to_series()


def measure_intervals(saved, new_samples):
    """Return the coverage and the median width of the 95% intervals for the rows `new_samples`."""
    predictions = dbp_cv.predict(saved, new_samples)
    is_covered = new_samples["thm_ppb"].is_between(predictions["lower"], predictions["upper"])
    return is_covered.mean(), (predictions["upper"] - predictions["lower"]).median()


def scale_first_spectrum(*factors):
    """Return a copy of the first row of FRAME per factor, with its spectrum scaled by it."""
    columns = pl.col(get_spectral_names(FRAME))
    return pl.concat([FRAME.head(1).with_columns(columns * factor) for factor in factors])


@pytest.mark.parametrize(
    "options", [{}, {"link": "log"}, {"features": "auto"}, {"features": "auto", "link": "log"}]
)
def test_high_samples_are_extrapolated_linearly_and_flagged(stan, options):
    new_samples = simulate_eem_frame(30, seed=5)
    frame = FRAME.with_columns(
        thm_ppb=pl.col("thm_ppb") / pl.col("thm_true") * compute_total_intensity(FRAME)
    )
    new_samples = new_samples.with_columns(pl.col(get_spectral_names(new_samples)) * 6)
    predictions = dbp_cv.predict(dbp_cv.fit(frame, **FIT_OPTIONS, **options), new_samples)
    assert compute_total_intensity(new_samples).min() > frame["thm_ppb"].max()
    np.testing.assert_allclose(
        predictions["predicted"], compute_total_intensity(new_samples), rtol=0.15
    )
    assert predictions["over_range"].all()
    assert (
        compute_total_intensity(new_samples)
        .is_between(predictions["lower"], predictions["upper"])
        .all()
    )


@pytest.mark.parametrize(
    "options", [{"preprocess": "snv", "link": "log"}, {"features": "auto", "preprocess": "snv"}]
)
def test_intense_spectrum_is_over_range_even_for_a_scale_invariant_model(stan, options):
    predictions = dbp_cv.predict(
        dbp_cv.fit(FRAME, **FIT_OPTIONS, **options), scale_first_spectrum(1, 5)
    )
    assert predictions["predicted"][0] == pytest.approx(predictions["predicted"][1])
    assert predictions["over_range"].to_list() == [False, True]


def test_prediction_clipped_at_the_ceiling_has_no_upper_limit(stan, tmp_path):
    fixed_options = {"preprocess": "none", "link": "log"}
    clipped, extrapolated = (
        dbp_cv.predict(
            dbp_cv.fit(FRAME, **FIT_OPTIONS, **fixed_options, extrapolate=extrapolate),
            scale_first_spectrum(20),
        )
        for extrapolate in (False, True)
    )
    expected = 2 * FRAME["thm_ppb"].max(), np.inf, True, False
    assert clipped.select("predicted", "upper", "over_range", "in_domain").row(0) == expected
    assert extrapolated["predicted"][0] > 10 * FRAME["thm_ppb"].max()
    table = pl.concat([FRAME.tail(39), scale_first_spectrum(20)])
    run = dbp_cv.cross_validate(table, tmp_path, **QUICK_OPTIONS | fixed_options | {"report": True})
    assert np.isfinite(run.summary["scores"]["width_95"]["estimate"])
    assert "or more" in (tmp_path / "report.html").read_text()


@EVERY_MODEL
def test_an_empty_or_negated_spectrum_is_out_of_domain_even_beside_faint_ones(stan, features):
    gains = pl.Series(np.geomspace(0.02, 3, 40))
    training_frame = FRAME.with_columns(pl.col(*get_spectral_names(FRAME), "thm_ppb") * gains)
    predictions = dbp_cv.predict(
        dbp_cv.fit(training_frame, **FIT_OPTIONS, features=features),
        scale_first_spectrum(0.1, 0, -0.1),
    )
    assert predictions["in_domain"].to_list() == [True, False, False]
    assert not predictions["over_range"].any()


@EVERY_MODEL
def test_a_blank_is_under_range_and_few_ordinary_samples_are(stan, features):
    frame = simulate_eem_frame(240).with_columns(pl.col("thm_ppb") + 40)
    saved = dbp_cv.fit(frame.head(40), **FIT_OPTIONS, features=features)
    blanks = dbp_cv.predict(saved, scale_first_spectrum(0.002, 0.05))
    assert blanks["under_range"].all()
    assert blanks["flagged_for"].str.contains("a weaker spectrum than any in training").all()
    assert dbp_cv.predict(saved, frame.tail(200))["under_range"].mean() < 0.08


def test_a_low_prediction_from_a_strong_spectrum_is_under_range_unless_extrapolating():
    falling = FRAME.with_columns(thm_ppb=200 - pl.col("thm_ppb"))
    for extrapolate in (False, True):
        saved = dbp_cv.fit(
            falling, **FIT_OPTIONS, features="auto", link="identity", extrapolate=extrapolate
        )
        predictions = dbp_cv.predict(saved, scale_first_spectrum(1, 4))
        assert predictions["under_range"].to_list() == [False, not extrapolate]


def test_no_member_of_auto_estimates_a_noise_near_zero():
    for seed in range(3):
        saved = dbp_cv.fit(simulate_eem_frame(40, seed), **FIT_OPTIONS, features="auto", link="log")
        assert min(spec.noise for spec in saved.model.regression.specs) > 0.08 / 4


@EVERY_MODEL
def test_an_unusual_spectrum_gets_a_wider_interval(stan, features):
    distorted = FRAME.head(1).with_columns(pl.col(get_spectral_names(FRAME)[-20:]) + 0.5)
    predictions = dbp_cv.predict(
        dbp_cv.fit(FRAME, **FIT_OPTIONS, features=features), pl.concat([FRAME.head(1), distorted])
    )
    typical_width, unusual_width = predictions["upper"] - predictions["lower"]
    assert unusual_width > 2 * typical_width


def test_calibration_widens_the_intervals_that_screening_narrows(stan):
    def compute_coverage(seed, calibration, **options):
        rng = np.random.default_rng(seed)
        frame = pl.DataFrame(
            rng.normal(size=(240, 2000)), list(map(str, range(2000))), orient="row"
        )
        frame = frame.with_columns(thm_ppb=rng.gamma(20, 1, 240))
        saved = dbp_cv.fit(
            frame.head(40),
            **FIT_OPTIONS | options,
            preprocess="none",
            link="log",
            calibration=calibration,
        )
        predictions = dbp_cv.predict(saved, frame.tail(200))
        return (
            frame["thm_ppb"].tail(200).is_between(predictions["lower"], predictions["upper"]).mean()
        )

    # Uncalibrated intervals are quantiles of the draws, so they need more of them.
    assert compute_coverage(0, calibration=False, draws=2000) < 0.8
    assert 0.92 < np.mean([compute_coverage(seed, calibration=True) for seed in range(3)]) < 0.98


def test_nine_rows_and_a_short_spectrum_give_calibrated_intervals():
    frame = simulate_eem_frame(300, excitations=3, emissions=24)
    fits = (dbp_cv.fit(frame.slice(9 * i, 9), **FIT_OPTIONS, features="auto") for i in range(12))
    coverages = [measure_intervals(saved, frame.tail(150))[0] for saved in fits]
    assert min(coverages) > 0.5
    assert np.mean(coverages) > 0.88


@EVERY_MODEL
@pytest.mark.parametrize("role", ["group", "covariate"])
def test_singleton_levels_do_not_dominate_the_interval_width(stan, features, role):
    frame = simulate_eem_frame(130).with_columns(site=pl.Series(["a", "b", "c"] + ["main"] * 127))
    (_, plain_width), (_, width_with_site) = (
        measure_intervals(
            dbp_cv.fit(frame.head(30), **FIT_OPTIONS, features=features, **roles), frame.tail(100)
        )
        for roles in ({}, {role: "site"})
    )
    assert 0.7 < width_with_site / plain_width < 1.6  # Four groups leave more uncertainty than 30.
