"""Preprocessing steps and pipelines, against SciPy and against exact spectra."""

import numpy as np
import pytest
from scipy import signal, stats

from dbp_cv.errors import InputError
from dbp_cv.features.preprocessing import PreprocessingPipeline
from dbp_cv.spectra.grid import Grid

WAVELENGTHS = np.arange(900.0, 1300, 2)
GRID = Grid.from_names([f"{nm:g}" for nm in WAVELENGTHS])
PEAK = np.exp(-(((WAVELENGTHS - 1100) / 12) ** 2))


def preprocess_spectra(pipeline_spec, spectra, grid=GRID):
    return PreprocessingPipeline.fit_transform(pipeline_spec, spectra, grid)[1]


@pytest.mark.parametrize("derivative", [0, 1, 2])
@pytest.mark.parametrize(("suffix", "window"), [("", 11), (":5", 5), (":25", 25)])
def test_savitzky_golay_equals_scipy_within_each_scan_in_any_column_order(
    derivative, suffix, window
):
    rng = np.random.default_rng(0)
    eems = rng.normal(size=(3, 2, 30))
    permutation = rng.permutation(60)
    names = np.array([f"{ex}_{em}" for ex in (250, 260) for em in range(300, 360, 2)])
    grid = Grid.from_names(names[permutation])
    spectra = eems.reshape(3, 60)[:, permutation]
    actual = preprocess_spectra(f"sg{derivative}{suffix}", spectra, grid)
    expected = signal.savgol_filter(eems, window, 2, deriv=derivative, delta=2).reshape(3, 60)
    np.testing.assert_allclose(actual, expected[:, permutation], atol=1e-12)


def test_snv_removes_gain_and_offset():
    x = np.random.default_rng(0).random((2, 200))
    np.testing.assert_allclose(preprocess_spectra("snv", 3 * x + 5), stats.zscore(x, axis=1))


@pytest.mark.parametrize(
    ("step", "background"), [("msc", 7), ("emsc", 7 + (WAVELENGTHS / 500) ** 2)]
)
def test_scatter_correction_maps_a_new_spectrum_to_the_training_mean(step, background):
    pipeline, _ = PreprocessingPipeline.fit_transform(step, np.array([PEAK, 3 * PEAK]), GRID)
    (actual,) = pipeline.transform(5 * PEAK[None] + background, GRID)
    np.testing.assert_allclose(actual, 2 * PEAK, atol=1e-9)


def test_detrending_removes_a_quadratic_from_each_scan():
    x = np.random.default_rng(0).random(200)
    expected = x - np.polynomial.Polynomial.fit(WAVELENGTHS, x, 2)(WAVELENGTHS)
    grid = Grid.from_names([f"{ex}_{em:g}" for ex in (250, 260) for em in WAVELENGTHS])
    (actual,) = preprocess_spectra("detrend", np.r_[x, x + WAVELENGTHS**2 / 1e4][None], grid)
    np.testing.assert_allclose(actual, np.r_[expected, expected], atol=1e-9)


def test_baseline_removal_preserves_the_peak():
    baseline = 4 * np.sin((WAVELENGTHS - 850) / 300)
    (actual,) = preprocess_spectra("baseline", (PEAK + baseline)[None])
    np.testing.assert_allclose(actual, PEAK, atol=0.1)


def test_steps_run_in_order_and_log1r_converts_reflectance_to_absorbance():
    absorbance = 0.2 + np.array([PEAK, 2 * PEAK])
    reflectance = 10**-absorbance
    np.testing.assert_allclose(preprocess_spectra("log1r", reflectance), absorbance)
    np.testing.assert_allclose(
        preprocess_spectra("log1r+snv", reflectance), stats.zscore([PEAK, PEAK], axis=1), atol=1e-9
    )
    with pytest.raises(InputError, match=r"log1r needs reflectances above zero.*--skip-range"):
        preprocess_spectra("snv+log1r", reflectance)
