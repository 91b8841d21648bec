"""Notes on the input table: excluded rows, imputed cells, outliers and replicates."""

from collections.abc import Iterator, Sequence

from dbp_cv.datasets.data_summary import DataSummary, ExcludedRow, OutlierRecord
from dbp_cv.storage.summary_records import InspectionSummary, RunSummary, TrainingSummary
from dbp_cv.utils.formatting import format_list

# Longer lists are truncated. summary.json has them in full.
MAX_LISTED_ROWS = 20
MAX_LISTED_RANGES = 4

_REPLICATE_EVIDENCE_PHRASES = {
    "ids": "repeated ids",
    "spectra": "near-identical spectra",
    "rows": "near-equal responses in neighbouring rows",
    "intercept": "responses of like spectra that agree more than a calibration explains",
    "responses": "equal or near-equal responses",
}
_OUTLIER_PHRASES = {
    "spectrum": "whose spectrum is unlike all the others",
    "pair": "whose lab result does not fit its spectrum",
}


def list_data_notes(summary: DataSummary) -> list[str]:
    """Return a sentence for each kind of row, column or cell that needed special handling."""
    notes = [
        describe_outliers(summary),
        *describe_excluded_rows(summary.rows_left_out),
        *_describe_flagged_rows(summary),
        *_describe_columns_and_cells(summary),
    ]
    return [note for note in notes if note]


def list_training_notes(summary: TrainingSummary) -> list[str]:
    """Return the data notes of a run or a fit, followed by any convergence warnings."""
    notes = list_data_notes(summary)
    convergence = summary.convergence
    if convergence.gate.is_relaxed and convergence.fits:
        notes.append(f"With fewer draws the convergence gate was eased, to {convergence.gate}.")
    if not summary.converged:
        notes.append(
            f"UNCONVERGED: {convergence.unconverged} of {convergence.fits} fits failed the "
            "convergence gate; do not rely on these numbers."
        )
    return notes


def list_inspection_notes(summary: InspectionSummary) -> list[str]:
    """Return the findings of `dbp-cv inspect`, one sentence each."""
    notes = list_data_notes(summary)
    if summary.identical:
        notes.append(f"Identical spectra: rows {_format_row_sets(summary.identical)}.")
    if replicate_note := describe_replicates(summary):
        notes.append(replicate_note)
    if not has_data_problems(summary):
        notes.append("No gaps, saturation, likely replicates or odd samples were found.")
    if not summary.response:
        notes.append(
            "Typos, and replicates that only the lab's results show, are sought with --response."
        )
    return notes


def has_data_problems(summary: InspectionSummary) -> bool:
    """Return whether the table has missing values, outliers, saturation or repeated spectra."""
    return bool(
        summary.rows_with_gaps
        or summary.columns_with_gaps
        or summary.cells_filled
        or summary.suspects
        or summary.saturated_rows
        or summary.likely_replicates
        or summary.identical
    )


def describe_outliers(summary: DataSummary) -> str | None:
    """Return a note that lists the outliers and how they were handled, or None if none exist."""
    if not summary.suspects:
        return None
    if not isinstance(summary, TrainingSummary):
        handling = "A fit would not train on them."
    elif summary.options.keep_suspects:
        handling = "They were trained on, as --keep-suspects asks."
    else:
        handling = "Not trained on where suspected; --keep-suspects overrides this."
    if isinstance(summary, RunSummary):
        handling += " They stay in the scores, unless you --exclude them."
    outliers = "; ".join(map(_describe_outlier, summary.suspects))
    return f"Suspected gross errors: {outliers}. {handling}"


def describe_replicates(summary: DataSummary, is_split: bool = False) -> str | None:
    """Return a note that lists the likely replicates, or None if there are none.

    `is_split` says that the folds separate the rows of some replicate set.
    """
    if not summary.likely_replicates:
        return None
    evidence = " and ".join(
        _REPLICATE_EVIDENCE_PHRASES[kind] for kind in summary.replicate_evidence
    )
    if is_split:
        handling = (
            "The folds split them, which makes the error look too small. Deal new folds with "
            "--folds, or name the independent samples with --group."
        )
    else:
        handling = "Each set is kept in one fold; --group overrides this."
    row_sets = _format_row_sets(summary.likely_replicates)
    return f"Judging by {evidence}, these are likely replicates: rows {row_sets}. {handling}"


def describe_excluded_rows(excluded_rows: Sequence[ExcludedRow]) -> Iterator[str]:
    """Yield a sentence for each exclusion reason, with its row numbers."""
    for reason, rows in group_rows_by_reason(excluded_rows).items():
        label = "Excluded" if reason == "excluded" else f"Left out, with {reason}"
        yield f"{label}: row {format_list(rows, MAX_LISTED_ROWS)}."


def group_rows_by_reason(excluded_rows: Sequence[ExcludedRow]) -> dict[str, list[int]]:
    """Return the row numbers for each exclusion reason, in order of first occurrence."""
    rows_by_reason: dict[str, list[int]] = {}
    for excluded in excluded_rows:
        rows_by_reason.setdefault(excluded.reason, []).append(excluded.row)
    return rows_by_reason


def _describe_outlier(outlier: OutlierRecord) -> str:
    id_suffix = f" ({outlier.id})" if outlier.id else ""
    return f"row {outlier.row}{id_suffix}, {_OUTLIER_PHRASES[outlier.fault]}"


def _describe_flagged_rows(summary: DataSummary) -> Iterator[str]:
    unscored_rows = summary.rows_not_scored if isinstance(summary, RunSummary) else []
    rows_by_label: dict[str, Sequence[int]] = {
        "Qualified as estimates, and used as they stand": summary.estimated_rows,
        "Saturated cells": summary.saturated_rows,
        "Not trained on, for wide gaps or saturation": summary.rows_with_gaps,
        "Not scored, for lack of cells that the model needs": unscored_rows,
    }
    for label, rows in rows_by_label.items():
        if rows:
            yield f"{label}: row {format_list(rows, MAX_LISTED_ROWS)}."


def _describe_columns_and_cells(summary: DataSummary) -> Iterator[str]:
    if summary.unused_columns:
        yield f"Columns not used: {format_list(summary.unused_columns)}."
    if summary.non_detects:
        yield (
            f"Non-detects: {summary.non_detects}, censored in the likelihood; screening and "
            "PLS take at most half the limit."
        )
    if summary.unit_in_cells:
        yield f"The table gives the results' unit as {summary.unit_in_cells}."
    if summary.cells_filled:
        yield f"Spectral cells filled from their neighbours: {summary.cells_filled:,}."
    if summary.empty_columns or summary.columns_with_gaps:
        ranges = format_list(summary.ranges_with_gaps, MAX_LISTED_RANGES)
        range_suffix = f" ({ranges})" if ranges else ""
        yield (
            f"Spectral columns left out: {summary.empty_columns:,} empty, "
            f"{summary.columns_with_gaps:,} with wide gaps or saturation{range_suffix}."
        )


def _format_row_sets(row_sets: Sequence[Sequence[int]]) -> str:
    return format_list(f"({format_list(rows)})" for rows in row_sets)
