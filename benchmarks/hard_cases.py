"""Single train/test splits: published ones, extrapolation, and corrupted training rows."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import polars as pl

import dbp_cv
from benchmarks.measure import print_table
from benchmarks.reference_datasets import (
    FEATURES_BY_MODEL,
    ReferenceDataset,
    read_benchmark_index,
    read_reference_table,
)
from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.datasets.dataset_builder import load_dataset
from dbp_cv.models.baselines.pls import fit_pls
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.arrays import BoolArray
from dbp_cv.utils.value_formatting import format_significant

EXTRAPOLATION_TRAINING_QUANTILE = 0.7
CORRUPTION_FACTOR = 10  # As from a misplaced decimal point.
CORRUPTED_DATASETS = (
    "eem_eempy_cellcount",
    "mir_soil_west_africa",
    "nir_corn_m5",
    "nir_diesel_bp50",
    "nir_gasoline",
    "raman_pork_fat",
    "uvvis_arctic_gro_doc",
    "uvvis_heinz_doc",
    "uvvis_horsens_doc",
    "uvvis_st_lawrence_doc",
)


class ExtrapolationResult(NamedTuple):
    """One model's predictions above the training range of one data set."""

    is_water: bool
    error_ratio: float  # The mean absolute error, over that of PLS.
    unflagged_misses: BoolArray  # For each test row: outside its interval, with no flag.


class CorruptionResult(NamedTuple):
    """One fit to a table with a corrupted row."""

    rmse_ratio: float  # Over that of the fit to the clean table.
    is_detected: bool
    converged: bool
    flags_other_instrument: bool  # Corn only: every mp5 spectrum is still out of domain.


def fit_dataset(dataset: ReferenceDataset, features: str) -> SavedModel:
    """Fit a model to every row of `dataset`."""
    options = {key: value for key, value in dataset.options.items() if key != "folds"}
    return dbp_cv.fit(dataset.table, features=features, allow_unconverged=True, **options)


def compute_test_rmse(model: SavedModel, test_table: pl.DataFrame) -> float:
    """Return the root mean squared error of `model` on `test_table`."""
    errors = dbp_cv.predict(model, test_table)["predicted"] - test_table[model.summary.response]
    return float(np.sqrt(np.mean(errors.to_numpy() ** 2)))


def benchmark_published_splits(data_directory: Path) -> None:
    """Print each model's test RMSE beside the published one, on the published split."""
    header = ["Published split", "Published RMSE", *FEATURES_BY_MODEL]
    print_table(header, _iter_published_split_rows(data_directory))


def benchmark_extrapolation(datasets: list[ReferenceDataset]) -> None:
    """Train on the lowest 70% of the response, and print the accuracy on the other rows."""
    results_by_model: dict[str, list[ExtrapolationResult]] = {
        name: [] for name in FEATURES_BY_MODEL
    }
    for dataset in datasets:
        for name, result in _evaluate_extrapolation(dataset):
            results_by_model[name].append(result)
    rows = []
    for name, results in results_by_model.items():
        water_results = [result for result in results if result.is_water]
        for label, subset in (("Water", water_results), ("All", results)):
            error_ratio = geometric_mean(result.error_ratio for result in subset)
            miss_rate = np.concatenate([result.unflagged_misses for result in subset]).mean()
            rows.append(
                [name, f"{label} ({len(subset)})", f"{error_ratio:.2f}", f"{miss_rate:.1%}"]
            )
    header = ["High samples", "Sets", "Error over PLS", "Outside the interval, with no flag"]
    print_table(header, rows)


def benchmark_corrupted_rows(datasets: list[ReferenceDataset], data_directory: Path) -> None:
    """Multiply one random training row's response or spectrum by ten, and print the effect."""
    corn_path = data_directory / "benchmark/nir_corn_three_instruments.csv"
    mp5_table = read_reference_table(corn_path, "protein").filter(instrument="mp5")
    rng = np.random.default_rng(0)
    results_by_case: dict[tuple[str, str], list[CorruptionResult]] = {}
    for dataset in datasets:
        if dataset.name in CORRUPTED_DATASETS:
            for case, result in _evaluate_corruption(dataset, mp5_table, rng):
                results_by_case.setdefault(case, []).append(result)
    print_table(
        [
            "Model",
            "Times ten",
            "Worst RMSE over the clean one",
            "Named",
            "Converged",
            "mp5 is flagged",
        ],
        (
            [
                *case,
                f"{max(result.rmse_ratio for result in results):.2f}",
                sum(result.is_detected for result in results),
                sum(result.converged for result in results),
                "yes" if any(result.flags_other_instrument for result in results) else "no",
            ]
            for case, results in results_by_case.items()
        ),
    )


def _iter_published_split_rows(data_directory: Path) -> Iterator[list[str]]:
    for filename, metadata in read_benchmark_index(data_directory).items():
        if published_rmse := metadata.get("published_test_rmse"):
            response = metadata["responses"][0]
            table = read_reference_table(data_directory / "benchmark" / filename, response)
            training = ReferenceDataset.from_table(filename, table.filter(split="train"), response)
            errors = [published_rmse["value"]]
            for features in FEATURES_BY_MODEL.values():
                model = fit_dataset(training, features)
                errors.append(compute_test_rmse(model, table.filter(split="test")))
            yield [f"`{Path(filename).stem}`", *map(format_significant, errors)]


def _evaluate_extrapolation(dataset: ReferenceDataset) -> Iterator[tuple[str, ExtrapolationResult]]:
    """Yield each model's title and result."""
    responses = dataset.table[dataset.options["response"]].to_numpy()
    is_training = responses <= np.quantile(responses, EXTRAPOLATION_TRAINING_QUANTILE)
    observed = responses[~is_training]
    columns = resolve_run_config(dataset.options).columns
    loaded = load_dataset(dataset.table, columns, positive=False)
    pls = fit_pls(loaded.build_training_set(is_training).samples)
    pls_predicted = pls.predict(loaded.samples.inputs.select_rows(~is_training))
    pls_error = np.abs(pls_predicted - observed).mean()
    training = replace(dataset, table=dataset.table.filter(is_training))
    for name, features in FEATURES_BY_MODEL.items():
        model = fit_dataset(training, features)
        predictions = dbp_cv.predict(model, dataset.table.filter(~is_training))
        error = np.abs(predictions["predicted"].to_numpy() - observed).mean()
        is_covered = pl.Series(observed).is_between(predictions["lower"], predictions["upper"])
        is_unflagged = predictions["in_domain"] & ~predictions["over_range"]
        unflagged_misses = (~is_covered & is_unflagged).to_numpy()
        yield name, ExtrapolationResult(dataset.is_water, error / pls_error, unflagged_misses)


def _evaluate_corruption(
    dataset: ReferenceDataset, mp5_table: pl.DataFrame, rng: np.random.Generator
) -> Iterator[tuple[tuple[str, str], CorruptionResult]]:
    """Yield a result for each (model title, corrupted part). Every fourth row is a test row."""
    is_test = np.arange(len(dataset.table)) % 4 == 3
    training_table = dataset.table.filter(~is_test)
    test_table = dataset.table.filter(is_test)
    row_index = int(rng.integers(len(training_table)))
    factors = pl.Series(np.where(np.arange(len(training_table)) == row_index, CORRUPTION_FACTOR, 1))
    for name, features in FEATURES_BY_MODEL.items():
        clean_model = fit_dataset(replace(dataset, table=training_table), features)
        clean_rmse = compute_test_rmse(clean_model, test_table)
        columns_by_part = {
            "Response": [clean_model.summary.response],
            "Spectrum": list(clean_model.model.grid.names),
        }
        for part, columns in columns_by_part.items():
            corrupted_table = training_table.with_columns(pl.col(columns) * factors)
            model = fit_dataset(replace(dataset, table=corrupted_table), features)
            flags_other_instrument = dataset.name == "nir_corn_m5" and not any(
                dbp_cv.predict(model, mp5_table)["in_domain"]
            )
            result = CorruptionResult(
                rmse_ratio=compute_test_rmse(model, test_table) / clean_rmse,
                is_detected=any(outlier.row == row_index + 1 for outlier in model.summary.suspects),
                converged=model.summary.converged,
                flags_other_instrument=flags_other_instrument,
            )
            yield (name, part), result
