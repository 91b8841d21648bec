"""Recognize each command's output file, from any release, so that it may be overwritten.

Each `check_*_output` returns the reason that the file at `path` is not such an output, or None if
it is one. The reason completes a sentence that begins with the path.
"""

import csv
import json
import re
import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from dbp_cv.config.optical_index_labels import OPTICAL_INDEX_LABELS
from dbp_cv.utils.formatting import format_list

_PREDICTION_COLUMNS = "row", "id", "predicted", "lower", "upper", "in_domain", "over_range"
_OPTIONAL_PREDICTION_COLUMNS = (
    "response",
    "under_range",
    "is_training_sample",
    "p_exceed",
    "reason",
    "leverage",
    "spectral_residual",
    "flagged_for",
    "model",
)
_SIMULATED_COLUMNS = "sample", "thm_ppb", "thm_true"
_WAVELENGTH_PAIR_PATTERN = re.compile(r"[\d.]+_[\d.]+")
_HDF5_SIGNATURE = b"\x89HDF"


def check_model_output(path: Path) -> str | None:
    read_errors = zipfile.BadZipFile, KeyError, ValueError, TypeError, RuntimeError
    with suppress(*read_errors), zipfile.ZipFile(path) as archive:
        if "format_version" in json.loads(archive.read("model.json")):
            return None
    return "is not an intact dbp-cv model file"


def check_posterior_output(path: Path) -> str | None:
    # HDF5 stores attribute names as plain bytes, so this needs no h5py.
    with path.open("rb") as file:
        if file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE and b"dbp_cv_version" in file.read():
            return None
    return "is not a posterior that `dbp-cv export` wrote"


def check_predictions_output(path: Path, carried_columns: Collection[str] = ()) -> str | None:
    optional_columns = [*_OPTIONAL_PREDICTION_COLUMNS, *carried_columns]
    return _check_columns(_read_header(path), "predict", _PREDICTION_COLUMNS, optional_columns)


def check_indices_output(path: Path) -> str | None:
    header = _read_header(path)
    first_index = "peak_b" if "peak_b" in header else "a254"
    optional_columns = [*OPTICAL_INDEX_LABELS, "suva254"]
    return _check_columns(header, "indices", ["row", "id", first_index], optional_columns)


def check_suggestions_output(path: Path) -> str | None:
    optional_columns = "predicted", "lower", "upper", "in_domain"
    return _check_columns(_read_header(path), "suggest", ["rank", "row", "id"], optional_columns)


def check_simulation_output(path: Path) -> str | None:
    header = _read_header(path)
    spectral_columns = list(filter(_WAVELENGTH_PAIR_PATTERN.fullmatch, header))
    if reason := _check_columns(header, "simulate", _SIMULATED_COLUMNS, spectral_columns):
        return reason
    with path.open("rb") as file:
        if all(line.startswith((b"sample,", b"simulated-")) for line in file):
            return None
    return "has samples that `dbp-cv simulate` did not write"


def _check_columns(
    header: Sequence[str],
    command: str,
    required_columns: Collection[str],
    optional_columns: Collection[str],
) -> str | None:
    """Return a reason if `header` lacks a required column or has an unknown one."""
    if not set(required_columns) <= set(header):
        return f"is not a table that `dbp-cv {command}` wrote"
    known_names = {name.casefold() for name in (*required_columns, *optional_columns)}
    if extra_names := [repr(name) for name in header if name.casefold() not in known_names]:
        return f"has the column {format_list(extra_names)}, which this command does not write"
    return None


def _read_header(path: Path) -> list[str]:
    """Return the column names, or [] unless the file is Parquet or CSV as dbp-cv writes it."""
    from dbp_cv.io.cell_parsing import normalize_cell
    from dbp_cv.io.delimited import MAX_LINE_LENGTH
    from dbp_cv.io.file_access import is_parquet

    with suppress(ValueError, csv.Error):  # Arrow's and Unicode's errors are ValueErrors.
        if is_parquet(path):
            import pyarrow.parquet as pq

            return pq.read_schema(path).names
        with path.open(encoding="utf-8", newline="") as file:
            return list(map(normalize_cell, next(csv.reader([file.readline(MAX_LINE_LENGTH)]))))
    return []
