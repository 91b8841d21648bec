"""Run time and convergence on the sampler's corner cases and on every real data set.

Each case is a whole `dbp-cv run --no-report` process. It must converge, within MAX_TIME_RATIO
times the duration of the published configuration.
Usage: python -m benchmarks.corners DATA_DIRECTORY [NAME_SUBSTRING ...]
"""

import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl
import tomli_w

from benchmarks import post
from benchmarks.measure import DBP_CV_COMMAND, measure_process, print_table
from benchmarks.reference_datasets import ReferenceDataset, iter_reference_datasets, subsample_rows

MAX_TIME_RATIO = 5
PERMUTATION_COUNT = 20
REFERENCE_REPEAT_COUNT = 5  # Timings of the published configuration, whose median is used.
SUBSAMPLE_ROW_COUNT = 55
MIN_SUBSAMPLED_ROW_COUNT = 62  # Smaller data sets are run only whole.


def censor_response(dataset: ReferenceDataset, fraction: float) -> ReferenceDataset:
    """Return `dataset` with the lowest `fraction` of its responses as non-detects."""
    response = dataset.table[dataset.options["response"]]
    limit = response.quantile(fraction)
    cells = [f"<{limit}" if value < limit else str(value) for value in response]
    table = dataset.table.with_columns(pl.Series(response.name, cells))
    return ReferenceDataset(f"{dataset.name}, {fraction:.0%} non-detects", table, dataset.options)


def subsample_dataset(dataset: ReferenceDataset) -> ReferenceDataset:
    """Return SUBSAMPLE_ROW_COUNT random rows of `dataset`, ungrouped."""
    table = subsample_rows(dataset.table, SUBSAMPLE_ROW_COUNT, seed=7)
    name = f"{dataset.name}, {SUBSAMPLE_ROW_COUNT} rows"
    return ReferenceDataset.from_table(name, table, dataset.options["response"])


def override_options(dataset: ReferenceDataset, **overrides: object) -> ReferenceDataset:
    """Return `dataset` with `overrides` in its options and in its name."""
    flags = " ".join(f"--{option} {value}" for option, value in overrides.items())
    return replace(dataset, name=f"{dataset.name}, `{flags}`", options=dataset.options | overrides)


def iter_cases(data_directory: Path) -> Iterator[ReferenceDataset]:
    """Yield the corner cases, and then every data set with its default options."""
    datasets = {dataset.name: dataset for dataset in iter_reference_datasets(data_directory)}
    trueman = datasets["trueman_thm"]
    yield override_options(replace(trueman, options={"response": "thm_ppb"}), top=400)
    for name in ("trueman_thm", "uvvis_st_lawrence_doc", "eem_virginia_reservoirs_doc"):
        for fraction in (0.7, 0.85):
            yield censor_response(datasets[name], fraction)
    yield override_options(datasets["uvvis_reservoir_iron"], link="identity")
    yield override_options(trueman, permutations=PERMUTATION_COUNT)
    for name, dataset in datasets.items():
        if name.startswith("uvvis") and len(dataset.table) >= MIN_SUBSAMPLED_ROW_COUNT:
            yield subsample_dataset(dataset)
    yield from datasets.values()


def time_run(table_path: Path, config_path: Path, output_directory: Path) -> float:
    """Return the seconds that a run takes, starting without `output_directory`."""
    shutil.rmtree(output_directory, ignore_errors=True)
    arguments = ["run", table_path, "--config", config_path, "--out", output_directory]
    flags = ["--quiet", "--no-report", "--allow-unconverged"]
    seconds, _ = measure_process([*DBP_CV_COMMAND, *arguments, *flags])
    return seconds


def run_case(case: ReferenceDataset, directory: Path) -> tuple[float, bool, pl.DataFrame]:
    """Return the seconds per permutation, whether the run converged, and its diagnostics."""
    table_path = directory / "table.csv"
    config_path = directory / "config.toml"
    output_directory = directory / "run"
    case.table.write_csv(table_path)
    options = {name: value for name, value in case.options.items() if value}
    config_path.write_text(tomli_w.dumps(options), encoding="utf-8")
    seconds = time_run(table_path, config_path, output_directory) / options.get("permutations", 1)
    converged = json.loads((output_directory / "summary.json").read_bytes())["converged"]
    return seconds, converged, pl.read_parquet(output_directory / "diagnostics.parquet")


def main(data_directory: Path, *name_filters: str) -> None:
    failed_names = []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        published_table = data_directory / "trueman" / "dataset-plant.csv"
        reference_seconds = statistics.median(
            time_run(published_table, post.CONFIG_PATH, directory / "run")
            for _ in range(REFERENCE_REPEAT_COUNT)
        )

        def iter_rows() -> Iterator[list[str]]:
            for case in iter_cases(data_directory):
                if name_filters and not any(text in case.name for text in name_filters):
                    continue
                seconds, converged, diagnostics = run_case(case, directory)
                if seconds > MAX_TIME_RATIO * reference_seconds or not converged:
                    failed_names.append(case.name)
                yield [
                    case.name,
                    f"{seconds:.1f}",
                    f"{seconds / reference_seconds:.1f}",
                    f"{(diagnostics['attempts'] > 1).sum()} of {len(diagnostics)}",
                    "yes" if converged else "no",
                ]

        print(f"The published run takes {reference_seconds:.1f} s.")
        print_table(["Case", "Seconds", "Ratio", "Fits retried", "Passes the gate"], iter_rows())
    if failed_names:
        names = "; ".join(failed_names)
        sys.exit(f"Over {MAX_TIME_RATIO} times the published run, or not converged: {names}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
