"""The search for an ensemble's members: which Gaussian processes to try, and on which rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from dbp_cv.features.preprocessing import is_linear_pipeline
from dbp_cv.models.gp_member import KernelKey
from dbp_cv.models.model_averaging import WeightedTrials
from dbp_cv.models.residual_model import ROBUST_DF, ResidualModel
from dbp_cv.models.search_context import SearchContext, SearchTrial
from dbp_cv.utils.arrays import FloatArray

SEARCH_KERNELS = ("linear", "matern", "broad", "exponential")
NONLINEAR_KERNELS = SEARCH_KERNELS[1:]
PILOT_KERNELS = SEARCH_KERNELS[:2]  # Of the small ensemble that weights and imputes the rows.
SELECTIVE_PIPELINE_COUNT = 3  # Preprocessings after which intervals and weightings are also tried.

# A trial's time is cubic in the rows, so with more than this only a shortlist is tried on them all.
MAX_SEARCH_ROW_COUNT = 300
SHORTLIST_SIZE = 12  # Kernel matrices of any kind.
UNSUPERVISED_SHORTLIST_SIZE = 40  # These need no inner folds, so more are affordable.
CATEGORY_SHORTLIST_SIZE = 3  # For each nonlinear kernel, the linear calibration, and the pilot.
MIN_RELATIVE_WEIGHT = 1e-3  # Of the greatest weight, for a trial to enter the first two shortlists.

OUTLIER_THRESHOLD = 3  # The standardized residual beyond which a row's weight falls in proportion.
MIN_ROW_WEIGHT = 0.02  # Of an outlier, as a fraction of its weight otherwise.
INITIAL_NON_DETECT_WEIGHT = 0.1  # Low, since the first imputation is a guess from the limit alone.
IMPUTATION_STEP_COUNT = 5  # Newton steps of the censored regression.


def reweight_and_impute(context: SearchContext, pipelines: Sequence[str]) -> SearchContext:
    """Return `context` with the row weights and imputed non-detects that a pilot ensemble gives.

    The pilot's out-of-fold errors are modelled as a Student t, and outliers get less weight.
    """
    training = context.training
    response = training.response
    censored = response.censored
    zero_distances = np.zeros((len(training), 2))
    pilot_names = (pipelines[0], "snv", _find_first_derivative(pipelines))
    pilot_pipelines = [pipeline for pipeline in pipelines if pipeline in pilot_names]

    context = replace(context, row_weights=np.where(censored, INITIAL_NON_DETECT_WEIGHT, 1))
    for _ in range(IMPUTATION_STEP_COUNT if censored.any() else 1):
        pilot = _fit_pilot_ensemble(context, pilot_pipelines)
        predicted = pilot.out_of_fold_predictions
        residual_model = ResidualModel.from_samples(
            training, predicted, zero_distances, np.array([ROBUST_DF], float)
        )
        scales = residual_model.build_distribution(predicted, zero_distances).scale
        estimates, weights = _compute_tobit_step(response.values, predicted, scales)
        imputed = response.impute_non_detects(estimates, positive=context.bounds.floor > 0)
        context = replace(context, response=imputed, row_weights=np.where(censored, weights, 1))

    z = np.abs(context.response - predicted) / scales / np.sqrt(pilot.relative_variances)
    robust_weights = np.clip(OUTLIER_THRESHOLD / (z + 1e-9), MIN_ROW_WEIGHT, 1)
    return replace(context, row_weights=context.row_weights * robust_weights)


def _fit_pilot_ensemble(context: SearchContext, pipelines: Sequence[str]) -> WeightedTrials:
    """Weight full-spectrum trials with `PILOT_KERNELS`, shortlisted if there are many rows."""
    if subsample := subsample_rows(context):
        trials = _run_full_spectrum_trials(subsample, pipelines, PILOT_KERNELS)
        ranked = WeightedTrials.from_trials(trials, subsample.training).ranked_trials
        context = replace(context, shortlist=_select_top_keys(ranked, CATEGORY_SHORTLIST_SIZE))
    trials = _run_full_spectrum_trials(context, pipelines, PILOT_KERNELS)
    return WeightedTrials.from_trials(trials, context.training)


def _compute_tobit_step(
    limits: FloatArray, mean: FloatArray, sd: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the working response and row weight of a non-detect, in a Newton step of Tobit.

    A non-detect that is predicted far below its limit is uninformative, and gets the least weight.
    """
    z = np.clip((limits - mean) / sd, -20, 20)
    inverse_mills_ratio = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
    information = inverse_mills_ratio * (inverse_mills_ratio + z)
    return mean - sd / (inverse_mills_ratio + z), np.sqrt(np.maximum(information, 0.1))


def search_processes(
    context: SearchContext, pipelines: Sequence[str], top: int
) -> list[SearchTrial]:
    """Return every trial or, with many rows, those that did best on a subsample of the rows."""
    subsample = subsample_rows(context)
    if subsample is None:
        return _run_all_trials(context, pipelines, top)
    shortlist = _build_shortlist(subsample, pipelines, top)
    context = replace(context, shortlist=shortlist)
    shortlisted_pipelines = sorted({pipeline for pipeline, _, _ in shortlist})
    selective_trials = _run_selective_trials(context, shortlisted_pipelines, top)
    return _run_full_spectrum_trials(context, pipelines, SEARCH_KERNELS) + selective_trials


def subsample_rows(context: SearchContext) -> SearchContext | None:
    """Return the rows at evenly spaced ranks of the response, or None if there are few enough.

    Each row keeps its group. Each covariate column adds one row.
    """
    row_count = len(context.response)
    subsample_size = MAX_SEARCH_ROW_COUNT + context.unpenalized.shape[1] - 1
    if row_count <= subsample_size:
        return None
    ranks = np.linspace(0, row_count - 1, subsample_size).round().astype(int)
    return context.select_rows(np.sort(np.argsort(context.response, kind="stable")[ranks]))


def _build_shortlist(
    subsample: SearchContext, pipelines: Sequence[str], top: int
) -> frozenset[KernelKey]:
    """Return the keys of the trials that do best on `subsample`.

    Nonlinear kernels gain most from more rows, so each has a quota of its own.
    """
    trials = _run_all_trials(subsample, pipelines, top)
    weighted = WeightedTrials.from_trials(trials, subsample.training)
    ranked = weighted.ranked_trials
    leading = ranked[: (weighted.weights > MIN_RELATIVE_WEIGHT * weighted.weights.max()).sum()]
    shortlist = _select_top_keys(leading, SHORTLIST_SIZE)
    shortlist |= _select_top_keys(_filter_unsupervised(leading), UNSUPERVISED_SHORTLIST_SIZE)

    linear = select_or_run_linear_trials(subsample, pipelines[0], ranked)
    categories = [linear, _filter_unsupervised(linear)]
    for kernel in NONLINEAR_KERNELS:
        categories.append([trial for trial in ranked if trial.spec.kernel == kernel])
    for category in categories:
        shortlist |= _select_top_keys(category, CATEGORY_SHORTLIST_SIZE)
    return shortlist


def _filter_unsupervised(trials: Sequence[SearchTrial]) -> list[SearchTrial]:
    return [trial for trial in trials if trial.is_unsupervised]


def _select_top_keys(ranked: Sequence[SearchTrial], max_count: int) -> frozenset[KernelKey]:
    """Return the first `max_count` distinct kernel keys of `ranked`."""
    distinct_keys = list(dict.fromkeys(trial.spec.kernel_key for trial in ranked))
    return frozenset(distinct_keys[:max_count])


def _run_all_trials(
    context: SearchContext, pipelines: Sequence[str], top: int
) -> list[SearchTrial]:
    """Run the full-spectrum trials of every pipeline, and the selective trials of three.

    Those are the first pipeline, the first derivative, and the best of the rest.
    """
    trials = _run_full_spectrum_trials(context, pipelines, SEARCH_KERNELS)
    ranked = WeightedTrials.from_trials(trials, context.training).ranked_trials
    by_priority = [pipelines[0], _find_first_derivative(pipelines)]
    by_priority += [trial.spec.preprocessing for trial in ranked]
    selected = list(dict.fromkeys(by_priority))[:SELECTIVE_PIPELINE_COUNT]
    return trials + _run_selective_trials(context, selected, top)


def _find_first_derivative(pipelines: Sequence[str]) -> str:
    """Return the first of `pipelines` that begins with a first derivative, or else the first."""
    return next((pipeline for pipeline in pipelines if pipeline.startswith("sg1")), pipelines[0])


def _run_full_spectrum_trials(
    context: SearchContext, pipelines: Iterable[str], kernels: Sequence[str]
) -> list[SearchTrial]:
    return [
        trial
        for pipeline in pipelines
        for trial in context.run_full_spectrum_trials(pipeline, kernels)
    ]


def _run_selective_trials(
    context: SearchContext, pipelines: Iterable[str], top: int
) -> list[SearchTrial]:
    return [
        trial for pipeline in pipelines for trial in context.run_selective_trials(pipeline, top)
    ]


def select_or_run_linear_trials(
    context: SearchContext, pipeline: str, trials: Sequence[SearchTrial] = ()
) -> list[SearchTrial]:
    """Return the `trials` that are linear in the spectrum, or in its preprocessing by `pipeline`.

    If there are none, run the linear full-spectrum trials of `pipeline`.
    """
    linear_trials = [
        trial
        for trial in trials
        if (trial.spec.kernel, trial.spec.link) == ("linear", "identity")
        and (trial.spec.preprocessing == pipeline or is_linear_pipeline(trial.spec.preprocessing))
    ]
    if linear_trials:
        return linear_trials
    return _run_full_spectrum_trials(replace(context, links=("identity",)), [pipeline], ["linear"])
