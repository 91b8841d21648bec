"""A deployed model: the alarm rates of `validate`, and the value of samples from `suggest`."""

import argparse
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polars as pl

import dbp_cv
from benchmarks.hard_cases import compute_test_rmse, fit_dataset
from benchmarks.measure import print_table
from benchmarks.reference_datasets import (
    FEATURES_BY_MODEL,
    ReferenceDataset,
    iter_reference_datasets,
)
from dbp_cv.commands.lab_result_loading import load_lab_results
from dbp_cv.config.deployment_options import LabColumnOptions
from dbp_cv.datasets.simulation import simulate_eems
from dbp_cv.deployment.validation_set import build_validation_set
from dbp_cv.evaluation.drift import compute_residuals, monitor_errors
from dbp_cv.storage.model_file import SavedModel
from dbp_cv.utils.arrays import FloatArray

PARTS = ("drift", "suggestions")

TRAINING_COUNTS = (12, 20, 40)
HISTORY_COUNT = 10  # For each fitted model.
RESULT_COUNT = 100  # In each history.
FIRST_SEED = 2000  # Lower seeds were used to design the test.

INITIAL_ROW_COUNT = 20
SUGGESTION_COUNT = 10
MIN_DATASET_ROW_COUNT = 60  # Leaves a pool large enough for two disjoint random selections.
SPLIT_COUNT = 3  # Random splits of each data set.
SUGGESTION_METHODS = ("With the model", "With no model")


def simulate_eem_table(row_count: int, seed: int) -> pl.DataFrame:
    """Return simulated EEMs of 8 excitations by 16 emissions, with the response `thm_ppb`."""
    columns, names, eems = simulate_eems(row_count, 8, 16, 0.08, seed)
    return pl.DataFrame(columns).hstack(pl.DataFrame(np.array(list(eems)), names, orient="row"))


def fit_simulated_model(table: pl.DataFrame, features: str) -> SavedModel:
    """Fit a model with few draws to rows of `simulate_eem_table`."""
    return dbp_cv.fit(
        table, response="thm_ppb", features=features, draws=250, allow_unconverged=True
    )


def simulate_changes(
    observed: FloatArray, predicted: FloatArray, rng: np.random.Generator
) -> Iterator[tuple[str, FloatArray, int]]:
    """Yield each scenario's title, its lab results, and how many of them are monitored.

    All arrays have shape (HISTORY_COUNT, RESULT_COUNT).
    """
    indices = np.arange(RESULT_COUNT)
    errors = observed - predicted
    # One RMSE, whose sign alternates between histories.
    bias = np.sqrt(np.mean(errors**2)) * np.resize([1, -1], (HISTORY_COUNT, 1))
    slope = bias * (predicted - predicted.mean()) / predicted.std()
    # The lowest ranks select random results among the first 40.
    ranks = np.tile(indices, (HISTORY_COUNT, 1))
    ranks[:, :40] = rng.permuted(ranks[:, :40], axis=1)
    yield "A sound model, in 100 results", observed, 100
    yield "One result times ten, in 40", np.where(ranks == 0, 10, 1) * observed, 40
    yield "4 of 40 results tripled", np.where(ranks < 4, 3, 1) * observed, 40
    tripled = np.where(rng.random(observed.shape) < 0.1, 3, 1) * observed
    yield "Each result tripled with probability 0.1, within 40", tripled, 40
    for title, change, start, max_delay in (
        ("A bias of two RMSE", 2 * bias, 0, 10),
        ("A bias of two RMSE", 2 * bias, 50, 10),
        ("A bias of two RMSE", 2 * bias, 90, 10),
        ("A bias of one RMSE", bias, 50, 50),
        ("A slope of two RMSE per SD", 2 * slope, 50, 20),
        ("Tripled errors", 2 * errors, 50, 20),
    ):
        results = observed + change * (indices >= start)
        yield f"{title} from result {start + 1}, within {max_delay}", results, start + max_delay


def measure_alarm_rates(features: str, training_count: int, seed: int) -> dict[str, float]:
    """Fit one model, and return the fraction of histories with an alarm in each scenario."""
    table = simulate_eem_table(training_count + HISTORY_COUNT * RESULT_COUNT, seed)
    saved = fit_simulated_model(table.head(training_count), features)
    lab_results = load_lab_results(saved, table.slice(training_count), LabColumnOptions())
    validation = build_validation_set(saved, lab_results)
    prediction = saved.model.predict_distribution(validation.samples.inputs)
    response = validation.samples.response
    shape = (HISTORY_COUNT, RESULT_COUNT)
    observed = response.values.reshape(shape)
    predicted = prediction.columns["predicted"].reshape(shape)
    censored = response.censored.reshape(shape)
    levels = validation.residuals.levels.reshape(shape)

    rates = {}
    for title, results, stop in simulate_changes(observed, predicted, np.random.default_rng(seed)):
        changed_response = replace(response, values=results.ravel())
        residuals = compute_residuals(saved.model, prediction, changed_response).reshape(shape)
        alarm_count = 0
        for index in range(HISTORY_COUNT):
            history = replace(
                validation.residuals,
                values=residuals[index, :stop],
                censored=censored[index, :stop],
                levels=levels[index, :stop],
            )
            alarm_count += bool(monitor_errors(history, np.arange(stop)).episodes)
        rates[title] = alarm_count / HISTORY_COUNT
    return rates


def benchmark_drift_detection(features: str, fit_count: int) -> None:
    """Print each scenario's alarm rate, averaged over `fit_count` models of each training size."""
    seeds = range(FIRST_SEED, FIRST_SEED + fit_count)
    rates_by_size = [
        pl.DataFrame(measure_alarm_rates(features, count, seed) for seed in seeds).mean()
        for count in TRAINING_COUNTS
    ]
    print_table(
        [f"Histories with an alarm, `{features}`", *(f"{count} rows" for count in TRAINING_COUNTS)],
        (
            [title, *(f"{rates[title].item():.1%}" for rates in rates_by_size)]
            for title in rates_by_size[0].columns
        ),
    )


def measure_selection_errors(dataset: ReferenceDataset, seed: int) -> list[float]:
    """Return the test RMSE after each of SUGGESTION_METHODS, and after two random selections.

    A model starts with INITIAL_ROW_COUNT rows. Half of the other rows are the pool from which
    SUGGESTION_COUNT are added, and half are the test set.
    """
    table = dataset.table[np.random.default_rng(seed).permutation(len(dataset.table))]
    initial = ReferenceDataset(
        dataset.name, table.head(INITIAL_ROW_COUNT), dataset.options | {"group": None}
    )
    pool = table.slice(INITIAL_ROW_COUNT)[::2]
    test_table = table.slice(INITIAL_ROW_COUNT)[1::2]
    initial_model = fit_dataset(initial, "auto")
    unlabelled_pool = pool.drop(dataset.options["response"])
    selections = (
        dbp_cv.suggest(unlabelled_pool, SUGGESTION_COUNT, initial_model)["row"] - 1,
        dbp_cv.suggest(unlabelled_pool, SUGGESTION_COUNT)["row"] - 1,
        range(SUGGESTION_COUNT),
        range(SUGGESTION_COUNT, 2 * SUGGESTION_COUNT),
    )
    errors = []
    for indices in selections:
        extended = replace(initial, table=pl.concat([initial.table, pool[list(indices)]]))
        errors.append(compute_test_rmse(fit_dataset(extended, "auto"), test_table))
    return errors


def benchmark_suggestions(data_directory: Path) -> None:
    """Print the test RMSE with suggested samples, relative to that with random ones."""
    ratios_by_method: dict[str, list[float]] = {method: [] for method in SUGGESTION_METHODS}
    for dataset in iter_reference_datasets(data_directory):
        if len(dataset.table) < MIN_DATASET_ROW_COUNT:
            continue
        errors = [measure_selection_errors(dataset, seed) for seed in range(SPLIT_COUNT)]
        *suggested_totals, first_random_total, second_random_total = np.sum(errors, axis=0)
        for method, total in zip(SUGGESTION_METHODS, suggested_totals, strict=True):
            ratios_by_method[method].append(2 * total / (first_random_total + second_random_total))
    print_table(
        ["Ten suggested samples", "RMSE over that with ten random ones", "Sets where it is lower"],
        (
            [
                method,
                f"{geometric_mean(ratios):.2f}",
                f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}",
            ]
            for method, ratios in ratios_by_method.items()
        ),
    )


def main() -> None:
    logging.getLogger("dbp_cv").setLevel(logging.ERROR)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The directory of reference data.")
    parser.add_argument("parts", nargs="*", choices=PARTS, help="Default: all.")
    parser.add_argument("--features", choices=FEATURES_BY_MODEL.values(), default="auto")
    parser.add_argument("--fits", type=int, default=60, help="Models of each training size.")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    if "drift" in parts:
        benchmark_drift_detection(arguments.features, arguments.fits)
    if "suggestions" in parts:
        benchmark_suggestions(arguments.data)


if __name__ == "__main__":
    main()
