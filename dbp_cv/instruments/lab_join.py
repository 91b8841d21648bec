"""Join the scans to the lab sheet by name, by time, or by row order."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.matched_scan import MatchedScan
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.scan_names import NameIndex, ScanName, log_non_samples
from dbp_cv.instruments.time_join import LONG_SHEET_HINT, join_by_time
from dbp_cv.io.table import Column, Table
from dbp_cv.utils.formatting import format_list

_MAX_LISTED_ITEMS = 100  # Limits the length of a message.
_REPEATS_HINT = (
    "If these are repeated scans of one sample, give --repeats average or --repeats keep"
)


def join_lab_sheet(
    scans: Sequence[Scan], lab_table: Table | None, options: ImportOptions
) -> list[MatchedScan]:
    """Return the scans that are samples, each with its name and any row of `lab_table`."""
    if options.repeats:
        # Equal generated names come from files of the same name, and are not repeats.
        generated_scans = [scan for scan in scans if scan.has_generated_name]
        _raise_name_conflicts(_describe_duplicate_scans(generated_scans), [])
    if lab_table is None:
        scans = _drop_blanks(scans, NameIndex([]), options.out)
        if not options.repeats:
            _raise_name_conflicts(_describe_duplicate_scans(scans), [_REPEATS_HINT])
        return [MatchedScan(scan, get_sample_name(scan, options)) for scan in scans]
    if options.by_row:
        return _join_by_row(scans, lab_table, options.id)
    if options.time:
        return join_by_time(scans, lab_table, options)
    return _join_by_name(scans, lab_table, options)


def get_sample_name(scan: Scan, options: ImportOptions) -> str:
    """Return the name of `scan`, without its repeat suffix if --repeats is given."""
    if not options.repeats or scan.has_generated_name or scan.path == options.out:
        return scan.name
    if scan.name == scan.path.name:  # OPUS numbers its repeats in the file suffix.
        return scan.path.stem
    name = ScanName.strip_role_suffix(scan.name)
    return re.sub(rf"(?:{options.repeat_suffix})$", "", name, flags=re.IGNORECASE) or name


def _join_by_name(
    scans: Sequence[Scan], lab_table: Table, options: ImportOptions
) -> list[MatchedScan]:
    """Return the matched scans in the order of `lab_table`, followed by the unmatched scans."""
    ids = lab_table.get_column(options.id or "")
    id_index = NameIndex(ids.text)
    scans = _drop_blanks(scans, id_index, options.out)
    conflicts = [
        f"duplicate id {name!r} in {lab_table.source}: "
        f"{ids.origin.row_label}s {format_list(ids.line_numbers[row_indices])}"
        for name, row_indices in id_index.find_duplicates().items()
    ]
    hints = [LONG_SHEET_HINT] if conflicts else []

    scans_by_row: dict[int, list[Scan]] = defaultdict(list)
    unmatched_scans = []
    for scan in scans:
        row_indices = _find_lab_rows(scan, id_index, options)
        if len(matched_ids := {ids.text[row_index] for row_index in row_indices}) > 1:
            conflicts.append(
                f"{scan.display_name} could be any of {format_list(sorted(map(repr, matched_ids)))}"
            )
        for row_index in row_indices:
            scans_by_row[row_index].append(scan)
        if not row_indices:
            unmatched_scans.append(scan)
    if not options.repeats:
        conflicts += _describe_repeats(scans, scans_by_row, ids)
    if not scans_by_row:
        conflicts = [f"no sample is named in column {ids.name!r} of {lab_table.source}"]

    unmatched_rows = [index for index in range(len(ids.text)) if index not in scans_by_row]
    unmatched_messages = _describe_unmatched(ids, unmatched_scans, unmatched_rows)
    _raise_name_conflicts(conflicts, hints + unmatched_messages)
    for message in unmatched_messages:
        logger.warning("%s", message)
    samples = [
        MatchedScan(scan, ids.text[row_index] or "", lab_table, row_index)
        for row_index in sorted(scans_by_row)
        for scan in scans_by_row[row_index]
    ]
    return samples + [
        MatchedScan(scan, get_sample_name(scan, options), lab_table) for scan in unmatched_scans
    ]


def _find_lab_rows(scan: Scan, id_index: NameIndex, options: ImportOptions) -> list[int]:
    """Return the rows whose id is the scan's name, else its sample's name, else its file's stem."""
    row_indices = id_index.find_indices(scan.name)
    row_indices = row_indices or id_index.find_indices(get_sample_name(scan, options))
    if not row_indices and scan.name == scan.path.name:
        return id_index.find_indices(scan.path.stem)
    return row_indices


def _join_by_row(
    scans: Sequence[Scan], lab_table: Table, id_column: str | None
) -> list[MatchedScan]:
    row_count = len(lab_table.row_numbers)
    if len(scans) != row_count:
        raise InputError(
            f"--by-row needs a row for each scan, but there are {len(scans):,} scans, and "
            f"{lab_table.source} has {row_count:,} rows that are not empty. "
            "Write NA for a missing result"
        )
    ids: Sequence[str | None] = [None] * row_count
    if id_column and lab_table.has_column(id_column):
        ids = lab_table.get_column(id_column).text
    id_index = NameIndex(ids)
    misaligned_names = [
        scan.name
        for index, scan in enumerate(scans)
        if (row_indices := id_index.find_indices(scan.name)) and index not in row_indices
    ]
    if misaligned_names:
        logger.warning(
            "--by-row gives these another row than that of their id: %s",
            format_list(misaligned_names),
        )
    return [
        MatchedScan(scan, ids[index] or scan.name, lab_table, index)
        for index, scan in enumerate(scans)
    ]


def _drop_blanks(scans: Sequence[Scan], id_index: NameIndex, output_path: Path) -> Sequence[Scan]:
    """Drop the scans that are named as blanks, unless all are.

    A blank is kept as a sample if it is in `id_index` or is a row of the table at `output_path`.
    """
    sample_scans = [
        scan
        for scan in scans
        if id_index.find_indices(scan.name)
        or scan.path == output_path
        or not ScanName.from_text(scan.name).is_blank
    ]
    if not sample_scans:
        return scans
    sample_names = {scan.display_name for scan in sample_scans}
    log_non_samples({scan.display_name for scan in scans} - sample_names)
    return sample_scans


def _describe_duplicate_scans(scans: Sequence[Scan]) -> list[str]:
    return [
        f"duplicate sample {name!r}: {format_list(scans[index].path for index in indices)}"
        for name, indices in NameIndex([scan.name for scan in scans]).find_duplicates().items()
    ]


def _describe_repeats(
    scans: Sequence[Scan], scans_by_row: dict[int, list[Scan]], ids: Column
) -> list[str]:
    """Return a message for each name or lab row that several scans share, and a hint if any."""
    messages = _describe_duplicate_scans(scans) + [
        f"{ids.format_location(row_index)} could be any of "
        f"{format_list(scan.display_name for scan in row_scans)}"
        for row_index, row_scans in scans_by_row.items()
        if len({scan.name for scan in row_scans}) > 1
    ]
    return [*messages, _REPEATS_HINT] if messages else []


def _describe_unmatched(
    ids: Column, unmatched_scans: list[Scan], unmatched_rows: list[int]
) -> list[str]:
    scan_names = [scan.name for scan in unmatched_scans]
    row_names = [
        ids.text[index] or f"({ids.origin.row_label} {ids.line_numbers[index]}, no id)"
        for index in unmatched_rows
    ]
    messages = []
    if scan_names:
        messages.append(
            f"unmatched samples, with no row in {ids.origin.source}: "
            f"{format_list(scan_names, _MAX_LISTED_ITEMS)}"
        )
    if row_names:
        messages.append(
            f"unmatched rows of {ids.origin.source}, with no export: "
            f"{format_list(row_names, _MAX_LISTED_ITEMS)}"
        )
    if {name.lstrip("0") for name in scan_names} & {name.lstrip("0") for name in row_names}:
        messages.append("some of these differ only by leading zeros: store the ids as text")
    return messages


def _raise_name_conflicts(conflicts: list[str], hints: list[str]) -> None:
    """Raise an InputError that lists `conflicts` and then `hints`, if there are conflicts."""
    if conflicts:
        details = "".join(f"\n  {line}" for line in conflicts[:_MAX_LISTED_ITEMS] + hints)
        raise InputError(f"each sample needs one name of its own, on both sides{details}")
