"""`dbp-cv run`: reuse the output directory if it is up to date, and otherwise cross-validate.

The pipeline is imported lazily, so that an up-to-date run returns without loading it.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from dbp_cv.commands.run_fingerprints import RunFingerprints
from dbp_cv.config.run_config import RunConfig
from dbp_cv.errors import InputError, logger
from dbp_cv.storage.output_directory import (
    OutputDirectory,
    lock_output_directory,
    make_portable_filenames,
)
from dbp_cv.storage.summary_file import SUMMARY_FILENAME, write_summary
from dbp_cv.storage.summary_records import OverviewSummary, RunSummary
from dbp_cv.utils.hashing import compute_fingerprint, hash_table_source
from dbp_cv.utils.table_source import TableSource

if TYPE_CHECKING:
    from dbp_cv.commands.run_pipeline import RunPlan

# The files beside the subdirectories of a run of several responses.
_OVERVIEW_FILENAMES = ["report.html", "scores.csv", "methods.txt", SUMMARY_FILENAME]


def run_cross_validation(
    source: TableSource, configs: Sequence[RunConfig]
) -> dict[Path, RunSummary]:
    """Bring `--out` up to date, and return each response's summary by its directory.

    `configs` has one config per response. Several responses get a subdirectory each.
    """
    output_path = configs[0].files.out
    if output_path is None:
        raise InputError("name the output folder with --out")
    input_sha256 = hash_table_source(source)
    fingerprints = [
        RunFingerprints.from_settings(input_sha256, config, configs) for config in configs
    ]
    has_overview = len(configs) > 1
    run_paths = [output_path]
    if has_overview:
        names = make_portable_filenames([config.columns.response or "" for config in configs])
        run_paths = [output_path / name for name in names]

    @cache
    def load_plans() -> list[RunPlan]:
        from dbp_cv.commands.run_pipeline import check_run_directory, load_run_plans

        if has_overview:
            OutputDirectory(output_path).check_no_foreign_files(_OVERVIEW_FILENAMES)
        for path, config in zip(run_paths, configs, strict=True):
            check_run_directory(OutputDirectory(path), config)
        return load_run_plans(source, configs)

    def update_run(index: int) -> RunSummary:
        with lock_output_directory(run_paths[index], "run") as directory:
            if summary := directory.find_finished_run(fingerprints[index].output_key):
                (directory.path / SUMMARY_FILENAME).touch()
                return summary
            from dbp_cv.commands.run_pipeline import run_pipeline

            plan = load_plans()[index]
            if has_overview:
                logger.info("Cross-validating %s.", configs[index].columns.response)
            return run_pipeline(plan, configs[index], directory, fingerprints[index])

    if not has_overview:
        return {output_path: update_run(0)}
    with lock_output_directory(output_path, "overview") as overview_directory:
        summaries = {path: update_run(index) for index, path in enumerate(run_paths)}
        if not overview_directory.has_complete_output(compute_overview_key(summaries)):
            write_overview(overview_directory, summaries, configs[0].cross_validation.report)
        (output_path / SUMMARY_FILENAME).touch()
        return summaries


def compute_overview_key(summaries: dict[Path, RunSummary]) -> str:
    """Return a fingerprint that changes whenever one of the runs is replaced."""
    return compute_fingerprint([(summary.key, summary.created) for summary in summaries.values()])


def write_overview(
    directory: OutputDirectory, summaries: dict[Path, RunSummary], with_report: bool
) -> None:
    """Publish the files that cover all responses."""
    from dbp_cv.report.methods_text import write_scores_and_methods

    summaries_by_name = {path.name: summary for path, summary in summaries.items()}
    overview = OverviewSummary.from_runs(summaries_by_name, compute_overview_key(summaries))
    with directory.open_staging_directory() as staging_directory:
        write_summary(staging_directory, overview)
        write_scores_and_methods(list(summaries.values()), staging_directory)
        if with_report:
            from dbp_cv.report.overview_page import write_overview_report

            write_overview_report(summaries_by_name, staging_directory)
        directory.publish_files(staging_directory, replace_all=True)
