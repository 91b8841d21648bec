"""Shared test helpers: command invocation, simulated tables and output readers."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from dbp_cv.config.run_config import resolve_run_config
from dbp_cv.datasets.dataset_builder import load_dataset
from dbp_cv.datasets.simulation import simulate_eems
from dbp_cv.evaluation.fold_plan import plan_folds

REPOSITORY_ROOT = Path(__file__).parents[2]
CLI_COMMAND = [str(Path(sys.executable).with_name("dbp-cv"))]
QUICK_ARGUMENTS = [
    "--response",
    "thm_ppb",
    "--folds",
    "3",
    "--draws",
    "200",
    "--top",
    "10",
    "--no-report",
]
QUICK_OPTIONS = {"response": "thm_ppb", "folds": 3, "draws": 200, "top": 10, "report": False}


def override_quick_argument(option, value):
    """Return `QUICK_ARGUMENTS` with `value` for `option`."""
    index = QUICK_ARGUMENTS.index(option) + 1
    return [*QUICK_ARGUMENTS[:index], str(value), *QUICK_ARGUMENTS[index + 1 :]]


def run_cli(*arguments, code=0, **options):
    """Run the installed command, and check its exit code."""
    command = [*CLI_COMMAND, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr
    return result


def read_summary_json(directory):
    return json.loads((directory / "summary.json").read_text())


def read_run_numbers(directory):
    """Return every table of a run, without the `seconds` column."""
    return {
        path.stem: pl.read_parquet(path).drop("seconds", strict=False).to_dict(as_series=False)
        for path in sorted(directory.glob("*.parquet"))
    }


def read_directory_bytes(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


def simulate_eem_frame(samples=30, seed=1, excitations=8, emissions=16, noise=0.08, haa=False):
    columns, names, spectra = simulate_eems(samples, excitations, emissions, noise, seed, haa)
    return pl.DataFrame(columns).hstack(pl.DataFrame(np.array(list(spectra)), names, orient="row"))


def get_spectral_names(frame):
    return [name for name in frame.columns if name[0].isdigit()]


def replace_cells(frame, column, cells):
    """Return a copy with `column` as text. `cells` maps row indices to replacement text."""
    text = frame[column].cast(pl.String).to_list()
    return frame.with_columns(
        pl.Series(column, [cells.get(index, cell) for index, cell in enumerate(text)])
    )


def load_test_dataset(source, **options):
    config = resolve_run_config({"response": "thm_ppb"} | options)
    positive = config.model.method.requires_positive_response
    validation = config.cross_validation
    return load_dataset(source, config.columns, positive, validation.order), validation


def plan_test_folds(source, **options):
    return plan_folds(*load_test_dataset(source, **options), seed=2023)


def read_documented_code(page, language):
    return re.search(
        rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / "docs" / page).read_text(), re.DOTALL
    )[1]
