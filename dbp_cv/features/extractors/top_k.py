"""Univariate selection of the columns that correlate most strongly with the response."""

import numpy as np

from dbp_cv.features.design_matrix import FeatureExtractor, FeaturePool
from dbp_cv.features.scaling import Scaler, compute_subset_correlations
from dbp_cv.utils.arrays import BoolArray, FloatArray, IntArray


class TopKExtractor(FeatureExtractor):
    """The `pool.top_count` columns of largest absolute correlation, autoscaled."""

    name = "top"
    option = "top"
    kernel = None
    is_supervised = True

    def fit_scalers(self, pool: FeaturePool, subset_masks: BoolArray) -> list[Scaler]:
        correlations_by_subset = compute_subset_correlations(
            pool.columns, pool.response.imputed_values, subset_masks
        )
        return [
            Scaler.fit(pool.columns, select_top_correlated(correlations, pool.top_count))
            for correlations in correlations_by_subset
        ]


def select_top_correlated(correlations: FloatArray, max_count: int) -> IntArray:
    """Return the indices of up to `max_count` `correlations`, by descending absolute value.

    Ties to 12 decimals are broken by index. NaN is never selected.
    """
    magnitudes = np.nan_to_num(np.abs(correlations).round(12), nan=-1)
    cutoff = np.partition(magnitudes, -max_count)[-max_count] if max_count < len(magnitudes) else 0
    indices = np.flatnonzero(magnitudes >= max(cutoff, 0))
    return indices[np.argsort(-magnitudes[indices], kind="stable")][:max_count]
