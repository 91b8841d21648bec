"""Unattended use: reruns, kills, locks, full disks, cron and Make."""

import os
import random
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest
from support import (
    CLI_COMMAND,
    QUICK_ARGUMENTS,
    override_quick_argument,
    read_directory_bytes,
    read_documented_code,
    read_run_numbers,
    run_cli,
)
from support.processes import (
    find_sampler_processes,
    have_exited,
    set_file_size_limit,
    start_command,
    wait_until,
)

SLOW_ARGUMENTS = override_quick_argument("--draws", 20000)


@pytest.fixture
def run_directory(finished_run, tmp_path):
    """A writable copy of a finished run."""
    return shutil.copytree(finished_run, tmp_path / "out")


def test_unchanged_run_only_touches_its_summary(table, run_directory, tmp_path):
    os.utime(run_directory / "summary.json", (0, 0))
    original_files = read_directory_bytes(run_directory)
    environment_without_stan = os.environ | {"DBP_CV_CACHE": os.devnull}
    result = run_cli(
        "run", table, *QUICK_ARGUMENTS, "--out", run_directory, env=environment_without_stan
    )
    assert "Verdict" in result.stdout
    assert read_directory_bytes(run_directory) == original_files
    assert (run_directory / "summary.json").stat().st_mtime > 0
    (run_directory / "baselines.parquet").unlink()
    run_cli("run", table, *QUICK_ARGUMENTS, "--out", run_directory)
    assert (
        read_directory_bytes(run_directory)["baselines.parquet"]
        == original_files["baselines.parquet"]
    )


def test_new_run_replaces_old_results_and_keeps_user_files(table, run_directory):
    run_cli("report", run_directory)
    for user_file in ("notes.txt", "figures/mine.png"):
        (run_directory / user_file).write_text("mine")
    run_cli("run", table, *override_quick_argument("--top", 3), "--out", run_directory)
    assert max(read_run_numbers(run_directory)["coefficients"]["rank"]) == 3
    assert not (run_directory / "report.html").exists()
    assert list(read_directory_bytes(run_directory / "figures")) == ["mine.png"]
    assert (run_directory / "notes.txt").read_text() == "mine"


def test_user_file_is_never_overwritten(table, tmp_path):
    (tmp_path / "config.toml").write_text("# mine")
    result = run_cli("run", table, *QUICK_ARGUMENTS, "--out", tmp_path, code=2)
    assert "config.toml" in result.stderr
    assert read_directory_bytes(tmp_path) == {"config.toml": b"# mine"}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_kills_stan_and_leaves_files_unchanged(
    table, run_directory, tmp_path, signal_number
):
    original_files = read_directory_bytes(run_directory)
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    with start_command(
        "run", table, *SLOW_ARGUMENTS, "--out", run_directory, env=environment
    ) as process:
        samplers = wait_until(lambda: find_sampler_processes(process))
        for sampler in samplers:
            sampler.suspend()  # A suspended sampler can exit only by being killed.
        assert (
            "in use"
            in run_cli("run", table, *QUICK_ARGUMENTS, "--out", run_directory, code=4).stderr
        )
        process.send_signal(signal_number)
        assert process.wait(30) == 128 + signal_number
    assert have_exited(samplers)
    assert list(temporary_directory.iterdir()) == []
    assert read_directory_bytes(run_directory) == original_files


def test_crashed_chain_is_retried_with_the_same_numbers(table, finished_run, tmp_path):
    with start_command("run", table, *QUICK_ARGUMENTS, "--out", tmp_path) as process:

        def kill_one_sampler():
            with suppress(psutil.NoSuchProcess):
                if samplers := find_sampler_processes(process):
                    samplers[0].kill()
                    return True
            return False

        wait_until(kill_one_sampler)
        assert process.wait(60) == 0
    assert read_run_numbers(tmp_path) == read_run_numbers(finished_run)


def test_run_killed_twenty_times_ends_with_the_same_numbers(table, run_directory, tmp_path):
    arguments = "run", table, *QUICK_ARGUMENTS, "--repeats", 12, "--quiet"
    uninterrupted_run = tmp_path / "uninterrupted"
    run_cli(*arguments, "--out", uninterrupted_run)
    original_numbers = read_run_numbers(run_directory)
    expected_numbers = read_run_numbers(uninterrupted_run)
    rng = random.Random(0)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    for _ in range(20):
        with start_command(*arguments, "--out", run_directory, env=environment) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0.3, 2.2))
            samplers = find_sampler_processes(process)
        wait_until(partial(have_exited, samplers), timeout_seconds=10)
        if (run_directory / "summary.json").exists():
            assert read_run_numbers(run_directory) in (original_numbers, expected_numbers)
    run_cli(*arguments, "--out", run_directory)
    assert read_run_numbers(run_directory) == expected_numbers
    assert (
        read_directory_bytes(run_directory).keys() == read_directory_bytes(uninterrupted_run).keys()
    )


@pytest.mark.parametrize("size_limit", [20_000, 200_000, 350_000])
def test_full_disk_exits_4_and_keeps_existing_results(table, run_directory, size_limit):
    """The three limits fail Stan's output, a checkpoint and a result file, respectively."""
    original_files = read_directory_bytes(run_directory)
    arguments = "run", table, *QUICK_ARGUMENTS, "--seed", 1, "--out", run_directory
    run_cli(*arguments, code=4, preexec_fn=partial(set_file_size_limit, size_limit))
    current_files = read_directory_bytes(run_directory)
    assert {name: current_files[name] for name in original_files} == original_files


def test_documented_crontab_line_runs_silently(table, stan, tmp_path):
    lab_directory = tmp_path / "José's home/lab"
    (lab_directory / "venv/bin").mkdir(parents=True)
    (lab_directory / "venv/bin/dbp-cv").symlink_to(CLI_COMMAND[0])
    shutil.copy(table, lab_directory / "tonight.csv")
    run_cli(
        "fit", table, "--response", "thm_ppb", "--draws", 100, "--out", lab_directory / "thm.model"
    )
    cron_command = read_documented_code("batch.md", "crontab").split(maxsplit=5)[5]
    cron_environment = {"HOME": str(lab_directory.parent), "PATH": "/usr/bin:/bin"}
    result = subprocess.run(
        ["/bin/sh", "-c", cron_command], env=cron_environment, capture_output=True
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert len((lab_directory / "predictions.csv").read_text().splitlines()) == 31


def test_documented_make_rule_builds_each_response_once(table, tmp_path):
    (tmp_path / "Makefile").write_text(read_documented_code("batch.md", "make"))
    (tmp_path / "settings.toml").write_text("folds = 3\ndraws = 100\nreport = false")
    (tmp_path / "samples.csv").write_text(table.read_text().replace("thm_true", "haa_ppb"))
    environment = os.environ | {"PATH": f"{Path(CLI_COMMAND[0]).parent}:{os.environ['PATH']}"}
    subprocess.run(["make", "-j4"], cwd=tmp_path, env=environment, check=True)
    assert len(list(tmp_path.glob("results/*/summary.json"))) == 2
    assert subprocess.run(["make", "--question"], cwd=tmp_path).returncode == 0
