"""One start of dbp-cv's PARAFAC against one of tensorly's masked solver, on the Dorrit EEMs.

Both get the same array and mask: first as dbp-cv prepares them, and then as measured, with only
Rayleigh scatter masked.

Usage: python -m benchmarks.parafac REFERENCE_DATA
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from tensorly import cp_to_tensor
from tensorly.decomposition import non_negative_parafac
from threadpoolctl import threadpool_limits

from dbp_cv.spectra.eem import MaskedEems
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.parafac import ParafacFitter

ANALYTE_COUNT = 4  # The table's first columns hold their concentrations.
SATURATED_ROWS = [2, 3, 5]  # Counted from 1.
START_COUNT = 5  # Each solver's time is averaged over this many seeds.
RAYLEIGH_WIDTH_NM = 15  # The default of --scatter-width.


def load_dorrit(reference_directory):
    """Return the spectra, their grid and the concentrations, without the saturated samples."""
    table = pl.read_csv(reference_directory / "regression/eem_dorrit.csv", infer_schema_length=None)
    table = table.filter(~pl.int_range(1, pl.len() + 1).is_in(SATURATED_ROWS))
    grid = Grid.from_names([f"{ex}_{em}" for ex in range(230, 316, 5) for em in range(250, 481, 2)])
    spectra = table[list(grid.names)].cast(pl.Float64).to_numpy()
    return spectra, grid, table[:, :ANALYTE_COUNT].to_numpy()


def build_unscaled_fitter(spectra, eem_grid):
    """Return a fitter of `spectra` as measured, with only Rayleigh scatter masked."""
    excitations = eem_grid.excitation[:, None]
    mask = eem_grid.emission > excitations + RAYLEIGH_WIDTH_NM
    mask &= np.abs(eem_grid.emission - 2 * excitations) >= RAYLEIGH_WIDTH_NM
    eems = MaskedEems(
        replace(eem_grid, column_indices=np.where(mask, eem_grid.column_indices, -1)),
        np.nan_to_num(eem_grid.to_matrices(spectra)) * mask,
    )
    return ParafacFitter(eems, np.ones(len(spectra)), eems.values, seed=[0])


def fit_with_dbp_cv(fitter, seed):
    """Return the scores and the fitted EEMs from one start."""
    model = replace(fitter, seed=[seed]).fit(ANALYTE_COUNT, start_count=1)
    scores = model.compute_scores(fitter.normalized_values)
    return scores, np.tensordot(scores, model.profiles, 1)


def fit_with_tensorly(fitter, seed):
    """Return the scores and the fitted EEMs from one start."""
    values = fitter.normalized_values
    mask = np.broadcast_to(fitter.eems.mask, values.shape).astype(float)
    decomposition = non_negative_parafac(
        values,
        ANALYTE_COUNT,
        n_iter_max=2000,
        init="random",
        tol=1e-8,
        random_state=seed,
        mask=mask,
    )
    return decomposition.factors[0], cp_to_tensor(decomposition)


def measure_solver(solver, fitter, concentrations):
    """Return the seconds per start, each start's explained fraction, and the smallest correlation
    of an analyte with its component in the best start."""
    start_time = time.perf_counter()
    fits = [solver(fitter, seed) for seed in range(START_COUNT)]
    seconds = (time.perf_counter() - start_time) / START_COUNT
    values = fitter.normalized_values
    squared_errors = [(((values - fitted) * fitter.eems.mask) ** 2).sum() for _, fitted in fits]
    explained_fractions = 1 - np.array(squared_errors) / (values**2).sum()
    scores = fits[explained_fractions.argmax()][0] * fitter.sample_norms[:, None]
    correlations = np.corrcoef(concentrations.T, scores.T)[:ANALYTE_COUNT, ANALYTE_COUNT:]
    return seconds, explained_fractions, correlations.max(axis=1).min()


def main(reference_directory):
    spectra, grid, concentrations = load_dorrit(reference_directory)
    eems = MaskedEems.from_spectra(spectra, grid)
    fitters = {
        "Scaled, all scatter masked": ParafacFitter.from_eems(eems, seed=[0]),
        "As measured, Rayleigh masked": build_unscaled_fitter(spectra, grid.eem_grid),
    }
    print("| EEMs | Solver | Seconds a start | Ratio | Explained, best and worst | Least r |")
    print("|---|---|---|---|---|---|")
    for name, fitter in fitters.items():
        fit_with_dbp_cv(fitter, seed=0)  # Keeps lazy imports out of the timing.
        dbp_cv_seconds = None
        for solver_name, solver in (("dbp-cv", fit_with_dbp_cv), ("tensorly", fit_with_tensorly)):
            seconds, explained, min_correlation = measure_solver(solver, fitter, concentrations)
            dbp_cv_seconds = dbp_cv_seconds or seconds
            print(
                f"| {name} | {solver_name} | {seconds:.3f} | {seconds / dbp_cv_seconds:.0f} | "
                f"{explained.max():.5%}, {explained.min():.5%} | {min_correlation:.3f} |"
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(Path(sys.argv[1]))
