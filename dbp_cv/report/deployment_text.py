"""Terminal output of `dbp-cv validate` and `dbp-cv update`."""

from collections.abc import Iterator, Sequence

from dbp_cv.datasets.data_summary import ExcludedRow
from dbp_cv.report.data_notes import group_rows_by_reason
from dbp_cv.report.display_labels import VALIDATION_SCORE_TITLES, format_interval
from dbp_cv.report.summary_text import (
    describe_coverage,
    describe_exceedance,
    describe_flagged_predictions,
    join_lines,
)
from dbp_cv.storage.summary_records import FitSummary, UpdateRecord, ValidationSummary
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.value_formatting import format_significant

UPDATE_METHOD_TITLES = {
    "none": "no change",
    "bias": "a bias correction",
    "gain": "a gain correction",
    "slope": "a bias and slope correction",
    "refit": "a refit on old and new rows",
}


def format_validation_summary(summary: ValidationSummary) -> str:
    """Return the terminal output of `dbp-cv validate`."""
    lines = [
        f"{summary.response}: {summary.held_out} results against model {summary.model}",
        *_format_validation_scores(summary),
        *describe_flagged_predictions(summary),
        describe_exceedance(summary),
        *describe_skipped_rows(summary.skipped),
        "",
        summary.sentence,
    ]
    return join_lines(lines)


def format_update_summary(summary: FitSummary) -> str:
    """Return the terminal output of `dbp-cv update`, for the last update in `summary`."""
    update = summary.updates[-1]
    lines = [
        *_describe_candidate_methods(update),
        *describe_skipped_rows(update.skipped),
        "",
        *_describe_selected_method(update),
        f"Intervals are {update.interval_factor:.2g} times as wide as model {update.parent}'s.",
    ]
    return "\n".join(lines)


def describe_skipped_rows(skipped_rows: Sequence[ExcludedRow]) -> list[str]:
    """Return a sentence for each reason for skipping, with its row numbers."""
    return [
        f"Skipped, {reason}: row {format_list(rows)}."
        for reason, rows in group_rows_by_reason(skipped_rows).items()
    ]


def _format_validation_scores(summary: ValidationSummary) -> Iterator[str]:
    if not summary.scores:
        return
    yield ""
    for name, title in VALIDATION_SCORE_TITLES.items():
        score = summary.scores[name]
        estimate = format_significant(score.estimate)
        yield f"  {title:<6}{estimate:>10}  (95% interval {format_interval(score)})"
    yield ""
    yield describe_coverage(summary)


def _describe_candidate_methods(update: UpdateRecord) -> Iterator[str]:
    yield f"Mean absolute error on {len(update.rows)} new results, each left out in turn:"
    for method, error in update.mean_abs_errors.items():
        yield f"  {UPDATE_METHOD_TITLES[method]:<30}{format_significant(error):>10}"
    if update.not_refitted:
        yield f"No refit was tried: {update.not_refitted}."
    if update.rejected_slope is not None:
        yield (
            f"A slope of {update.rejected_slope:.2g} was rejected as implausible. Check the "
            "results and the instrument, or fit a new model."
        )


def _describe_selected_method(update: UpdateRecord) -> Iterator[str]:
    if update.method == "none":
        reason = (
            "these results are too little evidence that another method predicts better. "
            "Keep them in the table, with the next results"
        )
    else:
        reason = "it is the most probable, given these results"
    # A gain correction is recorded as a slope correction with no offset.
    method = "gain" if update.method == "slope" and update.offset == 0 else update.method
    yield f"Chose {UPDATE_METHOD_TITLES[method]}: {reason}."
    if update.method in ("bias", "slope"):
        sign = "-" if update.offset < 0 else "+"
        yield f"A reading x becomes {update.slope:.4g} x {sign} {abs(update.offset):.4g}."
        yield (
            "That is right if the instrument or the lab has changed. If these were only unusual "
            "samples, keep the old model, or update it with ordinary results among them."
        )
