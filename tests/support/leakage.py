"""Tables for leakage tests: one with every kind of column, and copies with one row changed."""

import numpy as np
import polars as pl

from support import get_spectral_names, replace_cells, simulate_eem_frame


def build_leakage_frame(**grid_sizes):
    """Return 32 rows with covariates, groups, a non-detect and two further responses."""
    rng = np.random.default_rng(0)
    frame = simulate_eem_frame(32, **grid_sizes).with_columns(
        plant=pl.Series(rng.choice(["north", "south", "west"], 32)),
        ph=pl.Series(rng.normal(7, 0.3, 32)),
        warm=pl.Series(rng.random(32) < 0.5),
        batch=pl.Series(np.arange(32) // 2),
        exact=50 + 40 * pl.col("270_450.67") - 30 * pl.col("240_450.67"),
        mistyped=pl.col("thm_ppb") * pl.Series(1 + 9 * (np.arange(32) % 15 == 0)),
    )
    return replace_cells(frame, "thm_ppb", {3: "<40"})


def perturb_row(frame, row_number):
    """Change one row's responses, covariates and spectrum, and empty one of its spectral cells."""
    is_target = pl.int_range(pl.len()) == row_number - 1
    spectral_names = get_spectral_names(frame)
    return frame.with_columns(
        pl.when(is_target).then(pl.lit("900")).otherwise("thm_ppb").alias("thm_ppb"),
        pl.when(is_target).then(pl.lit("east")).otherwise("plant").alias("plant"),
        pl.when(is_target).then(9.0).otherwise("ph").alias("ph"),
        pl.when(is_target).then(900.0).otherwise("exact").alias("exact"),
        pl.when(is_target).then(900.0).otherwise("mistyped").alias("mistyped"),
        pl.col("warm").xor(is_target),
        pl.col(spectral_names) * pl.when(is_target).then(7.0).otherwise(1.0),
    ).with_columns(pl.when(~is_target).then(spectral_names[5]))
