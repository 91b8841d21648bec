"""Simulated drift, and a call of the sequential test."""

import numpy as np
import polars as pl

from dbp_cv.evaluation.drift import Residuals, monitor_errors
from support import (
    get_spectral_names,
)


def apply_gain(frame, start=0, gain=0.8):
    return frame.with_columns(
        pl.col(get_spectral_names(frame))
        * pl.Series(np.where(np.arange(len(frame)) < start, 1, gain))
    )


def monitor_residuals(values, levels=0, training_count=40, df=30):
    count = len(values)
    residuals = Residuals(values, np.zeros(count, bool), levels + 0 * values, df, training_count)
    return monitor_errors(residuals, np.arange(count))
