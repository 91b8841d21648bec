"""Several responses in one command."""

import numpy as np
import polars as pl
import pytest
from support import (
    QUICK_OPTIONS,
    read_directory_bytes,
    read_run_numbers,
    run_cli,
    simulate_eem_frame,
)

import dbp_cv as api
from dbp_cv.errors import InputError

FRAME = simulate_eem_frame(40, haa=True).with_columns(
    thm_ppb=pl.when(pl.int_range(40) != 0).then("thm_ppb")
)
TWO_RESPONSE_OPTIONS = QUICK_OPTIONS | {
    "response": ["thm_ppb", "haa_ppb"],
    "features": "auto",
    "preprocess": "none",
}


def read_folds(results):
    return results.table("predictions").select("repeat", "row", "fold")


@pytest.mark.parametrize(
    "scheme", [{"repeats": 2}, {"scheme": "stratified"}, {"scheme": "forward", "order": "day"}]
)
def test_responses_share_folds_and_each_has_its_own_rows(tmp_path, scheme):
    frame = FRAME.with_columns(day=pl.int_range(40))
    runs = api.cross_validate(frame, tmp_path / "both", **TWO_RESPONSE_OPTIONS, **scheme)
    assert {name: run.summary["samples"] for name, run in runs.items()} == {
        "thm_ppb": 39,
        "haa_ppb": 24,
    }
    shared = read_folds(runs["thm_ppb"]).join(read_folds(runs["haa_ppb"]), on=["repeat", "row"])
    assert len(shared) > 15
    assert shared["fold"].equals(shared["fold_right"])
    if "repeats" in scheme:
        assert set(read_folds(runs["haa_ppb"]).group_by("repeat", "fold").len()["len"]) == {8}
    single_response = api.cross_validate(
        frame, tmp_path / "alone", tmp_path / "both/haa_ppb/config.toml"
    )
    assert read_run_numbers(single_response.directory) == read_run_numbers(
        runs["haa_ppb"].directory
    )


def test_unknown_response_is_rejected_before_any_fit(tmp_path):
    with pytest.raises(InputError, match="no column 'hax'"):
        api.cross_validate(
            FRAME, tmp_path / "run", **TWO_RESPONSE_OPTIONS | {"response": ["thm_ppb", "hax"]}
        )
    assert not (tmp_path / "run").exists()


def test_a_response_that_began_later_trains_until_it_has_enough_rows(tmp_path):
    frame = FRAME.with_columns(
        day=pl.int_range(40), haa_ppb=pl.when(pl.int_range(40) >= 18).then("thm_true")
    )
    options = TWO_RESPONSE_OPTIONS | {"scheme": "forward", "order": "day", "folds": 5}
    summary = api.cross_validate(frame, tmp_path / "run", **options)["haa_ppb"].summary
    assert (summary["samples"], summary["held_out"], summary["folds"]) == (22, 12, 2)
    with pytest.raises(InputError, match="haa_ppb: too few rows for --folds 30"):
        api.cross_validate(frame, tmp_path / "run", **TWO_RESPONSE_OPTIONS | {"folds": 30})


def test_overview_survives_failed_runs_and_is_not_rebuilt_from_replaced_runs(tmp_path):
    api.cross_validate(FRAME, tmp_path, **TWO_RESPONSE_OPTIONS)
    before = read_directory_bytes(tmp_path)
    with pytest.raises(InputError, match="holds a run of several responses"):
        api.cross_validate(FRAME, tmp_path, **TWO_RESPONSE_OPTIONS | {"response": "thm_ppb"})
    with pytest.raises(InputError, match="not all equal"):
        api.cross_validate(FRAME.with_columns(thm_ppb=1), tmp_path, **TWO_RESPONSE_OPTIONS)
    assert read_directory_bytes(tmp_path) == before
    api.cross_validate(
        FRAME, tmp_path / "haa_ppb", **TWO_RESPONSE_OPTIONS | {"response": "haa_ppb"}
    )
    assert "have been replaced" in run_cli("report", tmp_path, code=2).stderr


def test_fit_and_predict_accept_several_responses(tmp_path):
    table = tmp_path / "table.csv"
    models = tmp_path / "models"
    output_path = tmp_path / "predictions.parquet"
    FRAME.write_csv(table)
    arguments = "--response", "thm_ppb", "--response", "haa_ppb", "--features", "auto"
    run_cli("fit", table, *arguments, "--out", models)
    stdout = run_cli(
        "predict", models, table, "--limit", 80, "--limit", 40, "--out", output_path
    ).stdout
    assert "Predicted 40 samples" in stdout
    predictions = pl.read_parquet(output_path)
    assert predictions.equals(api.predict(api.load(models), FRAME, limit=[80, 40]))
    single_response = api.predict(
        api.fit(table, response="haa_ppb", features="auto"), FRAME, limit=40
    )
    columns = ["row", "predicted", "p_exceed"]
    np.testing.assert_allclose(
        predictions.filter(response="haa_ppb")[columns], single_response[columns]
    )
    with pytest.raises(InputError, match=r"name one: .*haa_ppb\.model"):
        api.validate(models, FRAME)
