"""Load a new table with the columns and the grid that a saved model needs."""

from collections.abc import Iterator

import numpy as np

from dbp_cv.datasets.table_loader import (
    LoadedTable,
    SpectrumSchema,
    TableSchema,
    VariableSchema,
    load_table,
    load_table_batches,
)
from dbp_cv.errors import logger
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.table_source import TableSource


def load_model_table(
    saved: SavedModel, source: TableSource, *extra_columns: str | None, sheet: str | None = None
) -> LoadedTable:
    """Read `source` for `saved`. `extra_columns` name more columns that are not spectral."""
    _warn_if_unconverged(saved)
    return load_table(source, _build_schema(saved, *extra_columns), sheet)


def load_model_batches(
    saved: SavedModel, source: TableSource, *extra_columns: str | None, sheet: str | None = None
) -> Iterator[LoadedTable]:
    """Read `source` as `load_model_table` does, in batches of bounded size."""
    _warn_if_unconverged(saved)
    return load_table_batches(source, _build_schema(saved, *extra_columns), sheet)


def _warn_if_unconverged(saved: SavedModel) -> None:
    if not saved.model.converged:
        logger.warning("this model failed the convergence gate; do not rely on its predictions")


def _build_schema(saved: SavedModel, *extra_columns: str | None) -> TableSchema:
    grid = saved.model.grid
    summary = saved.summary
    options = summary.options
    variables = {
        term.name: VariableSchema(term.name, term.kind, term.levels)
        for term in saved.model.variable_encoding.terms
    }
    other_columns = [
        *extra_columns,
        options.response,
        options.id,
        options.group,
    ]
    # Wavelengths match in any accepted spelling. Other column names need the model's pattern.
    needs_pattern = np.isnan(grid.emission).any()
    return TableSchema(
        named_columns=[*variables, *filter(None, other_columns)],
        spectrum_pattern=options.spectrum if needs_pattern else None,
        covariates=[variables[name] for name in options.covariate],
        candidates=[variables[name] for name in options.candidate],
        default_id_column=options.id,
        spectrum=SpectrumSchema(grid, summary.spectrum_kind, summary.corrections),
    )
