"""`validate` on real NIR spectra."""

import polars as pl
from support.drift import apply_gain

import dbp_cv as api


def test_corn_holds_and_is_biased_at_a_gain_of_three_percent(reference):
    corn = pl.read_csv(reference / "regression/nir_corn_m5.csv")
    saved = api.fit(corn.head(60), response="protein", features="auto")
    statuses = [
        api.validate(saved, apply_gain(corn.tail(20), gain=gain)).summary["status"]
        for gain in (1, 1.03)
    ]
    assert statuses == ["holds", "biased"]
