"""The 33 real data sets of the accuracy benchmark, each subsampled to at most 200 rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

MAX_ROW_COUNT = 200
MAX_TEN_FOLD_ROW_COUNT = 60  # Larger data sets get five folds.

# The value of --features for each model, keyed by its title in the result tables.
FEATURES_BY_MODEL = {"Default": "top", "`auto`": "auto"}

# The path, response and group column of each data set that benchmark/index.json omits.
_UNINDEXED_DATASETS = {
    "trueman_thm": ("trueman/dataset-plant", "thm_ppb", None),
    "trueman_haa": ("trueman/dataset-plant", "haa_ppb", None),
    "eem_eempy_cellcount": ("regression/eem_eempy_cellcount", "total_cell_count", None),
    "eem_rutherford_pm": ("regression/eem_rutherford_pm", "total", "sample_set"),
    "uvvis_heinz_doc": ("regression/uvvis_heinz_doc", "doc", "stream"),
    "nir_gasoline": ("regression/nir_gasoline", "octane", None),
    "nir_corn_m5": ("regression/nir_corn_m5", "protein", None),
    "raman_fishoil": ("regression/raman_fishoil", "iodine", "oil"),
}
# Skipped, since they repeat the samples of other data sets on other instruments.
_TRANSFER_DATASETS = ("nir_corn_three_instruments", "nir_tablets2002_inst2")


@dataclass(frozen=True)
class ReferenceDataset:
    """A table, and the keyword options with which to cross-validate it."""

    name: str
    table: pl.DataFrame
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_table(
        cls, name: str, table: pl.DataFrame, response: str, group: str | None = None
    ) -> Self:
        """Derive the options from the table's size and the sign of its response."""
        fold_count = 10 if len(table) <= MAX_TEN_FOLD_ROW_COUNT else 5
        options: dict[str, Any] = {"response": response, "group": group, "folds": fold_count}
        if name.startswith("trueman"):
            options["covariate"] = ["formation"]
        if table[response].to_numpy().min() <= 0:
            options["likelihood"] = "normal"
        return cls(name, table, options)

    @property
    def is_water(self) -> bool:
        """Whether the spectra are absorbance or fluorescence, which here are all of solutions."""
        return self.name.startswith(("eem", "trueman", "uvvis"))


def read_reference_table(path: Path, response: str) -> pl.DataFrame:
    """Return the rows of the CSV file `path` that have a value in the column `response`."""
    return pl.read_csv(path, null_values="NA", infer_schema_length=None).drop_nulls(response)


def read_benchmark_index(data_directory: Path) -> dict[str, dict[str, Any]]:
    """Return the metadata of each file in benchmark/, keyed by file name."""
    return json.loads((data_directory / "benchmark/index.json").read_text(encoding="utf-8"))


def iter_reference_datasets(data_directory: Path) -> Iterator[ReferenceDataset]:
    """Yield the data sets in order of name."""
    sources = {}
    for filename, metadata in read_benchmark_index(data_directory).items():
        name = Path(filename).stem
        sources[name] = (f"benchmark/{name}", metadata["responses"][0], metadata.get("group"))
    for name, (stem, response, group) in sorted((sources | _UNINDEXED_DATASETS).items()):
        if name in _TRANSFER_DATASETS:
            continue
        table = read_reference_table(data_directory / f"{stem}.csv", response)
        if name == "nir_soil_dry_wet":
            table = table.filter(instrument="dry")
        table = subsample_rows(table, MAX_ROW_COUNT, seed=0)
        yield ReferenceDataset.from_table(name, table, response, group)


def subsample_rows(table: pl.DataFrame, max_count: int, seed: int) -> pl.DataFrame:
    """Return at most `max_count` random rows of `table`, in their original order."""
    return table[np.sort(np.random.default_rng(seed).permutation(len(table))[:max_count])]
