"""The HTML report of `dbp-cv validate`."""

from pathlib import Path

import polars as pl

from dbp_cv.evaluation.changepoints import ALARM_THRESHOLD
from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.report.deployment_text import describe_skipped_rows
from dbp_cv.report.display_labels import (
    SCORE_TITLES,
    VALIDATION_SCORE_TITLES,
    format_response_label,
)
from dbp_cv.report.page_rendering import write_page
from dbp_cv.report.plots.control_chart import plot_control_chart
from dbp_cv.report.plots.plotting import NamedFigures
from dbp_cv.report.plots.prediction_plots import plot_predicted_vs_observed
from dbp_cv.report.status_text import CAUSE_TITLES, describe_episode_errors
from dbp_cv.report.summary_text import describe_exceedance
from dbp_cv.storage.summary_records import ValidationSummary

MAX_LISTED_ERRORS = 5  # Rows of the page's table of largest errors.

STATUS_TITLES = {
    "holds": "The model holds",
    "biased": "The model is biased",
    "less_precise": "The model is less precise than it was",
    "unusable": "The instrument gives unusable spectra",
    "doubtful": "The model may not hold",
    "too_few": "Too few results to tell",
}
# `rmse` is omitted because `rmsep` has the same value.
_LISTED_SCORE_TITLES = VALIDATION_SCORE_TITLES | {
    name: title for name, title in SCORE_TITLES.items() if name != "rmse"
}


def write_validation_report(
    summary: ValidationSummary,
    predictions: pl.DataFrame,
    timeline: pl.DataFrame,
    output_directory: Path,
) -> None:
    """Write report.html and figures/ into `output_directory`.

    Both tables are in time order. `predictions` has the rows with a usable spectrum. `timeline`
    has every row, with the columns `row`, `when`, `usable`, and `log_evidence`, the log e-value
    of the test for unusable spectra.
    """
    samples = predictions
    largest_errors = []
    if len(predictions):
        samples = PredictionTable(predictions.with_columns(repeat=1)).average_repeats()
        sorted_samples = samples.sort("abs_error", descending=True, maintain_order=True)
        largest_errors = sorted_samples.head(MAX_LISTED_ERRORS).to_dicts()
    context = {
        "summary": summary,
        "status_title": STATUS_TITLES[summary.status],
        "cause_titles": CAUSE_TITLES,
        "score_titles": _LISTED_SCORE_TITLES,
        "label_headings": {"id": "Id"} if predictions["id"].is_not_null().any() else {},
        "largest_errors": largest_errors,
        "alarm_threshold": round(ALARM_THRESHOLD),
        "exceedance_note": describe_exceedance(summary),
        "skipped_notes": describe_skipped_rows(summary.skipped),
        "describe_episode_errors": describe_episode_errors,
    }
    write_page("validation", _iter_figures(summary, samples, timeline), output_directory, context)


def _iter_figures(
    summary: ValidationSummary, samples: pl.DataFrame, timeline: pl.DataFrame
) -> NamedFigures:
    if len(timeline):
        yield "control-chart", plot_control_chart(summary, samples, timeline)
    if len(samples):
        label = format_response_label(summary.response, summary.unit)
        single_repeat = samples["predicted"].to_numpy()[None]
        figure = plot_predicted_vs_observed(samples, label, summary.exceedance, single_repeat)
        yield "predicted-observed", figure
