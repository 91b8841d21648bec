"""Simulated EEMs with missing cells, and access to PARAFAC results."""

import numpy as np
import polars as pl


def get_fmax_matrix(result):
    """Return the scores of `dbp_cv.parafac`, of shape (sample_count, component_count)."""
    return result.scores["fmax"].to_numpy().reshape(-1, result.summary["components"])


def simulate_incomplete_eems(seed, rank, missing_fraction):
    """Return 24 EEMs of unequal intensity with cells missing at random, and their true scores."""
    rng = np.random.default_rng(seed)
    excitations = np.arange(240, 401, 10)
    emissions = np.arange(290, 551, 5)
    centers = np.array([(255, 455), (280, 345), (310, 405), (370, 500)])[:rank, :, None]
    excitation_loadings = np.exp(-(((excitations - centers[:, 0]) / 40) ** 2))
    emission_loadings = np.exp(-(((emissions - centers[:, 1]) / 45) ** 2))
    scores = rng.lognormal(0, 0.5, (24, rank)) * np.geomspace(30, 1, 24)[:, None]
    eems = np.einsum("ir,rk,rj->ikj", scores, excitation_loadings, emission_loadings)
    spectra = rng.normal(eems, 0.005).reshape(24, -1)
    # The most intense row is complete, and must not be copied into the others' missing cells.
    spectra[1:][rng.random(spectra[1:].shape) < missing_fraction] = np.nan
    names = [f"{excitation}_{emission}" for excitation in excitations for emission in emissions]
    return pl.DataFrame(spectra, names, orient="row").fill_nan(None), scores
