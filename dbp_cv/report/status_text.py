"""The status sentence of `dbp-cv validate`: the status, its evidence and the recommended action."""

from typing import NamedTuple

from dbp_cv.evaluation.drift import MIN_RESULT_COUNT
from dbp_cv.evaluation.drift_causes import Cause
from dbp_cv.report.display_labels import format_interval, format_quantity
from dbp_cv.storage.summary_records import ChangeEpisode, ValidationSummary
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.value_formatting import format_significant


class _CausePhrases(NamedTuple):
    """The parts of "<subject> is <predicate>: ..., so <advice>"."""

    subject: str
    predicate: str
    advice: str


CAUSE_TITLES: dict[Cause | None, str] = {
    "bias": "Bias",
    "slope": "Slope",
    "spread": "Wider spread",
    "gross_errors": "Gross errors",
    "unusable_spectra": "Unusable spectra",
}
_UPDATE_ADVICE = "and then run `dbp-cv update`"
_CAUSE_PHRASES: dict[Cause | None, _CausePhrases] = {
    "bias": _CausePhrases("The model", "biased", f"check the instrument {_UPDATE_ADVICE}"),
    "slope": _CausePhrases(
        "The model", "biased in its slope", f"check the instrument {_UPDATE_ADVICE}"
    ),
    "spread": _CausePhrases(
        "The model", "less precise", f"check the instrument and the lab, {_UPDATE_ADVICE}"
    ),
    "gross_errors": _CausePhrases(
        "The model",
        "making gross errors",
        "check the worst rows for typos, swapped samples and events that the spectrum misses",
    ),
    "unusable_spectra": _CausePhrases(
        "The instrument",
        "giving unusable spectra",
        "check the instrument and its export, and use no prediction from those spectra",
    ),
}


def describe_status(summary: ValidationSummary) -> str:
    """Return the text for `summary.sentence`."""
    if summary.episodes:
        return _describe_episodes(summary)
    result_count = f"{summary.units} independent result{'' if summary.units == 1 else 's'}"
    if summary.status == "holds" and summary.gross_error_rows:
        rows = format_list(summary.gross_error_rows)
        rmsep = format_quantity(summary.rmsep_without_gross_errors or 0, summary.unit)
        return (
            f"The model holds apart from a gross error in row {rows}, "
            f"without which its RMSEP is {rmsep}{_describe_rmsecv(summary)}, so check that "
            "result and its scan, and have the lab confirm it if it may be real."
        )
    if summary.status == "holds":
        rmsep = format_quantity(summary.scores["rmsep"].estimate, summary.unit)
        return (
            f"The model holds: its RMSEP is {rmsep} on {result_count}{_describe_rmsecv(summary)}, "
            "so keep using it."
        )
    if summary.status == "doubtful":
        return (
            f"The model may not hold: {result_count} raised no alarm, but "
            f"{_describe_warning_signs(summary)}."
        )
    advice = "send more samples to the lab"
    if summary.held_out > summary.units:
        advice += (
            " (non-detects far above their predictions do not count, and replicates or a group "
            "count once for each time in --order)"
        )
    return (
        f"There are too few results to tell: with {result_count} of the {MIN_RESULT_COUNT} "
        f"needed, {advice}."
    )


def describe_episode_errors(episode: ChangeEpisode, summary: ValidationSummary) -> str:
    """Return a clause with the statistic that shows the cause of `episode`."""
    match episode.cause:
        case "unusable_spectra":
            counts = (f"{count} had {reason}" for reason, count in episode.unusable.items())
            return f"of {episode.results} results, {' and '.join(counts)}"
        case "bias":
            direction = "high" if episode.bias > 0 else "low"
            return f"it read {format_quantity(abs(episode.bias), summary.unit)} too {direction}"
        case "slope":
            slope = format_significant(episode.slope)
            return f"the slope of the results on the predictions was {slope}"
    return (
        f"{episode.misses} of {episode.results} results missed their 95% intervals and "
        f"its RMSEP was {format_quantity(episode.rmse, summary.unit)}{_describe_rmsecv(summary)}"
    )


def _describe_episodes(summary: ValidationSummary) -> str:
    """Return a sentence for each episode, with the ongoing ones first."""
    ongoing_sentences = []
    ended_sentences = []
    for episode in summary.episodes:
        subject, predicate, advice = _CAUSE_PHRASES[episode.cause]
        start = episode.when or f"row {episode.row}"
        errors = describe_episode_errors(episode, summary)
        if episode.last_row is None:
            ongoing_sentences.append(
                f"{subject} is {predicate}: since {start}, {errors}, so {advice}."
            )
        else:
            end = episode.last_when or f"row {episode.last_row}"
            ended_sentences.append(f"{subject} was {predicate} from {start} to {end}: {errors}.")
    sentences = ongoing_sentences + ended_sentences
    if not ongoing_sentences:
        sentences.append(_describe_recovery(summary))
    slope = summary.scores.get("slope")
    if slope and (slope.lower > 1 or slope.upper < 1):
        sentences.append(
            f"Over all results, the slope is {format_significant(slope.estimate)} "
            f"(95% interval {format_interval(slope)})."
        )
    return " ".join(sentences)


def _describe_recovery(summary: ValidationSummary) -> str:
    """Return a sentence on the results that follow the last episode."""
    if summary.contradictions or summary.suspected_change:
        return f"There has been no alarm since, but {_describe_warning_signs(summary)}."
    return "It has held since, so find out why and then --exclude those samples."


def _describe_warning_signs(summary: ValidationSummary) -> str:
    """Return a clause with the evidence against a model that raised no alarm, and the advice."""
    clauses = []
    if rmsep := summary.contradictions.get("rmsep"):
        clauses.append(
            f"its RMSEP is {format_quantity(rmsep.estimate, summary.unit)} "
            f"(95% interval {format_interval(rmsep)}){_describe_rmsecv(summary)}"
        )
    if coverage := summary.contradictions.get("coverage_95"):
        clauses.append(
            f"its 95% intervals hold only {coverage.estimate:.0%} of the results (95% interval "
            f"{coverage.lower:.0%} to {coverage.upper:.0%})"
        )
    if clauses:
        advice = "expect larger errors than it states, and run `dbp-cv update` on these results"
        return f"{', and '.join(clauses)}, so {advice}"
    return "the latest results hint at a change, so send more samples to the lab soon"


def _describe_rmsecv(summary: ValidationSummary) -> str:
    """Return a clause with the model's cross-validated RMSE, or "" if its file has none."""
    if not summary.cross_validation:
        return ""
    rmsecv = format_significant(summary.cross_validation["rmse"])
    return f", against {rmsecv} in its own cross-validation"
