"""Cross-validated accuracy of the default model and `auto` on 33 real data sets.

The references are PLS with searched preprocessing, and the best non-spectral baseline.
Usage: python -m benchmarks.accuracy DATA_DIRECTORY OUTPUT_DIRECTORY
"""

import logging
import sys
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import dbp_cv
from benchmarks import hard_cases
from benchmarks.measure import print_table
from benchmarks.reference_datasets import FEATURES_BY_MODEL, iter_reference_datasets
from dbp_cv.utils.value_formatting import format_significant

type Summary = dict[str, Any]  # The content of summary.json.

COVERAGE_LEVELS = (50, 80, 95)
# The summary's lists of flagged rows, with their column headings.
FLAG_TITLES = {"over_range_rows": "Over range", "suspects": "Suspects"}


def get_mean_abs_error(summary: Summary, baseline: str | None = None) -> float:
    """Return the mean absolute error of `baseline`, or by default of the model."""
    scores = summary["baselines"][baseline] if baseline else summary["scores"]
    return scores["mean_abs_error"]["estimate"]


def build_dataset_row(name: str, default: Summary, auto: Summary) -> list[object]:
    """Return the table row of one data set, from its two runs."""
    errors = (
        get_mean_abs_error(auto, auto["comparisons"]["no_spectra"]["baseline"]),
        get_mean_abs_error(auto, "pls"),
        get_mean_abs_error(default),
        get_mean_abs_error(auto),
    )
    verdicts = (default["verdict"], auto["verdict"])
    return [name, auto["samples"], *map(format_significant, errors), *verdicts]


def build_model_row(name: str, runs: list[Summary]) -> list[object]:
    """Return the table row of one model, from its runs on all data sets."""
    error_ratios = [get_mean_abs_error(run) / get_mean_abs_error(run, "pls") for run in runs]
    crps_ratios = [
        run["scores"]["crps"]["estimate"] / get_mean_abs_error(run, "pls") for run in runs
    ]
    coverages = {
        level: [run["scores"][f"coverage_{level}"]["estimate"] for run in runs]
        for level in COVERAGE_LEVELS
    }
    flag_rates = [mean(len(run[key]) / run["samples"] for run in runs) for key in FLAG_TITLES]
    return [
        name,
        f"{geometric_mean(error_ratios):.2f}",
        f"{max(error_ratios):.2f}",
        sum(run["verdict"] == "better" for run in runs),
        ", ".join(f"{mean(fractions):.0%}" for fractions in coverages.values()),
        f"{min(coverages[95]):.0%}",
        f"{geometric_mean(crps_ratios):.2f}",
        *(f"{rate:.1%}" for rate in flag_rates),
        sum(not run["converged"] for run in runs),
    ]


def main(data_directory: Path, output_directory: Path) -> None:
    if not (data_directory / "benchmark").is_dir():
        sys.exit("Set DBP_CV_REFERENCE_DATA to the folder of real data; see docs/accuracy.md.")
    datasets = list(iter_reference_datasets(data_directory))
    runs_by_dataset: dict[str, list[Summary]] = {}
    for dataset in datasets:
        print(dataset.name, file=sys.stderr)
        options: dict[str, Any] = dataset.options | {"report": False, "allow_unconverged": True}
        directory = output_directory / dataset.name  # Finished runs in it are reused.
        runs_by_dataset[dataset.name] = [
            dbp_cv.cross_validate(
                dataset.table, directory / features, features=features, **options
            ).summary
            for features in FEATURES_BY_MODEL.values()
        ]
    print_table(
        [
            "Model",
            "Error over PLS",
            "Worst set",
            "Sets that are `better`",
            "50, 80 and 95% intervals hold",
            "Lowest at 95%",
            "CRPS over PLS's error",
            *FLAG_TITLES.values(),
            "Unconverged sets",
        ],
        (
            build_model_row(name, [runs[index] for runs in runs_by_dataset.values()])
            for index, name in enumerate(FEATURES_BY_MODEL)
        ),
    )
    verdict_headings = ("Default's verdict", "`auto`'s verdict")
    print_table(
        ["Set", "Rows", "No spectra", "PLS", *FEATURES_BY_MODEL, *verdict_headings],
        (build_dataset_row(f"`{name}`", *runs) for name, runs in runs_by_dataset.items()),
    )
    logging.getLogger("dbp_cv").setLevel(logging.ERROR)
    hard_cases.benchmark_published_splits(data_directory)
    hard_cases.benchmark_extrapolation(datasets)
    hard_cases.benchmark_corrupted_rows(datasets, data_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
