"""The Stan regression on optical indices."""

import numpy as np
import polars as pl
import pytest
from support import QUICK_OPTIONS, get_spectral_names, simulate_eem_frame

import dbp_cv
from dbp_cv.errors import InputError


def test_index_features_identify_the_index_that_drives_the_response(stan, tmp_path):
    frame = simulate_eem_frame(40, excitations=22, emissions=41)
    noise = np.random.default_rng(0).normal(1, 0.02, 40)
    frame = frame.with_columns(thm_ppb=dbp_cv.indices(frame)["hix"] * noise)
    options = QUICK_OPTIONS | {"features": "indices"}
    summary = dbp_cv.cross_validate(frame, tmp_path / "run", **options).summary
    assert (summary["effects"][0]["name"], summary["effects"][0]["kind"]) == ("hix", "index")
    assert list(summary["simple_used"]) == ["hix"]

    blank = frame.head(1).with_columns(pl.col(get_spectral_names(frame)) * 0)
    prediction = dbp_cv.predict(dbp_cv.fit(frame, **options), blank)
    assert prediction.select(pl.col("predicted").is_finite(), "in_domain").row(0) == (True, False)
    with pytest.raises(InputError, match="takes no --preprocess"):
        dbp_cv.fit(frame, **options, preprocess="snv")
