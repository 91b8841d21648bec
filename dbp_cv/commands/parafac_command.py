"""`dbp-cv parafac`: decompose a table's EEMs, and validate the model."""

from contextlib import nullcontext
from pathlib import Path

import polars as pl
import pyarrow as pa
from threadpoolctl import threadpool_limits

from dbp_cv.config.data_options import ColumnOptions, SubsetOptions
from dbp_cv.config.optics_options import InitializationOptions, ParafacOptions
from dbp_cv.datasets.dataset_builder import load_spectral_dataset
from dbp_cv.io.parquet_output import write_parquet
from dbp_cv.spectra.parafac_analysis import RankFit, analyze_eems
from dbp_cv.storage.openfluor import write_openfluor
from dbp_cv.storage.output_directory import OutputDirectory, lock_output_directory
from dbp_cv.storage.parafac_results import build_parafac_summary, build_parafac_tables
from dbp_cv.storage.summary_file import write_summary
from dbp_cv.storage.summary_records import InputIdentity, ParafacSummary
from dbp_cv.utils.arrays import IntArray
from dbp_cv.utils.table_source import TableSource


def decompose_table(
    source: TableSource,
    output_path: Path | None,
    subset: SubsetOptions,
    options: ParafacOptions,
    initialization: InitializationOptions,
) -> tuple[ParafacSummary, dict[str, pl.DataFrame]]:
    """Return the summary, and the tables "scores" and "loadings".

    With `output_path`, also write them and the report to that directory.
    """
    settings = {
        key: value
        for option_group in (subset, options, initialization)
        for key, value in option_group
        if value is not None
    }
    lock = lock_output_directory(output_path, "parafac") if output_path else nullcontext()
    with lock as output_directory, threadpool_limits(1):
        input_identity = InputIdentity.from_source(source)
        dataset = load_spectral_dataset(source, ColumnOptions(**dict(subset)))
        inputs = dataset.samples.inputs
        analysis = analyze_eems(
            inputs.spectra, inputs.grid, dataset.group_ids, options, initialization
        )
        summary = build_parafac_summary(analysis, dataset, input_identity, settings)
        tables = build_parafac_tables(analysis, dataset)
        if output_directory:
            row_numbers = dataset.row_numbers[analysis.included_mask]
            _write_outputs(output_directory, summary, tables, analysis.selected_fit, row_numbers)
    return summary, {name: pl.DataFrame(table) for name, table in tables.items()}


def _write_outputs(
    output_directory: OutputDirectory,
    summary: ParafacSummary,
    tables: dict[str, pa.Table],
    fit: RankFit,
    row_numbers: IntArray,
) -> None:
    from dbp_cv.report.parafac_page import write_parafac_report

    with output_directory.open_staging_directory() as staging_directory:
        for name, table in tables.items():
            write_parquet(staging_directory / f"{name}.parquet", table)
        write_openfluor(staging_directory / "openfluor.txt", fit.model, summary)
        write_summary(staging_directory, summary)
        write_parafac_report(summary, fit, row_numbers, staging_directory)
        output_directory.publish_files(staging_directory, replace_all=True)
