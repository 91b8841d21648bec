"""Check that the wheel's first run of the Trueman config needs no compiler, cache or extra time.

Run it with the Python of an environment that holds the wheel. Load on the machine only adds time,
so the fastest of several cold runs, each in an empty home, is compared with the fastest warm run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONFIG_PATH = Path(__file__).resolve().parents[1] / "configs" / "trueman-2023.toml"
# The limits that docs/development.md states for a first run.
MAX_COLD_TO_WARM_RATIO = 2
MAX_ADDED_BYTES = 20e6
# Trials beyond the minimum run only while the ratio is over its limit.
MIN_TRIAL_COUNT = 2
MAX_TRIAL_COUNT = 4


def run_cli(home: Path, *arguments: object) -> str:
    """Return the stdout of dbp-cv, run with an empty PATH and a nonexistent conda channel."""
    missing_path = home / "nonexistent"
    environment = {
        "HOME": str(home),
        "PATH": str(missing_path),
        "DBP_CV_CONDA_CHANNEL": missing_path.as_uri(),
    }
    command = [Path(sys.executable).with_name("dbp-cv"), *arguments]
    return subprocess.check_output(list(map(str, command)), cwd=home, env=environment, text=True)


def prepare_table(working_directory: Path) -> Path:
    """Return the Trueman table, or else simulate one with its size and its candidate column."""
    if reference_directory := os.environ.get("DBP_CV_REFERENCE_DATA"):
        return Path(reference_directory, "trueman", "dataset-plant.csv").resolve()
    table_path = working_directory / "simulated.csv"
    size_arguments = ["--samples", 38, "--excitations", 121, "--emissions", 125]
    run_cli(working_directory, "simulate", *size_arguments, "--out", table_path)
    rows = [line.split(",") for line in table_path.read_text().splitlines()]
    rows[32][rows[0].index("thm_ppb")] = "NA"  # The config assigns this row to no fold.
    for row, cell in zip(rows, ["formation", *"TTF" * 13], strict=False):
        row.append(cell)
    table_path.write_text("".join(",".join(row) + "\n" for row in rows))
    return table_path


def time_run(home: Path, table_path: Path, output_directory: str) -> float:
    """Return the wall time of one run, in seconds."""
    start_time = time.perf_counter()
    run_cli(home, "run", table_path, "--config", CONFIG_PATH, "--out", output_directory, "--quiet")
    return time.perf_counter() - start_time


def get_file_sizes(directory: Path) -> dict[Path, int]:
    return {path: path.stat().st_size for path in directory.rglob("*") if path.is_file()}


def exit_unless(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"error: {message}")


def main(working_directory: Path) -> None:
    installed_sizes = get_file_sizes(Path(sys.prefix))
    table_path = prepare_table(working_directory)
    cold_seconds = []
    warm_seconds = []
    for trial_number in range(1, MAX_TRIAL_COUNT + 1):
        home = working_directory / f"José's home {trial_number}"
        home.mkdir()
        cold_seconds.append(time_run(home, table_path, "first"))
        added_bytes = sum(get_file_sizes(home).values())  # This includes the run's results.
        warm_seconds.append(time_run(home, table_path, "warm"))
        print(
            f"First run {cold_seconds[-1]:.1f} s, warm {warm_seconds[-1]:.1f} s; "
            f"{added_bytes / 1e6:.1f} MB added"
        )
        exit_unless(
            added_bytes < MAX_ADDED_BYTES,
            f"the first run added {MAX_ADDED_BYTES / 1e6:.0f} MB or more",
        )
        is_fast_enough = min(cold_seconds) <= MAX_COLD_TO_WARM_RATIO * min(warm_seconds)
        if is_fast_enough and trial_number >= MIN_TRIAL_COUNT:
            break
    exit_unless(
        is_fast_enough, f"the first run takes over {MAX_COLD_TO_WARM_RATIO} times a warm one"
    )
    exit_unless("built into this wheel" in run_cli(home, "setup"), "setup names another program")
    exit_unless(not (home / ".cache/dbp-cv").exists(), "the wheel made a cache")
    # Bytecode written by one cold run would speed up the next.
    size_differences = get_file_sizes(Path(sys.prefix)).items() ^ installed_sizes.items()
    changed_paths = sorted({str(path) for path, _ in size_differences})
    exit_unless(not changed_paths, f"running changed the installation: {changed_paths[:5]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
