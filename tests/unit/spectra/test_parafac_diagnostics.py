"""The core consistency of a PARAFAC model."""

import numpy as np
import pytest
from support import get_spectral_names, simulate_eem_frame

from dbp_cv.spectra.eem import MaskedEems
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.parafac import ParafacFitter
from dbp_cv.spectra.parafac_diagnostics import ParafacDiagnostics, compute_core_consistency


def test_core_consistency_divides_by_the_sum_of_squares_of_the_core():
    rng = np.random.default_rng(0)
    factors = [np.linalg.qr(rng.normal(size=(length, 2)))[0] for length in (6, 7, 8)]
    core = np.zeros((2, 2, 2))
    np.fill_diagonal(core, 1)
    core[0, 1, 1] = 2
    values = np.einsum("abc,ia,kb,jc->ikj", core, *factors)
    is_observed = rng.random(values.shape) > 0.3
    rescaled = [factors[0] * [8, 0.1], factors[1] / [4, 0.1], factors[2] / [2, 1]]
    actual = compute_core_consistency(np.where(is_observed, values, np.nan), is_observed, rescaled)
    assert actual == pytest.approx(100 * (1 - 4 / 6))


@pytest.mark.parametrize("rank", [2, 3, 4])
def test_core_consistency_equals_a_regression_on_the_observed_cells(rank):
    frame = simulate_eem_frame(12, excitations=12, emissions=24)
    names = get_spectral_names(frame)
    spectra = frame[names].to_numpy().copy()
    spectra[np.random.default_rng(0).random(spectra.shape) < 0.05] = np.nan
    eems = MaskedEems.from_spectra(spectra, Grid.from_names(names))
    fitter = ParafacFitter.from_eems(eems, seed=[0])
    model = fitter.fit(rank, start_count=2)
    diagnostics = ParafacDiagnostics.from_model(model, fitter)

    normalized_scores = diagnostics.scores / fitter.sample_norms[:, None]
    factors = [normalized_scores, model.excitation.T, model.emission.T]
    norms = [np.linalg.norm(factor, axis=0) for factor in factors]
    magnitudes = np.cbrt(np.prod(norms, axis=0))
    a, b, c = (factor / norm * magnitudes for factor, norm in zip(factors, norms, strict=True))
    values = np.where(eems.mask, eems.values / fitter.sample_norms[:, None, None], np.nan).ravel()
    is_observed = np.isfinite(values)
    core = np.linalg.lstsq(np.kron(a, np.kron(b, c))[is_observed], values[is_observed])[0]
    superidentity = np.einsum("ab,bc->abc", np.eye(rank), np.eye(rank)).ravel()
    expected = 100 * (1 - np.sum((core - superidentity) ** 2) / np.sum(core**2))
    assert diagnostics.core_consistency == pytest.approx(expected, abs=1e-6)
