"""The contract of every feature extractor, and the ranking of univariate selection."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.model_contracts import TRAINING

from dbp_cv.config.optics_options import ParafacOptions
from dbp_cv.features.design_matrix import build_feature_pool
from dbp_cv.features.extractors import FEATURE_EXTRACTORS
from dbp_cv.features.extractors.top_k import select_top_correlated
from dbp_cv.features.scaling import compute_subset_correlations


@pytest.mark.parametrize("name", FEATURE_EXTRACTORS)
def test_extractor_uses_no_response_outside_its_training_mask(name):
    extractor = FEATURE_EXTRACTORS[name].fit(TRAINING, ParafacOptions(components=2), [0])
    pool = build_feature_pool(TRAINING, TRAINING.inputs.spectra, extractor, 10)
    train_masks = np.arange(30)[None] >= 10

    def extract_features(response):
        (scaler,) = extractor.fit_scalers(replace(pool, response=response), train_masks)
        return scaler.transform(pool.columns)

    def is_affected_by(response_indices):
        permuted = extract_features(pool.response.select_rows(response_indices))
        return not np.allclose(extract_features(pool.response), permuted)

    assert not is_affected_by(np.r_[20:30, 10:30])
    assert is_affected_by(np.r_[:10, 29:9:-1]) == extractor.is_supervised


def test_selection_ranks_by_absolute_correlation_and_skips_constants():
    y, noise = np.random.default_rng(0).normal(size=(2, 20))
    x = np.column_stack([noise, np.full(20, 0.1), y + noise, -3 * y, y + noise, np.zeros(20)])
    train_masks = np.array([np.ones(20, bool), np.arange(20) > 4])
    correlations = compute_subset_correlations(x, y, train_masks)
    assert correlations[1, 2] == pytest.approx(stats.pearsonr(x[5:, 2], y[5:])[0])
    assert select_top_correlated(correlations[0], 2).tolist() == [3, 2]
    assert select_top_correlated(correlations[0], 38).tolist() == [3, 2, 4, 0]
