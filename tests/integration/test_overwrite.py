"""A command replaces its own kind of output, and no other file unless given --overwrite."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import (
    CLI_COMMAND,
    REPOSITORY_ROOT,
    get_spectral_names,
    read_directory_bytes,
    run_cli,
    simulate_eem_frame,
)

import dbp_cv as api
from dbp_cv.errors import InputError
from dbp_cv.utils.files import write_atomically

FORMATS_DIRECTORY = REPOSITORY_ROOT / "tests/formats"
MODEL_PATH = FORMATS_DIRECTORY / "3/auto.model"
NEW_SAMPLES_PATH = FORMATS_DIRECTORY / "1/kinds/new.csv"
DATA_PATH = FORMATS_DIRECTORY / "1/kinds/data.csv"
# The output suffix of each command, followed by its arguments.
COMMANDS = {
    "fit": (".model", DATA_PATH, "--response", "thm_ppb", "--features", "auto"),
    "predict": (".csv", MODEL_PATH, NEW_SAMPLES_PATH),
    "indices": (".parquet", DATA_PATH),
    "suggest": (".csv", DATA_PATH, "--count", 2),
    "simulate": (".csv", "--samples", 3, "--excitations", 3, "--emissions", 4),
    "export": (".nc", MODEL_PATH),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_command_replaces_only_its_previous_output(tmp_path, command):
    suffix, *arguments = COMMANDS[command]
    output_path = shutil.copy(DATA_PATH, tmp_path / f"samples{suffix}")
    assert "--overwrite" in run_cli(command, *arguments, "--out", output_path, code=2).stderr
    assert read_directory_bytes(tmp_path) == {output_path.name: DATA_PATH.read_bytes()}
    run_cli(command, *arguments, "--out", output_path, "--overwrite")
    assert output_path.read_bytes() != DATA_PATH.read_bytes()
    run_cli(command, *arguments, "--out", output_path)


def test_update_and_the_python_api_do_not_replace_a_data_table(tmp_path):
    output_path = shutil.copy(DATA_PATH, tmp_path / "samples.nc")
    assert (
        "--overwrite"
        in run_cli("update", MODEL_PATH, DATA_PATH, "--out", output_path, code=2).stderr
    )
    for write_output in api.load(MODEL_PATH).save, lambda path: api.export(MODEL_PATH, path):
        with pytest.raises(InputError, match="was not replaced"):
            write_output(output_path)
    assert output_path.read_bytes() == DATA_PATH.read_bytes()


def test_overwrite_replaces_neither_an_input_nor_a_pipe(tmp_path):
    input_path = shutil.copy(NEW_SAMPLES_PATH, tmp_path / "new.csv")
    os.mkfifo(tmp_path / "pipe.csv")
    for output_path, message in (input_path, "also an input"), (tmp_path / "pipe.csv", "a pipe"):
        result = run_cli(
            "predict", MODEL_PATH, input_path, "--out", output_path, "--overwrite", code=2
        )
        assert message in result.stderr
    assert input_path.read_bytes() == NEW_SAMPLES_PATH.read_bytes()


def test_predictions_are_not_replaced_after_an_edit_or_by_another_command(tmp_path):
    output_path = shutil.copy(FORMATS_DIRECTORY / "1/predicted.csv", tmp_path / "p.csv")
    for _ in range(2):
        run_cli("predict", MODEL_PATH, NEW_SAMPLES_PATH, "--out", output_path, "--carry", "PLANT")
    pl.read_csv(output_path).drop("plant").with_columns(lab=80).write_csv(output_path)
    original_content = output_path.read_bytes()
    assert (
        "'lab'"
        in run_cli("predict", MODEL_PATH, NEW_SAMPLES_PATH, "--out", output_path, code=2).stderr
    )
    run_cli("suggest", DATA_PATH, "--count", 1, "--out", output_path, code=2)
    assert output_path.read_bytes() == original_content


def test_run_table_is_protected_from_predict_and_its_replacement_is_detected(tmp_path):
    run_directory = shutil.copytree(FORMATS_DIRECTORY / "1/run", tmp_path / "run")
    original_content = read_directory_bytes(run_directory)
    arguments = (
        "predict",
        MODEL_PATH,
        NEW_SAMPLES_PATH,
        "--out",
        run_directory / "predictions.parquet",
    )
    run_cli(*arguments, code=2)
    assert read_directory_bytes(run_directory) == original_content
    run_cli(*arguments, "--overwrite")
    for command in (
        ("report", run_directory),
        ("compare", run_directory, FORMATS_DIRECTORY / "1/run"),
    ):
        assert "predictions.parquet: it has changed" in run_cli(*command, code=2).stderr


def test_stale_partial_files_are_removed_and_active_ones_are_kept(tmp_path):
    script = (
        "import os, sys, pathlib; from dbp_cv.utils.files import write_atomically\n"
        "with write_atomically(pathlib.Path(sys.argv[1])) as path: path.touch(); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "yesterday.csv"])
    (stale_partial,) = tmp_path.iterdir()
    pid = re.search(r"(\d+)\.partial", stale_partial.name)[1]
    (tmp_path / f".today.csv.{pid}.partial").touch()  # The name that 0.2.0 used.
    foreign_names = [f".download.{pid}.partial", f".other.csv.0123abcd-{pid}.partial"]
    for name in foreign_names:
        (tmp_path / name).touch()
    with write_atomically(tmp_path / "live.csv") as partial_path:
        partial_path.touch()
        run_cli("simulate", "--samples", 2, "--out", tmp_path / "today.csv")
    assert set(read_directory_bytes(tmp_path)) == {"live.csv", "today.csv", *foreign_names}


def write_plant_inputs(directory, sample_count):
    frame = simulate_eem_frame(30, excitations=4, emissions=8).head(sample_count)
    (directory / "exports").mkdir(exist_ok=True)
    frame.select("sample", *get_spectral_names(frame)).write_csv(directory / "exports/scans.csv")
    dates = pl.date(2026, 1, pl.int_range(1, sample_count + 1))
    frame.select("sample", "thm_ppb", date=dates).write_csv(directory / "lab.csv")


@pytest.mark.parametrize("older_file", ["plant.csv", "plant.csv.import.json"])
def test_nightly_script_runs_twice_over_the_outputs_of_0_2_0(tmp_path, older_file):
    page = (REPOSITORY_ROOT / "docs/plant.md").read_text()
    directory = shutil.copytree(FORMATS_DIRECTORY / "nightly", tmp_path / "lab")
    os.utime(directory / older_file, (0, 0))  # A copy may order the two mtimes either way.
    (directory / "import.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    script = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    environment = {"HOME": str(tmp_path), "PATH": f"{Path(CLI_COMMAND[0]).parent}:{os.defpath}"}
    for sample_count in 28, 30:
        write_plant_inputs(directory, sample_count)
        result = subprocess.run(["sh", "-c", script], env=environment, capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")
        assert pl.read_csv(directory / "predictions.csv").height == sample_count
