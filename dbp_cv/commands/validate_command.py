"""`dbp-cv validate`: score a saved model against lab results, and say whether it still holds."""

from pathlib import Path

import polars as pl
import pyarrow as pa

from dbp_cv.commands.lab_result_loading import load_lab_results
from dbp_cv.config.deployment_options import LabColumnOptions, ValidateOptions
from dbp_cv.deployment.validation import DriftTests, run_drift_tests, summarize_validation
from dbp_cv.deployment.validation_set import Timeline, ValidationSet, build_validation_set
from dbp_cv.io.parquet_output import build_arrow_table, write_parquet
from dbp_cv.report.model_text import describe_flags
from dbp_cv.report.status_text import describe_status
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.storage.output_directory import lock_output_directory
from dbp_cv.storage.summary_file import write_summary
from dbp_cv.storage.summary_records import InputIdentity, ValidationSummary
from dbp_cv.utils.table_source import TableSource


def validate(
    saved: SavedModel,
    source: TableSource,
    output_directory: Path | None,
    columns: LabColumnOptions,
    options: ValidateOptions,
) -> tuple[ValidationSummary, pl.DataFrame]:
    """Return the summary and the predictions, and write them to `output_directory` if given."""
    input_identity = InputIdentity.from_source(source)
    results = load_lab_results(saved, source, columns)
    validation_set = build_validation_set(saved, results, scoring=options)
    tests = run_drift_tests(validation_set)
    table = _tabulate_predictions(validation_set, tests)
    predictions = pl.DataFrame(table)
    summary = summarize_validation(
        saved, validation_set, tests, predictions, options.limit, input_identity
    )
    summary = summary.model_copy(update={"sentence": describe_status(summary)})
    if output_directory:
        timeline = _tabulate_timeline(validation_set.timeline, tests) if options.report else None
        _write_outputs(output_directory, summary, table, timeline)
    return summary, predictions


def _tabulate_predictions(validation_set: ValidationSet, tests: DriftTests) -> pa.Table:
    """Return the content of predictions.parquet."""
    group_ids = validation_set.samples.group_ids
    return build_arrow_table(
        {
            "row": validation_set.row_numbers,
            "id": validation_set.labels,
            "when": validation_set.time_labels,
            **validation_set.predictions.columns,
            "flagged_for": describe_flags(validation_set.predictions.flags),
            "unit": group_ids + 1,
            "score": tests.group_residuals.compute_scores()[group_ids],
            "log_evidence": tests.errors.log_evidence,
        }
    )


def _tabulate_timeline(timeline: Timeline, tests: DriftTests) -> pl.DataFrame:
    """Return the data of the report's control chart of unusable spectra."""
    columns = {
        "row": timeline.row_numbers,
        "when": timeline.time_labels,
        "usable": timeline.usable_mask,
        "log_evidence": tests.spectra.log_evidence,
    }
    return pl.DataFrame(build_arrow_table(columns))


def _write_outputs(
    output_directory: Path,
    summary: ValidationSummary,
    table: pa.Table,
    timeline: pl.DataFrame | None,
) -> None:
    """Write the predictions and the summary, and the report if `timeline` is given."""
    with (
        lock_output_directory(output_directory, "validation") as directory,
        directory.open_staging_directory() as staging_directory,
    ):
        write_parquet(staging_directory / "predictions.parquet", table)
        write_summary(staging_directory, summary)
        if timeline is not None:
            from dbp_cv.report.validation_page import write_validation_report

            write_validation_report(summary, pl.DataFrame(table), timeline, staging_directory)
        directory.publish_files(staging_directory, replace_all=True)
