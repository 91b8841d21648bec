"""A training set's groups depend only on its own rows."""

import numpy as np
from support import load_test_dataset, simulate_eem_frame


def test_held_out_responses_are_no_evidence_of_a_shared_intercept():
    sample_ids = np.arange(60) // 3
    training_mask = np.arange(60) < 12
    rng = np.random.default_rng(0)
    clustered = rng.uniform(20, 200, 20)[sample_ids] + rng.normal(0, 1, 60)
    datasets = []
    for held_out_responses in (clustered, rng.uniform(20, 200, 60)):
        responses = np.where(training_mask, clustered, held_out_responses)
        dataset, _ = load_test_dataset(simulate_eem_frame(60).with_columns(thm_ppb=responses))
        datasets.append(dataset)
    assert [dataset.replicates.evidence for dataset in datasets] == [["rows"], []]
    np.testing.assert_array_equal(
        *(dataset.build_training_set(training_mask).samples.group_ids for dataset in datasets)
    )
