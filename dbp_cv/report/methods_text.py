"""Output for a publication: scores.csv, and a methods paragraph generated from the options."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isinf
from pathlib import Path

from dbp_cv.config.data_options import parse_range_bounds
from dbp_cv.config.optics_options import MAX_AUTO_COMPONENT_COUNT
from dbp_cv.io.csv_writer import write_csv
from dbp_cv.report.parafac_text import format_core_consistency
from dbp_cv.report.references import REFERENCES, cite_indices
from dbp_cv.spectra.eem import RAMAN_WIDTH_FRACTION
from dbp_cv.storage.recorded_options import RecordedTableOptions
from dbp_cv.storage.summary_records import ParafacSummary, RunSummary
from dbp_cv.utils.formatting import format_count
from dbp_cv.utils.version import __version__

_SCORE_COLUMNS = ("response", "predictor", "score", "estimate", "lower", "upper")
_PRIOR_PHRASES = {
    "regularized-horseshoe": "a regularized horseshoe prior (Piironen and Vehtari 2017)",
    "horseshoe": "a horseshoe prior (Carvalho et al. 2010)",
    "exponential": "a normal prior with exponential local scales",
    "normal": "a normal prior",
}
_BASELINE_PHRASES = {
    "no_spectra": "the best of several predictors that use no spectra",
    "simple": "a regression on the best single peak, index or wavelength",
    "pls": "partial least squares (Wold et al. 2001)",
}


@dataclass(frozen=True)
class MethodsSection:
    """A methods paragraph with its references. `str` gives the content of methods.txt."""

    paragraph: str

    @property
    def references(self) -> list[str]:
        """The entries of `REFERENCES` that the paragraph cites."""
        return [entry for citation, entry in REFERENCES.items() if citation in self.paragraph]

    def __str__(self) -> str:
        return "\n".join([self.paragraph, "", "References", *self.references, ""])


def write_scores_and_methods(runs: Sequence[RunSummary], output_directory: Path) -> None:
    """Write scores.csv and methods.txt for `runs`, which has one summary per response."""
    rows = [
        (run.response, predictor, score_name, score.estimate, score.lower, score.upper)
        for run in runs
        for predictor, scores in {"model": run.scores, **run.baselines}.items()
        for score_name, score in scores.items()
    ]
    columns = dict(zip(_SCORE_COLUMNS, zip(*rows, strict=True), strict=True))
    write_csv(output_directory / "scores.csv", columns)
    if methods := build_run_methods(runs):
        (output_directory / "methods.txt").write_bytes(str(methods).encode(errors="replace"))


def build_run_methods(runs: Sequence[RunSummary]) -> MethodsSection | None:
    """Return the methods of one run, or of several responses' runs that share their options.

    Return None for a run without the `simple` baseline: the release that wrote it used other
    methods than those described here.
    """
    if "simple" not in runs[0].baselines:
        return None
    sentences = [
        *_describe_data(runs),
        *_describe_cross_validation(runs),
        *_describe_model(runs),
        *_describe_scoring(runs),
    ]
    return MethodsSection(" ".join(sentences))


def build_parafac_methods(summary: ParafacSummary) -> MethodsSection:
    """Return the methods of `dbp-cv parafac`."""
    options = summary.options
    model = _describe_parafac_model(options.components, options.scatter_width)
    sentences = [
        f"We decomposed {summary.samples} EEMs with dbp-cv {__version__}, by {model}.",
        *_describe_wavelength_ranges(options),
        f"The best of {format_count(options.starts, 'random start')} had "
        f"{format_count(summary.components, 'component')}, and explained {summary.explained:.2%} "
        "of the sum of squares. Its core consistency was "
        f"{format_core_consistency(summary.core_consistency)} (Bro and Kiers 2003), as the N-way "
        "toolbox's corcond computes it.",
    ]
    if summary.congruence:
        outcome = "passed" if summary.validated else "failed"
        sentences.append(
            f"It {outcome} split-half analysis: in three pairs of halves, the least Tucker "
            f"congruence of the loadings was {min(summary.congruence):.3f} (Murphy et al. 2013)."
        )
    if summary.rows_left_out:
        sentences.append(f"Samples left out: {len(summary.rows_left_out)}.")
    return MethodsSection(" ".join(sentences))


def _describe_data(runs: Sequence[RunSummary]) -> Iterator[str]:
    first_run = runs[0]
    options = first_run.options
    responses = _join_with_and(f"{run.response} (n = {run.samples})" for run in runs)
    yield (
        f"We predicted {responses} from spectra of {first_run.wavelengths:,} wavelengths with "
        f"dbp-cv {first_run.versions['dbp-cv']}."
    )
    yield from _describe_wavelength_ranges(options)
    if options.covariate:
        covariates = _join_with_and(options.covariate)
        yield f"Every model also had {covariates}, outside the spectrum's shrinkage."
    if options.candidate:
        competes_with_spectrum = options.features not in ("components", "auto")
        qualifier = ", on the same terms as the spectrum" if competes_with_spectrum else ""
        yield f"It was also given {_join_with_and(options.candidate)}{qualifier}."
    excluded_rows = {
        entry.row for run in runs for entry in run.rows_left_out if entry.reason == "excluded"
    }
    if excluded_rows:
        yield f"We excluded {format_count(len(excluded_rows), 'sample')} beforehand."
    if any(run.winsorized for run in runs):
        yield (
            "Training results outside the 99% interval of their out-of-fold prediction were "
            "winsorized to it for the fit."
        )
    for run in runs:
        yield from _describe_special_rows(run, options.keep_suspects)


def _describe_special_rows(run: RunSummary, keeps_outliers: bool) -> Iterator[str]:
    """Yield sentences on the rows that were censored, or omitted from training or scoring."""
    response = run.response
    unscored_count = len(run.rows_not_scored)
    if run.non_detects:
        yield f"Non-detects of {response} (n = {run.non_detects}) were treated as censored."
    if run.suspects and not keeps_outliers:
        yield (
            f"Suspected gross errors in {response} (n = {len(run.suspects)}) were left out "
            "of the training sets that flagged them, but stayed in the scores."
        )
    if train_only_count := run.samples - run.held_out - unscored_count:
        yield f"The earliest samples (n = {train_only_count} for {response}) only served to train."
    if unscored_count:
        yield (
            f"Samples that lacked part of the spectrum (n = {unscored_count} for {response}) "
            "could not be scored."
        )


def _describe_wavelength_ranges(options: RecordedTableOptions) -> Iterator[str]:
    ranges_by_phrase = {
        "Excitation was limited to": options.excitation_range,
        "Wavelengths were limited to": options.range,
        "Wavelengths were left out over": options.skip_range,
    }
    for phrase, ranges in ranges_by_phrase.items():
        if ranges:
            yield f"{phrase} {_join_with_and(map(_describe_range, ranges))}."


def _describe_range(range_option: str) -> str:
    """Return an option value such as "300:450" or "300:" as prose."""
    lower, upper = parse_range_bounds(range_option)
    if isinf(lower):
        return f"{upper:g} and below"
    if isinf(upper):
        return f"{lower:g} and above"
    return f"{lower:g}-{upper:g}"


def _describe_cross_validation(runs: Sequence[RunSummary]) -> Iterator[str]:
    first_run = runs[0]
    options = first_run.options
    design = _describe_fold_scheme(runs)
    if first_run.shared_with:
        design += f", shared by {_join_with_and([first_run.response, *first_run.shared_with])}"
    if first_run.repeats > 1:
        design += f", repeated {first_run.repeats} times"
    yield f"Error was estimated by cross-validation in {design} (seed {options.seed})."
    if options.group is not None:
        yield f"Samples with the same {options.group} were kept in one fold."
    if any(run.likely_replicates for run in runs):
        is_split = any(run.replicates_split for run in runs)
        yield f"Likely replicates were {'split between folds' if is_split else 'kept in one fold'}."
    yield "Every step of fitting, scaling and selection used only the training samples of its fold."


def _describe_fold_scheme(runs: Sequence[RunSummary]) -> str:
    first_run = runs[0]
    scheme = first_run.options.scheme
    fold_counts = _join_with_and(dict.fromkeys(run.folds for run in runs))
    if first_run.folds_given and scheme != "forward":
        return f"{fold_counts} folds fixed beforehand"
    stratifier = "the responses' mean rank" if first_run.shared_with else "the response"
    phrases = {
        "random": "random folds",
        "stratified": f"folds stratified by {stratifier}",
        "loo": "folds, each of one sample or group",
        "forward": "consecutive folds, each predicted from earlier samples only",
    }
    return f"{fold_counts} {phrases[scheme]}"


def _describe_model(runs: Sequence[RunSummary]) -> Iterator[str]:
    options = runs[0].options
    if options.preprocess not in ("auto", "none"):
        yield f"Spectra were preprocessed by {', then '.join(options.preprocess.split('+'))}."
    if options.features == "auto":
        preprocessing = "preprocessing, " if options.preprocess == "auto" else ""
        yield (
            "The model was an average of Gaussian processes (Rasmussen and Williams 2006) that "
            f"differed in {preprocessing}wavelength weighting and kernel, weighted by marginal "
            "likelihood and inner cross-validation."
        )
    else:
        yield from _describe_feature_selection(runs)
        yield from _describe_bayesian_regression(runs)
    if any(run.handed_over for run in runs):
        yield "Near the top of the training range, a linear calibration took over."
    if options.calibration:
        yield "Predictive intervals were calibrated on the errors of an inner cross-validation."


def _describe_feature_selection(runs: Sequence[RunSummary]) -> Iterator[str]:
    if runs[0].options.preprocess == "auto":
        pipelines = dict.fromkeys(name for run in runs for name in run.chosen["preprocess"])
        yield (
            "Inner cross-validation chose each fold's preprocessing "
            f"(it chose {_join_with_and(pipelines)})."
        )
    yield _describe_predictors(runs)
    for run in runs:
        if not run.decompositions:
            continue
        component_counts = sorted({fold.components for fold in run.decompositions})
        outcome = " or ".join(map(str, component_counts))
        if failed_count := sum(fold.validated is False for fold in run.decompositions):
            outcome += f"; in {failed_count}, no number was validated, and one was used"
        yield f"For {run.response}, the folds' number of components was {outcome}."


def _describe_predictors(runs: Sequence[RunSummary]) -> str:
    options = runs[0].options
    match options.features:
        case "top":
            return (
                f"The predictors were the {options.top} at most with the greatest absolute "
                "Pearson correlation with the response, standardised."
            )
        case "components":
            return "The predictors were the spectra's principal components."
        case "indices":
            names = {
                effect.name for run in runs for effect in run.effects if effect.kind == "index"
            }
            citations = _join_with_and(cite_indices(names))
            return f"The predictors were {len(names)} standardised optical indices: {citations}."
    model = _describe_parafac_model(options.components, options.scatter_width)
    return (
        f"The predictors were the standardised scores of {model}, onto which held-out samples "
        "were projected."
    )


def _describe_parafac_model(component_count: int | None, scatter_width: float) -> str:
    """Return a noun phrase. `component_count` is None if split-half analysis selected it."""
    if component_count:
        rank = format_count(component_count, "component")
    else:
        rank = (
            f"the most components, up to {MAX_AUTO_COMPONENT_COUNT}, that split halves agreed on "
            "(Murphy et al. 2013)"
        )
    return (
        "a non-negative PARAFAC model (Bro 1997) of the EEMs, each scaled to unit size and masked "
        f"within {scatter_width:g} nm of Rayleigh scatter and "
        f"{RAMAN_WIDTH_FRACTION * scatter_width:.3g} nm of Raman scatter, with {rank}"
    )


def _describe_bayesian_regression(runs: Sequence[RunSummary]) -> Iterator[str]:
    options = runs[0].options
    likelihood = options.likelihood.replace("gamma", "Gamma")
    links = dict.fromkeys(name for run in runs for name in run.chosen.get("link", [options.link]))
    link_phrase = f"{' or '.join(links)} link{', chosen in each fold' if len(links) > 1 else ''}"
    yield (
        f"They entered a Bayesian {likelihood} regression ({link_phrase}) with "
        f"{_PRIOR_PHRASES[options.prior]}, sampled in Stan (Carpenter et al. 2017) with "
        f"{options.chains} chains of {options.draws:,} draws."
    )
    failed_count = sum(run.convergence.unconverged for run in runs)
    outcome = f"{format_count(failed_count, 'fit')} failed" if failed_count else "Every fit passed"
    yield (
        f"{outcome} a check that asked for {runs[0].convergence.gate} (Vehtari et al. 2021), and "
        "for no transition that diverged or reached the maximum tree depth."
    )


def _describe_scoring(runs: Sequence[RunSummary]) -> Iterator[str]:
    first_run = runs[0]
    yield "Scores of the held-out predictions have 95% bootstrap intervals over samples or groups."
    baselines = _join_with_and(_BASELINE_PHRASES[name] for name in first_run.comparisons)
    yield (
        f"Mean absolute error was compared with that of {baselines}, fitted in the same folds, "
        "by 95% intervals of the paired differences, widened for the overlap of training sets "
        "(Nadeau and Bengio 2003)."
    )
    competitors = (entry for run in runs for entry in (*run.rival_columns, run.row_order))
    if any(competitor and competitor.decides_verdict for competitor in competitors):
        yield (
            "A gain over no spectra also had to hold against the table's dates, labels and row "
            "order, by an intersection-union test."
        )
    if citations := cite_indices({name for run in runs for name in run.simple_used}):
        yield f"The single-predictor regression's choices included {_join_with_and(citations)}."
    if test := first_run.permutation_test:
        yield (
            f"The whole procedure was repeated on {test.permutations} permutations of the response."
        )


def _join_with_and(items: Iterable[object]) -> str:
    """Return one or more `items` as "a", "a and b" or "a, b, and c"."""
    *leading, last = map(str, items)
    if not leading:
        return last
    serial_comma = "," if len(leading) > 1 else ""
    return f"{', '.join(leading)}{serial_comma} and {last}"
