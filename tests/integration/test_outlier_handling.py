"""Outliers and excluded rows in a fit and in a run."""

import polars as pl
import pytest
from support import (
    QUICK_ARGUMENTS,
    QUICK_OPTIONS,
    read_summary_json,
    replace_cells,
    run_cli,
    simulate_eem_frame,
)
from support.outlier_tables import (
    COLUMNS,
    CORRUPTED_TABLES,
    FRAME,
    add_storms,
    find_outliers,
    scale_rows,
)

import dbp_cv as api

NEW_FRAME = simulate_eem_frame(30, seed=7)

FIT_OPTIONS = {"response": "thm_ppb", "draws": 300}


@pytest.mark.parametrize("gain", [5, 0.15])
def test_scans_at_one_wrong_gain_do_not_corroborate_each_other(gain):
    tables = (
        scale_rows(simulate_eem_frame(40, seed), COLUMNS, dict.fromkeys(range(3), gain))
        for seed in range(10)
    )
    assert sum(len(find_outliers(table)) for table in tables) >= 0.8 * 30


@pytest.mark.parametrize(("intensity", "yield_per_storm"), [(1, 80), (6, 80), (1, 400), (10, 400)])
def test_storms_that_corroborate_each_other_are_kept(intensity, yield_per_storm):
    tables = (
        add_storms(simulate_eem_frame(40, seed), 3, intensity, yield_per_storm, seed)
        for seed in range(100, 120)
    )
    assert sum(not find_outliers(table) for table in tables) >= 19


@pytest.mark.parametrize("features", ["top", "auto"])
def test_a_model_trained_on_three_storms_predicts_new_ones(stan, features):
    saved = api.fit(add_storms(FRAME, 3, 1, 80, seed=0), **FIT_OPTIONS, features=features)
    storms = add_storms(NEW_FRAME, len(NEW_FRAME), 1, 80, seed=1)
    predicted = api.predict(saved, storms)["predicted"]
    assert predicted.mean() == pytest.approx(storms["thm_ppb"].mean(), rel=0.12)


@pytest.mark.parametrize("features", ["top", "auto"])
def test_a_mild_outlier_stays_with_little_influence_and_widens_the_intervals(stan, features):
    clean, mild = (
        api.fit(frame, **FIT_OPTIONS, features=features)
        for frame in (FRAME, scale_rows(FRAME, "thm_ppb", {16: 2.5}))
    )
    assert (mild.summary.suspects, len(mild.rows)) == ([], 40)
    limit = 2 * NEW_FRAME["thm_ppb"].median()
    before, after = (api.predict(saved, NEW_FRAME, limit=limit) for saved in (clean, mild))
    errors = [
        (predictions["predicted"] - NEW_FRAME["thm_ppb"]).abs().mean()
        for predictions in (before, after)
    ]
    assert errors[1] < 1.2 * errors[0]
    assert (after["upper"] - after["lower"]).mean() > (before["upper"] - before["lower"]).mean()
    assert after["p_exceed"].median() > 3 * before["p_exceed"].median()


@pytest.mark.parametrize("noise", [0, 0.08, 0.5])
def test_clean_tables_have_almost_no_outliers(noise):
    assert (
        sum(len(find_outliers(simulate_eem_frame(30, seed, noise=noise))) for seed in range(30))
        <= 3
    )


@pytest.mark.parametrize("features", ["top", "auto"])
@pytest.mark.parametrize("case", ["typo", "tenfold scan"])
def test_a_fit_is_the_one_without_the_outlier_unless_it_is_kept(stan, features, case):
    frame = CORRUPTED_TABLES[case][0]
    options = FIT_OPTIONS | {"features": features}
    expected = api.predict(api.fit(FRAME.filter(pl.int_range(40) != 16), **options), NEW_FRAME)
    saved = api.fit(frame, **options)
    assert api.predict(saved, NEW_FRAME).drop("model").equals(expected.drop("model"))
    assert [(outlier.row, outlier.id) for outlier in saved.summary.suspects] == [
        (17, FRAME["sample"][16])
    ]
    assert 17 not in saved.rows
    with_outlier = api.fit(frame, **options, keep_suspects=True, allow_unconverged=True, retries=0)
    assert 17 in with_outlier.rows
    assert with_outlier.summary.suspects == saved.summary.suspects
    other_instrument = NEW_FRAME.with_columns(
        pl.col(COLUMNS[::2]) * 3
    )  # As if from another instrument.
    assert not api.predict(saved, other_instrument)["in_domain"].any()


def test_a_run_names_the_outlier_and_still_scores_it(stan, tmp_path):
    CORRUPTED_TABLES["typo"][0].write_csv(tmp_path / "t.csv")
    row_label = f"row 17 ({FRAME['sample'][16]})"
    assert (
        row_label
        in run_cli("run", tmp_path / "t.csv", *QUICK_ARGUMENTS[:-1], "--out", tmp_path / "r").stdout
    )
    summary = read_summary_json(tmp_path / "r")
    assert summary["suspects"][0]["share"] == pytest.approx(2 / 3)
    assert (summary["held_out"], summary["worst"][0]["row"]) == (40, 17)
    assert row_label in (tmp_path / "r/report.html").read_text()
    assert (
        row_label
        in run_cli("fit", "--config", tmp_path / "r/config.toml", "--out", tmp_path / "m").stdout
    )


def test_an_excluded_row_is_listed_in_the_summary_and_affects_no_score(tmp_path):
    frame = replace_cells(FRAME, "thm_ppb", {4: "spilt"})
    options = QUICK_OPTIONS | {"features": "auto"}
    run = api.cross_validate(
        frame, tmp_path / "a", **options, exclude=[FRAME["sample"][4], "row 9"]
    )
    assert run.summary["rows_left_out"] == [{"row": row, "reason": "excluded"} for row in (5, 9)]
    filtered_run = api.cross_validate(
        FRAME.filter(~pl.int_range(40).is_in([4, 8])), tmp_path / "b", **options
    )
    assert run.summary["scores"] == filtered_run.summary["scores"]
