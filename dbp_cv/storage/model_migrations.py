"""Migrations of older model documents. They use stored keys, not attribute names."""

from contextlib import suppress
from typing import Any

import numpy as np

from dbp_cv.models.applicability_domain import compute_min_intensity
from dbp_cv.spectra.samples import Response
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.storage.migrations import add_summary_defaults, check_format_version

MODEL_FORMAT_VERSION = 4

# For each `$type` of version 1, the keys that version 2 renamed.
_VERSION_1_RENAMED_KEYS = {
    "Posterior": {"beta": "shrunk", "gamma": "unshrunk"},
    "Guard": {"top": "highest"},
    "Components": {"unit": "score_scale"},
    "Preprocessor": {"knee": "scale"},
}


def migrate_model_document(document: dict[str, Any], source: object) -> dict[str, Any]:
    """Return the content of `document` in the newest version, without `format_version`."""
    version = check_format_version(document, source, MODEL_FORMAT_VERSION)
    if version == 1:
        document = _remove_type_tags(document["content"])
    if version <= 2:
        document["summary"] = add_summary_defaults(document["summary"])
        _convert_preprocessors(document["model"])
        _add_intensity_limits(document["model"]["domain"])
    if version <= 3:
        _add_lower_limits(document)
    with suppress(LookupError, TypeError, ValueError):  # The schema then names the invalid key.
        _add_spectrum_kind(document)  # The first files of version 4 lack it too.
    return {key: value for key, value in document.items() if key != "format_version"}


def _remove_type_tags(value: Any) -> Any:
    """Convert version 1, which tagged each object with the name of its Python class."""
    if isinstance(value, list):
        return [_remove_type_tags(item) for item in value]
    if not isinstance(value, dict) or "$type" not in value:
        return value
    renamed_keys = _VERSION_1_RENAMED_KEYS.get(value["$type"], {})
    return {
        renamed_keys.get(key, key): _remove_type_tags(item)
        for key, item in value.items()
        if key != "$type"
    }


def _convert_preprocessors(model: dict[str, Any]) -> None:
    """Replace the single preprocessing step of versions 1 and 2 with a list of steps."""
    for member in model["members"]:
        preprocessor = member["design"]["preprocessor"]
        step = {"name": preprocessor["name"], "learned": np.array([preprocessor["scale"]], float)}
        member["design"]["preprocessor"] = {"steps": [] if step["name"] == "none" else [step]}


def _add_intensity_limits(domain: dict[str, Any]) -> None:
    """Add the limits on intensity that version 3 introduced."""
    # If the mean spectrum is large beside the SDs, every training intensity was positive.
    scaler = domain["scaler"]
    is_positive = np.linalg.norm(scaler["center"]) > np.linalg.norm(scaler["scale"])
    domain["weakest"] = 0 if is_positive else -np.inf
    domain["strongest"] = np.inf


def _add_lower_limits(document: dict[str, Any]) -> None:
    """Compute the limits of `under_range`, which version 4 introduced, from the training rows."""
    bounds = document["model"]["guard"]
    bounds["min_response"] = -np.inf
    if float(bounds["highest"]) != np.inf:  # It is infinite with `--extrapolate`.
        response = Response(document["response"]["values"], document["response"]["censored"])
        bounds["min_response"] = response.imputed_values.min()

    domain = document["model"]["domain"]
    domain["min_strength"] = -np.inf  # Versions 1 and 2 lack the training spectra.
    if (history := document.get("history")) and history["whole"]:
        center = domain["scaler"]["center"]
        training_spectra = history["samples"]["inputs"]["spectra"][history["usable"]]
        projections = training_spectra[:, domain["scaler"]["columns"]] @ center
        domain["min_strength"] = compute_min_intensity(projections / (center @ center or 1))


def _add_spectrum_kind(document: dict[str, Any]) -> None:
    """Complete the kind of spectrum, which older files state only in their column names."""
    summary = document["summary"]
    stored_kind = SpectrumKind.model_validate(summary.get("spectrum_kind", {}))
    named_kind = SpectrumKind.from_column_names(document["model"]["grid"]["names"])
    summary["spectrum_kind"] = stored_kind.fill_unknowns(named_kind).model_dump()
