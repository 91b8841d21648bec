"""The model file: a zip of one JSON document and the NumPy arrays that it names. No pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from dbp_cv.errors import InputError
from dbp_cv.models.calibration_model import CalibrationModel
from dbp_cv.models.training_history import TrainingHistory, find_duplicate_rows
from dbp_cv.spectra.samples import Inputs, Response
from dbp_cv.storage.model_consistency import check_consistency
from dbp_cv.storage.model_document import assemble_model, disassemble_model
from dbp_cv.storage.model_migrations import (
    MODEL_FORMAT_VERSION,
    migrate_model_document,
)
from dbp_cv.storage.model_schema import DOCUMENT
from dbp_cv.storage.output_directory import OutputDirectory, make_portable_filenames
from dbp_cv.storage.output_recognition import check_model_output
from dbp_cv.storage.schema_builder import decode_object, encode_object
from dbp_cv.storage.stan_members import find_training_rows_by_design
from dbp_cv.storage.summary_file import read_multi_response_summary, serialize_json, write_summary
from dbp_cv.storage.summary_records import FitSummary, ModelSetSummary
from dbp_cv.utils.arrays import BoolArray, IntArray
from dbp_cv.utils.files import write_atomically
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.hashing import compute_fingerprint
from dbp_cv.utils.output_paths import prepare_output_file

DOCUMENT_FILENAME = "model.json"
_ID_LENGTH = 12  # Hexadecimal digits.
# What reading a damaged zip raises, and what building a model from a damaged document raises.
_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError
_CONTENT_ERRORS = ArithmeticError, AttributeError, LookupError, TypeError, ValueError


@dataclass(frozen=True, repr=False)
class SavedModel:
    """A fitted model with its provenance, as `dbp_cv.fit`, `load` and `update` return it.

    Pass it to `dbp_cv.predict`, `validate`, `update`, `suggest` or `export`.

    Attributes
    ----------
    model : CalibrationModel
        The fitted calibration. Its interface is internal.
    summary : FitSummary
        The data, settings, diagnostics, out-of-fold errors and updates, as `dbp-cv fit --json`
        prints them.
    rows : ndarray of shape (n_samples,)
        The data row number of each training sample, counted from 1.
    response : Response
        The training samples' lab results, as `values` and a `censored` mask of the non-detects.
    history : TrainingHistory or None
        The rows that `fit` was given or that an `update` acted on. Older files may have none.
    id : str
        An identifier that is equal for every copy of a model, and for a repeated fit.
    """

    model: CalibrationModel
    summary: FitSummary
    rows: IntArray
    response: Response
    history: TrainingHistory | None = None

    @property
    def id(self) -> str:
        """An identifier that is equal for every copy of a model, and for a repeated fit."""
        provenance = self.summary.model_dump(include={"versions", "cross_validation", "settings"})
        provenance["settings"].pop("data", None)
        updates = [
            update.model_dump(include={"parent", "method", "offset", "slope", "rows"})
            for update in self.summary.updates
        ]
        sha256 = self.summary.input.sha256
        return compute_fingerprint(sha256, serialize_json(provenance), updates)[:_ID_LENGTH]

    def find_training_spectra(self, inputs: Inputs) -> BoolArray:
        """Find the rows whose spectrum `fit` or `update` was given.

        Parameters
        ----------
        inputs : Inputs
            Spectra on the model's grid, with their covariates.

        Returns
        -------
        ndarray of bool of shape (n_samples,)
            True where the spectrum equals a training spectrum, but for rounding.
        """
        is_known = np.zeros(len(inputs), bool)
        if not (self.history and self.history.is_complete):
            is_known |= find_training_rows_by_design(self.model.regression, inputs)
        if self.history:
            is_known |= find_duplicate_rows(inputs.spectra, self.history.samples.inputs.spectra)
        return is_known

    def __repr__(self) -> str:
        summary = self.summary
        lines = [
            f"dbp-cv model {self.id} of {summary.response}",
            f"  features {summary.options.features}, {summary.samples} samples, "
            f"{summary.wavelengths:,} wavelengths",
        ]
        if errors := summary.cross_validation:
            lines.append(f"  left-out RMSE {errors['rmse']:.3g} {summary.unit or ''}".rstrip())
        if summary.updates:
            update = summary.updates[-1]
            lines.append(f"  updated from {update.parent}: {update.method}")
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model file atomically.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        overwrite : bool, default=False
            Whether to replace a file that is not a dbp-cv model. A model file is always replaced.

        Raises
        ------
        InputError
            If `path` holds another kind of file and `overwrite` is false.
        """
        prepare_output_file(Path(path), check_model_output, overwrite)
        model_fields, training_columns = disassemble_model(self.model)
        fields = {
            "model": model_fields,
            "summary": self.summary,
            "rows": self.rows,
            "response": self.response,
            "history": self.history,
            "training_columns": training_columns,
        }
        document = {"format_version": MODEL_FORMAT_VERSION} | encode_object(DOCUMENT, fields)
        with write_atomically(Path(path)) as temporary_path:
            _write_archive(temporary_path, document)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model file of this or any earlier release.

        Parameters
        ----------
        path : str or path-like
            One model file. `dbp_cv.load` also reads a directory of them.

        Returns
        -------
        SavedModel
            The model. The file is not changed, even if it has an older format.

        Raises
        ------
        InputError
            If the file is unreadable, damaged or inconsistent, or is from a newer release.
        """
        if model_set := read_multi_response_summary(Path(path), ModelSetSummary):
            model_paths = format_list(Path(path) / name for name in model_set.models.values())
            raise InputError(f"{path} holds several models; name one: {model_paths}")
        try:
            fields = decode_object(DOCUMENT, migrate_model_document(_read_archive(path), path))
            model = assemble_model(fields.pop("model"), fields.pop("training_columns"))
            saved = cls(model, **fields)
            settings = saved.summary.settings
            check_consistency(model, settings, saved.rows, saved.response, saved.history)
        except ValidationError as error:
            raise InputError(
                f"{path}, {_describe_validation_error(error)}. The file was edited or damaged, "
                "or is from a newer release of dbp-cv"
            ) from None
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise InputError(f"cannot read the model file {path}: {error.strerror}") from None
        except (*_ARCHIVE_ERRORS, *_CONTENT_ERRORS) as error:
            raise InputError(
                f"{path} is truncated, damaged, edited or not a dbp-cv model file ({error}). "
                "Copy it again, or write a new one with `dbp-cv fit`"
            ) from None
        return saved


def _write_archive(path: Path, document: dict[str, Any]) -> None:
    """Write `document` as JSON, in which each array is a reference to an entry of the zip."""
    entry_names: dict[int, str] = {}  # By `id`, since an ensemble's members share arrays.
    with zipfile.ZipFile(path, "w") as archive:

        def write_array(array: np.ndarray) -> dict[str, str]:
            if id(array) not in entry_names:
                entry_names[id(array)] = f"{len(entry_names)}.npy"
                with archive.open(entry_names[id(array)], "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)
            return {"$array": entry_names[id(array)]}

        archive.writestr(DOCUMENT_FILENAME, serialize_json(document, write_array))


def _read_archive(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the JSON document of the zip at `path`, with its array references resolved."""
    with zipfile.ZipFile(path) as archive:

        @cache
        def read_array(entry_name: str) -> np.ndarray:
            with archive.open(entry_name) as file:
                return np.lib.format.read_array(file, allow_pickle=False)

        def resolve_reference(value: dict[str, Any]) -> Any:
            return read_array(value["$array"]) if "$array" in value else value

        return json.loads(archive.read(DOCUMENT_FILENAME), object_hook=resolve_reference)


def _describe_validation_error(error: ValidationError) -> str:
    """Return the key path and the message of the first failure in `error`."""
    failure = error.errors()[0]
    key_path = ".".join(map(str, failure["loc"]))
    message = failure["msg"].removeprefix("Value error, ")
    received = f", not {failure['input']!r}" if failure["type"] == "literal_error" else ""
    return f"{key_path}: {message}{received}"


def save_model_set(models: Sequence[SavedModel], directory: OutputDirectory) -> None:
    """Replace the contents of `directory` with a model file for each response."""
    responses = [saved.summary.response for saved in models]
    stems = make_portable_filenames(responses)
    filenames = {response: f"{stem}.model" for response, stem in zip(responses, stems, strict=True)}
    with directory.open_staging_directory() as staging_directory:
        for saved in models:
            saved.save(staging_directory / filenames[saved.summary.response])
        write_summary(staging_directory, ModelSetSummary(models=filenames))
        directory.publish_files(staging_directory, replace_all=True)


def load_saved_models(path: Path) -> list[SavedModel]:
    """Return the model of a file, or each model of a directory."""
    model_set = read_multi_response_summary(path, ModelSetSummary)
    model_paths = [path / name for name in model_set.models.values()] if model_set else [path]
    return list(map(SavedModel.load, model_paths))
