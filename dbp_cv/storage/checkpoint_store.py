"""Fold results on disk, so that an interrupted run resumes and a long one has bounded memory.

A checkpoint is a zip archive with two sections: a result without its details, and the details.
Each is a JSON document plus the raw bytes of its arrays, so that loading one cannot execute code,
as unpickling could. The format has no version, since the checkpoint key covers the source code.
"""

import json
import math
import zipfile
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from dbp_cv.datasets.data_summary import Exclusions
from dbp_cv.evaluation.fold_plan import FoldTask
from dbp_cv.evaluation.fold_result import BaselinePrediction, FoldDetails, FoldResult, FoldScores
from dbp_cv.evaluation.metrics import PredictionDraws
from dbp_cv.evaluation.score_records import FoldParafacSummary
from dbp_cv.models.feature_effects import FeatureEffect
from dbp_cv.models.member_summaries import CoefficientSummary, MemberSummary, ParameterSummary
from dbp_cv.utils.files import write_atomically

# The classes that a FoldResult may contain, by name.
_RECORD_TYPES: dict[str, type] = {
    record_type.__name__: record_type
    for record_type in (
        BaselinePrediction,
        CoefficientSummary,
        Exclusions,
        FeatureEffect,
        FoldDetails,
        FoldParafacSummary,
        FoldResult,
        FoldScores,
        MemberSummary,
        ParameterSummary,
        PredictionDraws,
    )
}


@dataclass(frozen=True)
class CheckpointStore:
    """One checkpoint file per task, in `directory`."""

    directory: Path

    def __contains__(self, task: FoldTask) -> bool:
        """Return whether `task` has a checkpoint whose checksums are valid."""
        try:
            with zipfile.ZipFile(self._get_path(task)) as archive:
                return archive.testzip() is None
        except FileNotFoundError, zipfile.BadZipFile:
            return False

    def save(self, task: FoldTask, result: FoldResult) -> None:
        sections = {"result": replace(result, details=None), "details": result.details}
        with (
            write_atomically(self._get_path(task)) as partial_path,
            zipfile.ZipFile(partial_path, "w") as archive,
        ):
            for section, value in sections.items():
                with archive.open(f"{section}.bin", "w", force_zip64=True) as array_file:
                    document = _encode_value(value, array_file)
                archive.writestr(f"{section}.json", json.dumps(document))

    def load_without_details(self, task: FoldTask) -> FoldResult:
        return self._load_section(task, "result")

    def load_details(self, task: FoldTask) -> FoldDetails:
        """Return the details of a scored `task`."""
        return self._load_section(task, "details")

    def _load_section(self, task: FoldTask, section: str) -> Any:
        with zipfile.ZipFile(self._get_path(task)) as archive:
            document = json.loads(archive.read(f"{section}.json"))
            with archive.open(f"{section}.bin") as array_file:
                return _decode_value(document, array_file)

    def _get_path(self, task: FoldTask) -> Path:
        filename = f"{task.permutation}-{task.repeat}-{task.fold}-{task.training_percent}.zip"
        return self.directory / filename


def _encode_value(value: Any, array_file: IO[bytes]) -> Any:
    """Return a JSON scalar or a [tag, content] pair, and append any arrays to `array_file`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        array_file.write(value.tobytes())
        return ["array", [value.dtype.str, value.shape]]
    if isinstance(value, list):
        return ["list", [_encode_value(item, array_file) for item in value]]
    tag = "dict" if isinstance(value, dict) else type(value).__name__
    entries = _get_entries(value).items()
    return [tag, {name: _encode_value(item, array_file) for name, item in entries}]


def _get_entries(value: Any) -> dict[str, Any]:
    """Return the entries of a dict, or the fields of an instance of _RECORD_TYPES."""
    if isinstance(value, dict):
        return value
    type_name = type(value).__name__
    if type_name not in _RECORD_TYPES:
        raise TypeError(f"a checkpoint cannot store a value of type {type_name}")
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value._asdict() if hasattr(value, "_asdict") else dict(value)


def _decode_value(document: Any, array_file: IO[bytes]) -> Any:
    """Invert `_encode_value`, reading the arrays in the order in which they were written."""
    if not isinstance(document, list):
        return document
    tag, content = document
    if tag == "array":
        dtype, shape = np.dtype(content[0]), content[1]
        buffer = array_file.read(dtype.itemsize * math.prod(shape))
        return np.frombuffer(buffer, dtype).reshape(shape)
    if tag == "list":
        return [_decode_value(item, array_file) for item in content]
    entries = {name: _decode_value(item, array_file) for name, item in content.items()}
    return entries if tag == "dict" else _RECORD_TYPES[tag](**entries)
