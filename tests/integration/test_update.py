"""`update` and `suggest`, through the API and the command."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import (
    REPOSITORY_ROOT,
    get_spectral_names,
    load_test_dataset,
    replace_cells,
    run_cli,
    simulate_eem_frame,
)

import dbp_cv as api
from dbp_cv.errors import InputError
from dbp_cv.models.updating import fit_corrections, select_method
from dbp_cv.report.deployment_text import format_update_summary

FRAME = simulate_eem_frame(200, noise=0.03).with_columns(day=np.arange(200))

TRAINING_FRAME = FRAME.head(40)

NEW_FRAME = FRAME.slice(40, 60)

TEST_FRAME = FRAME.tail(100)

COLUMNS = get_spectral_names(FRAME)

VERSION_1_DIRECTORY = REPOSITORY_ROOT / "tests/formats/1/kinds"

CHANGES = {
    "none": lambda frame: frame,
    "bias": lambda frame: frame.with_columns(pl.col("thm_ppb") + 25),
    "slope": lambda frame: frame.with_columns(pl.col(COLUMNS) * 0.6),
    "refit": lambda frame: frame.with_columns(  # A new fluorophore, which varies.
        pl.col(name) + (pl.col("day") * 0.618) % 1 * (1 + np.sin(index))
        for index, name in enumerate(COLUMNS)
    ),
}


@pytest.fixture(scope="module", params=["auto", "top"])
def saved(request, stan):
    return api.fit(TRAINING_FRAME, response="thm_ppb", features=request.param, draws=250)


@pytest.fixture(scope="module")
def auto_model():
    return api.fit(TRAINING_FRAME, response="thm_ppb", features="auto", draws=100)


def score_model(model, frame):
    """Return the mean absolute error, the coverage, and the fraction in the domain."""
    predictions = api.predict(model, frame)
    observed = frame["thm_ppb"]
    coverage = observed.is_between(predictions["lower"], predictions["upper"]).mean()
    return (
        (predictions["predicted"] - observed).abs().mean(),
        coverage,
        predictions["in_domain"].mean(),
    )


@pytest.mark.parametrize("kind", CHANGES)
def test_each_change_selects_its_method_with_calibrated_intervals_and_a_shifted_domain(
    saved, kind, tmp_path
):
    change = CHANGES[kind]
    api.update(saved, change(NEW_FRAME.head(20))).save(tmp_path / "m")
    updated = api.load(tmp_path / "m")
    (record,) = updated.summary.updates
    assert (record.method, record.parent) == (kind, saved.id)
    assert updated.id != saved.id
    error, coverage, in_domain_fraction = score_model(updated, change(TEST_FRAME))
    assert error < 1.6 * score_model(saved, TEST_FRAME)[0]
    assert min(coverage, in_domain_fraction) > 0.85
    assert api.validate(updated, change(TEST_FRAME)).summary["status"] == "holds"


def test_a_growing_table_is_used_from_the_change_on_and_not_counted_again(auto_model):
    table = pl.concat([TRAINING_FRAME, NEW_FRAME.head(45), CHANGES["bias"](NEW_FRAME.tail(15))])
    updated = api.update(auto_model, replace_cells(table, "thm_ppb", {50: None}), order="day")
    assert updated.summary.updates[0].rows == list(range(86, 101))
    summary = api.validate(
        updated, pl.concat([table, CHANGES["bias"](TEST_FRAME)]), order="day"
    ).summary
    assert (summary["status"], summary["held_out"]) == ("holds", 100)
    assert {"row": 51, "reason": "before the update"} in summary["skipped"]
    second_update = api.update(updated, TEST_FRAME.head(20))
    assert [entry.parent for entry in second_update.summary.updates] == [auto_model.id, updated.id]
    assert (
        score_model(second_update, TEST_FRAME.tail(80))[0]
        < 1.3 * score_model(auto_model, TEST_FRAME.tail(80))[0]
    )


def multiply_spectra(frame, gain):
    return frame.with_columns(pl.col(COLUMNS) * gain)


@pytest.mark.parametrize("scans", [6, 20])
def test_repeats_of_one_standard_give_a_bias_and_no_narrower_intervals(auto_model, scans):
    gains = pl.Series(np.random.default_rng(0).normal(0.85, 0.005, scans))
    standard = multiply_spectra(pl.concat([NEW_FRAME.head(1)] * scans).drop("sample"), gains)
    (record,) = api.update(auto_model, standard).summary.updates
    assert (record.method, record.slope) == ("bias", 1)
    assert record.interval_factor >= 1


@pytest.mark.parametrize(("last", "gain"), [(7, 1.4), (25, 1)])
def test_after_two_changes_only_the_latest_decides(auto_model, last, gain):
    table = multiply_spectra(
        NEW_FRAME.head(35 + last), pl.Series([1] * 15 + [0.6] * 20 + [gain] * last, strict=False)
    )
    updated = api.update(auto_model, table, order="day")
    assert updated.summary.updates[0].rows == list(range(36, 36 + last))
    assert (
        score_model(updated, multiply_spectra(TEST_FRAME, gain))[0]
        < 2 * score_model(auto_model, TEST_FRAME)[0]
    )


def test_day_first_dates_that_were_ambiguous_at_the_update_hide_no_later_result(auto_model):
    table = multiply_spectra(NEW_FRAME.head(25), 0.6).with_columns(
        day=pl.Series([f"{day:02}/02/2024" for day in range(3, 28)])
    )
    updated = api.update(auto_model, table.head(8), order="day")
    assert api.validate(updated, table, order="day").summary["held_out"] == 17


def test_a_typo_and_a_non_detect_among_few_results_do_not_distort_the_correction(auto_model):
    new = replace_cells(CHANGES["bias"](NEW_FRAME.head(7)), "thm_ppb", {2: "1020", 4: "<900"})
    (record,) = api.update(auto_model, new).summary.updates
    assert [(entry.row, entry.reason) for entry in record.skipped] == [(3, "a likely typo")]
    assert record.offset == pytest.approx(25, abs=3)
    corrected = api.validate(api.update(auto_model, new), CHANGES["bias"](NEW_FRAME.head(7)))
    assert corrected.predictions["row"].to_list() == [3]


def test_a_typo_among_four_results_is_named_and_changes_nothing(auto_model):
    new = NEW_FRAME.head(4).with_columns(pl.col("thm_ppb") * pl.Series([1, 10, 1, 1]))
    (record,) = api.update(auto_model, new).summary.updates
    assert [(entry.row, entry.reason) for entry in record.skipped] == [(2, "a likely typo")]
    assert (record.method, record.interval_factor) == ("none", pytest.approx(1, abs=0.1))


def test_new_storms_that_corroborate_each_other_are_no_typos(auto_model):
    amounts = pl.Series([0.8, 1.0, 1.2] + [0.0] * 7)
    new = NEW_FRAME.head(10).with_columns(
        pl.col(COLUMNS[-16:-8]) + amounts, pl.col("thm_ppb") + 400 * amounts
    )
    (record,) = api.update(auto_model, new).summary.updates
    assert (record.method, record.skipped) == ("refit", [])


@pytest.mark.parametrize("storm_count", [2, 3, 6])
def test_storms_at_the_end_of_a_table_are_no_change_of_conditions(auto_model, storm_count):
    amounts = pl.Series(np.r_[np.zeros(20 - storm_count), np.linspace(0.9, 1.1, storm_count)])
    new = NEW_FRAME.head(20).with_columns(
        pl.col(COLUMNS[-16:-8]) + amounts, pl.col("thm_ppb") + 80 * amounts
    )
    updated = api.update(auto_model, new)
    assert updated.summary.updates[0].method == "refit"
    assert score_model(updated, TEST_FRAME)[0] < 1.3 * score_model(auto_model, TEST_FRAME)[0]


def test_many_storms_alone_are_refitted_so_that_ordinary_water_is_still_predicted(auto_model):
    amounts = NEW_FRAME.head(20)["thm_true"] / 70
    new = NEW_FRAME.head(20).with_columns(
        pl.col(COLUMNS[-16:-8]) + amounts, pl.col("thm_ppb") + 70 * amounts
    )
    assert (
        score_model(api.update(auto_model, new), TEST_FRAME)[0]
        < 1.5 * score_model(auto_model, TEST_FRAME)[0]
    )


def test_two_final_typos_are_named_and_no_change_of_unit(auto_model):
    new = NEW_FRAME.head(20).with_columns(pl.col("thm_ppb") * pl.Series([1] * 18 + [10] * 2))
    (record,) = api.update(auto_model, new).summary.updates
    assert (record.method, [entry.row for entry in record.skipped]) == ("none", [19, 20])


def test_another_unit_is_refused_for_a_noisy_model_and_in_half_of_the_rows(auto_model):
    noisy = simulate_eem_frame(50, noise=0.35)
    model = api.fit(noisy.head(40), response="thm_ppb", features="auto", draws=100)
    halves = pl.Series([1.0, 0.001] * 5)
    for saved, new, factor in (
        (model, noisy.tail(10), 0.001),
        (auto_model, NEW_FRAME.head(10), halves),
    ):
        with pytest.raises(InputError, match="looks like a change of unit"):
            api.update(saved, new.with_columns(pl.col("thm_ppb") * factor))


def test_different_samples_with_one_rounded_result_are_independent(auto_model):
    new = TEST_FRAME.filter(pl.col("thm_ppb").is_between(55, 75)).head(5).drop("sample")
    rounded = new.with_columns((pl.col("thm_ppb") / 10).round() * 10)
    assert rounded["thm_ppb"].n_unique() < 3
    assert len(api.update(auto_model, rounded).summary.updates[0].rows) == 5


def test_results_that_changed_nothing_can_still_test_the_model(auto_model):
    updated = api.update(auto_model, NEW_FRAME.head(5))
    assert updated.summary.updates[0].method == "none"
    assert api.validate(updated, NEW_FRAME.head(5)).summary["held_out"] == 5


def test_six_results_show_a_gain(auto_model):
    scaled = FRAME.with_columns(pl.col("thm_ppb") * 1.5)
    (record,) = api.update(auto_model, scaled.slice(40, 6)).summary.updates
    assert (record.method, record.offset) == ("slope", 0)
    assert record.slope == pytest.approx(1.5, rel=0.05)


@pytest.mark.parametrize("factor", [0.001, 0.1, 10, 1000])
@pytest.mark.parametrize("gain", [1, 0.6])
def test_results_in_another_unit_are_refused(auto_model, factor, gain):
    new = multiply_spectra(NEW_FRAME.head(8), gain).with_columns(pl.col("thm_ppb") * factor)
    with pytest.raises(InputError, match="looks like a change of unit"):
        api.update(auto_model, new)


def test_a_slope_that_would_ignore_the_spectrum_is_rejected_and_reported(auto_model):
    new = NEW_FRAME.head(30).with_columns(pl.col("thm_ppb").reverse())
    updated = api.update(auto_model, new)
    (record,) = updated.summary.updates
    assert abs(record.rejected_slope) < 0.3
    assert record.slope == 1
    assert "slope of" in format_update_summary(updated.summary)
    assert score_model(updated, new)[1] > 0.85


def test_unbiased_results_leave_the_correction_at_no_change_however_often_each_is_scanned(
    auto_model,
):
    model = auto_model.model
    methods = []
    for batch in TEST_FRAME.iter_slices(5):
        scans = pl.concat([multiply_spectra(batch, gain) for gain in (0.995, 1, 1.005)]).drop(
            "sample"
        )
        new = load_test_dataset(scans, group="day")[0].samples
        candidates = fit_corrections(
            model, model.predict_uncorrected(new.inputs), new, with_slope=True
        )
        methods.append(
            select_method(candidates, new, model.domain.measure_spectra(new.inputs.spectra)[0])
        )
    assert methods.count("none") >= 19


def test_scans_that_share_a_result_count_once_without_an_id(auto_model):
    scans = pl.concat([multiply_spectra(NEW_FRAME.head(2), gain) for gain in (0.99, 1, 1.01)]).drop(
        "sample"
    )
    with pytest.raises(InputError, match="there are 2"):
        api.update(auto_model, scans)


def test_training_samples_that_are_scanned_again_serve_as_transfer_standards(auto_model):
    updated = api.update(auto_model, CHANGES["slope"](TRAINING_FRAME.head(10)))
    assert (
        score_model(updated, CHANGES["slope"](TEST_FRAME))[0]
        < 1.6 * score_model(auto_model, TEST_FRAME)[0]
    )


@pytest.mark.parametrize("name", ["top", "reweighted"])
def test_a_released_model_gets_a_correction_but_no_refit(name, tmp_path):
    table = pl.read_csv(VERSION_1_DIRECTORY / "data.csv", infer_schema=False)
    table = table.with_columns(pl.col(get_spectral_names(table)).cast(float) * 0.6)
    table.head(12).write_csv(tmp_path / "t.csv")
    stdout = run_cli(
        "update", VERSION_1_DIRECTORY / f"{name}.model", tmp_path / "t.csv", "--out", tmp_path / "m"
    ).stdout
    assert "older format" in stdout
    before, after = (
        api.validate(path, table.tail(14)).summary
        for path in (VERSION_1_DIRECTORY / f"{name}.model", tmp_path / "m")
    )
    assert after["scores"]["rmsep"]["estimate"] < 0.6 * before["scores"]["rmsep"]["estimate"]


def test_a_failed_update_leaves_every_model_file_unchanged(auto_model, tmp_path):
    old = tmp_path / "old"
    other = tmp_path / "other"
    table = tmp_path / "t.csv"
    auto_model.save(old)
    other.write_text("kept")
    pl.concat([TRAINING_FRAME, NEW_FRAME.head(2)]).write_csv(table)
    assert (
        "there are 2. Rows were skipped as: training"
        in run_cli("update", old, table, "--out", other, "--overwrite", code=2).stderr
    )
    assert "also an input" in run_cli("update", old, table, "--out", old, code=2).stderr
    assert (other.read_text(), api.load(old).id) == ("kept", auto_model.id)


def test_with_no_model_each_cluster_gets_one_sample(tmp_path):
    gains = np.repeat([1, 4, 7, 10], 10) * np.random.default_rng(0).normal(1, 0.01, 40)
    pool = pl.concat([FRAME.head(1)] * 40).select(pl.col(COLUMNS) * pl.Series(gains))
    pool.write_csv(tmp_path / "t.csv")
    predictions = pl.read_csv(run_cli("suggest", tmp_path / "t.csv", "--count", 4).stdout.encode())
    assert sorted((predictions["row"] - 1) // 10) == [0, 1, 2, 3]


def test_a_model_selects_one_of_each_novel_kind_and_no_known_spectrum(saved):
    novel = [
        NEW_FRAME[index].with_columns(pl.col(COLUMNS[40 * index :][:30]) + 1) for index in range(3)
    ]
    blank = NEW_FRAME[9].with_columns(pl.col(COLUMNS) * 0)
    pool = pl.concat([TRAINING_FRAME, TEST_FRAME.head(20), *novel * 5, blank]).drop("thm_ppb")
    rows = api.suggest(pool, 3, saved)["row"]
    assert rows.is_between(61, 75).all()
    assert sorted(rows % 3) == [0, 1, 2]
    with pytest.raises(InputError, match="more than the 23 samples"):
        api.suggest(pool, 24, saved)


def test_rows_that_have_a_result_are_not_chosen_again(auto_model):
    table = replace_cells(NEW_FRAME, "thm_ppb", dict.fromkeys(range(50, 60)))
    assert api.suggest(table, 5, auto_model)["row"].min() > 50
    assert api.suggest(table, 5, response="thm_ppb")["row"].min() > 50


def test_replicates_share_a_fold_when_a_correction_is_cross_validated():
    model = api.fit(simulate_eem_frame(40), response="thm_ppb", features="auto").model
    new = load_test_dataset(simulate_eem_frame(3, seed=5)[[0, 0, 1, 1, 2, 2]])[0].samples
    uncorrected = model.predict_uncorrected(new.inputs)
    results = model.combine_predictions(uncorrected)[0] + np.repeat([1, 2, 6], 2)
    new = replace(new, response=replace(new.response, values=results))
    predicted = fit_corrections(model, uncorrected, new, with_slope=False)["bias"].predicted
    np.testing.assert_allclose(predicted - results, np.repeat([3, 1.5, -4.5], 2), atol=0.3)
