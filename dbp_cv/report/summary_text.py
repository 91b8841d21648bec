"""Terminal output of `run`, `fit`, `compare` and `inspect`. The HTML pages reuse some sentences."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from dbp_cv.config.inference_options import ConvergenceCriteria
from dbp_cv.config.optical_index_labels import OPTICAL_INDEX_LABELS
from dbp_cv.evaluation.score_records import CovariateAblation, Performance, RunComparison
from dbp_cv.models.member_summaries import MemberSummary
from dbp_cv.report.data_notes import describe_replicates, list_inspection_notes, list_training_notes
from dbp_cv.report.display_labels import (
    SCORE_TITLES,
    UNITLESS_SCORES,
    format_interval,
    format_quantity,
)
from dbp_cv.report.parafac_text import describe_fold_decompositions
from dbp_cv.report.verdict_text import (
    describe_competing_predictors,
    describe_permutation_test,
    describe_run_comparison,
    describe_verdicts,
    get_mean_abs_error,
)
from dbp_cv.storage.summary_records import (
    FitSummary,
    InspectionSummary,
    RunSummary,
    TrainingSummary,
    ValidationSummary,
)
from dbp_cv.utils.formatting import format_count, format_list
from dbp_cv.utils.value_formatting import format_significant

MAX_LISTED_EFFECTS = 3  # The HTML report plots more.

_HEADLINE_SCORES = ("mean_abs_error", "rmse", "r2", "rpd")
_OVERVIEW_HEADER = (
    "Response",
    "Scored",
    "Mean |error|",
    "R²",
    "RPD",
    "Verdict",
    "Against one peak",
    "Against PLS",
)
_SECTION_SEPARATOR = f"\n\n{'-' * 72}\n"


def format_run_summary(summary: RunSummary) -> str:
    """Return the terminal output of `dbp-cv run` for one response."""
    draw_error = summary.per_draw["median_abs_error"]
    repeat_suffix = f" x {summary.repeats} repeats" if summary.repeats > 1 else ""
    permutation_test = summary.permutation_test
    lines = [
        f"{_describe_data_shape(summary)}, {summary.folds} folds{repeat_suffix}",
        "",
        *_format_headline_scores(summary),
        "",
        f"Per-draw median absolute error: {format_quantity(draw_error.estimate, summary.unit)} "
        f"(95% of draws: {format_interval(draw_error)})",
        "",
        *_format_error_table(summary),
        "",
        describe_coverage(summary),
        _describe_largest_error(summary),
        *describe_flagged_predictions(summary),
        describe_exceedance(summary),
        describe_permutation_test(permutation_test) if permutation_test else None,
        describe_fold_decompositions(summary),
        _describe_ablations(summary),
        _describe_leading_effects(summary),
        _describe_learning_curve(summary),
        _describe_model_choices(summary),
        *list_training_notes(summary),
        # The command logs a warning for split replicates instead.
        None if summary.replicates_split else describe_replicates(summary),
        "",
        f"Verdict: {summary.verdict}. " + "\n".join(describe_verdicts(summary)),
        *describe_competing_predictors(summary),
    ]
    return join_lines(lines)


def format_run_overview(runs: Sequence[RunSummary]) -> str:
    """Return the terminal output of a multi-response run: each summary, and then a table."""
    rows = [_OVERVIEW_HEADER, *map(_build_overview_row, runs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    return _SECTION_SEPARATOR.join([*map(format_run_summary, runs), table])


def format_fit_summary(summary: FitSummary) -> str:
    """Return the terminal output of `dbp-cv fit` for one response."""
    lines = [_describe_data_shape(summary), _describe_model_choices(summary)]
    if summary.cross_validation:
        rmse = format_quantity(summary.cross_validation["rmse"], summary.unit)
        lines.append(f"RMSE on left-out rows: {rmse}. To quote an error, use `dbp-cv run`.")
    return join_lines([*lines, *list_training_notes(summary), describe_replicates(summary)])


def format_run_comparisons(comparisons: Sequence[RunComparison]) -> str:
    """Return the terminal output of `dbp-cv compare`."""
    return "\n".join(map(describe_run_comparison, comparisons))


def format_inspection_summary(summary: InspectionSummary) -> str:
    """Return the terminal output of `dbp-cv inspect`."""
    variance_fractions = format_list(f"{fraction:.1%}" for fraction in summary.explained)
    lines = [
        f"{format_count(summary.samples, 'sample')}, "
        f"{format_count(summary.wavelengths, 'wavelength')}",
        f"The leading components hold {variance_fractions} of the variance.",
        *list_inspection_notes(summary),
    ]
    return "\n".join(lines)


def describe_convergence_failure(
    name: str, member: MemberSummary, criteria: ConvergenceCriteria
) -> str:
    """Return the error message for the fit called `name`."""
    return (
        f"{name} failed the convergence gate after {member.attempts} attempt(s): "
        f"R-hat {member.max_rhat:.3f}, "
        f"bulk ESS {format_significant(member.min_ess_bulk)}, "
        f"tail ESS {format_significant(member.min_ess_tail)}, "
        f"{member.divergences} divergences, "
        f"{member.treedepth_hits} transitions at the maximum tree depth. The gate asks for "
        f"{criteria}, and none of either. Try more --draws, a larger --max-treedepth or a simpler "
        "model; --allow-unconverged keeps the results and marks them."
    )


def describe_coverage(performance: Performance) -> str:
    """Return the observed coverage of the 95% predictive intervals as a sentence."""
    coverage = performance.scores["coverage_95"].estimate
    return f"95% predictive intervals hold {coverage:.0%} of the samples."


def describe_flagged_predictions(performance: Performance) -> list[str]:
    """Return a line of row numbers for each prediction flag that some row has."""
    return [
        f"{label}: row {format_list(rows)}."
        for label, rows in _get_rows_by_flag(performance).items()
        if rows
    ]


def describe_exceedance(summary: RunSummary | ValidationSummary) -> str | None:
    """Return the confusion counts and Brier score for `--limit`, or None if it was not set."""
    counts = summary.exceedance
    if counts is None:
        return None
    undecided_note = (
        f", {counts.undecided:.4g} undecided (too far over range)" if counts.undecided else ""
    )
    return (
        f"Above {format_quantity(counts.limit, summary.unit)}: {counts.hits:.4g} hits, "
        f"{counts.misses:.4g} misses, {counts.false_alarms:.4g} false alarms{undecided_note}; "
        f"Brier score {format_significant(summary.scores['brier'].estimate)}."
    )


def format_error_reduction(ablation: CovariateAblation) -> str:
    """Return the error that a covariate removes, as a percentage of the error without it."""
    if not ablation.mean_abs_error:
        return "n/a"
    return f"{-ablation.difference / ablation.mean_abs_error:z.0%}"


def join_lines(lines: Iterable[str | None]) -> str:
    """Join `lines` with newlines, omitting None but keeping empty lines."""
    return "\n".join(line for line in lines if line is not None)


def _describe_data_shape(summary: TrainingSummary) -> str:
    return f"{summary.response}: {summary.samples} samples, {summary.wavelengths:,} wavelengths"


def _format_headline_scores(summary: RunSummary) -> Iterator[str]:
    yield "Cross-validated error, to quote (95% bootstrap intervals):"
    for name in _HEADLINE_SCORES:
        score = summary.scores[name]
        unit_suffix = f" {summary.unit}" if summary.unit and name not in UNITLESS_SCORES else ""
        estimate = format_significant(score.estimate) + unit_suffix
        yield f"  {SCORE_TITLES[name]:<21}{estimate} ({format_interval(score)})"


def _format_error_table(summary: RunSummary) -> Iterator[str]:
    yield f"{'Point predictions':<20}{'mean |error|':>14}{'median |error|':>16}{'RMSE':>11}"
    for predictor, scores in {"model": summary.scores, **summary.baselines}.items():
        mean_error = format_significant(scores["mean_abs_error"].estimate)
        median_error = format_significant(scores["median_abs_error"].estimate)
        rmse = format_significant(scores["rmse"].estimate)
        yield f"  {predictor:<18}{mean_error:>14}{median_error:>16}{rmse:>11}"


def _get_rows_by_flag(performance: Performance) -> dict[str, list[int]]:
    return {
        "Out of domain": performance.out_of_domain_rows,
        "Over range": performance.over_range_rows,
    }


def _describe_largest_error(summary: RunSummary) -> str:
    sample = summary.worst[0]
    id_suffix = f" ({sample.id})" if sample.id else ""
    observed = ("<" if sample.censored else "") + format_significant(sample.observed)
    flags = [
        label.lower() for label, rows in _get_rows_by_flag(summary).items() if sample.row in rows
    ]
    predicted = ", ".join([format_significant(sample.predicted), *flags])
    return (
        f"Worst prediction: row {sample.row}{id_suffix}, observed {observed}, "
        f"predicted {predicted}."
    )


def _describe_ablations(summary: RunSummary) -> str | None:
    if not summary.withheld:
        return None
    reductions = format_list(
        f"{ablation.column} {format_error_reduction(ablation)}" for ablation in summary.withheld
    )
    return f"Error removed by knowing each covariate: {reductions}."


def _describe_leading_effects(summary: RunSummary) -> str | None:
    """Return the largest effects of optical indices or PARAFAC components, if there are any."""
    spectral_effects = [effect for effect in summary.effects if effect.kind != "covariate"]
    if not spectral_effects:
        return None
    fit_count = summary.folds * summary.repeats
    entries = []
    for effect in spectral_effects[:MAX_LISTED_EFFECTS]:
        label = OPTICAL_INDEX_LABELS.get(effect.name, effect.name)
        fit_note = f" in {effect.fits} of {fit_count} fits" if effect.fits < fit_count else ""
        entries.append(f"{label}: {format_significant(effect.mean)}{fit_note}")
    return f"Leading effects per SD: {'; '.join(entries)}."


def _describe_learning_curve(summary: RunSummary) -> str | None:
    if not summary.learning_curve:
        return None
    points = format_list(
        f"{format_significant(point.mean_abs_errors['model'].estimate)} "
        f"with {point.training_samples:.0f}"
        for point in summary.learning_curve
    )
    return f"Learning curve: mean absolute error {points} training samples."


def _describe_model_choices(summary: TrainingSummary) -> str | None:
    """Return the selected preprocessing and link, and for an ensemble also the kernel."""
    if not summary.chosen:
        return None
    titles = {"preprocess": "Preprocessing", "link": "link"}
    if summary.options.features == "auto":
        titles["kernel"] = "kernel"
    choices = (
        f"{title}: {_format_choice_fractions(summary.chosen[attribute])}"
        for attribute, title in titles.items()
    )
    return f"{'; '.join(choices)}."


def _format_choice_fractions(fractions: Mapping[str, float]) -> str:
    """List the choices, with their fractions of the folds or ensemble weight if they differ."""
    if len(fractions) == 1:
        return format_list(fractions)
    entries = (f"{choice} ({fraction:.0%})" for choice, fraction in fractions.items())
    return format_list(entries, max_items=3)


def _build_overview_row(run: RunSummary) -> tuple[str, ...]:
    convergence_suffix = "" if run.converged else " (UNCONVERGED)"
    return (
        run.response,
        str(run.held_out),
        format_quantity(get_mean_abs_error(run), run.unit),
        format_significant(run.scores["r2"].estimate),
        format_significant(run.scores["rpd"].estimate),
        *(comparison.verdict + convergence_suffix for comparison in run.comparisons.values()),
    )
