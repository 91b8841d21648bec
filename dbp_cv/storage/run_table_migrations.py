"""Migrations of the Parquet tables in run directories that earlier releases wrote."""

import polars as pl


def upgrade_diagnostics(diagnostics: pl.DataFrame) -> pl.DataFrame:
    """Return the table diagnostics.parquet with a `kernel` column.

    Release 0.1.0 had no such column, and recorded a nonlinear kernel as the `basis`.
    """
    if "kernel" in diagnostics.columns:
        return diagnostics
    is_nonlinear = pl.col("basis").is_in(["rbf", "exponential"])
    kernel = pl.when(is_nonlinear).then("basis").otherwise(pl.lit("linear"))
    return diagnostics.with_columns(kernel=kernel)
