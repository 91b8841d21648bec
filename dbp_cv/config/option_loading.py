"""Build option groups from overrides and a TOML config file.

Overrides are flags or API keywords. They take precedence over the file, and the file over defaults.
"""

import difflib
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from dbp_cv.config.base_options import Options, format_flag, is_positional
from dbp_cv.errors import InputError

type OptionGroups = Sequence[type[Options]]


def get_fields_by_key(groups: OptionGroups) -> dict[str, FieldInfo]:
    """Return the fields of `groups` by public key, which is the alias or else the field name."""
    return {
        field.alias or name: field for group in groups for name, field in group.model_fields.items()
    }


def drop_unset_values(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides` without None and empty sequences, which both mean unset."""
    return {
        key: value
        for key, value in overrides.items()
        if value is not None and not (isinstance(value, list | tuple) and not value)
    }


def load_options(
    groups: OptionGroups, overrides: Mapping[str, Any], config_path: Path | None = None
) -> list[Any]:
    """Return an instance of each of `groups`, from `overrides` and the file at `config_path`."""
    file_values = read_config_file(config_path, groups)
    return validate_options(groups, drop_unset_values(overrides), file_values, config_path)


def validate_options(
    groups: OptionGroups,
    overrides: dict[str, Any],
    file_values: dict[str, Any],
    config_path: Path | None,
) -> list[Any]:
    """Return an instance of each of `groups`.

    Raise `InputError` for the first unknown key or invalid value, naming its flag or its file.
    """
    values = file_values | overrides
    fields = get_fields_by_key(groups)
    for key in values:
        if key not in fields:
            prefix = "" if key in overrides else f"{config_path}: "
            raise InputError(f"{prefix}unknown key {key!r}. {_suggest_key(key, fields)}")
    try:
        return [_validate_group(group, values) for group in groups]
    except ValidationError as error:
        details = error.errors()[0]

    message = details["msg"].removeprefix("Value error, ")
    if not details["loc"]:  # The error concerns a combination of fields.
        raise InputError(message)
    key = str(details["loc"][0])
    cli_name = fields[key].title if is_positional(fields[key]) else format_flag(key)
    if details["type"] == "missing":
        raise InputError(f"give {cli_name}, or {key!r} in a --config file")
    location = cli_name if key in overrides else f"{config_path}, key {key!r}"
    raise InputError(f"{location}: {message}, not {details['input']!r}")


def _validate_group(group: type[Options], values: Mapping[str, Any]) -> Options:
    group_values = {key: values[key] for key in get_fields_by_key([group]) if key in values}
    return group.model_validate(group_values)


def _suggest_key(unknown_key: str, valid_keys: Collection[str]) -> str:
    if matches := difflib.get_close_matches(unknown_key, valid_keys, n=1):
        return f"Did you mean {matches[0]!r}?"
    return f"The keys are {', '.join(valid_keys)}"


def read_config_file(config_path: Path | None, groups: OptionGroups) -> dict[str, Any]:
    """Return the values of a TOML file by public key, or no values if `config_path` is None.

    A key may use hyphens, and a boolean may be negated with `no_`. Paths are resolved relative to
    the file.
    """
    if config_path is None:
        return {}
    try:
        document = tomllib.loads(config_path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the config {config_path}: {error}") from None

    fields = get_fields_by_key(groups)
    values: dict[str, Any] = {}
    raw_keys: dict[str, str] = {}
    for raw_key, value in document.items():
        key = raw_key.replace("-", "_")
        if key.startswith("no_") and key.removeprefix("no_") in fields and isinstance(value, bool):
            key = key.removeprefix("no_")
            value = not value
        if key in fields and _is_path_field(fields[key]):
            value = _resolve_paths(value, config_path.parent)
        if values.setdefault(key, value) != value:
            raise InputError(
                f"{config_path}: {raw_keys[key]!r} and {raw_key!r} are one key, with different "
                "values. Delete one"
            )
        raw_keys[key] = raw_key
    return values


def _is_path_field(field: FieldInfo) -> bool:
    return Path in (field.annotation, *get_args(field.annotation))


def _resolve_paths(value: object, base_directory: Path) -> object:
    """Return a path or a list of paths joined to `base_directory`. Other types fail validation."""
    if isinstance(value, list):
        return [_resolve_paths(item, base_directory) for item in value]
    return base_directory / Path(value).expanduser() if isinstance(value, str) else value
