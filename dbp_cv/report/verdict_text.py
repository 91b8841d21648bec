"""Sentences that compare a model's error with that of baselines, other columns or other runs."""

import math
import shlex
from collections.abc import Iterator

from dbp_cv.config.optical_index_labels import OPTICAL_INDEX_LABELS
from dbp_cv.evaluation.score_records import (
    Comparison,
    CompetingPredictor,
    PermutationTest,
    RunComparison,
)
from dbp_cv.models.baseline_registry import BASELINES
from dbp_cv.report.display_labels import capitalize_first, format_interval, format_quantity
from dbp_cv.report.model_text import BASELINE_TITLES
from dbp_cv.storage.summary_records import RunSummary
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.value_formatting import format_significant

# A larger required sample size is too uncertain to state as a number.
MAX_STATED_SAMPLE_SIZE = 2_000
# A smaller relative gain would be printed as 0%.
MIN_STATED_GAIN_FRACTION = 0.01

# Advice for an unused column that predicts as well as the model, by the column's role.
_COMPETING_COLUMN_ADVICE = {
    "order": "The spectra may only be drifting along with the response. Give --order {column} if "
    "it is a time, or --group {column} if it numbers batches.",
    "label": "The spectra may only be recognising its levels. Give --group {column} to test on "
    "new levels, or --covariate {column} to test what the spectra add.",
    "result": "If a column is known without the lab, name it with --covariate.",
}


def get_mean_abs_error(summary: RunSummary, baseline_name: str | None = None) -> float:
    """Return the mean absolute error of the named baseline, or by default of the model."""
    scores = summary.baselines[baseline_name] if baseline_name else summary.scores
    return scores["mean_abs_error"].estimate


def describe_verdicts(summary: RunSummary) -> Iterator[str]:
    """Yield the verdict against each baseline, starting with the non-spectral one."""
    for comparison in summary.comparisons.values():
        name = comparison.baseline
        baseline_error = get_mean_abs_error(summary, name)
        baseline_title = BASELINE_TITLES[name]
        if name == "simple":
            baseline_title += f" ({_describe_univariate_features(summary)})"
        verdict = _describe_comparison(
            comparison,
            subject="the model predicts" if BASELINES[name].uses_spectra else "the spectra predict",
            reference=baseline_title,
            error_text=format_significant(get_mean_abs_error(summary)),
            reference_error_text=format_quantity(baseline_error, summary.unit),
        )
        group_noun = "samples" if comparison.units == summary.held_out else "groups"
        power_note = _describe_power(comparison, baseline_error, summary.unit, group_noun)
        yield capitalize_first(verdict + power_note)


def describe_run_comparison(comparison: RunComparison) -> str:
    """Return the verdict of one run against another."""
    reference_error = comparison.against_mean_abs_error
    verdict = _describe_comparison(
        comparison,
        subject=f"{comparison.run} is",
        reference=comparison.against,
        error_text=format_significant(comparison.mean_abs_error),
        reference_error_text=format_significant(reference_error),
    )
    return verdict + _describe_power(comparison, reference_error, None, "independent samples")


def describe_competing_predictors(summary: RunSummary) -> Iterator[str]:
    """Yield advice on each baseline, unused column or row order that matches the model's error."""
    model_error = get_mean_abs_error(summary)
    if get_mean_abs_error(summary, "pls") < model_error and summary.options.features != "auto":
        yield "PLS has the lower error here; try --features auto."
    if "simple" in summary.baselines and get_mean_abs_error(summary, "simple") < model_error:
        yield "One peak or wavelength has the lower error here, and is simpler to measure."
    for role, advice in _COMPETING_COLUMN_ADVICE.items():
        competitors = [column for column in summary.rival_columns if column.role == role]
        if not competitors:
            continue
        first, *others = competitors
        other_names = format_list(repr(competitor.column) for competitor in others)
        others_note = f" So does each of {other_names}." if others else ""
        yield (
            f"The unused column {first.column!r} {_describe_competing_error(first, summary)}"
            f"{others_note} {advice.format(column=shlex.quote(first.column or ''))}"
        )
    if summary.row_order:
        yield (
            f"Row order {_describe_competing_error(summary.row_order, summary)} The spectra may "
            "only be drifting along with the response, or recognising batches. If the rows are in "
            "time order, name the time with --order; if they are in batches, name those with "
            "--group."
        )


def describe_permutation_test(test: PermutationTest) -> str:
    """Return the count of permutations that matched the model, and the p-value."""
    return (
        f"{test.as_good} of {test.permutations} runs on shuffled responses did as well: "
        f"p = {test.p_value:.3g}."
    )


def _describe_comparison(
    comparison: Comparison, subject: str, reference: str, error_text: str, reference_error_text: str
) -> str:
    """Return the sentence that all verdicts share. `subject` includes its verb."""
    prefix = "It is unclear whether " if comparison.verdict == "unclear" else ""
    direction = "worse" if comparison.verdict == "worse" else "better"
    evidence = comparison.reason or (
        f"paired difference {format_significant(comparison.difference)}, "
        f"95% interval {format_interval(comparison)}"
    )
    return (
        f"{prefix}{subject} {direction} than {reference}: "
        f"mean absolute error {error_text} against {reference_error_text} ({evidence})."
    )


def _describe_power(
    comparison: Comparison, reference_error: float, unit: str | None, group_noun: str
) -> str:
    """Return the gain that an unclear comparison excludes and the sample size that it needs.

    The text starts with a space. It is empty unless the comparison is unclear for lack of power.
    """
    if comparison.verdict != "unclear" or comparison.reason or not reference_error:
        return ""
    max_gain = -comparison.lower
    if max_gain < reference_error:
        unit_suffix = f" {unit}" if unit else ""
        gain_fraction = max(max_gain / reference_error, MIN_STATED_GAIN_FRACTION)
        gain_text = (
            f"A gain of more than {format_significant(max_gain)}{unit_suffix} "
            f"({gain_fraction:.0%}) is ruled out"
        )
    else:
        gain_text = "A gain of any size is possible"
    sample_size = comparison.units_needed or math.inf
    if sample_size <= MAX_STATED_SAMPLE_SIZE:
        rounded_size = float(f"{sample_size:.2g}")
        size_text = f"about {rounded_size:,.0f}"
    else:
        size_text = f"over {MAX_STATED_SAMPLE_SIZE:,}"
    return f" {gain_text}; a difference of this size would take {size_text} {group_noun} to settle."


def _describe_univariate_features(summary: RunSummary) -> str:
    """Return the features that the univariate baseline selected, with their fractions of folds.

    An example is "peak C in 80% of the folds, the wavelength 254 in 20%".
    """
    entries = [
        OPTICAL_INDEX_LABELS.get(name, f"the wavelength {name}") for name in summary.simple_used
    ]
    if len(entries) > 1:
        fractions = summary.simple_used.values()
        entries = [
            f"{label} in {fraction:.0%}" for label, fraction in zip(entries, fractions, strict=True)
        ]
        entries[0] += " of the folds"
    return format_list(entries, max_items=3)


def _describe_competing_error(competitor: CompetingPredictor, summary: RunSummary) -> str:
    """Return the predicate of a sentence whose subject is `competitor`."""
    is_subset = competitor.samples < summary.held_out
    subset_note = f", on {competitor.samples} samples" if is_subset else ""
    return (
        "alone predicts about as well as the model, within chance, or better (mean absolute "
        f"error {format_significant(competitor.mean_abs_error)} against the model's "
        f"{format_quantity(competitor.model_mean_abs_error, summary.unit)}{subset_note})."
    )
