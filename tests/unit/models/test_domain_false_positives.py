"""The false positive rate of the applicability domain."""

import numpy as np
from support import load_test_dataset, simulate_eem_frame

from dbp_cv.models.applicability_domain import ApplicabilityDomain


def test_few_in_domain_samples_are_flagged():
    flagged = []
    for seed in range(12):
        samples = load_test_dataset(simulate_eem_frame(136, seed, 15, 30))[0].samples
        domain, _ = ApplicabilityDomain.fit(samples.inputs.spectra[:36], samples.group_ids[:36])
        flagged.append(
            (domain.measure_spectra(samples.inputs.spectra[36:])[0] > 1).any(axis=1).mean()
        )
    assert 0 < np.mean(flagged) <= 0.1
