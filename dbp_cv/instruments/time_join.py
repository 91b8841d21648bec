"""Join each lab result to the scan that is nearest in time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.matched_scan import MatchedScan
from dbp_cv.instruments.scan import Scan
from dbp_cv.io.cell_parsing import is_missing_cell
from dbp_cv.io.date_parsing import NO_ZONE, check_time_zones, parse_timestamps
from dbp_cv.io.lab_headings import (
    find_documented_heading,
    find_documented_headings,
    normalize_heading,
)
from dbp_cv.io.table import Column, Table, TableOrigin
from dbp_cv.utils.arrays import FloatArray, IntArray
from dbp_cv.utils.formatting import format_list

LONG_SHEET_HINT = (
    "If the lab sheet has a row for each result, give --analyte-column and --result-column"
)
_MAX_LISTED_ROWS = 100  # Limits the length of a warning.
_MAX_LISTED_FILES = 3  # In the location of a scan's timestamp.
_DATE_HEADING_PATTERN = re.compile(r"date|time", re.IGNORECASE)
_ZONE_HEADING_PATTERN = re.compile(r"timezone(code)?|tz(cd)?")  # Matches a normalized heading.
_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?", re.IGNORECASE)
_MIDNIGHT_PATTERN = re.compile(r"[ T]0?0:00(:00)?$")  # A workbook's plain dates end in this.
_ZONED_TIME_PATTERN = re.compile(r":\d\d(\.\d+)?( ?[AP]M)? ?(Z|[A-Z]{3,5}|[+-]\d)")


class _TimeColumns(NamedTuple):
    """A column of dates, and the columns that supply the time of day and zone that it lacks."""

    date: Column
    time_of_day: Column | None
    zone: Column | None


class _Timeline(NamedTuple):
    """The timestamps on one side of the join."""

    column: Column  # The text of all rows, for messages.
    row_indices: IntArray  # The rows that have a timestamp.
    seconds: FloatArray  # For each of `row_indices`.
    ids: Sequence[str | None]  # For each of `row_indices`; None without --id.


class _Candidate(NamedTuple):
    """A lab row and its nearest scan."""

    scan_index: int
    row_index: int
    distance: float  # In seconds.


def join_by_time(
    scans: Sequence[Scan], lab_table: Table, options: ImportOptions
) -> list[MatchedScan]:
    """Return `scans` in order, each with the nearest lab row within --tolerance, if any.

    Each lab row selects its nearest scan, among those of the same --id if that is given. A scan
    that several rows select takes the nearest of them.
    """
    scan_timeline, lab_timeline = _parse_timelines(scans, lab_table, options)
    candidates = _find_candidates(scan_timeline, lab_timeline, options)
    rows_by_scan = _assign_rows(candidates, scans, scan_timeline, lab_table, lab_timeline.column)
    lab_column = lab_timeline.column
    if unmatched_rows := sorted(set(range(len(lab_column.text))) - set(rows_by_scan.values())):
        logger.warning(
            "unmatched rows of %s, with no scan of their own within %s: %s %s",
            lab_table.source,
            options.tolerance,
            lab_column.origin.row_label,
            format_list(lab_column.line_numbers[unmatched_rows], _MAX_LISTED_ROWS),
        )
    logger.info("%d of %d scans have a lab result", len(rows_by_scan), len(scans))
    return [
        MatchedScan(scan, scan.name, lab_table, rows_by_scan.get(index))
        for index, scan in enumerate(scans)
    ]


def find_time_columns(lab_table: Table, date_column: str) -> list[str]:
    """Return `date_column`, and the names of any columns that hold its time of day and zone."""
    return [column.name for column in _find_lab_time_columns(lab_table, date_column) if column]


def _parse_timelines(
    scans: Sequence[Scan], lab_table: Table, options: ImportOptions
) -> tuple[_Timeline, _Timeline]:
    """Return the timelines of `scans` and of `lab_table`, after checking that their zones agree."""
    scan_column = _combine_time_columns(_find_scan_time_columns(scans, options))
    scan_seconds, scan_zones = parse_timestamps(scan_column, np.ones(len(scans), bool))
    time_columns = _find_lab_time_columns(lab_table, options.time or "")
    if time_columns.zone and NO_ZONE in scan_zones and _has_single_local_zone(time_columns.zone):
        logger.warning(
            "the scans' times are taken to be in %s, as the lab sheet's",
            next(filter(None, time_columns.zone.text)),
        )
        time_columns = time_columns._replace(zone=None)
    lab_column = _combine_time_columns(time_columns)
    has_timestamp = np.array([cell is not None for cell in lab_column.text])
    lab_seconds, lab_zones = parse_timestamps(lab_column, has_timestamp)
    check_time_zones(scan_zones | lab_zones)

    lab_rows = np.flatnonzero(has_timestamp)
    row_ids = lab_table.get_column(options.id).text if options.id else [None] * len(has_timestamp)
    scan_ids = [scan.name if options.id else None for scan in scans]
    return (
        _Timeline(scan_column, np.arange(len(scans)), scan_seconds, scan_ids),
        _Timeline(lab_column, lab_rows, lab_seconds, [row_ids[index] for index in lab_rows]),
    )


def _find_candidates(
    scan_timeline: _Timeline, lab_timeline: _Timeline, options: ImportOptions
) -> list[_Candidate]:
    """Return the lab rows that have a scan within --tolerance, by ascending distance."""
    scan_indices, distances = _find_nearest_scans(scan_timeline, lab_timeline)
    close_indices = np.flatnonzero(distances <= options.tolerance_seconds)
    if not len(close_indices):
        min_minutes = distances.min(initial=np.inf) / 60
        if np.isfinite(min_minutes):
            detail = f"; the closest is {min_minutes:,.0f} min away"
        else:
            detail = " of the same id"
        raise InputError(
            f"no time in {lab_timeline.column.origin.source} is within {options.tolerance} "
            f"of a scan's{detail}"
        )
    return [
        _Candidate(int(scan_indices[index]), int(lab_timeline.row_indices[index]), distances[index])
        for index in close_indices[np.argsort(distances[close_indices], kind="stable")].tolist()
    ]


def _find_nearest_scans(
    scan_timeline: _Timeline, lab_timeline: _Timeline
) -> tuple[IntArray, FloatArray]:
    """Return, for each lab time, the first of the nearest scans with its id, and the distance.

    The distance is in seconds, and is infinity if no scan has that id.
    """
    scan_groups = _group_indices_by_id(scan_timeline.ids)
    nearest_indices = np.zeros(len(lab_timeline.seconds), int)
    distances = np.full(len(lab_timeline.seconds), np.inf)
    for sample_id, lab_indices in _group_indices_by_id(lab_timeline.ids).items():
        if not (scan_indices := scan_groups.get(sample_id)):
            continue
        lab_times = lab_timeline.seconds[lab_indices]
        scan_times, first_indices = np.unique(
            scan_timeline.seconds[scan_indices], return_index=True
        )
        # Shape (2, lab_time_count): the scan times before and after each lab time.
        insertion_points = np.searchsorted(scan_times, lab_times)
        neighbors = np.array([insertion_points - 1, insertion_points]).clip(0, len(scan_times) - 1)
        neighbor_distances = np.abs(scan_times[neighbors] - lab_times)
        neighbor_scans = np.array(scan_indices)[first_indices[neighbors]]
        min_distances = neighbor_distances.min(axis=0)
        is_nearest = neighbor_distances == min_distances
        scan_count = len(scan_timeline.seconds)
        nearest_indices[lab_indices] = np.where(is_nearest, neighbor_scans, scan_count).min(axis=0)
        distances[lab_indices] = min_distances
    return nearest_indices, distances


def _group_indices_by_id(ids: Sequence[str | None]) -> dict[str | None, list[int]]:
    indices_by_id = defaultdict(list)
    for index, sample_id in enumerate(ids):
        indices_by_id[sample_id].append(index)
    return indices_by_id


def _assign_rows(
    candidates: Sequence[_Candidate],
    scans: Sequence[Scan],
    scan_timeline: _Timeline,
    lab_table: Table,
    lab_column: Column,
) -> dict[int, int]:
    """Return, by scan index, the row of its first candidate. An ambiguity raises InputError."""
    scan_keys = list(zip(scan_timeline.seconds, scan_timeline.ids, strict=True))
    scans_by_key = defaultdict(list)
    for scan, key in zip(scans, scan_keys, strict=True):
        scans_by_key[key].append(scan)
    site_headings = find_documented_headings(lab_table.column_names, "site")
    site_columns = [lab_table.cells[name] for name in site_headings]
    best_candidates: dict[int, _Candidate] = {}
    for candidate in candidates:
        scan_index, row_index, distance = candidate
        best = best_candidates.setdefault(scan_index, candidate)
        scan_time = scan_timeline.column.text[scan_index]
        location = lab_column.format_location(row_index)
        if best is candidate:
            tied_scans = scans_by_key[scan_keys[scan_index]]
            if len({scan.values.tobytes() for scan in tied_scans}) > 1:
                raise InputError(
                    f"{location} could go with any of {len(tied_scans)} scans of {scan_time}. "
                    "Tell them apart with --id, or give them their own times"
                )
            continue
        best_location = f"{lab_column.origin.row_label} {lab_column.line_numbers[best.row_index]}"
        if any(cells[row_index] != cells[best.row_index] for cells in site_columns):
            raise InputError(
                f"{location} and {best_location} are of different sites, and both are near the "
                f"scan of {scan_time}. Keep the rows of one site, or give --id the column of sites"
            )
        if distance == best.distance and any(
            cells[row_index] != cells[best.row_index] for cells in lab_table.cells.values()
        ):
            raise InputError(
                f"{location} and {best_location} are equally near the scan of {scan_time}. "
                f"Keep one, or tell them apart with --id. {LONG_SHEET_HINT}"
            )
    return {scan_index: best.row_index for scan_index, best in best_candidates.items()}


def _find_scan_time_columns(scans: Sequence[Scan], options: ImportOptions) -> _TimeColumns:
    """Return the time columns among the metadata of `scans`."""
    paths = dict.fromkeys(scan.path for scan in scans)
    origin = TableOrigin(format_list(paths, _MAX_LISTED_FILES), "scan")
    columns = []
    for name in dict.fromkeys(name for scan in scans for name in scan.metadata):
        text = [None if (cell := scan.metadata.get(name)) is None else str(cell) for scan in scans]
        columns.append(Column(name, text, origin, np.arange(len(scans)) + 1))
    date_candidates = [
        column
        for column in columns
        if not (_is_time_of_day_column(column) or _is_zone_heading(column.name))
    ]
    requested_name = (options.scan_time or options.time or "").casefold()
    matches = [column for column in date_candidates if column.name.casefold() == requested_name]
    if not matches and not options.scan_time:
        matches = [
            column for column in date_candidates if _DATE_HEADING_PATTERN.search(column.name)
        ]
    if len(matches) != 1:
        raise InputError(
            "--time needs a table of spectra with a column of dates. Name it with --scan-time, "
            f"among: {format_list(repr(column.name) for column in date_candidates) or 'none'}"
        )
    return _select_time_columns(matches[0], columns)


def _find_lab_time_columns(lab_table: Table, date_column: str) -> _TimeColumns:
    """Return the time columns of `lab_table`. Columns with documented headings have precedence."""
    dates = lab_table.get_column(date_column)
    candidate_names = [
        *find_documented_headings(lab_table.column_names, "clock"),
        *find_documented_headings(lab_table.column_names, "zone"),
    ]
    if not candidate_names:
        for name, cells in lab_table.cells.items():
            first_value = next(filterfalse(is_missing_cell, filter(None, cells)), "")
            if name and (_is_zone_heading(name) or ":" in first_value):
                candidate_names.append(name)
    return _select_time_columns(dates, list(map(lab_table.get_column, candidate_names)))


def _select_time_columns(dates: Column, candidates: Sequence[Column]) -> _TimeColumns:
    """Return `dates`, and those `candidates` that hold the time of day and zone that it lacks."""
    date_cells = {cell for cell in dates.text if cell}
    has_time_of_day = any(":" in _MIDNIGHT_PATTERN.sub("", cell) for cell in date_cells)
    time_columns = [] if has_time_of_day else list(filter(_is_time_of_day_column, candidates))
    if len(time_columns) > 1:
        raise InputError(
            f"{dates.origin.source}: the time of day could be in any of "
            f"{format_list(repr(column.name) for column in time_columns)}. Put it with the date"
        )
    zone_columns = [
        column
        for column in candidates
        if (_is_zone_heading(column.name) or find_documented_heading([column.name], "zone"))
        and any(column.text)
    ]
    has_zone = any(map(_ZONED_TIME_PATTERN.search, date_cells))
    needs_zone = (has_time_of_day or time_columns) and not has_zone
    return _TimeColumns(
        dates,
        time_columns[0] if time_columns else None,
        zone_columns[0] if zone_columns and needs_zone else None,
    )


def _combine_time_columns(columns: _TimeColumns) -> Column:
    """Return the column of dates, with the time of day and the zone appended to each cell."""
    text = columns.date.text
    if columns.time_of_day:
        text = [
            f"{_MIDNIGHT_PATTERN.sub('', date)} {time}" if date and time else None
            for date, time in zip(text, columns.time_of_day.text, strict=True)
        ]
    if columns.zone:
        text = [
            f"{timestamp} {zone}" if timestamp and zone else timestamp
            for timestamp, zone in zip(text, columns.zone.text, strict=True)
        ]
    return replace(columns.date, text=text)


def _is_time_of_day_column(column: Column) -> bool:
    return any(column.text) and all(map(_TIME_OF_DAY_PATTERN.fullmatch, filter(None, column.text)))


def _is_zone_heading(name: str) -> bool:
    return bool(_ZONE_HEADING_PATTERN.fullmatch(normalize_heading(name)))


def _has_single_local_zone(zone_column: Column) -> bool:
    zone_names = set(zone_column.text) - {None}
    return len(zone_names) == 1 and not zone_names & {"UTC", "GMT", "Z"}
