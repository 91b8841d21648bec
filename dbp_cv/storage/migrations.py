"""Format version checks, and the migration of older summaries.

This module imports no numerical library. `model_migrations` migrates the model file.
"""

from typing import Any

from dbp_cv.errors import InputError
from dbp_cv.io.run_format import RUN_FORMAT_VERSION


def check_format_version(document: dict[str, Any], source: object, newest: int) -> int:
    """Return the `format_version` of `document`. Raise `InputError` unless it is 1 to `newest`."""
    version = document["format_version"]
    if version not in range(1, newest + 1):
        raise InputError(
            f"{source} has format version {version!r}, and this dbp-cv reads up to {newest}. "
            "It was written by a newer release: upgrade dbp-cv"
        )
    return version


def migrate_run_summary(summary: dict[str, Any], source: object) -> dict[str, Any]:
    """Return a run's summary with defaults for the keys that release 0.1.0 did not write."""
    check_format_version(summary, source, RUN_FORMAT_VERSION)
    defaults: dict[str, Any] = {
        "rows_not_scored": [],
        "rival_columns": [],
        "row_order": None,
        # That release let likely replicates fall into different folds.
        "replicates_split": bool(summary["likely_replicates"]),
    }
    exceedance = summary["exceedance"] and {"undecided": 0} | summary["exceedance"]
    return defaults | add_summary_defaults(summary) | {"exceedance": exceedance}


def add_summary_defaults(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the summary of a run or of a model, with defaults for the keys that both gained."""
    defaults: dict[str, Any] = {
        "rows_with_gaps": [],
        "ranges_with_gaps": [],
        "likely_replicates": [],
        "replicate_evidence": ["responses"] if summary.get("likely_replicates") else [],
        "suspects": [],
        "chosen": {},
        "corrections": None,
    }
    return defaults | summary
