"""Titles of scores and predictors, and the formatting of labels, quantities and intervals."""

from typing import Protocol

from dbp_cv.report.model_text import BASELINE_TITLES
from dbp_cv.utils.value_formatting import format_significant

SCORE_TITLES = {
    "mean_abs_error": "Mean absolute error",
    "median_abs_error": "Median absolute error",
    "rmse": "RMSECV",
    "bias": "Bias",
    "r2": "R²",
    "rpd": "RPD",
    "crps": "CRPS",
    "log_density": "Log predictive density",
    "brier": "Brier score",
}
# The scores that `validate` lists first.
VALIDATION_SCORE_TITLES = {"rmsep": "RMSEP", "sep": "SEP", "bias": "Bias", "slope": "Slope"}
UNITLESS_SCORES = ("r2", "rpd", "log_density", "brier", "slope")

# In characters, so that an axis label fits its figure.
MAX_RESPONSE_LABEL_LENGTH = 32
MAX_UNIT_LABEL_LENGTH = 16


class Interval(Protocol):
    """A record with the bounds of an interval, such as an `Estimate` or a `Comparison`."""

    @property
    def lower(self) -> float: ...

    @property
    def upper(self) -> float: ...


def format_interval(interval: Interval) -> str:
    """Return the bounds of `interval` as "1.20 to 3.40"."""
    return f"{format_significant(interval.lower)} to {format_significant(interval.upper)}"


def format_quantity(value: float | None, unit: str | None) -> str:
    """Return `value` followed by `unit`, if there is one."""
    return f"{format_significant(value)} {unit or ''}".rstrip()


def capitalize_first(text: str) -> str:
    """Return `text` with an upper-case first letter. Unlike `str.capitalize`, keep the rest."""
    return text[0].upper() + text[1:]


def get_predictor_title(name: str) -> str:
    """Return the legend or heading text for `name`, which is "model" or a baseline's name."""
    return capitalize_first(BASELINE_TITLES.get(name, name).removeprefix("the "))


def truncate_label(text: str, max_length: int) -> str:
    """Return `text` as one line of at most `max_length` characters.

    Control characters become spaces, since XML forbids them in an SVG file.
    """
    line = "".join(character if character.isprintable() else " " for character in text)
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def format_axis_label(quantity: str, unit: str | None) -> str:
    """Return `quantity` with `unit` in parentheses, if there is one."""
    return f"{quantity} ({truncate_label(unit, MAX_UNIT_LABEL_LENGTH)})" if unit else quantity


def format_response_label(response: str, unit: str | None) -> str:
    """Return the axis label for the response column named `response`."""
    return format_axis_label(truncate_label(response, MAX_RESPONSE_LABEL_LENGTH), unit)
