"""Write a run's tables and its config. docs/outputs.md documents the columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from dbp_cv.config.run_config import RunConfig
from dbp_cv.evaluation.detail_aggregation import RepeatResult, SensitivityStatistics
from dbp_cv.evaluation.fold_result import MemberDiagnostics
from dbp_cv.evaluation.out_of_fold import OutOfFoldPredictions
from dbp_cv.io.parquet_output import build_arrow_table, open_parquet_writer, write_parquet
from dbp_cv.models.member_summaries import CoefficientSummary, MemberSummary, ParameterSummary
from dbp_cv.spectra.grid import Grid
from dbp_cv.spectra.samples import Inputs
from dbp_cv.storage.fold_file import FOLD_FILENAME
from dbp_cv.storage.summary_file import SUMMARY_FILENAME
from dbp_cv.utils.column_types import ColumnsByName

# The files that every run writes, with or without a report.
RUN_FILENAMES = [
    "predictions.parquet",
    "prediction_draws.parquet",
    "baselines.parquet",
    "coefficients.parquet",
    "parameters.parquet",
    "diagnostics.parquet",
    "mae_draws.parquet",
    "spectrum.parquet",
    "sensitivity.parquet",
    "samples.parquet",
    "spectra.parquet",
    "scores.csv",
    "methods.txt",
    FOLD_FILENAME,
    "config.toml",
    SUMMARY_FILENAME,
]
_FAILURE_FILENAME = "diagnostics.parquet"


@contextmanager
def open_repeat_writer(directory: Path) -> Iterator[Callable[[RepeatResult], None]]:
    """Yield a function that appends one repeat's rows to each table in `directory`."""
    writers: dict[str, pq.ParquetWriter] = {}
    with ExitStack() as stack:

        def write_repeat(result: RepeatResult) -> None:
            for filename, table in _iter_repeat_tables(result):
                if filename not in writers:
                    writer = open_parquet_writer(directory / filename, table.schema)
                    writers[filename] = stack.enter_context(writer)
                writers[filename].write_table(table)

        yield write_repeat


def _iter_repeat_tables(result: RepeatResult) -> Iterator[tuple[str, pa.Table]]:
    out_of_fold = result.out_of_fold
    members = [fold.result.members for fold in out_of_fold.folds]
    yield "predictions.parquet", out_of_fold.prediction_table
    yield "prediction_draws.parquet", _build_draw_table(result)
    yield "baselines.parquet", _build_baseline_table(out_of_fold)
    yield "coefficients.parquet", _build_member_table(out_of_fold, result.coefficients)
    yield "parameters.parquet", _build_member_table(out_of_fold, result.parameters)
    yield "diagnostics.parquet", _build_member_table(out_of_fold, members)
    keys = {"repeat": out_of_fold.repeat, "draw": np.arange(1, result.draws.mu.shape[1] + 1)}
    yield "mae_draws.parquet", build_arrow_table(keys | result.per_draw_errors)


def _build_draw_table(result: RepeatResult) -> pa.Table:
    """Return one row per sample and draw."""
    sample_count, draw_count = result.draws.mu.shape
    keys = {
        "repeat": result.out_of_fold.repeat,
        "row": np.repeat(result.out_of_fold.row_numbers, draw_count),
        "draw": np.tile(np.arange(1, draw_count + 1), sample_count),
    }
    draws = {name: matrix.ravel() for name, matrix in result.draws._asdict().items()}
    return build_arrow_table(keys | draws)


def _build_baseline_table(out_of_fold: OutOfFoldPredictions) -> pa.Table:
    """Return one row per sample and baseline."""
    predictions = out_of_fold.merge_baseline_predictions()
    selected_features = [out_of_fold.merge_selected_features(name) for name in predictions]
    row_numbers = out_of_fold.row_numbers
    return build_arrow_table(
        {
            "baseline": list(predictions) * len(row_numbers),
            "repeat": out_of_fold.repeat,
            "row": np.repeat(row_numbers, len(predictions)),
            "predicted": np.column_stack(list(predictions.values())).ravel(),
            "used": np.column_stack(selected_features).ravel().tolist(),
        }
    )


def _build_member_table(
    out_of_fold: OutOfFoldPredictions,
    summaries_by_fold: Sequence[Sequence[MemberSummary | CoefficientSummary | ParameterSummary]],
) -> pa.Table:
    """Return the rows of each fold's summaries, one summary per member."""
    return pa.concat_tables(
        build_arrow_table(
            {"repeat": task.repeat, "fold": task.fold, "member": member_number}
            | summary.to_columns()
        )
        for (task, _), summaries in zip(out_of_fold.folds, summaries_by_fold, strict=True)
        for member_number, summary in enumerate(summaries, start=1)
    )


def write_mean_spectrum(directory: Path, inputs: Inputs) -> None:
    columns = _build_wavelength_columns(inputs.grid) | {"mean": np.nanmean(inputs.spectra, axis=0)}
    write_parquet(directory / "spectrum.parquet", build_arrow_table(columns))


def write_sensitivity(directory: Path, grid: Grid, sensitivity: SensitivityStatistics) -> None:
    columns = _build_wavelength_columns(grid) | {
        "mean": sensitivity.mean,
        "lowest": sensitivity.minimum,
        "highest": sensitivity.maximum,
        "agreement": sensitivity.sign_agreement,
    }
    write_parquet(directory / "sensitivity.parquet", build_arrow_table(columns))


def _build_wavelength_columns(grid: Grid) -> ColumnsByName:
    return {"name": list(grid.names), "excitation": grid.excitation, "emission": grid.emission}


def write_run_config(directory: Path, config: RunConfig) -> None:
    """Write the config.toml that repeats the run."""
    (directory / "config.toml").write_bytes(tomli_w.dumps(config.dump_explicit_options()).encode())


def write_failure_diagnostics(directory: Path, diagnostics: Iterable[MemberDiagnostics]) -> Path:
    """Write the diagnostics of a run that did not converge, and return the file's path."""
    path = directory / _FAILURE_FILENAME
    write_parquet(path, pa.Table.from_pylist([member.to_row() for member in diagnostics]))
    return path


def remove_failure_diagnostics(directory: Path) -> None:
    """Delete the diagnostics if dbp-cv wrote them, and then `directory` if it is empty."""
    path = directory / _FAILURE_FILENAME
    with suppress(OSError, pa.ArrowException):
        if b"format_version" in (pq.read_schema(path).metadata or {}):
            path.unlink()
            directory.rmdir()
