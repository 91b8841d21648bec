"""Fit the published model's ten folds with another sampler, as a process of its own.

Unlike dbp-cv's time, a peer's time excludes reading, feature selection and diagnostics.
Usage: peers.py nutpie|STAN_EXECUTABLE FOLDS.json DRAWS.npz
"""

import json
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

# The draws (chains, draws, parameters), the divergence count, and leapfrog steps per draw.
type PeerFit = tuple[np.ndarray, int, float]

MONITORED_PARAMETERS = ("beta", "intercept", "shape", "tau")
CORE_COUNT = os.process_cpu_count()
# CmdStan's defaults.
CHAIN_COUNT = 4
DRAW_COUNT = 1000


def sample_with_nutpie(folds: list[dict[str, Any]]) -> Iterator[PeerFit]:
    """Yield a fit per fold. The model is compiled once, and each fold replaces its data."""
    import nutpie
    import pymc as pm

    data_names = ("X", "y", "location")
    column_count = folds[0]["D"]
    with pm.Model() as model:
        x, y, location = (pm.Data(name, np.array(folds[0][name])) for name in data_names)
        # A non-centred regularized horseshoe.
        z = pm.Normal("z", shape=column_count)
        local_scale = pm.HalfStudentT("lam", nu=3, sigma=1, shape=column_count)
        scale = local_scale * pm.HalfCauchy("tau", 1)
        slab_variance = pm.InverseGamma("c2", 2, 8)
        variance = slab_variance * scale**2 / (slab_variance + scale**2)
        beta = pm.Deterministic("beta", z * pm.math.sqrt(variance))
        intercept = pm.StudentT("intercept", nu=3, mu=location, sigma=2.5)
        shape = pm.Gamma("shape", 0.01, 0.01)
        pm.Gamma("obs", shape, shape * pm.math.exp(-(intercept + x @ beta)), observed=y)
    compiled_model = nutpie.compile_pymc_model(model, freeze_model=False)
    for seed, fold in enumerate(folds):
        trace = nutpie.sample(
            compiled_model.with_data(**{name: np.array(fold[name]) for name in data_names}),
            draws=DRAW_COUNT,
            chains=CHAIN_COUNT,
            cores=CORE_COUNT,
            target_accept=0.99,
            seed=seed,
            progress_bar=False,
        )
        draws = np.dstack([trace.posterior[name].values for name in MONITORED_PARAMETERS])
        statistics = trace.sample_stats
        yield draws, int(statistics["diverging"].sum()), float(statistics["n_steps"].mean())


def sample_with_stan(
    executable: Path,
    folds: list[dict[str, Any]],
    centred: bool = False,
    core_count: int | None = CORE_COUNT,
) -> Iterator[PeerFit]:
    """Yield a fit per fold from stan/plain.stan, with the published sampler settings."""
    from cmdstanpy import CmdStanModel

    logging.getLogger("cmdstanpy").disabled = True
    model = CmdStanModel(exe_file=executable)
    for seed, fold in enumerate(folds, start=1):
        fit = model.sample(
            fold | {"centred": int(centred)},
            seed=seed,
            parallel_chains=core_count,
            adapt_delta=0.999,
            show_progress=False,
        )
        variables = (fit.stan_variable(name) for name in MONITORED_PARAMETERS)
        draws = np.dstack([values.reshape(CHAIN_COUNT, DRAW_COUNT, -1) for values in variables])
        statistics = fit.method_variables()
        yield draws, int(statistics["divergent__"].sum()), float(statistics["n_leapfrog__"].mean())


def main(sampler: str, folds_path: str, draws_path: str) -> None:
    folds = json.loads(Path(folds_path).read_text())
    if sampler == "nutpie":
        fits = sample_with_nutpie(folds)
    else:
        fits = sample_with_stan(Path(sampler), folds)
    draws, divergences, _ = zip(*fits, strict=True)
    np.savez(draws_path, draws=draws, divergences=divergences)


if __name__ == "__main__":
    main(*sys.argv[1:])
