"""`validate`, through the API and the command."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import (
    REPOSITORY_ROOT,
    get_spectral_names,
    read_directory_bytes,
    read_summary_json,
    replace_cells,
    run_cli,
    simulate_eem_frame,
)
from support.drift import apply_gain

import dbp_cv as api
from dbp_cv.commands.lab_result_loading import load_lab_results
from dbp_cv.config.deployment_options import LabColumnOptions
from dbp_cv.deployment.validation_set import build_validation_set
from dbp_cv.errors import InputError
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.storage.summary_records import ValidationSummary

FRAME = simulate_eem_frame(140, noise=0.04).with_columns(
    day=pl.date_range(pl.date(2026, 1, 1), pl.date(2026, 5, 20), eager=True).cast(pl.String)
)

TRAINING_FRAME = FRAME.head(40)

NEW_FRAME = FRAME.tail(100)

VERSION_1_DIRECTORY = REPOSITORY_ROOT / "tests/formats/1/kinds"


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    api.fit(TRAINING_FRAME, response="thm_ppb", features="auto", draws=100, unit="µg/L").save(path)
    return path


def freeze_spectra(frame, start, source):
    """Give each row from index `start` the spectrum of the one-row frame `source`."""
    is_frozen = pl.int_range(len(frame)) >= start
    return frame.with_columns(
        pl.when(is_frozen).then(source[name].item()).otherwise(name).alias(name)
        for name in get_spectral_names(frame)
    )


def scale_results(frame, indices, factor):
    factors = np.where(np.isin(np.arange(len(frame)), indices), factor, 1)
    return frame.with_columns(pl.col("thm_ppb") * pl.Series(factors))


def get_episodes(summary):
    return [(entry["cause"], entry["row"], entry["last_row"]) for entry in summary["episodes"]]


def test_the_scores_equal_a_computation_from_predict(model_path):
    validation = api.validate(model_path, NEW_FRAME, limit=80)
    new = api.predict(model_path, NEW_FRAME)
    predicted = new["predicted"].to_numpy()
    observed = NEW_FRAME["thm_ppb"].to_numpy()
    expected = {
        "rmsep": np.sqrt(np.mean((predicted - observed) ** 2)),
        "sep": np.std(predicted - observed, ddof=1),
        "bias": np.mean(predicted - observed),
        "slope": stats.linregress(predicted, observed).slope,
        "mean_abs_error": np.abs(predicted - observed).mean(),
        "coverage_95": NEW_FRAME["thm_ppb"].is_between(new["lower"], new["upper"]).mean(),
    }
    for name, value in expected.items():
        score = validation.summary["scores"][name]
        assert score["estimate"] == pytest.approx(value)
        assert score["lower"] < value < score["upper"] or name == "coverage_95"
    assert validation.summary["status"] == "holds"
    assert validation.summary["cross_validation"]["rmse"] == pytest.approx(
        expected["rmsep"], rel=0.3
    )


def test_a_change_is_dated_whatever_the_order_of_the_rows_and_exits_6(model_path, tmp_path):
    apply_gain(NEW_FRAME, 60).sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "t.csv")
    command = "validate", model_path, tmp_path / "t.csv", "--order", "day", "--out", tmp_path / "v"
    assert (
        run_cli(*command).stdout.splitlines()[-1].startswith("The model is biased: since 2026-04-1")
    )
    assert "too low" in run_cli(*command, "--fail-on-drift", "--quiet", code=6).stderr
    assert read_summary_json(tmp_path / "v")["change"]["when"] == NEW_FRAME["day"][60]
    assert 'id="control-chart"' in (tmp_path / "v/report.html").read_text()
    assert len(pl.read_parquet(tmp_path / "v/predictions.parquet")) == 100


def test_a_noisy_lab_makes_the_model_less_precise(model_path):
    noise = pl.Series(np.random.default_rng(0).lognormal(0, 0.2, 100))
    assert (
        api.validate(model_path, NEW_FRAME.with_columns(pl.col("thm_ppb") * noise)).summary[
            "status"
        ]
        == "less_precise"
    )


@pytest.mark.parametrize("results", [0, 1, 9])
def test_training_samples_and_rows_with_no_result_are_no_evidence(model_path, tmp_path, results):
    rounded = TRAINING_FRAME.with_columns(
        pl.col(get_spectral_names(TRAINING_FRAME)).round(5), sample=pl.lit(None, pl.String)
    )
    pending = replace_cells(NEW_FRAME.head(12), "thm_ppb", dict.fromkeys(range(results, 12)))
    table = pl.concat(
        [rounded.head(20), apply_gain(TRAINING_FRAME.tail(20)), pending], how="vertical_relaxed"
    )
    summary = api.validate(model_path, table, tmp_path, order="day").summary
    assert (summary["status"], summary["held_out"]) == ("too_few", results)
    reasons = [entry["reason"] for entry in summary["skipped"]]
    assert reasons == ["training sample"] * 40 + ["no result yet"] * (12 - results)
    assert "Too few results" in (tmp_path / "report.html").read_text()


def test_non_detects_count_only_as_upper_bounds(model_path):
    def get_status(limits):
        cells = {index: f"<{limit}" for index, limit in enumerate(limits)}
        return api.validate(
            model_path, replace_cells(NEW_FRAME.head(30), "thm_ppb", cells)
        ).summary["status"]

    assert get_status([500] * 15) == "holds"
    assert get_status([500] * 30) == "too_few"
    assert get_status([5] * 15) == "biased"


def test_replicates_count_once_and_sorted_rows_are_no_trend(model_path):
    replicates = apply_gain(
        pl.concat([NEW_FRAME.head(2)] * 6), gain=pl.Series(np.linspace(0.7, 0.71, 12))
    )
    assert api.validate(model_path, replicates).summary["units"] == 2
    assert api.validate(model_path, NEW_FRAME.sort("thm_ppb")).summary["status"] == "holds"


def test_a_sites_name_is_no_samples_id():
    old, new = (
        entry.with_columns(pl.col("thm_ppb").round(), sample=pl.lit("tap"))
        for entry in (TRAINING_FRAME, NEW_FRAME)
    )
    saved = api.fit(old, response="thm_ppb", features="auto", draws=100)
    assert api.validate(saved, new, order="day").summary["units"] == 100
    assert api.validate(saved, apply_gain(new)).summary["status"] == "biased"


def test_an_ended_episode_has_a_start_and_an_end(model_path):
    table = pl.concat([apply_gain(NEW_FRAME.head(25), 15, 0.6), NEW_FRAME.tail(75)])
    summary = api.validate(model_path, table).summary
    assert summary["sentence"].startswith("The model was biased from row 16 to row 25")
    assert summary["change"]["bias"] < -15


def test_every_episode_is_reported(model_path, tmp_path):
    gains = np.repeat([1, 0.6, 1, 1.4], [15, 10, 60, 15])
    summary = api.validate(model_path, apply_gain(NEW_FRAME, gain=gains), tmp_path).summary
    assert get_episodes(summary) == [("bias", 16, 25), ("bias", 86, None)]
    assert summary["change"] == summary["episodes"][1]
    assert "from row 16 to row 25" in summary["sentence"]
    assert "held since" not in summary["sentence"]
    assert (tmp_path / "report.html").read_text().count("<strong>Bias</strong>") == 2


def test_an_episode_ends_only_after_ten_stable_results(model_path):
    table = apply_gain(NEW_FRAME, gain=np.repeat([1, 0.6, 1], [15, 10, 75]))
    early, late = (api.validate(model_path, table.head(count)).summary for count in (34, 35))
    assert (get_episodes(early), get_episodes(late)) == ([("bias", 16, None)], [("bias", 16, 25)])
    assert "has held since" in late["sentence"]


def test_a_slope_with_no_mean_bias_is_named(model_path):
    results = pl.col("thm_ppb")
    table = NEW_FRAME.with_columns(results + 0.4 * (results - results.mean()))
    summary = api.validate(model_path, table).summary
    assert (summary["status"], summary["change"]["cause"]) == ("biased", "slope")
    assert summary["change"]["slope"] == pytest.approx(1.4, abs=0.1)


def test_repeated_gross_errors_alarm_and_one_typo_does_not(model_path):
    summary = api.validate(
        model_path, scale_results(NEW_FRAME.head(40), [3, 13, 23, 33], 3)
    ).summary
    assert (summary["status"], summary["change"]["cause"]) == ("less_precise", "gross_errors")
    assert (
        api.validate(model_path, scale_results(NEW_FRAME.head(40), [13], 10)).summary["status"]
        == "holds"
    )


@pytest.mark.parametrize("order", ["day", None])
@pytest.mark.parametrize("fault", ["empty", "gaps", "frozen", "frozen at a training spectrum"])
def test_unusable_spectra_alarm_and_never_train_an_update(model_path, fault, order):
    stable = NEW_FRAME.head(40)
    gaps = {name: pl.lit(np.nan) for name in get_spectral_names(NEW_FRAME)[:60]}
    source, reason, first_row = {
        "empty": (apply_gain(NEW_FRAME[0], gain=0), "an empty or negated spectrum", 16),
        "gaps": (NEW_FRAME[0].with_columns(**gaps), "no prediction", 16),
        "frozen": (NEW_FRAME[14], "a frozen spectrum", 16),
        "frozen at a training spectrum": (TRAINING_FRAME[39], "a frozen spectrum", 17),
    }[fault]
    table = freeze_spectra(stable, 15, source)
    summary = api.validate(model_path, table, order=order).summary
    assert summary["status"] == "unusable"
    assert get_episodes(summary) == [("unusable_spectra", first_row, None)]
    assert f"{41 - first_row} had {reason}" in summary["sentence"]
    saved = api.load(model_path)
    results = load_lab_results(saved, table, LabColumnOptions(order=order))
    validation_set = build_validation_set(saved, results, accept_rescans=True)
    assert validation_set.row_numbers.tolist() == list(range(1, 16))
    assert [entry.row for entry in validation_set.skipped] == list(range(16, 41))


def test_a_model_that_holds_apart_from_one_typo_names_it(model_path):
    summary = api.validate(model_path, scale_results(NEW_FRAME.head(40), [13], 10)).summary
    assert summary["gross_error_rows"] == [14]
    assert summary["rmsep_without_gross_errors"] < 0.2 * summary["scores"]["rmsep"]["estimate"]
    assert "apart from a gross error in row 14" in summary["sentence"]


def test_dark_noise_is_unusable_beside_an_ordinary_result_but_not_as_a_lab_blank(model_path):
    gains = pl.Series([1.0] * 20 + [0.002] * 10)
    table = NEW_FRAME.head(30).with_columns(pl.col(get_spectral_names(NEW_FRAME)) * gains)
    assert api.validate(model_path, table).summary["status"] == "unusable"
    blanks = table.with_columns(pl.col("thm_ppb") * gains)
    assert api.validate(model_path, blanks).summary["skipped"] == []


def test_one_failed_scan_raises_no_alarm_and_a_dead_instrument_exits_6(model_path, tmp_path):
    summary = api.validate(
        model_path, apply_gain(NEW_FRAME, gain=1.0 * (np.arange(100) != 20))
    ).summary
    assert (summary["status"], summary["held_out"]) == ("holds", 99)
    apply_gain(NEW_FRAME.head(5), gain=0).write_csv(tmp_path / "t.csv")
    command = "validate", model_path, tmp_path / "t.csv", "--out", tmp_path / "v", "--fail-on-drift"
    assert "unusable spectra" in run_cli(*command, code=6).stderr
    assert 'id="control-chart"' in (tmp_path / "v/report.html").read_text()


def test_one_scan_with_several_results_at_one_time_is_not_frozen(model_path):
    table = scale_results(NEW_FRAME[np.repeat(np.arange(20), 3)], np.arange(0, 60, 3), 1.01)
    for order in ("day", None):
        summary = api.validate(model_path, table, order=order).summary
        assert (summary["units"], summary["skipped"]) == (20, [])


def test_training_rows_that_share_a_spectrum_are_not_frozen():
    training = freeze_spectra(TRAINING_FRAME, 36, TRAINING_FRAME[35])
    saved = api.fit(training, response="thm_ppb", features="auto", draws=100)
    summary = api.validate(saved, training, order="day").summary
    assert {entry["reason"] for entry in summary["skipped"]} == {"training sample"}


def test_a_model_does_not_hold_if_its_own_intervals_contradict_it(model_path, tmp_path):
    noise = pl.Series(np.random.default_rng(0).lognormal(0, 0.045, 100))
    NEW_FRAME.with_columns(pl.col("thm_ppb") * noise).write_csv(tmp_path / "t.csv")
    run_cli("validate", model_path, tmp_path / "t.csv", "--out", tmp_path / "v", "--fail-on-drift")
    summary = read_summary_json(tmp_path / "v")
    assert (summary["status"], summary["episodes"]) == ("doubtful", [])
    assert summary["scores"]["rmsep"]["lower"] > summary["cross_validation"]["rmse"]
    assert [*summary["contradictions"]] == ["rmsep", "coverage_95"]
    assert "expect larger errors" in summary["sentence"]


def test_each_row_is_predicted_once(model_path, monkeypatch):
    saved = api.load(model_path)
    row_counts = []
    predict_distribution = CalibrationModel.predict_distribution

    def count_rows(self, inputs, *arguments, **options):
        row_counts.append(len(inputs))
        return predict_distribution(self, inputs, *arguments, **options)

    monkeypatch.setattr(CalibrationModel, "predict_distribution", count_rows)
    api.validate(saved, NEW_FRAME)
    assert row_counts == [100]


def test_a_summary_of_an_older_version_is_valid():
    summary = ValidationSummary.model_validate(
        read_summary_json(REPOSITORY_ROOT / "tests/formats/nightly/check")
    )
    assert (summary.status, summary.episodes) == ("too_few", ())


def test_a_released_model_is_validated_without_its_own_rows():
    table = pl.read_csv(VERSION_1_DIRECTORY / "data.csv", infer_schema=False)
    summary = api.validate(VERSION_1_DIRECTORY / "top.model", table).summary
    assert (summary["held_out"], summary["cross_validation"]) == (0, None)
    attenuated = table.with_columns(pl.col(get_spectral_names(table)).cast(float) * 0.3)
    assert api.validate(VERSION_1_DIRECTORY / "top.model", attenuated).summary["status"] == "biased"


def test_bad_input_is_named_and_nothing_is_replaced(model_path, tmp_path):
    with pytest.raises(InputError, match="no column 'thm_ppb'"):
        api.validate(model_path, NEW_FRAME.drop("thm_ppb"))
    with pytest.raises(InputError, match="'soon' is not a date"):
        api.validate(model_path, replace_cells(NEW_FRAME, "day", {3: "soon"}), order="day")
    api.cross_validate(
        TRAINING_FRAME,
        tmp_path,
        response="thm_ppb",
        features="auto",
        folds=2,
        draws=10,
        report=False,
    )
    before = read_directory_bytes(tmp_path)
    with pytest.raises(InputError, match="holds a run"):
        api.validate(model_path, NEW_FRAME, tmp_path)
    assert read_directory_bytes(tmp_path) == before


def test_users_text_stays_text_in_the_report(model_path, tmp_path):
    api.validate(
        model_path,
        NEW_FRAME.head(3).with_columns(sample=pl.format("<script>{}", "sample")),
        tmp_path,
    )
    assert "<script>" not in (tmp_path / "report.html").read_text()
