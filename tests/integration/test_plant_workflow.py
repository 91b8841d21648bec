"""A deployed model: the output of `predict`, and the workflow of docs/plant.md."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import (
    CLI_COMMAND,
    REPOSITORY_ROOT,
    get_spectral_names,
    read_documented_code,
    read_summary_json,
    run_cli,
    simulate_eem_frame,
)

import dbp_cv
from dbp_cv.errors import InputError

FRAME = simulate_eem_frame(70, excitations=12, emissions=30, noise=0.04)
SPECTRAL_NAMES = get_spectral_names(FRAME)


def write_eem_exports(directory, frame):
    """Write a CSV matrix for each sample, with a row per emission wavelength."""
    directory.mkdir(parents=True, exist_ok=True)
    pairs = [name.split("_") for name in SPECTRAL_NAMES]
    excitations, emissions = (list(dict.fromkeys(axis)) for axis in zip(*pairs, strict=True))
    for sample, spectrum in zip(frame["sample"], frame[SPECTRAL_NAMES].to_numpy(), strict=True):
        matrix = spectrum.reshape(len(excitations), -1).T
        rows = [["Em/Ex", *excitations]]
        for emission, values in zip(emissions, matrix, strict=True):
            rows.append([emission, *map(str, values)])
        (directory / f"{sample}.csv").write_text("".join(",".join(row) + "\n" for row in rows))


def test_predict_outputs_flag_reasons_model_id_and_carried_columns(tmp_path):
    model_path = tmp_path / "thm.model"
    input_path = tmp_path / "new.csv"
    output_path = tmp_path / "predictions.csv"
    model = dbp_cv.fit(FRAME.head(40), response="thm_ppb", features="auto")
    model.save(model_path)
    frame = FRAME.tail(3).with_columns(
        pl.col(SPECTRAL_NAMES) * pl.Series([1, 0, 9]), date=pl.lit("=2026-01-31")
    )
    frame.write_csv(input_path)
    process = run_cli("predict", model_path, input_path, "--out", output_path, "--carry", "date")
    assert f"row 2 ({frame['sample'][1]}), 3 ({frame['sample'][2]})" in process.stderr
    predictions = pl.read_csv(output_path, schema_overrides={"model": pl.String})
    assert predictions["flagged_for"][0] is None
    assert "empty" in predictions["flagged_for"][1]
    assert "stronger" in predictions["flagged_for"][2]
    assert predictions["leverage"][0] < 1 < predictions["leverage"][2]
    assert set(predictions["model"]) == {model.id}
    assert predictions["date"][0] == "'=2026-01-31"
    with pytest.raises(InputError, match="--carry model: the output has"):
        dbp_cv.predict(model, frame.with_columns(model=1), carry="model")


def test_mismatched_corrections_are_rejected_unless_the_import_record_is_stale(tmp_path):
    training_path = tmp_path / "training.csv"
    uncorrected_path = tmp_path / "uncorrected.csv"
    diluted_path = tmp_path / "diluted.csv"
    write_eem_exports(tmp_path / "scans", FRAME.head(20))
    FRAME.head(20).select("sample", "thm_ppb").write_csv(tmp_path / "lab.csv")
    arguments = ("import", tmp_path / "scans", "--lab", tmp_path / "lab.csv", "--id", "sample")
    run_cli(*arguments, "--out", training_path, "--raman-area", 2)
    run_cli(*arguments, "--out", uncorrected_path)
    run_cli(*arguments, "--out", diluted_path, "--raman-area", 2.1, "--dilution", 2)
    model = dbp_cv.fit(training_path, response="thm_ppb", features="auto")
    for function in (dbp_cv.predict, dbp_cv.validate, dbp_cv.update):
        with pytest.raises(InputError, match="Raman area: not done here, divided by there"):
            function(model, uncorrected_path)
    assert len(dbp_cv.predict(model, diluted_path)) == 20
    training_path.replace(uncorrected_path)  # The record beside it now describes another table.
    assert len(dbp_cv.predict(model, uncorrected_path)) == 20


def test_documented_commands_detect_and_correct_a_lamp_change(tmp_path):
    page = (REPOSITORY_ROOT / "docs/plant.md").read_text()
    fit_script, nightly_script, suggest_script, update_script = re.findall(
        r"```sh\n(.*?)```", page, re.DOTALL
    )
    (crontab,) = re.findall(r"```crontab\n(.*?)```", page, re.DOTALL)
    cron_command = crontab.split(maxsplit=5)[5]
    directory = tmp_path / "lab"
    (directory / "venv/bin").mkdir(parents=True)
    (directory / "venv/bin/dbp-cv").symlink_to(CLI_COMMAND[0])
    (directory / "import.toml").write_text(read_documented_code("plant.md", "toml"))
    (directory / "nightly.sh").write_text(nightly_script)
    lamp_gains = pl.Series(np.where(np.arange(70) < 52, 1, 0.7))
    frame = FRAME.with_columns(
        pl.col(SPECTRAL_NAMES) * lamp_gains,
        date=np.datetime64("2026-01-01") + np.arange(70).astype("m8[D]"),
    )
    cron_environment = {
        "HOME": str(tmp_path),
        "PATH": f"{Path(CLI_COMMAND[0]).parent}:{os.defpath}",
    }

    def run_on_day(day, script):
        """Run `script` with the scans up to `day`. After day 40, lab results lag by two days."""
        write_eem_exports(directory / "exports", frame.head(day))
        results = pl.when(pl.int_range(day) < max(day - 2, 40)).then("thm_ppb")
        frame.head(day).select("sample", "date", thm_ppb=results).write_csv(directory / "lab.csv")
        command = ["sh", "-ec", script]
        return subprocess.run(
            command, cwd=directory, env=cron_environment, capture_output=True, text=True
        )

    assert run_on_day(40, fit_script).returncode == 0
    before_change = run_on_day(52, cron_command)
    assert (before_change.returncode, before_change.stdout, before_change.stderr) == (0, "", "")
    assert read_summary_json(directory / "check")["status"] == "holds"
    after_change = run_on_day(64, cron_command)
    assert after_change.returncode == 6
    assert "biased: since 2026-02-22" in after_change.stderr
    assert run_on_day(64, suggest_script).stdout.count("\n") == 3
    assert "Chose" in run_on_day(64, update_script).stdout
    assert run_on_day(70, cron_command).returncode == 0
    latest = pl.read_csv(directory / "predictions.csv").tail(6)
    assert (latest["predicted"] / FRAME["thm_true"].tail(6) - 1).abs().mean() < 0.05
    assert read_summary_json(directory / "check")["held_out"] == 6
