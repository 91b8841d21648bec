"""Migration of the config.toml that a run of 0.1.0 or 0.2.0 wrote.

Those files hold every key, and list under `implied` the ones that the user had left at "auto".
"""

from collections.abc import Mapping
from typing import Any

from dbp_cv.config.model_options import get_auto_values


def find_implied_keys(file_values: Mapping[str, Any], overrides: Mapping[str, Any]) -> list[str]:
    """Return the keys of `file_values` that the user did not set, and that can be resolved again.

    A value that "auto" no longer gives is kept, so that the run repeats, unless `overrides` change
    the features or the likelihood. A value that the user has edited is always kept.
    """
    implied_keys = file_values.get("implied")
    if not isinstance(implied_keys, list):
        return []
    explicit_values = {key: value for key, value in file_values.items() if key not in implied_keys}
    original_values = _get_released_auto_values(explicit_values)
    unedited_keys = [
        key
        for key, value in _get_released_auto_values(file_values).items()
        if key in implied_keys and file_values.get(key) == value == original_values.get(key)
    ]
    model_keys = overrides.keys() & {"features", "likelihood"}
    if any(overrides[key] != file_values.get(key) for key in model_keys):
        return unedited_keys
    auto_values = get_auto_values(file_values.get("features", "top"), file_values.get("likelihood"))
    return [key for key in unedited_keys if key in auto_values]


def _get_released_auto_values(values: Mapping[str, Any]) -> dict[str, str]:
    """Return what those releases may have written for "auto", beside the other `values`."""
    if values.get("features") == "auto":
        return {"prior": "normal"}
    return {
        "preprocess": "none",
        "likelihood": "gamma",
        "link": "identity" if values.get("likelihood") == "normal" else "log",
        "prior": "regularized-horseshoe",
    }
