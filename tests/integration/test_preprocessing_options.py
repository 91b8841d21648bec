"""The preprocessing and wavelength range options, through fitting, saving and predicting."""

import numpy as np
import polars as pl
import pytest
from support import (
    get_spectral_names,
    load_test_dataset,
    read_summary_json,
    replace_cells,
    run_cli,
    simulate_eem_frame,
)

import dbp_cv
from dbp_cv.config.preprocessing_options import PREPROCESSING_STEP_NAMES
from dbp_cv.errors import InputError

AUTO_OPTIONS = {"response": "thm_ppb", "features": "auto", "draws": 50}


@pytest.mark.parametrize("step", PREPROCESSING_STEP_NAMES)
def test_each_step_is_row_independent_and_round_trips_through_the_model_file(step, tmp_path):
    frame = simulate_eem_frame(24)
    frame = frame.with_columns(pl.col(get_spectral_names(frame)) + 1)
    saved = dbp_cv.fit(frame.head(20), **AUTO_OPTIONS, preprocess=step)
    model_path = tmp_path / "thm.model"
    saved.save(model_path)
    assert saved.summary.chosen["preprocess"] == {step: 1}
    batch_predictions = dbp_cv.predict(saved, frame.tail(4))["predicted"]
    single_predictions = [
        dbp_cv.predict(model_path, frame[index])["predicted"][0] for index in range(20, 24)
    ]
    np.testing.assert_allclose(single_predictions, batch_predictions, rtol=1e-7)


def test_a_nonpositive_row_under_log1r_gets_a_reason_instead_of_a_prediction():
    frame = simulate_eem_frame(24)
    names = get_spectral_names(frame)
    saved = dbp_cv.fit(frame.with_columns(pl.col(names) + 1), **AUTO_OPTIONS, preprocess="log1r")
    prediction = dbp_cv.predict(saved, frame.head(1).with_columns(pl.col(names[3]) * 0))
    assert prediction.select("predicted", "in_domain").row(0) == (None, False)
    assert "above zero" in prediction["reason"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preprocess": "sg1:10"}, "odd number"),
        ({"preprocess": "sg1:51"}, "at least 51 to a scan"),
        ({"preprocess": ["auto", "snv"]}, "auto or none alone"),
        ({"preprocess": "smooth"}, "steps among snv"),
        ({"range": "300-400"}, "LO:HI"),
        ({"range": "700:800"}, "holds none of the wavelengths.*280 to 600"),
        ({"excitation_range": "1:2"}, "holds none of the excitations"),
        ({"skip_range": ":"}, "leave nothing"),
    ],
)
def test_an_invalid_pipeline_or_range_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        dbp_cv.fit(simulate_eem_frame(), **AUTO_OPTIONS, **options)


def test_ranges_are_an_inclusive_union_and_ignore_saturation_outside_them():
    frame = replace_cells(simulate_eem_frame(), "450_600", {2: "saturated"})
    ranges = {"range": ["280:410", "600:550"], "skip_range": "300:330", "excitation_range": ":270"}
    dataset, _ = load_test_dataset(frame, **ranges)
    grid = dataset.samples.inputs.grid
    assert set(grid.excitation) == {240, 270}
    assert sorted(set(grid.emission.round())) == [280, 344, 365, 387, 408, 557, 579, 600]
    assert dataset.load_summary.saturated_rows == []


def test_a_pipeline_and_range_propagate_to_the_run_its_config_and_predict(tmp_path):
    frame = simulate_eem_frame()
    table_path = tmp_path / "eems.csv"
    frame.write_csv(table_path)
    run_directory = tmp_path / "run"
    preprocessing = ["--preprocess", "snv", "--preprocess", "sg1:5", "--range", "340:520"]
    arguments = ["--response", "thm_ppb", "--features", "auto", "--folds", 2, "--no-report"]
    run_cli("run", table_path, *arguments, *preprocessing, "--out", run_directory)
    summary = read_summary_json(run_directory)
    assert summary["chosen"]["preprocess"] == {"snv+sg1:5": 1}
    assert summary["wavelengths"] == 8 * 9

    model_path = tmp_path / "thm.model"
    run_cli("fit", "--config", run_directory / "config.toml", "--out", model_path)
    perturbed = frame.with_columns(pl.col("240_280", "450_600") * 1000)  # Outside the range.
    assert dbp_cv.predict(model_path, perturbed).equals(dbp_cv.predict(model_path, frame))
