"""Read and write summary.json, and identify the kind of an output directory from it."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dbp_cv.config.base_options import Record
from dbp_cv.errors import InputError
from dbp_cv.storage.migrations import RUN_FORMAT_VERSION, check_format_version, migrate_run_summary
from dbp_cv.storage.summary_records import ModelSetSummary, OverviewSummary, RunSummary

SUMMARY_FILENAME = "summary.json"


class OutputKind(NamedTuple):
    """How error messages refer to one kind of output directory."""

    description: str
    command: str  # The command that writes it.


OUTPUT_KINDS = {
    "run": OutputKind("a run", "run"),
    "overview": OutputKind("a run of several responses", "run"),
    "validation": OutputKind("a validation", "validate"),
    "inspection": OutputKind("an inspection", "inspect"),
    "parafac": OutputKind("a PARAFAC model", "parafac"),
    "models": OutputKind("the models of several responses", "fit"),
}


def serialize_json(value: Any, encode_object: Callable[[Any], Any] = Record.model_dump) -> str:
    """Return `value` as strict JSON, in which NaN is null and an infinity is a string.

    `encode_object` converts the objects that JSON cannot represent.
    """
    replacements = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
    document = json.loads(json.dumps(value, default=encode_object), parse_constant=replacements.get)
    return json.dumps(document, indent=2) + "\n"


def write_summary(directory: Path, summary: Record) -> None:
    (directory / SUMMARY_FILENAME).write_text(serialize_json(summary), encoding="utf-8", newline="")


def read_summary_json(directory: Path) -> dict[str, Any]:
    """Return the directory's summary.json as stored, with no migration or validation."""
    return dict(json.loads((directory / SUMMARY_FILENAME).read_text(encoding="utf-8")))


def detect_output_kind(directory: Path) -> str | None:
    """Return a key of OUTPUT_KINDS, or None if `directory` has no recognizable summary."""
    with suppress(OSError, ValueError, TypeError):
        document = read_summary_json(directory)
        if document.get("kind") in OUTPUT_KINDS:
            return document["kind"]
        # The summaries of validations and of runs have no `kind` key.
        if "status" in document:
            return "validation"
        if "verdict" in document:
            return "run"
    return None


def read_run_summary(directory: Path) -> RunSummary:
    """Return the summary of a single response's run, written by any release."""
    kind = detect_output_kind(directory)
    if kind == "overview":
        raise InputError(f"{directory} holds several responses; name the folder of one, within it")
    if kind and kind != "run":
        description, command = OUTPUT_KINDS[kind]
        raise InputError(
            f"{directory} holds {description}, and not a run; `dbp-cv {command}` writes it"
        )
    try:
        document = migrate_run_summary(read_summary_json(directory), directory)
        return RunSummary.model_validate(document)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{directory} is not the folder of a finished run: {error}") from None


def read_multi_response_summary[Summary: (OverviewSummary, ModelSetSummary)](
    directory: Path, summary_type: type[Summary]
) -> Summary | None:
    """Return the directory's summary, or None if it is not of `summary_type`'s kind."""
    if detect_output_kind(directory) != summary_type.model_fields["kind"].default:
        return None
    try:
        document = read_summary_json(directory)
        check_format_version(document, directory, RUN_FORMAT_VERSION)
        return summary_type.model_validate(document)
    except (ValueError, KeyError) as error:
        raise InputError(f"{directory / SUMMARY_FILENAME} is damaged: {error}") from None
