"""The search for an ensemble's members, and their weights."""

from dataclasses import replace

import numpy as np
import polars as pl
from support import load_test_dataset, simulate_eem_frame
from support.model_contracts import TRAINING

from dbp_cv.models import gp_search
from dbp_cv.models.model_averaging import WeightedTrials
from dbp_cv.models.prediction_bounds import PredictionBounds
from dbp_cv.models.search_context import SearchContext, SearchTrial


def build_context(frame, **options):
    samples = load_test_dataset(frame, features="auto", **options)[0].samples
    bounds = PredictionBounds.fit(samples.response, positive=True)
    links = ["identity", "log"]
    return SearchContext.from_samples(samples, samples.inputs.variables, bounds, links)


def test_shortlisted_trials_equal_those_of_the_full_search(monkeypatch):
    frame = simulate_eem_frame(60).with_columns(
        thm_ppb=50 + 40 * pl.col("270_450.67") - 30 * pl.col("240_450.67")
    )
    context = build_context(frame)
    pipelines = ["none", "snv", "sg1:7"]
    all_trials = {
        (trial.spec.kernel_key, trial.spec.link): trial
        for trial in gp_search.search_processes(context, pipelines, 10)
    }
    monkeypatch.setattr(gp_search, "MAX_SEARCH_ROW_COUNT", 30)
    shortlisted = gp_search.search_processes(context, pipelines, 10)

    assert len(shortlisted) < len(all_trials) / 3
    assert {trial.spec.kernel for trial in shortlisted} == set(gp_search.SEARCH_KERNELS)
    assert any(trial.spec.weighting.startswith("reweighted") for trial in shortlisted)
    for trial in shortlisted:
        expected = all_trials[trial.spec.kernel_key, trial.spec.link].out_of_fold_predictions
        np.testing.assert_array_equal(trial.out_of_fold_predictions, expected)


def test_subsample_spans_the_response_and_keeps_its_groups(monkeypatch):
    monkeypatch.setattr(gp_search, "MAX_SEARCH_ROW_COUNT", 20)
    context = build_context(
        simulate_eem_frame(60).with_columns(site=np.arange(60) % 3), group="site"
    )
    subsample = gp_search.subsample_rows(context)
    assert (len(subsample.response), np.ptp(subsample.response)) == (20, np.ptp(context.response))
    _, row_indices = subsample.source
    group_ids = subsample.training.group_ids
    pairs = set(zip(group_ids, context.training.group_ids[row_indices], strict=True))
    assert len(pairs) == len(set(group_ids)) == 3
    assert gp_search.subsample_rows(subsample) is None


def test_supervised_out_of_fold_prediction_is_independent_of_the_rows_response():
    """An unsupervised trial is exempt, since its penalty is tuned on every row."""

    def predict_out_of_fold(response):
        bounds = PredictionBounds(np.inf, 0, np.inf)
        training = replace(TRAINING, response=response)
        context = SearchContext.from_samples(training, {}, bounds, ["log"])
        trials = context.run_selective_trials("none", 10)
        return np.array(
            [trial.out_of_fold_predictions for trial in trials if np.isnan(trial.log_evidence)]
        )

    original = predict_out_of_fold(TRAINING.response)
    perturbed = predict_out_of_fold(TRAINING.response.select_rows(np.r_[1, 1:30]))
    np.testing.assert_allclose(original[:, 0], perturbed[:, 0], rtol=1e-7)
    assert (original[:, 1] != perturbed[:, 1]).all()


def test_omitting_a_rows_error_does_not_give_a_divergent_trial_weight_in_that_row():
    samples = load_test_dataset(simulate_eem_frame())[0].samples
    y = samples.response.values
    accurate = SearchTrial(None, y + np.resize([1, -1], 30), np.ones(30), 0)
    divergent = SearchTrial(None, y + np.r_[1e9, np.resize([3, -3], 29)], np.ones(30), -1)
    weighted = WeightedTrials.from_trials([accurate, divergent], samples)
    assert weighted.out_of_fold_predictions[0] < 1e9 / 1000
