"""The imputation of missing cells during PARAFAC fitting."""

import numpy as np
from support.parafac import simulate_incomplete_eems

from dbp_cv.spectra.eem import MaskedEems
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.parafac import ParafacFitter


def test_a_missing_band_in_every_sample_is_imputed_within_each_half():
    frame, _ = simulate_incomplete_eems(seed=6, rank=3, missing_fraction=0)
    values = frame.to_numpy().reshape(24, 17, 53).copy()
    for index, eem in enumerate(values):
        eem[:, 2 * index : 2 * index + 8] = np.nan
    eems = MaskedEems.from_spectra(values.reshape(24, -1), Grid.from_names(frame.columns))
    *_, result = ParafacFitter.from_eems(eems, seed=[0]).validate_split_halves(np.arange(24), 3)
    assert min(result.congruence) > 0.99
