"""Terminal output of `dbp-cv parafac`, and notes on the PARAFAC models of a run's folds."""

from collections import Counter
from statistics import median

from dbp_cv.config.optics_options import MAX_AUTO_COMPONENT_COUNT
from dbp_cv.report.data_notes import describe_excluded_rows
from dbp_cv.spectra.split_half import MIN_CONGRUENCE, MIN_SPLIT_HALF_GROUPS
from dbp_cv.storage.summary_records import ParafacComponentSummary, ParafacSummary, RunSummary
from dbp_cv.utils.formatting import format_count, format_list
from dbp_cv.utils.value_formatting import format_labelled_rows

# A model that explains less of the sum of squares gets `_POOR_FIT_ADVICE`.
MIN_EXPLAINED_FRACTION = 0.9

_POOR_FIT_ADVICE = (
    "Much of the signal is unexplained. Look at the EEMs with `dbp-cv inspect`, and leave out "
    "noise and scatter with --excitation-range, --range or --scatter-width."
)


def format_parafac_summary(summary: ParafacSummary) -> str:
    """Return the terminal output of `dbp-cv parafac`."""
    lines = [
        f"{format_count(summary.samples, 'sample')}, "
        f"{format_count(summary.components, 'component')}: "
        f"{summary.explained:.2%} explained, "
        f"core consistency {format_core_consistency(summary.core_consistency)}",
        "",
    ]
    for component in summary.peaks:
        wavelengths = f"{format_peak_wavelengths(component)} nm"
        lines.append(f"  C{component.component:<3}{wavelengths:<20}{component.name}")
    return "\n".join([*lines, "", *list_parafac_notes(summary)])


def list_parafac_notes(summary: ParafacSummary) -> list[str]:
    """Return the split-half result, followed by notes on the fit, outliers and omitted rows."""
    notes = [_describe_split_half_result(summary)]
    if not summary.explained >= MIN_EXPLAINED_FRACTION:  # Also true for NaN.
        notes.append(_POOR_FIT_ADVICE)
    if summary.outliers:
        rows = format_labelled_rows({outlier.row: outlier.id for outlier in summary.outliers})
        notes.append(f"Outlying: {rows}. Look, and --exclude what is faulty.")
    else:
        notes.append("No sample is outlying.")
    if summary.rows_not_scored:
        rows = format_list(summary.rows_not_scored)
        notes.append(f"No scores, for lack of a fifth of some component's signal: row {rows}.")
    return [*notes, *describe_excluded_rows(summary.rows_left_out)]


def describe_fold_decompositions(summary: RunSummary) -> str | None:
    """Return a note on the PARAFAC models of the folds, or None if the run has none."""
    decompositions = summary.decompositions
    if not decompositions:
        return None
    fold_counts = Counter(fold.components for fold in decompositions)
    ranks = format_list(
        f"{format_count(component_count, 'component')} in {format_count(fold_count, 'fold')}"
        for component_count, fold_count in fold_counts.most_common()
    )
    explained_fraction = median(fold.explained for fold in decompositions)
    sentences = [f"PARAFAC had {ranks}, and typically explained {explained_fraction:.1%}."]
    if failed_count := sum(fold.validated is False for fold in decompositions):
        sentences.append(
            f"In {format_count(failed_count, 'fold')}, split halves agreed on no number, and one "
            "was used."
        )
    if not explained_fraction >= MIN_EXPLAINED_FRACTION:  # Also true for NaN.
        sentences.append(_POOR_FIT_ADVICE)
    return " ".join(sentences)


def format_peak_wavelengths(component: ParafacComponentSummary) -> str:
    """Return excitation/emission in nm as "255 (345)/455", with secondary maxima in parentheses."""
    primary, *secondary = component.excitation
    secondary_text = "".join(f" ({wavelength:.0f})" for wavelength in secondary)
    return f"{primary:.0f}{secondary_text}/{component.emission:.0f}"


def format_core_consistency(percent: float) -> str:
    """Return the core consistency `percent` as text, without the size of a negative value."""
    return f"{percent:.0f}%" if percent >= 0 else "below zero"


def _describe_split_half_result(summary: ParafacSummary) -> str:
    if not summary.congruence:
        return f"Not validated: split halves need {MIN_SPLIT_HALF_GROUPS} independent samples."
    component_count = summary.components
    congruence = (
        f"the least congruence is {min(summary.congruence):.3f}, and {MIN_CONGRUENCE} is needed"
    )
    if not summary.validated:
        valid_counts = [rank.components for rank in summary.ranks if rank.validated]
        alternatives = f" They agree on {format_list(valid_counts)}." if valid_counts else ""
        return (
            f"Split halves do not agree on {format_count(component_count, 'component')}: "
            f"{congruence}.{alternatives}"
        )
    if summary.chosen_by == "user":
        return f"Split halves agree on these: {congruence}."
    advice = " Try more with --components." if component_count == MAX_AUTO_COMPONENT_COUNT else ""
    return (
        f"Of 1 to {MAX_AUTO_COMPONENT_COUNT} components, {component_count} is the most that split "
        f"halves agree on: {congruence}.{advice}"
    )
