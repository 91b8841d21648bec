"""Every stored format still works with the commands, and new model files match the manual."""

import json
import shutil
import subprocess
import sys

import arviz
import numpy as np
import polars as pl
import pytest
from support import QUICK_OPTIONS, REPOSITORY_ROOT, get_spectral_names, read_run_numbers, run_cli
from support.stored_formats import (
    FORMAT_1_DIRECTORY,
    KINDS_DIRECTORY,
    MODEL_PATHS,
    format_model_id,
    read_model_document,
)

import dbp_cv
from dbp_cv.storage.run_results import RunResults


def test_format_1_model_predicts_and_exports(tmp_path):
    saved = dbp_cv.load(FORMAT_1_DIRECTORY / "auto.model")
    training = pl.read_csv(FORMAT_1_DIRECTORY / "data.csv")
    scaled = training.with_columns(pl.col(get_spectral_names(training)) * 1.05)
    # A training row's distance from itself is a rounding error, whose square root enters the
    # exponential kernel. So those predictions depend on the processor's BLAS kernels, by up to
    # 2e-5, and those of any other spectrum do not.
    for frame, name, rtol in (scaled, "predicted-scaled", 1e-9), (training, "predicted", 1e-4):
        actual = dbp_cv.predict(saved, frame)
        expected = pl.read_csv(FORMAT_1_DIRECTORY / f"{name}.csv")
        columns = ["predicted", "lower", "upper"]
        np.testing.assert_allclose(actual[columns], expected[columns], rtol=rtol)
        assert actual["in_domain"].equals(expected["in_domain"])
    member_count = len(saved.model.regression.summarize_members())
    dbp_cv.export(saved, tmp_path / "p.nc", member=member_count)
    assert arviz.from_netcdf(tmp_path / "p.nc").log_likelihood["y"].shape[-1] == len(actual)


def test_format_1_run_directory_reports_and_compares(tmp_path):
    run = shutil.copytree(FORMAT_1_DIRECTORY / "run", tmp_path / "run")
    run_cli("report", run)
    assert RunResults(run).summary["worst"][0]["id"] in (run / "report.html").read_text()
    assert "unclear" in run_cli("compare", run, FORMAT_1_DIRECTORY / "run").stdout
    (run / "summary.json").write_text('{"format_version": 2}')
    assert "newer release" in run_cli("report", run, code=2).stderr


@pytest.mark.parametrize("path", MODEL_PATHS, ids=format_model_id)
def test_stored_model_keeps_its_predictions_before_and_after_saving_again(path, tmp_path):
    dbp_cv.load(path).save(tmp_path / "new.model")
    expected = pl.read_csv(path.with_suffix(".csv"))
    for model_path in (path, tmp_path / "new.model"):
        actual = dbp_cv.predict(model_path, KINDS_DIRECTORY / "new.csv", limit=80)
        numeric_columns = ["predicted", "lower", "upper", "p_exceed"]
        np.testing.assert_allclose(actual[numeric_columns], expected[numeric_columns], rtol=1e-9)
        exact_columns = ["id", "in_domain", "over_range"]
        assert actual[exact_columns].equals(expected[exact_columns])
    dbp_cv.export(dbp_cv.load(path), tmp_path / "p.nc")
    assert arviz.from_netcdf(tmp_path / "p.nc").log_likelihood["y"].shape == (2, 20, 26)


@pytest.mark.parametrize("name", ["run-top", "run-components"])
def test_stored_run_reports_compares_and_reruns_from_its_config(stan, name, tmp_path):
    old_run = shutil.copytree(KINDS_DIRECTORY / name, tmp_path / "old")
    new_run = tmp_path / "new"
    run_cli("report", old_run)
    config_path = old_run / "config.toml"
    run_cli("run", KINDS_DIRECTORY / "data.csv", "--config", config_path, "--out", new_run)
    old = read_run_numbers(old_run)["predictions"]
    new = read_run_numbers(new_run)["predictions"]
    assert (new["row"], new["fold"]) == (old["row"], old["fold"])
    # Another processor may draw other numbers, so allow for the Monte Carlo error of 40 draws.
    widths = np.subtract(old["mean_upper"], old["mean_lower"])
    assert (np.abs(np.subtract(new["predicted"], old["predicted"])) < widths / 2).all()
    assert "mean absolute error" in run_cli("compare", old_run, new_run).stdout


@pytest.mark.parametrize("features", ["components", "auto"])
def test_model_file_is_strict_json_and_every_key_is_documented(stan, tmp_path, features):
    options = {"features": features, "covariate": "plant", "preprocess": "snv"}
    dbp_cv.fit(KINDS_DIRECTORY / "data.csv", **QUICK_OPTIONS, **options).save(tmp_path / "m")
    document = read_model_document(tmp_path / "m", parse_constant=pytest.fail)
    del document["summary"], document["history"]["samples"]["inputs"]["covariates"]["plant"]
    for member in document["model"]["members"]:
        del member["posterior"]["statistics"]
    keys = set()
    json.loads(json.dumps(document), object_hook=keys.update)
    pages = ("formats.md", "outputs.md")
    manual = "".join((REPOSITORY_ROOT / "docs" / page).read_text() for page in pages)
    assert document["format_version"] == 4
    assert [key for key in keys if f"`{key}`" not in manual and f'"{key}"' not in manual] == []


def test_run_with_an_unknown_baseline_requires_a_newer_release(tmp_path):
    summary = shutil.copytree(KINDS_DIRECTORY / "run-top", tmp_path / "run") / "summary.json"
    summary.write_text(summary.read_text().replace('"mean"', '"forest"'))
    assert "needs a newer dbp-cv, for forest" in run_cli("report", summary.parent, code=2).stderr


def test_export_needs_no_writable_home(tmp_path):
    (tmp_path / "file").touch()
    environment = {"HOME": str(tmp_path / "file/home")}
    model_path = KINDS_DIRECTORY / "top.model"
    result = run_cli("export", model_path, "--out", tmp_path / "p.nc", env=environment)
    assert result.stderr == ""
    assert "beta" in arviz.from_netcdf(tmp_path / "p.nc").posterior
    dbp_cv.export(dbp_cv.load(model_path), tmp_path / "again.nc")
    assert (tmp_path / "again.nc").read_bytes() == (tmp_path / "p.nc").read_bytes()


def test_predict_command_imports_no_search_or_sampling_module():
    script = "import sys, dbp_cv.commands.predict_command; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    fitting_modules = {
        "dbp_cv.inference.sampling",
        "dbp_cv.models.calibration_fitting",
        "dbp_cv.models.gp_search",
        "dbp_cv.models.model_averaging",
        "dbp_cv.models.regression_selection",
        "dbp_cv.models.search_context",
    }
    assert fitting_modules & set(output.split()) == set()
