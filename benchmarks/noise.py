"""False verdicts and false replicate groups on simulated tables. `--help` lists the parts."""

import argparse
import logging
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import dbp_cv
from benchmarks.measure import print_table
from benchmarks.unrelated import (
    ROW_COUNT,
    UNRELATED_KINDS,
    SimulatedCase,
    simulate_unrelated_table,
    simulate_waters,
)
from dbp_cv.api import convert_to_table_source
from dbp_cv.commands.compare_command import compare_runs
from dbp_cv.config.data_options import ColumnOptions
from dbp_cv.datasets.dataset_builder import load_dataset

PARTS = ("unrelated", "clean", "signal", "pairs")
MODEL_TITLES = {"top": "Default", "auto": "`auto`"}
WATER_KIND_COUNTS = (1, 2, 5)
CLEAN_TABLE_COUNT = 100  # More than for the other parts, since these tables need no fit.
PAIR_COLUMN_COUNT = 2000
PAIR_SIGNAL_COLUMN_COUNT = 100
# Each fit has one attempt and is kept even if unconverged, so that every table gets a verdict.
FAST_OPTIONS: dict[str, Any] = {
    "folds": 5,
    "chains": 1,
    "draws": 250,
    "jobs": 1,
    "report": False,
    "retries": 0,
    "allow_unconverged": True,
}


def count_verdicts(cases: Iterable[SimulatedCase], features: str, output_directory: Path) -> str:
    """Cross-validate each case, and return the counts as "better / unclear / worse"."""
    counts = Counter[str]()
    for table, options in cases:
        run = dbp_cv.cross_validate(
            table, output_directory, features=features, **options, **FAST_OPTIONS
        )
        counts[run.summary["verdict"]] += 1
    return " / ".join(str(counts[verdict]) for verdict in ("better", "unclear", "worse"))


def has_detected_replicates(case: SimulatedCase) -> bool:
    """Return whether replicate detection groups any rows of the case's table."""
    table, options = case
    dataset = load_dataset(convert_to_table_source(table), ColumnOptions(**options), False)
    return bool(dataset.replicates.evidence)


def is_pair_separated(seed: int, output_directory: Path) -> bool:
    """Return whether `compare` prefers one of two equivalent instruments with independent noise.

    A weak signal among many columns maximizes the dependence between the folds' errors.
    """
    rng = np.random.default_rng(seed)
    concentration = rng.normal(size=ROW_COUNT)
    response = 10 + rng.normal(concentration, 0.5)
    signal = np.outer(concentration, np.arange(PAIR_COLUMN_COUNT) < PAIR_SIGNAL_COLUMN_COUNT) / 5
    column_names = [str(200 + index) for index in range(PAIR_COLUMN_COUNT)]
    options = FAST_OPTIONS | {"response": "y", "preprocess": "none", "link": "log"}
    run_directories = [output_directory / "a", output_directory / "b"]
    for directory in run_directories:
        table = pl.DataFrame(rng.normal(signal), column_names, orient="row")
        dbp_cv.cross_validate(table.with_columns(y=response), directory, **options)
    return compare_runs(run_directories)[0].verdict != "unclear"


def run_parts(arguments: argparse.Namespace, output_directory: Path) -> None:
    """Print the results of each part in `arguments.parts`."""
    first_seed = arguments.first_seed
    seeds = range(first_seed, first_seed + arguments.tables)
    headings = [f"{MODEL_TITLES[model]}: better / unclear / worse" for model in arguments.models]

    def count_by_model(cases: list[SimulatedCase]) -> list[str]:
        run_directory = output_directory / "run"
        return [count_verdicts(cases, model, run_directory) for model in arguments.models]

    def count_regrouped_tables(kind_count: int) -> int:
        clean_seeds = range(first_seed, first_seed + CLEAN_TABLE_COUNT)
        cases = (simulate_waters(kind_count, seed) for seed in clean_seeds)
        return sum(map(has_detected_replicates, cases))

    if "unrelated" in arguments.parts:
        print_table(
            ["The unrelated response", *headings],
            (
                [kind, *count_by_model([simulate_unrelated_table(kind, seed) for seed in seeds])]
                for kind in arguments.kinds
            ),
        )
    if "clean" in arguments.parts:
        print_table(
            ["Kinds of water", f"Clean tables regrouped, of {CLEAN_TABLE_COUNT}"],
            ([kind_count, count_regrouped_tables(kind_count)] for kind_count in WATER_KIND_COUNTS),
        )
    if "signal" in arguments.parts:
        counts = count_by_model([simulate_waters(1, seed) for seed in seeds])
        print_table(["A real signal", *headings], [["beside irrelevant dates and labels", *counts]])
    if "pairs" in arguments.parts:
        pair_seeds = range(first_seed, first_seed + arguments.pairs)
        count = sum(is_pair_separated(seed, output_directory) for seed in pair_seeds)
        print(f"\nEqually good models called different: {count} of {arguments.pairs} pairs")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--kinds", nargs="+", choices=UNRELATED_KINDS, default=UNRELATED_KINDS)
    parser.add_argument("--models", nargs="+", choices=MODEL_TITLES, default=list(MODEL_TITLES))
    parser.add_argument("--tables", type=int, default=20, help="tables of each kind")
    parser.add_argument("--pairs", type=int, default=200, help="pairs of runs for `compare`")
    parser.add_argument("--first-seed", type=int, default=0)
    return parser.parse_args()


if __name__ == "__main__":
    logging.getLogger("dbp_cv").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_parts(parse_arguments(), Path(temporary_directory))
