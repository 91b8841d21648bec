"""Simulated spectra whose signal lies in one narrow band."""

import numpy as np
import polars as pl


def simulate_banded_spectra(column_count=400):
    """Return spectra of noise, with the signal in columns 50 to 57, and their response."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 1, (40, column_count)), rng.gamma(9, 8, 40)
    x[:, 50:58] += y[:, None] / 3
    return x, y


def build_frame(x, y):
    frame = pl.DataFrame(x, [str(200 + i) for i in range(x.shape[1])], orient="row")
    return frame.with_columns(thm_ppb=y).fill_nan(None)
