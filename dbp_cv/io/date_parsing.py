"""Parsing of a column of dates or times."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.io.table import Column, check_no_missing_values
from dbp_cv.utils.arrays import BoolArray, FloatArray

NO_ZONE = ""
KNOWN_ZONE = "known"  # Any zone whose offset is known.
type ZoneExamples = dict[str, str]  # A cell for `NO_ZONE`, `KNOWN_ZONE` and each unknown zone name.

# A numeric date that does not start with a four-digit year, such as 31/12/2023 or 1.2.24.
_NUMERIC_DATE = re.compile(
    r"(?s)(?!\d{4}).*?(?P<first>\d{1,2})(?P<separator>[-/.])(?P<second>\d{1,2})(?P=separator)"
    r"(?P<last>\d{4}|\d{2})\b"
)
_NUMBER_ENDING_IN_YEAR = re.compile(r"(\d{3,4}|\d{1,2}[.,])(19[5-9]|20[0-9])\d")  # 01062023, 6.2023
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UTC_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[+-]\d)")  # dateutil would negate that offset.
_MONTH_COUNT = 12
_MAX_YEAR_RANGE = 10  # Two-digit years that span more may be days.
# The United States' names are those of RFC 5322 and NWIS.
_UTC_OFFSET_HOURS = {
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"AKST": -9, "AKDT": -8, "HST": -10, "ADT": -3, "AST": -4},
    **{"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"AEST": 10, "AEDT": 11, "AWST": 8, "NZST": 12, "NZDT": 13, "JST": 9},
}


def parse_order_column(column: Column, row_mask: BoolArray) -> FloatArray:
    """Return a sort key that increases with time, for each row of `row_mask`."""
    times, zones = parse_timestamps(column, row_mask, order_only=True)
    check_time_zones({zone: cell for zone, cell in zones.items() if zone != NO_ZONE})
    return times


def check_time_zones(zones: Mapping[str, str]) -> None:
    """Raise `InputError` if times in `zones`, a `ZoneExamples`, cannot be compared.

    If all times share one zone, its offset need not be known.
    """
    if len(zones) < 2:
        return
    if NO_ZONE in zones:
        zoned_cell = next(cell for zone, cell in zones.items() if zone != NO_ZONE)
        raise InputError(
            f"{zoned_cell!r} has a time zone, and {zones[NO_ZONE]!r} has none. Give every time "
            "its zone, in its cell or in a column called tz, or remove all zones"
        )
    unknown_zone = next(zone for zone in zones if zone != KNOWN_ZONE)
    raise InputError(
        f"{zones[unknown_zone]!r} has the time zone {unknown_zone}, which dbp-cv does not know, "
        "and other times have another. Write its offset instead, as in 11:00+05:30"
    )


def parse_timestamps(
    column: Column, row_mask: BoolArray, order_only: bool = False
) -> tuple[FloatArray, ZoneExamples]:
    """Return the Unix time in seconds of each row of `row_mask`, and the time zones that occur.

    With `order_only`, only the order of the results is meaningful. Plain numbers are then accepted,
    as are ambiguous dates whose order is the same with the day or the month first.
    """
    check_no_missing_values(column, row_mask)
    rows = np.flatnonzero(row_mask)
    text_by_row = {int(row): column.text[row] or "" for row in rows}
    if column.kind == "number":
        if not order_only:
            raise _build_date_error(column, int(rows[0]), "is a number, and not a date")
        if all(map(_NUMBER_ENDING_IN_YEAR.fullmatch, text_by_row.values())):
            raise _build_ambiguity_error(
                column, int(rows[0]), "be a number or a date that ends in its year"
            )
        return column.parse_numbers()[rows], {}

    numeric_dates = {
        row: match for row, text in text_by_row.items() if (match := _NUMERIC_DATE.match(text))
    }
    # dateutil parses one cell at a time, so the column is parsed in each order that it allows.
    parses = [
        [_parse_timestamp(column, row, day_first and row in numeric_dates) for row in text_by_row]
        for day_first in _infer_day_first_options(column, numeric_dates)
    ]
    times = np.array([[seconds for seconds, _ in parse] for parse in parses])
    ranks = [np.unique(parse_times, return_inverse=True)[1] for parse_times in times]
    time_differs = times[0] != times[-1]
    if (ranks[0] != ranks[-1]).any() or (not order_only and time_differs.any()):
        ambiguous_row = int(rows[np.argmax(time_differs)])
        raise _build_ambiguity_error(column, ambiguous_row, "have the day or the month first")
    _check_year_is_last(column, numeric_dates)
    zones = {zone: text for text, (_, zone) in zip(text_by_row.values(), parses[0], strict=True)}
    return times[0], zones


def _infer_day_first_options(column: Column, numeric_dates: dict[int, re.Match[str]]) -> list[bool]:
    """Return the values of dateutil's `dayfirst` that fit all `numeric_dates`, keyed by row."""
    day_first_rows, month_first_rows = (
        [row for row, match in numeric_dates.items() if int(match[field]) > _MONTH_COUNT]
        for field in ("first", "second")
    )
    if day_first_rows and month_first_rows:
        month_first_text = column.text[month_first_rows[0]]
        raise _build_date_error(
            column,
            day_first_rows[0],
            f"has the day first, but {month_first_text!r} has the month first",
        )
    if numeric_dates and not (day_first_rows or month_first_rows):
        return [False, True]
    return [bool(day_first_rows)]


def _check_year_is_last(column: Column, numeric_dates: dict[int, re.Match[str]]) -> None:
    """Raise `InputError` if dates such as 23-06-01 may start with the year, which varies least."""
    matches = numeric_dates.values()
    if matches and all(len(match["first"]) == len(match["last"]) == 2 for match in matches):
        first_range = np.ptp([int(match["first"]) for match in matches])
        last_range = np.ptp([int(match["last"]) for match in matches])
        if first_range < last_range and last_range > _MAX_YEAR_RANGE:
            first_row = next(iter(numeric_dates))
            raise _build_ambiguity_error(column, first_row, "have the year first or last")


def _parse_timestamp(column: Column, row: int, day_first: bool) -> tuple[float, str]:
    """Return the cell at `row` as Unix time in seconds, and its key in `ZoneExamples`."""
    text = column.text[row] or ""
    with suppress(ValueError):
        if _ISO_DATE.match(text):  # Fifty times as fast as dateutil.
            timestamp = datetime.fromisoformat(text)
            zone = KNOWN_ZONE if timestamp.tzinfo else NO_ZONE
            return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp(), zone
    from dateutil import parser

    zone = NO_ZONE

    def resolve_offset(zone_name: str | None, offset_seconds: int | None) -> int:
        """Return the UTC offset in seconds, or 0 if it is unknown, and record the zone."""
        nonlocal zone
        if offset_seconds is None and zone_name in _UTC_OFFSET_HOURS:
            offset_seconds = 3600 * _UTC_OFFSET_HOURS[zone_name]
        zone = KNOWN_ZONE if offset_seconds is not None else zone_name or NO_ZONE
        return offset_seconds or 0

    def parse_text(default_year: int) -> datetime:
        return parser.parse(
            _UTC_BEFORE_OFFSET.sub("", text),
            dayfirst=day_first,
            default=datetime(default_year, 1, 1),
            tzinfos=resolve_offset,
        )

    try:
        # The text has a year if the result does not depend on the default. Both are leap years.
        timestamp = parse_text(2000)
        has_year = timestamp.year != 2000 or timestamp == parse_text(2004)
        seconds = timestamp.timestamp()
    except ValueError, OverflowError:
        raise _build_date_error(column, row, "is not a date") from None
    if not has_year:
        raise _build_date_error(column, row, "has no year")
    return seconds, zone


def _build_date_error(column: Column, row: int, problem: str) -> InputError:
    return InputError(
        f"{column.format_location(row)}: {column.text[row]!r} {problem}; write dates as 2024-01-31"
    )


def _build_ambiguity_error(column: Column, row: int, alternatives: str) -> InputError:
    problem = f"is ambiguous: it could {alternatives}, and the result depends on it"
    return _build_date_error(column, row, problem)
