"""The options of the `import` command."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StrictFloat, model_validator

from dbp_cv.config.base_options import (
    OneOrMany,
    OverwriteOptions,
    PositiveFinite,
    PositiveOrInfinite,
    QuietOptions,
    RegexString,
    SheetOptions,
    define_argument,
    define_option,
    format_flag,
)
from dbp_cv.errors import InputError
from dbp_cv.utils.formatting import format_list

RowAxis = Literal["emission", "excitation", "samples", "wavelengths"]
SCATTER_BAND_NAMES = "rayleigh1", "rayleigh2", "raman1", "raman2"
# Matches the end of a repeated scan's name, such as `_2`, `-rep3` or ` (1)`.
_DEFAULT_REPEAT_SUFFIX = r"([ _-]|(?<!\d)\.)(rep|r|scan)?[ _]?\d{1,3}| ?\(\d+\)"
# The units that --tolerance accepts.
_SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86400}
# Each option has no effect, and is rejected, without at least one of the listed options.
_PREREQUISITES = [
    ("lab", ["id", "time", "by_row"]),
    ("time", ["lab"]),
    ("time", ["tolerance"]),
    ("tolerance", ["time"]),
    ("scan_time", ["time"]),
    ("by_row", ["lab"]),
    ("analyte_column", ["lab"]),
    ("result_column", ["lab"]),
    ("flag_column", ["lab"]),
    ("limit_column", ["lab"]),
    ("repeat_suffix", ["repeats"]),
    ("blank_column", ["blank", "raman"]),
    ("blank_time", ["blank", "raman"]),
    ("blank_time", ["integration_time"]),
    ("absorbance_column", ["absorbance"]),
    ("path_length", ["absorbance"]),
    ("scatter_width", ["scatter"]),
    ("band", ["scatter"]),
]
# The pairs of options that cannot be combined.
_MUTUALLY_EXCLUSIVE_KEYS = (
    ("raman", "raman_area"),
    ("dilution", "sample_fraction"),
    ("time", "by_row"),
    ("time", "repeats"),
    ("by_row", "repeats"),
)


def _convert_numeric_string(value: object) -> object:
    """Return `value` as a float if it is a numeric string, and otherwise unchanged."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


_PathList = Annotated[list[Path], OneOrMany]
_NumberOrColumn = Annotated[StrictFloat | str | None, BeforeValidator(_convert_numeric_string)]


def _define_factor(help_text: str) -> Any:
    """Return a field that holds a number, or the lab sheet's column of one number per sample."""
    return define_option(None, help_text, "X|COL")


class ImportOptions(OverwriteOptions, QuietOptions, SheetOptions):
    paths: _PathList = define_argument(..., "Exports, or folders of them.", "PATH")
    out: Path = define_option(..., "The wide table to write.", "TABLE.csv")
    lab: Path | None = define_option(
        None, "Reference values to join, by --id, --time or --by-row.", "SHEET"
    )
    id: str | None = define_option(None, "The lab sheet's column of sample or file names.", "COL")
    time: str | None = define_option(None, "Join on the lab sheet's column of times.", "COL")
    scan_time: str | None = define_option(
        None, "The spectra's column of times, if named otherwise.", "COL"
    )
    tolerance: str | None = define_option(
        None, "How far apart those may be, such as 30min or 2h.", "SPAN"
    )
    by_row: bool = define_option(False, "Join the lab sheet row for row, in the scans' order.")
    analyte_column: str | None = define_option(
        None, "The lab sheet's column of analytes, if it has a row for each result.", "COL"
    )
    result_column: str | None = define_option(None, "The lab sheet's column of results.", "COL")
    flag_column: str | None = define_option(
        None, "The column that marks non-detects, as < or U.", "COL"
    )
    limit_column: str | None = define_option(None, "The column of their detection limits.", "COL")
    repeats: Literal["average", "keep"] | None = define_option(
        None, "Average a sample's repeated scans, or keep them with a group column."
    )
    repeat_suffix: RegexString = define_option(
        _DEFAULT_REPEAT_SUFFIX, "What ends the name of a repeat.", "REGEX"
    )
    rows: RowAxis | None = define_option(
        None, "What a file's rows are, where it does not show that."
    )
    column: str | None = define_option(None, "The column that holds a file's one spectrum.", "COL")
    interpolate: bool = define_option(False, "Bring different grids onto their common range.")
    grid: Path | None = define_option(
        None, "Interpolate onto an earlier import's wavelengths.", "TABLE"
    )
    saturation: PositiveOrInfinite | None = define_option(
        None, "Readings from here up are saturated."
    )
    blank: _PathList = define_option(
        [], "Subtract this blank, or each sample's own; repeatable.", "PATH"
    )
    blank_column: str | None = define_option(
        None, "The lab sheet's column that names each blank.", "COL"
    )
    absorbance: _PathList = define_option(
        [], "Correct the inner-filter effect with these; repeatable.", "PATH"
    )
    absorbance_column: str | None = define_option(
        None, "The same for each sample's absorbance.", "COL"
    )
    path_length: PositiveFinite = define_option(1, "The path length of the absorbance cell.", "CM")
    raman: _PathList = define_option(
        [], "Divide by the Raman area of this water blank; repeatable.", "PATH"
    )
    raman_area: _NumberOrColumn = _define_factor(
        "Divide by this area, or a column of the lab sheet."
    )
    integration_time: _NumberOrColumn = _define_factor("Divide by this time or column.")
    blank_time: _NumberOrColumn = _define_factor(
        "The integration time of --blank and --raman scans."
    )
    dilution: _NumberOrColumn = _define_factor("Multiply by this factor or column: 2 is twofold.")
    sample_fraction: _NumberOrColumn = _define_factor(
        "Divide by this fraction or column: 0.5 is twofold."
    )
    correct_processed: bool = define_option(
        False, "Make corrections that a processed file may have had."
    )
    scatter: Literal["mask", "interpolate"] | None = define_option(
        None, "Remove Rayleigh and Raman scatter of the first and second order."
    )
    scatter_width: PositiveFinite = define_option(
        10, "How far a band reaches on each side of its centre.", "NM"
    )
    band: Annotated[list[str], OneOrMany] = define_option(
        list(SCATTER_BAND_NAMES),
        "Only rayleigh1, rayleigh2, raman1 or raman2; repeatable.",
        "NAME[=NM]",
    )

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        for key, prerequisites in _PREREQUISITES:
            has_prerequisite = any(getattr(self, prerequisite) for prerequisite in prerequisites)
            if key in self.model_fields_set and not has_prerequisite:
                alternatives = " or ".join(map(format_flag, prerequisites))
                raise ValueError(f"{format_flag(key)} needs {alternatives}")
        for keys in _MUTUALLY_EXCLUSIVE_KEYS:
            if all(map(self._has_value, keys)):
                raise ValueError(f"give {' or '.join(map(format_flag, keys))}, not both")
        if self.raman and self.integration_time and self.blank_time is None:
            raise ValueError(
                "--integration-time with --raman needs --blank-time, the integration time of the "
                "water scan. If it is each sample's own, the times cancel: leave both out"
            )
        return self

    def _has_value(self, key: str) -> bool:
        """Return whether the option `key` is in effect. Unlike False, a factor of 0 is a value."""
        value = getattr(self, key)
        return value not in (None, []) and value is not False

    @property
    def tolerance_seconds(self) -> float:
        """`tolerance` in seconds."""
        unit_pattern = "|".join(_SECONDS_PER_UNIT)
        match = re.fullmatch(rf"(\d+\.?\d*) ?({unit_pattern})", self.tolerance or "")
        if match is None:
            raise InputError(
                f"--tolerance {self.tolerance}: give a number and one of "
                f"{format_list(_SECONDS_PER_UNIT)}, as in 30min"
            )
        number, unit = match.groups()
        return float(number) * _SECONDS_PER_UNIT[unit]

    def describe_corrections(self) -> dict[str, str]:
        """Return a description, by name, of each correction that changes what the values mean.

        Dilution is omitted, since correcting for it only restores the undiluted values.
        """
        corrections = {}
        if self.blank:
            corrections["blank"] = "subtracted"
        if self.absorbance:
            corrections["inner filter"] = "corrected"
        if self.raman or self.raman_area:
            corrections["Raman area"] = "divided by"
        elif self.integration_time:
            corrections["integration time"] = "divided by"
        if self.scatter:
            for band_name, width in self.parse_band_widths().items():
                corrections[f"{band_name} scatter"] = f"{self.scatter} {width:g} nm"
        return corrections

    def parse_band_widths(self) -> dict[str, float]:
        """Return the half-width in nm of each scatter band in `band`, by name."""
        widths: dict[str, float] = {}
        for band_spec in self.band:
            name, _, width_text = band_spec.partition("=")
            is_valid_width = not width_text or width_text.replace(".", "", 1).isdecimal()
            if name not in SCATTER_BAND_NAMES or not is_valid_width:
                raise InputError(
                    f"--band {band_spec!r}: give one of {format_list(SCATTER_BAND_NAMES)}, alone "
                    "or with a width in nm, as in raman1=8"
                )
            width = float(width_text or self.scatter_width)
            if widths.setdefault(name, width) != width:
                raise InputError(f"--band {name} is given two widths. Keep one")
        return widths
