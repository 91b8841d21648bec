"""`update` with five new results, from unchanged conditions and from different ones.

Usage: python -m benchmarks.updating DATA_DIRECTORY [sound] [transfer]
"""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import dbp_cv
from benchmarks.hard_cases import compute_test_rmse, fit_dataset
from benchmarks.measure import print_table
from benchmarks.reference_datasets import FEATURES_BY_MODEL, ReferenceDataset, read_reference_table
from benchmarks.service import fit_simulated_model, simulate_eem_table
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.value_formatting import format_significant

RESULT_COUNT = 5  # In each update.
TRIAL_COUNT = 10  # For each model.
SIMULATION_SEEDS = range(500, 520)
TRAINING_COUNT = 40
TEST_COUNT = 400
TRANSFER_TRAINING_COUNT = 150
# An update counts as harmful beyond these limits, which the table's headings state.
MAX_ERROR_RATIO = 1.25
MIN_COVERAGE = 0.85


def run_trial(
    model: SavedModel, update_table: pl.DataFrame, test_table: pl.DataFrame
) -> dict[str, Any]:
    """Update `model` with `update_table`, and return its scores on `test_table`."""
    updated_model = dbp_cv.update(model, update_table)
    predictions = dbp_cv.predict(updated_model, test_table)
    observed = test_table[model.summary.response]
    return {
        "rmse_before": compute_test_rmse(model, test_table),
        "rmse_after": compute_test_rmse(updated_model, test_table),
        "coverage": observed.is_between(predictions["lower"], predictions["upper"]).mean(),
        "in_domain": predictions["in_domain"].mean(),
        "method": updated_model.summary.updates[-1].method,
    }


def format_method_counts(trials: pl.DataFrame) -> str:
    """Return how many trials selected each update method."""
    return ", ".join(f"{name} {count}" for name, count in Counter(trials["method"]).most_common())


def iter_unchanged_trials(features: str) -> Iterator[dict[str, Any]]:
    """Yield trials whose new results have the distribution of the training rows."""
    for seed in SIMULATION_SEEDS:
        table = simulate_eem_table(TRAINING_COUNT + TRIAL_COUNT * RESULT_COUNT + TEST_COUNT, seed)
        model = fit_simulated_model(table.head(TRAINING_COUNT), features)
        for update_table in table[TRAINING_COUNT:-TEST_COUNT].iter_slices(RESULT_COUNT):
            yield run_trial(model, update_table, table.tail(TEST_COUNT))


def benchmark_unchanged_conditions() -> None:
    """Print how often an unnecessary update harms a model."""
    rows = []
    for name, features in FEATURES_BY_MODEL.items():
        trials = pl.DataFrame(list(iter_unchanged_trials(features)))
        is_worse = trials["rmse_after"] > MAX_ERROR_RATIO * trials["rmse_before"]
        is_undercovered = trials["coverage"] < MIN_COVERAGE
        rates = (f"{mask.sum() / len(trials):.1%}" for mask in (is_worse, is_undercovered))
        rows.append([name, *rates, format_method_counts(trials)])
    print_table(["Five sound results", "Over 25% worse", "95% holds under 85%", "Chosen"], rows)


def iter_transfer_cases(data_directory: Path) -> Iterator[tuple[ReferenceDataset, pl.DataFrame]]:
    """Yield a training set, and other samples that were measured under different conditions."""
    directory = data_directory / "benchmark"
    corn = read_reference_table(directory / "nir_corn_three_instruments.csv", "protein")
    test_masks = {"every fourth": np.arange(80) % 4 == 3, "the last 20": np.arange(80) >= 60}
    for label, is_test in test_masks.items():
        source = corn.filter(instrument="m5").filter(~is_test)
        target = corn.filter(instrument="mp5").filter(is_test)
        yield ReferenceDataset.from_table(f"Corn, m5 to mp5, {label}", source, "protein"), target

    source = read_reference_table(directory / "nir_tablets2002_inst1.csv", "assay")
    target = read_reference_table(directory / "nir_tablets2002_inst2.csv", "assay")
    title = "Tablets, second instrument"
    training = ReferenceDataset.from_table(title, source.filter(split="train"), "assay")
    yield training, target.filter(split="test")

    for title, stem, response in (
        ("Cassava, next year", "nir_cassava_carotene", "beta_carotene"),
        ("Wheat kernels, stored", "nir_wheat_kernels", "protein"),
        ("Microalgae, absorbance", "uvvis_microalgae_cells", "cells"),
        ("Microalgae, fluorescence", "eem_microalgae_cells", "cells"),
    ):
        table = read_reference_table(directory / f"{stem}.csv", response)
        source = table.filter(split="train").sample(TRANSFER_TRAINING_COUNT, seed=0)
        yield ReferenceDataset.from_table(title, source, response), table.filter(split="test")


def benchmark_transfer(data_directory: Path) -> None:
    """Print the effect of an update in each calibration transfer case."""
    rows = []
    for training, target in iter_transfer_cases(data_directory):
        model = fit_dataset(training, "auto")
        rng = np.random.default_rng(0)
        shuffles = (target[rng.permutation(len(target))] for _ in range(TRIAL_COUNT))
        trials = pl.DataFrame(
            [run_trial(model, table[:RESULT_COUNT], table[RESULT_COUNT:]) for table in shuffles]
        )
        means = trials.drop("method").mean().row(0, named=True)
        rows.append(
            [
                training.name,
                format_significant(means["rmse_before"]),
                format_significant(means["rmse_after"]),
                f"{max(trials['rmse_after'] / trials['rmse_before']):.2f}",
                f"{means['coverage']:.0%}",
                f"{means['in_domain']:.0%}",
                format_method_counts(trials),
            ]
        )
    headings = ["RMSE before", "After", "Worst ratio", "95% holds", "In domain", "Chosen"]
    print_table(["Five new results", *headings], rows)


def main(data_directory: Path, *part_names: str) -> None:
    logging.getLogger("dbp_cv").setLevel(logging.ERROR)
    parts = {
        "sound": benchmark_unchanged_conditions,
        "transfer": lambda: benchmark_transfer(data_directory),
    }
    for name in part_names or parts:
        parts[name]()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
