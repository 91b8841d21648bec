"""Pydantic base classes, constrained types and field helpers for options and summary records."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo

# Field metadata that marks an option as taking one value per response. The help text quotes it.
PER_RESPONSE = "once, or once for each response"


def _convert_none_to_nan(value: object) -> object:
    return math.nan if value is None else value


def _wrap_scalar(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _check_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


PositiveFinite = Annotated[float, Field(gt=0, allow_inf_nan=False)]
FiniteFloat = Annotated[float, Field(allow_inf_nan=False)]
PositiveOrInfinite = Annotated[float, Field(gt=0)]
FloatOrNan = Annotated[float, BeforeValidator(_convert_none_to_nan)]
RegexString = Annotated[str, AfterValidator(_check_regex)]
# Annotates a list field that also accepts a single item.
OneOrMany = BeforeValidator(_wrap_scalar)


class Record(BaseModel):
    """An immutable record that is serialized as part of a JSON summary.

    A field's JSON key is its alias, or else its name. An undefined `FloatOrNan` is NaN in Python
    and null in JSON.
    """

    model_config = ConfigDict(
        frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )


class Options(BaseModel):
    """An immutable group of options.

    A field's public key is its `alias`, or else its name. That key is the config key, the API
    keyword and, if the field has a description, the flag. To rename a field, give it the public key
    as its alias.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, serialize_by_alias=True
    )


def define_option(
    default: Any, help_text: str, metavar: str | None = None, **field_arguments: Any
) -> Any:
    """Return a field that is also a command-line flag.

    A `default` of `...` makes it required. `metavar` is the value's placeholder in the help.
    `field_arguments`, such as bounds and `alias`, go to `pydantic.Field`.
    """
    return Field(default, description=help_text, title=metavar, **field_arguments)


def define_argument(default: Any, help_text: str, metavar: str, **field_arguments: Any) -> Any:
    """Return a field that is a positional argument on the command line."""
    return define_option(
        default, help_text, metavar, json_schema_extra={"positional": True}, **field_arguments
    )


def is_positional(field: FieldInfo) -> bool:
    """Return whether `define_argument` created `field`."""
    return bool(field.json_schema_extra)


def format_flag(key: str) -> str:
    """Return the flag of a public key, such as `--fold-file` for `fold_file`."""
    return f"--{key.replace('_', '-')}"


class SheetOptions(Options):
    sheet: str | None = define_option(
        None, "A workbook's sheet; the first with a table by default.", "NAME"
    )


class QuietOptions(Options):
    quiet: bool = define_option(False, "Print nothing on success.")


class OverwriteOptions(Options):
    overwrite: bool = define_option(
        False, "Replace a file at --out that is not this command's own output."
    )


class PrintOptions(QuietOptions):
    as_json: bool = define_option(False, "Print the result as JSON.", alias="json")
