"""Pairwise distances and the merging of groups."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from dbp_cv.utils.arrays import (
    compute_squared_distances,
    factorize_labels,
    find_nearest_rows,
    merge_groups,
)


def test_squared_distances_match_scipy_and_are_never_negative():
    vectors = np.random.default_rng(0).normal(100, 1, (30, 5))
    squared_norms = (vectors**2).sum(axis=1)
    distances = compute_squared_distances(
        vectors @ vectors.T, squared_norms[:, None], squared_norms
    )
    np.testing.assert_allclose(distances, cdist(vectors, vectors, "sqeuclidean"), atol=1e-9)
    assert distances.min() >= 0


def test_nearest_rows_skip_the_diagonal_in_every_batch():
    vectors = np.random.default_rng(0).normal(0, 1, (700, 3))
    expected = cdist(vectors, vectors, "sqeuclidean")
    np.fill_diagonal(expected, np.inf)
    indices, distances = find_nearest_rows(vectors, vectors, skip_diagonal=True)
    assert indices.tolist() == expected.argmin(axis=1).tolist()
    np.testing.assert_allclose(distances, expected.min(axis=1), atol=1e-12)


@pytest.mark.parametrize("label_count", [1, 20, 50, 200])
def test_merged_groups_are_the_connected_components(label_count):
    first_ids, second_ids = np.random.default_rng(0).integers(label_count, size=(2, 60))
    is_linked = (first_ids[:, None] == first_ids) | (second_ids[:, None] == second_ids)
    expected = factorize_labels(connected_components(is_linked)[1])
    assert merge_groups(first_ids, second_ids).tolist() == expected.tolist()
