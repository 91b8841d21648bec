"""The non-negative PARAFAC solver."""

import numpy as np

from dbp_cv.spectra.parafac_solver import CompressedEems, ParafacFactors, solve_parafac


def test_solver_recovers_an_exact_tensor_from_its_unmasked_cells():
    rng = np.random.default_rng(0)
    true_factors = [rng.random((3, length)) ** 2 for length in (20, 12, 15)]
    eems = np.einsum("ri,rk,rj->ikj", *true_factors)
    mask = rng.random((12, 15)) > 0.3
    data = CompressedEems.from_subsets(eems * mask, np.ones((4, 20), bool), max_rank=3)
    initial_factors = ParafacFactors(*(rng.random((4, 3, length)) for length in eems.shape))
    factors, losses = solve_parafac(
        data, 1.0 * mask, initial_factors, tolerance=1e-7, max_iterations=2000
    )
    fitted = np.einsum("ri,rk,rj->ikj", *(factor[losses.argmin()] for factor in factors))
    np.testing.assert_allclose(fitted * np.linalg.norm(eems * mask), eems, atol=1e-4)
    assert min(factor.min() for factor in factors) >= 0
