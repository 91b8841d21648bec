"""The options that assign roles to a table's columns and select its rows and wavelengths."""

import math
from typing import Annotated

from pydantic import BeforeValidator, field_validator

from dbp_cv.config.base_options import (
    PER_RESPONSE,
    OneOrMany,
    PositiveFinite,
    RegexString,
    SheetOptions,
    define_option,
)

StringList = Annotated[list[str], OneOrMany]
# A config file or an API call may give numeric ids.
SampleIdList = Annotated[list[str], BeforeValidator(lambda ids: list(map(str, ids))), OneOrMany]


def parse_range_bounds(range_spec: str) -> list[float]:
    """Return the bounds of `LO:HI` in ascending order. An omitted bound is infinite."""
    try:
        lower, upper = range_spec.split(":")
        bounds = sorted([float(lower.strip() or "-inf"), float(upper.strip() or "inf")])
    except ValueError:
        bounds = [math.nan]
    if any(map(math.isnan, bounds)):
        raise ValueError("write a range as LO:HI, such as 250:400")
    return bounds


class SubsetOptions(SheetOptions):
    """The options shared by the commands that load a dataset from a table of spectra."""

    id: str | None = define_option(None, "The column of sample labels.")
    group: str | None = define_option(None, "A column whose equal values stay in one fold.")
    spectrum: RegexString | None = define_option(
        None, "A regular expression for the spectrum's columns."
    )
    range: StringList = define_option(
        [], "Use only these (emission) wavelengths; repeatable.", "LO:HI"
    )
    skip_range: StringList = define_option([], "Leave these wavelengths out; repeatable.", "LO:HI")
    excitation_range: StringList = define_option(
        [], "Use only these excitations; repeatable.", "LO:HI"
    )
    exclude: SampleIdList = define_option(
        [], "Leave a sample out, by id or as 'row 17'; repeatable.", "ID"
    )

    @field_validator("range", "skip_range", "excitation_range")
    @classmethod
    def _check_ranges(cls, range_specs: list[str]) -> list[str]:
        for range_spec in range_specs:
            parse_range_bounds(range_spec)
        return range_specs


class InspectOptions(SubsetOptions):
    response: str | None = define_option(
        None, "Check the rows that have this result, as a run would."
    )
    detection_limit: PositiveFinite | None = define_option(
        None, "The limit of non-detects that state none."
    )


class ColumnOptions(SubsetOptions):
    """The response and the non-spectral predictors of `run` and `fit`."""

    response: Annotated[str | None, PER_RESPONSE] = define_option(
        None, "The lab measurement to predict; repeatable."
    )
    covariate: StringList = define_option([], "A column that is always in the model; repeatable.")
    candidate: StringList = define_option(
        [], "A column that competes with the wavelengths; repeatable."
    )
    detection_limit: Annotated[PositiveFinite | None, PER_RESPONSE] = define_option(
        None, "The limit of non-detects that state none."
    )
    response_unit: Annotated[str | None, PER_RESPONSE] = define_option(
        None, "The response's unit, as a label.", alias="unit"
    )
