"""Fit a model, save it, predict with it and export it."""

import json
import shutil
import zipfile

import arviz
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from support import (
    QUICK_OPTIONS,
    REPOSITORY_ROOT,
    get_spectral_names,
    read_documented_code,
    replace_cells,
    run_cli,
    simulate_eem_frame,
)

import dbp_cv as api
from dbp_cv.errors import InputError
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.interpolation import GridAlignment

FRAME = simulate_eem_frame(40, excitations=15, emissions=33).with_columns(
    plant=pl.Series(["a", "b"] * 20)
)
SPECTRAL_NAMES = get_spectral_names(FRAME)


@pytest.fixture(scope="module")
def model_path(stan, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    FRAME.write_csv(directory / "data.csv")
    options = ("--response", "thm_ppb", "--covariate", "plant", "--id", "sample", "--draws", 300)
    run_cli("fit", directory / "data.csv", *options, "--out", directory / "thm.model")
    return directory / "thm.model"


@pytest.mark.parametrize("features", ["top", "components", "auto"])
def test_fit_and_predict_agree_with_a_fold_of_run(stan, tmp_path, features):
    options = QUICK_OPTIONS | {"features": features, "draws": 1000, "covariate": ["plant"]}
    fold = api.cross_validate(FRAME, tmp_path / "run", **options).predictions.table.filter(fold=1)
    held_out = pl.int_range(1, pl.len() + 1).is_in(fold["row"].to_list())
    api.fit(FRAME.filter(~held_out), **options).save(tmp_path / "m")
    predictions = api.predict(api.load(tmp_path / "m"), FRAME.filter(held_out))
    assert (
        (predictions["predicted"] - fold["predicted"]) / (fold["mean_upper"] - fold["mean_lower"])
    ).abs().max() < 0.05
    for bound in ("lower", "upper"):
        assert (
            (predictions[bound] - fold[bound]) / (fold["upper"] - fold["lower"])
        ).abs().max() < 0.08
    assert predictions["in_domain"].equals(fold["in_domain"])


def test_predict_needs_no_toolchain_and_flags_a_high_intensity_sample(model_path, tmp_path):
    new_frame = (
        FRAME.head(3).drop("thm_ppb").with_columns(pl.col(SPECTRAL_NAMES) * pl.Series([1, 20, 1]))
    )
    replace_cells(new_frame, "sample", {0: "=1+1"}).write_csv(tmp_path / "new.csv")
    empty_environment = {"HOME": str(tmp_path / "nowhere"), "PATH": ""}
    arguments = ("predict", model_path, tmp_path / "new.csv", "--limit", 80)
    result = run_cli(*arguments, "--out", tmp_path / "p.csv", env=empty_environment)
    assert "1 of 3 samples are outside the model's domain" in result.stderr
    assert not (tmp_path / "nowhere").exists()
    predictions = pl.read_csv(tmp_path / "p.csv", schema_overrides={"model": pl.String})
    assert predictions.columns == [
        "row",
        "id",
        "predicted",
        "lower",
        "upper",
        "in_domain",
        "over_range",
        "under_range",
        "p_exceed",
        "reason",
        "leverage",
        "spectral_residual",
        "flagged_for",
        "is_training_sample",
        "model",
    ]
    assert predictions["in_domain"].to_list() == [True, False, True]
    assert predictions["is_training_sample"].to_list() == [True, False, True]
    assert predictions["id"][0] == "'=1+1"
    assert predictions["p_exceed"][1] > 0.99

    run_cli(
        *arguments,
        "--out",
        tmp_path / "p.parquet",
        "--fail-outside-domain",
        code=5,
        env=empty_environment,
    )
    assert pl.read_parquet(tmp_path / "p.parquet").drop("id").equals(predictions.drop("id"))
    assert "also an input" in run_cli(*arguments, "--out", tmp_path / "new.csv", code=2).stderr


def test_extreme_covariates_and_incomplete_or_scaled_spectra_are_out_of_domain(stan):
    frame = FRAME.with_columns(ph=7 + pl.int_range(pl.len()) % 5 / 10)
    saved = api.fit(
        frame,
        response="thm_ppb",
        covariate=["ph"],
        draws=100,
        top=np.int64(5),
        preprocess="none",
        link="log",
    )
    new_frame = pl.concat([frame.head(1)] * 4).with_columns(ph=pl.Series([7.5, 0.75, 7, 7]))
    row = pl.int_range(pl.len())
    unused_names = [name for name in SPECTRAL_NAMES if name.startswith("450")]
    new_frame = new_frame.with_columns(
        pl.col(SPECTRAL_NAMES) * pl.when(row == 3).then(20).otherwise(1)
    )
    predictions = api.predict(
        saved, new_frame.with_columns(pl.when(row != 2).then(pl.col(unused_names))), limit=900
    )
    assert predictions["in_domain"].to_list() == [True, False, False, False]
    assert predictions["p_exceed"][0] == pytest.approx(0, abs=1e-6)
    assert predictions["p_exceed"][3] is None


def test_a_prediction_is_independent_of_other_rows(model_path):
    saved = api.load(model_path)
    batch_predictions = api.predict(saved, pl.concat([FRAME] * 30))
    assert batch_predictions["row"].to_list() == list(range(1, 1201))
    numeric_columns = ["predicted", "lower", "upper"]
    np.testing.assert_allclose(
        batch_predictions[numeric_columns][-1], api.predict(saved, FRAME.tail(1))[numeric_columns]
    )


def test_concurrent_batches_keep_their_order(model_path, monkeypatch):
    saved = api.load(model_path)
    expected = api.predict(saved, FRAME, carry="plant")
    monkeypatch.setattr("dbp_cv.io.columnar_reader.BATCH_CELLS", 3 * FRAME.width)
    assert_frame_equal(api.predict(saved, FRAME, carry="plant"), expected, rel_tol=1e-9)


def test_columns_match_by_wavelength_in_any_order_and_spelling(model_path):
    saved = api.load(model_path)
    respelled = FRAME.rename({name: f"f{name}.00" for name in SPECTRAL_NAMES} | {"plant": "PLANT"})
    wider = respelled[respelled.columns[::-1]].with_columns(pl.lit(9.0).alias("500_700"))
    assert api.predict(saved, wider).equals(api.predict(saved, FRAME))


@pytest.mark.parametrize(("excitation_shift", "emission_shift"), [(0, 1), (2, -3), (0, 9)])
def test_a_shifted_grid_is_interpolated(model_path, caplog, excitation_shift, emission_shift):
    saved = api.load(model_path)
    grid = saved.model.grid
    shifted_names = [
        f"{ex + excitation_shift}_{em + emission_shift}"
        for ex, em in zip(grid.excitation, grid.emission, strict=True)
    ]
    source = Grid.from_names(shifted_names)
    plane = GridAlignment.from_grids(source, grid, "").transform(
        (source.excitation + 3 * source.emission)[None]
    )[0]
    is_interior = np.isin(grid.excitation, range(250, 440)) & np.isin(
        grid.emission, range(285, 595)
    )
    np.testing.assert_allclose(
        plane[is_interior], (grid.excitation + 3 * grid.emission)[is_interior]
    )
    api.predict(saved, FRAME.rename(dict(zip(SPECTRAL_NAMES, shifted_names, strict=True))))
    assert "interpolated" in caplog.text


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.drop(SPECTRAL_NAMES[:3]), "lacks 3 .*240_280 to 240_300"),
        (FRAME.drop(SPECTRAL_NAMES[33:66]), "lacks 33 .*255_280 to 255_600"),
        (FRAME.drop(SPECTRAL_NAMES), "lacks 495"),
        (FRAME.drop("plant"), "no column 'plant'"),
        (replace_cells(FRAME, "plant", {2: "c"}), "row 3.*not seen the level 'c'"),
    ],
)
def test_missing_columns_and_unseen_levels_are_rejected_by_name(model_path, frame, message):
    with pytest.raises(InputError, match=message):
        api.predict(api.load(model_path), frame)


@pytest.mark.parametrize("cell", [None, "saturated"])
def test_a_row_that_lacks_cells_gets_a_reason_and_the_others_are_scored(model_path, tmp_path, cell):
    new_frame = FRAME.head(3)
    for name in SPECTRAL_NAMES[40:400]:
        new_frame = replace_cells(new_frame, name, {1: cell})
    new_frame.write_csv(tmp_path / "new.csv")
    arguments = (
        "predict",
        model_path,
        tmp_path / "new.csv",
        "--limit",
        80,
        "--out",
        tmp_path / "p.csv",
    )
    assert "no prediction for row 2" in run_cli(*arguments).stderr
    predictions = pl.read_csv(tmp_path / "p.csv")
    expected = api.predict(model_path, FRAME.head(3), limit=80)
    numeric_columns = ["predicted", "lower", "upper", "p_exceed"]
    assert predictions[numeric_columns].row(1) == (None,) * 4
    np.testing.assert_allclose(
        predictions[numeric_columns][[0, 2]], expected[numeric_columns][[0, 2]]
    )
    assert (
        predictions["reason"].is_null().to_list() == predictions["in_domain"].to_list() == [1, 0, 1]
    )
    assert "saturated cells, among 255_350 to 255_600" in predictions["reason"][1]
    run_cli(*arguments, "--fail-outside-domain", code=5)


def test_a_column_called_id_labels_the_predictions(model_path):
    new_frame = FRAME.head(2).rename({"sample": "id"})
    assert api.predict(model_path, new_frame)["id"].equals(new_frame["id"])
    assert api.predict(model_path, new_frame.with_columns(sample=pl.lit("own")))["id"][0] == "own"


@pytest.mark.parametrize("seen", [True, False])
def test_an_unseen_boolean_value_is_out_of_domain(stan, seen):
    saved = api.fit(FRAME.with_columns(wet=seen), **QUICK_OPTIONS, covariate=["wet"])
    new_frame = pl.concat([FRAME.head(1)] * 2).with_columns(wet=pl.Series([seen, not seen]))
    assert api.predict(saved, new_frame)["in_domain"].to_list() == [True, False]


def test_damaged_and_newer_model_files_are_rejected(model_path, tmp_path):
    content = model_path.read_bytes()
    path = tmp_path / "m"
    flipped = content[:50_000] + bytes([content[50_000] ^ 1]) + content[50_001:]
    for damaged in (content[: len(content) // 2], content[:-10], b"", flipped):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="truncated, damaged"):
            api.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "model.json", json.dumps({"format_version": 4, "content": {"$type": "New"}})
        )
    result = run_cli(
        "predict", path, model_path.with_name("data.csv"), "--out", tmp_path / "p.csv", code=2
    )
    assert "newer release" in result.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_fit_keeps_the_existing_model_file(model_path, tmp_path):
    shutil.copy(model_path, tmp_path / "m")
    options = ("--response", "thm_ppb", "--max-treedepth", 1, "--retries", 0, "--draws", 50)
    run_cli("fit", model_path.with_name("data.csv"), *options, "--out", tmp_path / "m", code=3)
    assert (tmp_path / "m").read_bytes() == model_path.read_bytes()


def test_export_opens_in_arviz(stan, tmp_path):
    model_path = tmp_path / "m"
    options = {"preprocess": "none", "link": "log", "draws": 300}
    api.fit(FRAME, response="thm_ppb", covariate="plant", **options).save(model_path)
    run_cli("export", model_path, "--out", tmp_path / "p.nc")
    data = arviz.from_netcdf(tmp_path / "p.nc")
    assert data.posterior["beta"].shape == (4, 300, 38)
    assert data.sample_stats["diverging"].sum() == 0
    assert np.isfinite(arviz.loo(data, pointwise=True).pareto_k).all()

    # The first draw's log-likelihood, from the exported parameters and the table alone.
    draw = data.posterior.isel(chain=0, draw=0)
    x = FRAME[draw["predictor"].values.tolist()].with_columns(b=FRAME["plant"] == "b").to_numpy()
    mu = np.exp(
        draw["intercept"].item() + stats.zscore(x, ddof=1) @ np.r_[draw["beta"], draw["gamma"]]
    )
    shape = draw["noise"].item() ** -2
    expected = stats.gamma.logpdf(FRAME["thm_ppb"], shape, scale=mu / shape)
    np.testing.assert_allclose(data.log_likelihood["y"][0, 0], expected, rtol=1e-6)


def test_the_documented_python_runs(stan, tmp_path, monkeypatch, capsys):
    shutil.copytree(REPOSITORY_ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    exec(read_documented_code("python.md", "python"), {})
    assert capsys.readouterr().out.startswith("better")
    assert (tmp_path / "results/thm.nc").exists()
