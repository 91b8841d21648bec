"""PARAFAC through the API and the command, against simulated fluorophores."""

import numpy as np
import polars as pl
import pytest
from support import (
    QUICK_OPTIONS,
    get_spectral_names,
    read_directory_bytes,
    replace_cells,
    run_cli,
    simulate_eem_frame,
)
from support.parafac import get_fmax_matrix, simulate_incomplete_eems

import dbp_cv
from dbp_cv.datasets.simulation import FLUOROPHORES
from dbp_cv.errors import InputError

FRAME = simulate_eem_frame(40, excitations=22, emissions=41)
SPECTRAL_NAMES = get_spectral_names(FRAME)


@pytest.mark.parametrize(("seed", "grid_shape"), [(21, (22, 41)), (22, (43, 81)), (23, (30, 50))])
def test_split_half_analysis_recovers_the_simulated_fluorophores(seed, grid_shape):
    summary = dbp_cv.parafac(simulate_eem_frame(40, seed, *grid_shape)).summary
    assert (summary["components"], summary["validated"]) == (len(FLUOROPHORES), True)
    emissions = sorted(peak["emission"] for peak in summary["peaks"])
    np.testing.assert_allclose(emissions, np.sort(FLUOROPHORES[:, 2]), atol=8)
    assert "tryptophan-like (peak T)" in [peak["name"] for peak in summary["peaks"]]
    assert summary["outliers"] == []
    assert summary["ranks"][0]["core_consistency"] == pytest.approx(100, abs=0.1)
    assert summary["ranks"][-1]["core_consistency"] < 50 < summary["core_consistency"]


def test_missing_cells_and_an_intense_sample_do_not_change_the_scores():
    expected = get_fmax_matrix(dbp_cv.parafac(FRAME, components=4))
    gains = np.array([50.0, *[1] * 39])
    frame = FRAME.with_columns(pl.col(SPECTRAL_NAMES) * pl.Series(gains))
    for name in SPECTRAL_NAMES:
        if name.startswith(("250_4", "340_4")):
            frame = replace_cells(frame, name, {3: "saturated", 7: None})
    actual = get_fmax_matrix(dbp_cv.parafac(frame, components=4)) / gains[:, None]
    np.testing.assert_allclose(actual, expected, rtol=0.02, atol=0.005)


@pytest.mark.parametrize(("rank", "missing_fraction"), [(3, 0.2), (4, 0.3)])
def test_randomly_missing_cells_do_not_change_the_component_count(rank, missing_fraction):
    frame, true_scores = simulate_incomplete_eems(rank, rank, missing_fraction)
    result = dbp_cv.parafac(frame)
    assert (result.summary["components"], result.summary["validated"]) == (rank, True)
    scores = get_fmax_matrix(result)
    is_scored = np.isfinite(scores).all(axis=1)
    correlations = np.corrcoef(true_scores[is_scored].T, scores[is_scored].T)[:rank, rank:]
    assert is_scored.sum() >= 22
    assert correlations.max(axis=1).min() > 0.999


def test_missing_cells_beside_scatter_are_not_interpolated_from_it():
    frame = simulate_eem_frame(24, excitations=22, emissions=41)
    names = get_spectral_names(frame)
    spectra = frame[names].to_numpy().copy()
    spectra[np.random.default_rng(0).random(spectra.shape) < 0.2] = np.nan
    summary = dbp_cv.parafac(pl.DataFrame(spectra, names, orient="row").fill_nan(None)).summary
    assert (summary["components"], summary["validated"]) == (len(FLUOROPHORES), True)


def test_a_sample_that_lacks_the_region_of_a_component_has_null_scores():
    short_wave_names = [name for name in SPECTRAL_NAMES if float(name.split("_")[1]) < 400]
    frame = FRAME.with_columns(pl.when(pl.int_range(40) != 3).then(pl.col(short_wave_names)))
    result = dbp_cv.parafac(frame, components=4)
    assert result.summary["rows_not_scored"] == [4]
    assert set(result.scores.filter(pl.col("fmax").is_null())["row"]) == {4}


def test_components_of_zero_magnitude_are_not_validated():
    summary = dbp_cv.parafac(FRAME.with_columns(-pl.col(SPECTRAL_NAMES).abs())).summary
    assert (summary["components"], summary["validated"]) == (1, False)


def test_a_sample_with_an_extra_fluorophore_is_an_outlier():
    names = [name for name in SPECTRAL_NAMES if name.startswith(("400_56", "410_56", "400_57"))]
    frame = FRAME.with_columns(pl.col(names) + 3 * (pl.int_range(40) == 8))
    (outlier,) = dbp_cv.parafac(frame, components=4).summary["outliers"]
    assert (outlier["row"], outlier["id"]) == (9, "simulated-009")


def test_the_command_writes_the_results_of_the_api_and_protects_them(tmp_path):
    table_path = tmp_path / "eems.csv"
    FRAME.write_csv(table_path)
    output_directory = tmp_path / "out"
    stdout = run_cli("parafac", table_path, "--components", 4, "--out", output_directory).stdout
    assert "humic-like" in stdout
    expected = dbp_cv.parafac(FRAME, components=4)
    assert pl.read_parquet(output_directory / "scores.parquet").equals(expected.scores)
    assert expected.scores.columns == ["row", "id", "component", "fmax"]

    openfluor_text = (output_directory / "openfluor.txt").read_text()
    rows = [line.split("\t") for line in openfluor_text.splitlines()]
    assert ["nSample", "40"] in rows
    emission = np.array([row[1:] for row in rows if row[0] == "Em"], float)
    loadings = expected.loadings.filter(mode="emission", component=2)
    np.testing.assert_allclose(emission[:, [0, 2]], loadings["wavelength", "loading"], atol=1e-6)
    assert emission[:, 1:].max(axis=0).tolist() == [1] * 4

    original_files = read_directory_bytes(output_directory)
    process = run_cli("run", table_path, "--response", "thm_ppb", "--out", output_directory, code=2)
    assert "holds a PARAFAC model" in process.stderr
    assert read_directory_bytes(output_directory) == original_files


def test_unsuitable_input_raises_a_specific_error():
    single_scan = FRAME.select(pl.col("^240_.*$").name.map(lambda name: name[4:]))
    with pytest.raises(InputError, match="needs EEMs"):
        dbp_cv.parafac(single_scan)
    with pytest.raises(InputError, match="Give the number of components"):
        dbp_cv.parafac(FRAME.head(6))
    assert not dbp_cv.parafac(FRAME.head(6), components=2).summary["validated"]
    with pytest.raises(InputError, match="is for --features parafac"):
        dbp_cv.fit(FRAME, **QUICK_OPTIONS, components=3)


def test_parafac_features_recover_the_components_despite_missing_cells(stan):
    frame, true_scores = simulate_incomplete_eems(seed=5, rank=3, missing_fraction=0.1)
    response = (5 + 20 * true_scores[:, 0]) * np.random.default_rng(0).lognormal(0, 0.05, 24)
    saved = dbp_cv.fit(frame.with_columns(y=response), response="y", features="parafac", draws=200)
    features = saved.model.regression.design.optical_features
    assert (len(features.parafac_model), features.validated) == (3, True)


def test_parafac_features_identify_the_fluorophore_that_drives_the_response(stan, tmp_path):
    frame = simulate_eem_frame(60, excitations=22, emissions=41, haa=True)
    options = QUICK_OPTIONS | {"response": "haa_ppb", "features": "parafac"}
    summary = dbp_cv.cross_validate(frame, tmp_path / "run", **options).summary
    fold_results = [(fold["components"], fold["validated"]) for fold in summary["decompositions"]]
    assert fold_results == [(4, True)] * 3
    largest_effect, *other_effects = summary["effects"]
    assert "microbial" in largest_effect["name"]
    assert (largest_effect["fits"], len(other_effects)) == (3, 3)
    assert largest_effect["lowest"] > 4 * max(abs(effect["mean"]) for effect in other_effects)
