"""Permuting the responses."""

import numpy as np
import pytest
from support import load_test_dataset, simulate_eem_frame

from dbp_cv.errors import InputError
from dbp_cv.evaluation.permutation_testing import permute_response_rows


def test_permutations_keep_levels_and_exchange_whole_groups_of_equal_size():
    groups = np.repeat(np.arange(12), [2] * 6 + [3] * 6)
    frame = simulate_eem_frame(30).with_columns(g=groups, kind=groups % 2 == 0)
    dataset, _ = load_test_dataset(frame, group="g", candidate=["kind"])
    source_rows = permute_response_rows(dataset.samples, np.random.default_rng(1))
    assert sorted(source_rows) == list(range(30)) != source_rows.tolist()
    assert (groups[source_rows] % 2 == groups % 2).all()
    group_sizes = np.bincount(groups)
    assert (group_sizes[groups[source_rows]] == group_sizes[groups]).all()
    assert len(set(zip(groups, groups[source_rows], strict=True))) == 12


def test_groups_of_distinct_sizes_cannot_be_permuted():
    frame = simulate_eem_frame(10).with_columns(g=np.repeat(np.arange(4), [1, 2, 3, 4]))
    dataset, _ = load_test_dataset(frame, group="g")
    with pytest.raises(InputError, match="no valid shuffle"):
        permute_response_rows(dataset.samples, np.random.default_rng(1))
