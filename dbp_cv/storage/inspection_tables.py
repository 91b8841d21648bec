"""samples.parquet and spectra.parquet, the tables behind a report's section on spectra."""

from pathlib import Path

import numpy as np

from dbp_cv.datasets.data_summary import DataSummary
from dbp_cv.datasets.dataset import Dataset
from dbp_cv.datasets.spectra_inspection import (
    SpectraPca,
    compute_spectra_pca,
    select_preview_columns,
    select_preview_rows,
)
from dbp_cv.io.parquet_output import build_arrow_table, write_parquet
from dbp_cv.utils.column_types import ColumnsByName


def write_inspection_tables(directory: Path, dataset: Dataset, summary: DataSummary) -> SpectraPca:
    """Write both tables into `directory`, and return the PCA that samples.parquet holds."""
    inputs = dataset.samples.inputs
    pca = compute_spectra_pca(inputs.spectra, inputs.grid)
    sample_columns = _build_sample_columns(dataset, pca)
    write_parquet(directory / "samples.parquet", build_arrow_table(sample_columns))
    preview_columns = _build_preview_columns(dataset, summary, pca)
    write_parquet(directory / "spectra.parquet", build_arrow_table(preview_columns))
    return pca


def _build_sample_columns(dataset: Dataset, pca: SpectraPca) -> ColumnsByName:
    """Return the columns of samples.parquet, with a row per sample."""
    return {
        "row": dataset.row_numbers,
        "id": dataset.labels,
        "unit": dataset.group_ids + 1,  # The 1-based group number.
        "strength": pca.rms_intensities,
        "missing": np.isnan(dataset.samples.inputs.spectra).mean(axis=1),  # A fraction.
        **{f"pc{number}": scores for number, scores in enumerate(pca.scores.T, start=1)},
        "remainder": pca.residual_norms,
    }


def _build_preview_columns(
    dataset: Dataset, summary: DataSummary, pca: SpectraPca
) -> ColumnsByName:
    """Return a subsample of the spectra in long format, with a row per spectral value."""
    inputs = dataset.samples.inputs
    grid = inputs.grid
    outlier_rows = [outlier.row for outlier in summary.suspects]
    flagged_rows = outlier_rows + summary.saturated_rows + summary.rows_with_gaps
    is_flagged = np.isin(dataset.row_numbers, flagged_rows)
    row_indices = select_preview_rows(is_flagged, pca.rms_intensities, grid)
    column_indices = select_preview_columns(grid)
    return {
        "row": np.repeat(dataset.row_numbers[row_indices], len(column_indices)),
        "column": np.tile(column_indices + 1, len(row_indices)),
        "excitation": np.tile(grid.excitation[column_indices], len(row_indices)),
        "emission": np.tile(grid.emission[column_indices], len(row_indices)),
        "value": inputs.spectra[np.ix_(row_indices, column_indices)].ravel(),
    }
