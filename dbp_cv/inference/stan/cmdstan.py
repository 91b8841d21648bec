"""Compile and sample a Stan program. This is the only module that imports cmdstanpy."""

import logging
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np

from dbp_cv.errors import SystemProblem
from dbp_cv.inference.core_allocation import reserve_cores
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.files import wrap_write_errors

# How many times the sampler process may fail, as when it is killed, before the fit fails.
MAX_SAMPLER_ATTEMPTS = 3
# Iterations between progress lines. An orphaned sampler exits when it next writes to its pipe.
_REFRESH_ITERATIONS = 200
# With less free space than this, a sampler failure is attributed to a full disk.
_MIN_FREE_BYTES = 1e6
# The end of a complete CSV file, which holds CmdStan's timing comments, fits in this many bytes.
_CSV_FOOTER_BYTES = 200
# How many trailing characters of each tool's output an error message quotes.
_COMPILER_OUTPUT_LENGTH = 1500
_SAMPLER_OUTPUT_LENGTH = 400


@contextmanager
def _suppress_cmdstanpy_logs() -> Iterator[None]:
    """Drop cmdstanpy's log records in the block only, since a host program may also use it."""

    def reject_record(_: logging.LogRecord) -> bool:
        return False

    cmdstanpy_logger = logging.getLogger("cmdstanpy")
    cmdstanpy_logger.addFilter(reject_record)
    try:
        yield
    finally:
        cmdstanpy_logger.removeFilter(reject_record)


@_suppress_cmdstanpy_logs()
def compile_program(
    source_path: Path, stanc_options: Mapping[str, Any], make_options: Mapping[str, str]
) -> Path:
    """Compile `source_path` with the CmdStan in $CMDSTAN, and return the executable's path."""
    try:
        executable = cmdstanpy.compile_stan_file(
            source_path, stanc_options=dict(stanc_options), cpp_options=dict(make_options)
        )
    except (ValueError, RuntimeError) as error:
        output = str(error)[-_COMPILER_OUTPUT_LENGTH:]
        raise SystemProblem(f"the Stan program did not compile: {output}") from error
    return Path(executable)


@_suppress_cmdstanpy_logs()
def run_sampler(
    executable: Path, variable_names: Collection[str], **sample_arguments: Any
) -> tuple[str, dict[str, FloatArray]]:
    """Return CmdStan's version, and the draws of `variable_names` and the sampler statistics.

    Each array has shape (chain_count * draw_count, element_count), with the chains concatenated.
    `sample_arguments` go to `CmdStanModel.sample` and must include `chains`. A crash is retried
    with the same seed, so it does not affect the draws.
    """
    model = _load_model(executable)
    for _ in range(MAX_SAMPLER_ATTEMPTS):
        with (
            wrap_write_errors(Path(tempfile.gettempdir())),
            tempfile.TemporaryDirectory() as output_directory,
        ):
            try:
                with reserve_cores(sample_arguments["chains"]) as core_count:
                    fit = model.sample(
                        output_dir=output_directory,
                        parallel_chains=core_count,
                        force_one_process_per_chain=core_count > 1,
                        show_progress=False,
                        refresh=_REFRESH_ITERATIONS,
                        **sample_arguments,
                    )
                draws = _read_draws(fit, variable_names)
                return _get_cmdstan_version(fit), draws
            except (RuntimeError, ValueError) as error:
                cause = _describe_sampler_failure(error, Path(output_directory))
    raise SystemProblem(f"Stan stopped {MAX_SAMPLER_ATTEMPTS} times. {cause}")


def _describe_sampler_failure(error: Exception, output_directory: Path) -> str:
    if shutil.disk_usage(output_directory).free < _MIN_FREE_BYTES:
        return f"The disk that holds {output_directory.parent} is full; free it, or set TMPDIR."
    stdout = "".join(
        path.read_text("utf-8", errors="replace") for path in output_directory.glob("*stdout*")
    )
    stdout_tail = " ".join(stdout[-_SAMPLER_OUTPUT_LENGTH:].split())
    return f"{str(error).splitlines()[0]} Its last output: {stdout_tail}"


@cache
def _load_model(executable: Path) -> cmdstanpy.CmdStanModel:
    return cmdstanpy.CmdStanModel(exe_file=executable)


def _get_cmdstan_version(fit: cmdstanpy.CmdStanMCMC) -> str:
    config = fit.config
    return f"{config.stan_major_version}.{config.stan_minor_version}.{config.stan_patch_version}"


def _check_csv_complete(path: Path) -> None:
    """Raise `ValueError` unless `path` ends with the timing comments that CmdStan writes last."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _CSV_FOOTER_BYTES, 0))
        if b"(Total)" not in file.read():
            raise ValueError("Its output is cut short.")


def _read_draws(
    fit: cmdstanpy.CmdStanMCMC, variable_names: Collection[str]
) -> dict[str, FloatArray]:
    """Return the draws of `variable_names` and of the sampler statistics, which end in "__"."""
    import polars as pl

    for csv_path in fit.csv_files:
        _check_csv_complete(Path(csv_path))
    # cmdstanpy calls an element `beta[1]`, and the CSV header calls it `beta.1`.
    schema = {name.replace("[", ".").rstrip("]"): pl.Float64 for name in fit.column_names}
    selected_columns = [
        name for name in schema if name.endswith("__") or name.partition(".")[0] in variable_names
    ]
    read_chain = partial(
        pl.read_csv, comment_prefix="#", schema=schema, columns=selected_columns, glob=False
    )
    draws = np.vstack([read_chain(csv_path).to_numpy() for csv_path in fit.csv_files])
    column_variables = np.array([name.partition(".")[0] for name in selected_columns])
    return {
        name: draws[:, column_variables == name]
        for name in dict.fromkeys(column_variables.tolist())
    }
