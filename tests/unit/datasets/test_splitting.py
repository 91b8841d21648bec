"""Properties of the fold assignment schemes."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dbp_cv.datasets.splitting import (
    assign_forward_folds,
    assign_random_folds,
    assign_stratified_folds,
    build_training_mask,
)
from dbp_cv.utils.arrays import factorize_labels

PROPERTY_SETTINGS = settings(derandomize=True, max_examples=60, deadline=None)
GROUP_IDS = (
    st.lists(st.integers(0, 14), min_size=20, max_size=60)
    .map(factorize_labels)
    .filter(lambda group_ids: group_ids.max() > 4)
)


@PROPERTY_SETTINGS
@given(GROUP_IDS, st.integers(2, 5), st.integers(0, 99))
def test_no_scheme_splits_a_group_and_forward_trains_on_the_past(group_ids, fold_count, seed):
    rng = np.random.default_rng(seed)
    response = rng.random(len(group_ids))
    times = rng.integers(0, 25, len(group_ids)).astype(float)
    forward_folds = assign_forward_folds(group_ids, times, fold_count)
    random_folds = assign_random_folds(group_ids, fold_count, rng)
    stratified_folds = assign_stratified_folds(group_ids, response, fold_count, rng)
    for fold_numbers in (random_folds, stratified_folds, forward_folds):
        assert len(set(zip(group_ids, fold_numbers, strict=True))) == group_ids.max() + 1
    for fold_numbers in (random_folds, stratified_folds):
        assert set(fold_numbers) == set(range(1, fold_count + 1))
    for fold in range(1, forward_folds.max() + 1):
        training_mask = build_training_mask(forward_folds, fold, times)
        assert (times[training_mask] < times[forward_folds == fold].min()).all()
        assert not np.isin(group_ids[training_mask], group_ids[forward_folds == fold]).any()


@PROPERTY_SETTINGS
@given(st.integers(10, 80), st.integers(2, 10), st.integers(0, 99))
def test_folds_are_balanced_and_strata_are_spread(row_count, fold_count, seed):
    rng = np.random.default_rng(seed)
    group_ids = np.arange(row_count)
    response = rng.random(row_count)
    stratified_folds = assign_stratified_folds(group_ids, response, fold_count, rng)
    for fold_numbers in (assign_random_folds(group_ids, fold_count, rng), stratified_folds):
        assert np.ptp(np.bincount(fold_numbers)[1:]) <= 1
    assert len(set(stratified_folds[np.argsort(response)[:fold_count]])) == fold_count
