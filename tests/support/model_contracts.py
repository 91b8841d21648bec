"""The samples and assertions with which every extractor, baseline and model is tested."""

import pickle

import numpy as np
import polars as pl

from support import load_test_dataset, replace_cells, simulate_eem_frame

_RNG = np.random.default_rng(0)
FRAME = replace_cells(
    simulate_eem_frame(36, excitations=15, emissions=22), "thm_ppb", {3: "<40"}
).with_columns(
    plant=pl.Series(_RNG.choice(["north", "south"], 36)),
    ph=_RNG.normal(7, 0.3, 36),
    day=_RNG.permutation(36),
)
COLUMN_ROLES = {"covariate": ["plant"], "candidate": ["ph"], "order": "day"}
_SAMPLES = load_test_dataset(FRAME, **COLUMN_ROLES)[0].samples
TRAINING = _SAMPLES.select_rows(slice(30))
HELD_OUT = _SAMPLES.select_rows(slice(30, None))


def assert_rows_are_independent_and_model_pickles(model):
    inputs = HELD_OUT.inputs
    expected = model.predict(inputs)
    assert np.isfinite(expected).all()
    one_by_one = [model.predict(inputs.select_rows([row]))[0] for row in range(len(inputs))]
    np.testing.assert_allclose(one_by_one, expected, rtol=1e-7)
    with_outlier = inputs.replace_spectra(inputs.spectra * np.c_[[50, 1, 1, 1, 1, 1]])
    np.testing.assert_array_equal(model.predict(with_outlier)[1:], expected[1:])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(inputs), expected)
