"""`dbp-cv report`: regenerate a run's page, figures, methods and scores from its directory."""

from pathlib import Path

from dbp_cv.commands.run_command import compute_overview_key, write_overview
from dbp_cv.errors import InputError
from dbp_cv.report.methods_text import write_scores_and_methods
from dbp_cv.report.run_page import write_run_report
from dbp_cv.storage.output_directory import lock_output_directory
from dbp_cv.storage.run_results import RunResults, diagnose_modified_tables
from dbp_cv.storage.summary_file import read_multi_response_summary, read_run_summary
from dbp_cv.storage.summary_records import OverviewSummary


def regenerate_report(path: Path) -> None:
    """Regenerate the report of the run at `path`, which may have several responses."""
    overview = read_multi_response_summary(path, OverviewSummary)
    if overview is None:
        _regenerate_run_report(path)
        return
    with lock_output_directory(path, "overview") as directory:
        run_paths = [path / response.directory_name for response in overview.responses]
        summaries = {run_path: read_run_summary(run_path) for run_path in run_paths}
        if compute_overview_key(summaries) != overview.key:
            raise InputError(
                f"some runs within {path} have been replaced since its overview was written. "
                "Run the command of several responses again, or name the folder of one"
            )
        for run_path in summaries:
            _regenerate_run_report(run_path)
        write_overview(directory, summaries, with_report=True)


def _regenerate_run_report(path: Path) -> None:
    summary = read_run_summary(path)
    with (
        lock_output_directory(path, "run") as directory,
        directory.open_staging_directory() as staging_directory,
    ):
        with diagnose_modified_tables(path):
            write_run_report(RunResults(path), staging_directory)
        write_scores_and_methods([summary], staging_directory)
        directory.publish_files(staging_directory, replace_all=False)
