"""Time the published analysis in dbp-cv, nutpie and plain Stan, as processes with warm caches.

Usage: python -m benchmarks.speed TABLE PEERS_PYTHON
"""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks import post
from benchmarks.measure import DBP_CV_COMMAND, measure_process, print_table

REPEAT_COUNT = 5  # Timed runs of dbp-cv, whose median is reported.
PEER_SCRIPT = Path(__file__).with_name("peers.py")


class Measurement(NamedTuple):
    """The cost and the sampling quality of ten fits."""

    seconds: float
    peak_megabytes: float
    divergence_count: int
    min_bulk_ess: list[float]  # For each fold.


def measure_dbp_cv(table_path: Path, output_directory: Path, *flags: str) -> Measurement:
    """Measure `dbp-cv run` with `flags`, after one run that warms the caches."""
    arguments = ["run", table_path, "--config", post.CONFIG_PATH, "--out", output_directory]
    timings = []
    for _ in range(1 + REPEAT_COUNT):
        shutil.rmtree(output_directory, ignore_errors=True)
        timings.append(measure_process([*DBP_CV_COMMAND, *arguments, "--quiet", *flags]))
    seconds, megabytes = map(statistics.median, zip(*timings[1:], strict=True))
    diagnostics = pl.read_parquet(output_directory / "diagnostics.parquet")
    divergence_count = int(diagnostics["divergences"].sum())
    return Measurement(seconds, megabytes, divergence_count, diagnostics["min_ess_bulk"].to_list())


def measure_peer(
    python: str, sampler: str | Path, folds: list[dict[str, Any]], directory: Path
) -> Measurement:
    """Measure peers.py under the interpreter `python`, after one fold that warms the caches."""
    folds_path = directory / "folds.json"
    draws_path = directory / "draws.npz"
    for subset in (folds[:1], folds):
        folds_path.write_text(json.dumps(subset))
        seconds, megabytes = measure_process([python, PEER_SCRIPT, sampler, folds_path, draws_path])
    fits = np.load(draws_path)
    min_bulk_ess = [post.compute_min_bulk_ess(draws) for draws in fits["draws"]]
    return Measurement(seconds, megabytes, int(fits["divergences"].sum()), min_bulk_ess)


def main(table_path: Path, peers_python: str) -> None:
    folds = [post.build_peer_data(problem) for problem in post.build_fold_problems(table_path)]
    default_executable = post.compile_plain_program()
    optimised_executable = post.compile_plain_program(optimised=True)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        measurements = {
            "dbp-cv, `--no-report`": measure_dbp_cv(table_path, directory / "run", "--no-report"),
            "dbp-cv, with its report": measure_dbp_cv(table_path, directory / "run"),
            "nutpie on PyMC, target 0.99": measure_peer(peers_python, "nutpie", folds, directory),
            "Plain Stan, non-centred, target 0.999": measure_peer(
                sys.executable, default_executable, folds, directory
            ),
            "The same, with dbp-cv's compiler options": measure_peer(
                sys.executable, optimised_executable, folds, directory
            ),
        }
    reference_seconds = next(iter(measurements.values())).seconds
    print_table(
        [
            "Ten fits",
            "Seconds",
            "Ratio",
            "Peak MB",
            "Divergences",
            "Smallest bulk ESS: mean fold, worst fold",
        ],
        (
            [
                title,
                f"{seconds:.1f}",
                f"{seconds / reference_seconds:.1f}",
                f"{megabytes:.0f}",
                divergence_count,
                f"{statistics.mean(ess):,.0f}; {min(ess):,.0f}",
            ]
            for title, (seconds, megabytes, divergence_count, ess) in measurements.items()
        ),
    )
    help_seconds = statistics.median(
        measure_process([*DBP_CV_COMMAND, "--help"])[0] for _ in range(REPEAT_COUNT)
    )
    print(f"\n`dbp-cv --help`: {help_seconds:.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
