"""The sensitivity map and the covariates' effects, against finite differences and known values."""

import numpy as np
import polars as pl
import pytest
from support import QUICK_OPTIONS, load_test_dataset, simulate_eem_frame

import dbp_cv
from dbp_cv.models.feature_effects import SensitivityAnalysis


@pytest.mark.parametrize(
    "options",
    [
        {"features": "auto"},
        {"features": "components", "preprocess": "asinh"},
        {"preprocess": "sg0", "link": "identity", "candidate": "thm_true"},
        {"features": "parafac", "components": 3},
    ],
    ids=["auto", "components", "top", "parafac"],
)
def test_gradient_matches_central_differences_of_the_predictions(stan, options):
    noise = np.random.default_rng(0).normal(0, 8, 36)
    frame = simulate_eem_frame(36, noise=0.03).with_columns(thm_true=pl.col("thm_true") + noise)
    model = dbp_cv.fit(frame, **QUICK_OPTIONS, **options).model
    inputs = load_test_dataset(frame, **options)[0].samples.inputs
    analysis = SensitivityAnalysis(model, inputs)
    steps = 1e-3 * (inputs.spectra - analysis.mean_sample.spectra)
    center = analysis.mean_sample.select_rows(np.zeros(36, int))
    above = model.predict(center.replace_spectra(center.spectra + steps))
    below = model.predict(center.replace_spectra(center.spectra - steps))
    expected = (above - below) / 2
    assert np.abs(steps @ analysis.compute_gradient() - expected).mean() < 0.1 * expected.std()


@pytest.mark.parametrize("seed", [31, 32, 33])
def test_sensitivity_of_auto_peaks_on_the_causal_fluorophore(tmp_path, seed):
    frame = simulate_eem_frame(60, seed, 22, 41, haa=True)
    options = QUICK_OPTIONS | {"response": "haa_ppb", "features": "auto"}
    sensitivity = dbp_cv.cross_validate(frame, tmp_path / "run", **options).table("sensitivity")
    peak = sensitivity.sort(pl.col("mean").abs()).row(-1, named=True)
    assert peak["emission"] == pytest.approx(405, abs=30)  # Its SD is 38 nm.
    assert peak["excitation"] <= 320  # It is bright from 245 to 310 nm.
    assert (peak["lowest"] > 0, peak["agreement"]) == (True, 1)


def test_covariate_effects_are_in_the_units_of_the_response(tmp_path):
    rng = np.random.default_rng(0)
    site = rng.choice(["north", "south"], 60)
    ph = rng.normal(7, 0.5, 60)
    idle = rng.random(60) < 0.5
    frame = simulate_eem_frame(60, noise=0.01).with_columns(site=site, ph=ph, idle=idle)
    frame = frame.with_columns(thm_ppb=pl.col("thm_ppb") + 30 * (site == "south") + 10 * ph)
    options = QUICK_OPTIONS | {"features": "auto", "covariate": ["site", "ph", "idle"]}
    summary = dbp_cv.cross_validate(frame, tmp_path / "run", **options).summary
    effects = {(effect["name"], effect["per"]): effect["mean"] for effect in summary["effects"]}
    expected = {("site=south", "north"): 30, ("ph", "SD"): 10 * ph.std(), ("idle=true", "false"): 0}
    assert effects == pytest.approx(expected, abs=1)
    site_ablation, _, idle_ablation = summary["withheld"]
    assert site_ablation["verdict"] == "better"
    assert site_ablation["mean_abs_error"] == pytest.approx(15, abs=2)
    assert abs(idle_ablation["difference"]) < 0.1
