"""Formatting of measured values and row numbers for messages and reports."""

import math
from collections.abc import Mapping

from dbp_cv.utils.formatting import format_list

# Magnitudes outside this range are shorter in exponent notation.
MIN_FIXED_POINT_MAGNITUDE = 1e-4
MAX_FIXED_POINT_MAGNITUDE = 1e7


def format_significant(value: float | None) -> str:
    """Return `value` with at least three significant digits, or "n/a" if it is not finite."""
    if value is None or not math.isfinite(value):
        return "n/a"
    if not MIN_FIXED_POINT_MAGNITUDE <= abs(value) < MAX_FIXED_POINT_MAGNITUDE:
        return f"{value:.3g}"
    decimal_count = max(0, 2 - math.floor(math.log10(abs(value))))
    return f"{value:,.{decimal_count}f}"


def format_labelled_rows(labels: Mapping[int, str | None]) -> str:
    """Return a list such as "row 3 (S003), 7 (S007)". `labels` is keyed by row number."""
    entries = (f"{row} ({label})" if label else row for row, label in labels.items())
    return f"row {format_list(entries)}"
