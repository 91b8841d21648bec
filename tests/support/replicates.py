"""Simulated tables with replicate scans."""

import numpy as np
import polars as pl

from support import (
    get_spectral_names,
    simulate_eem_frame,
)


def simulate_replicates(sample_ids, scan_noise=0.005, lab_noise=0.1, seed=0):
    """Return a table with no id column, and a noisy scan and result for each of `sample_ids`."""
    rng = np.random.default_rng([seed, 1])
    frame = simulate_eem_frame(sample_ids.max() + 1, seed).drop("sample", "thm_true")[sample_ids]
    x = frame[get_spectral_names(frame)].to_numpy()
    x = rng.normal(x * rng.normal(1, scan_noise, (len(x), 1)), scan_noise / 2)
    y = frame["thm_ppb"].to_numpy() * rng.normal(1, lab_noise, len(x))
    return pl.DataFrame(x, get_spectral_names(frame), orient="row").with_columns(thm_ppb=y)
