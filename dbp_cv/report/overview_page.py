"""The HTML overview of a multi-response run, which links to each response's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dbp_cv.report.data_notes import describe_outliers
from dbp_cv.report.methods_text import build_run_methods
from dbp_cv.report.page_rendering import write_page
from dbp_cv.report.plots.error_plots import plot_relative_errors
from dbp_cv.report.plots.plotting import NamedFigures
from dbp_cv.report.verdict_text import describe_verdicts
from dbp_cv.storage.summary_records import RunSummary


def write_overview_report(runs: Mapping[str, RunSummary], output_directory: Path) -> None:
    """Write report.html and figures/. `runs` is keyed by the name of each run's subdirectory."""
    summaries = list(runs.values())
    context = {
        "runs": runs,
        "methods": build_run_methods(summaries),
        "describe_verdicts": describe_verdicts,
        "describe_outliers": describe_outliers,
    }
    converged = all(summary.converged for summary in summaries)
    write_page("overview", _iter_figures(summaries), output_directory, context, converged)


def _iter_figures(summaries: Sequence[RunSummary]) -> NamedFigures:
    yield "overview", plot_relative_errors(summaries)
