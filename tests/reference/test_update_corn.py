"""`update` between real NIR instruments."""

import numpy as np
import polars as pl
import pytest
from support import (
    simulate_eem_frame,
)

import dbp_cv as api

FRAME = simulate_eem_frame(200, noise=0.03).with_columns(day=np.arange(200))

TRAINING_FRAME = FRAME.head(40)


@pytest.fixture(scope="module", params=["auto", "top"])
def saved(request, stan):
    return api.fit(TRAINING_FRAME, response="thm_ppb", features=request.param, draws=250)


def test_five_results_transfer_corn_to_another_instrument(reference):
    corn = pl.read_csv(reference / "benchmark/nir_corn_three_instruments.csv")
    test_mask = np.arange(80) % 4 == 3
    saved = api.fit(
        corn.filter(instrument="m5").filter(~test_mask), response="protein", features="auto"
    )
    new = corn.filter(instrument="mp5").filter(test_mask)
    updates = (api.update(saved, batch) for batch in new.iter_slices(5))
    all_scores = [api.validate(entry, new).summary["scores"] for entry in updates]
    assert np.mean([entry["rmsep"]["estimate"] for entry in all_scores]) <= 0.15
    assert np.mean([entry["coverage_95"]["estimate"] for entry in all_scores]) >= 0.85
