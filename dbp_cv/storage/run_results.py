"""Read a finished run from its output directory."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from dbp_cv.errors import InputError
from dbp_cv.evaluation.prediction_table import PredictionTable
from dbp_cv.storage.output_directory import OutputDirectory
from dbp_cv.storage.summary_file import read_run_summary, serialize_json
from dbp_cv.storage.summary_records import RunSummary

TableQuery = Callable[[pl.LazyFrame], pl.LazyFrame]


@dataclass(frozen=True)
class RunResults:
    """The results of a run, as `cross_validate` returns them. Files are read on demand.

    Attributes
    ----------
    directory : pathlib.Path
        The run's output directory.
    summary : dict
        The content of summary.json.
    """

    directory: Path

    @cached_property
    def run_summary(self) -> RunSummary:
        return read_run_summary(self.directory)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """`run_summary` as plain data, with the keys and values of summary.json."""
        return json.loads(serialize_json(self.run_summary))

    def table(self, name: str, select: TableQuery = lambda rows: rows) -> pl.DataFrame:
        """Read one of the run's Parquet files.

        Parameters
        ----------
        name : str
            The file name without its suffix, such as "predictions".
        select : callable, optional
            A query from one `polars.LazyFrame` to another, to read only part of the table.

        Returns
        -------
        polars.DataFrame

        Raises
        ------
        InputError
            If the file is missing or unreadable.
        """
        path = self.directory / f"{name}.parquet"
        try:
            return select(pl.scan_parquet(path, glob=False)).collect(engine="streaming")
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(f"cannot read {path}: {error}") from None

    def has_table(self, name: str) -> bool:
        """Return whether the table `name` exists. Runs of older releases lack some."""
        return (self.directory / f"{name}.parquet").exists()

    @cached_property
    def predictions(self) -> PredictionTable:
        return PredictionTable(self.table("predictions").sort("repeat", "row"))


@contextmanager
def diagnose_modified_tables(*directories: Path) -> Iterator[None]:
    """Replace any exception with an InputError that names a modified table, if there is one."""
    try:
        yield
    except Exception as error:
        for directory in directories:
            for name, size in OutputDirectory(directory).manifest.items():
                path = directory / name
                if path.suffix == ".parquet" and path.is_file() and path.stat().st_size != size:
                    raise InputError(
                        f"cannot read {path}: it has changed since the run wrote it. "
                        "Repeat `dbp-cv run`"
                    ) from error
        raise
