"""Read many exports at once, skip notes and logs, and report all errors in one message."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.readers import read_scans
from dbp_cv.instruments.scan import Scan, mark_saturated_cells
from dbp_cv.instruments.scan_names import NOTE_FILE_PATTERN, ScanName, log_non_samples
from dbp_cv.instruments.source_file import NoScanError, SourceFile
from dbp_cv.io.excel import has_sheet
from dbp_cv.io.table_reader import MAX_TABLE_CELLS
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.utils.formatting import format_count, format_list

MAX_TOTAL_BYTES = 2_000_000_000  # Of the files that are read together, as all scans stay in memory.
_MAX_LISTED_ERRORS = 50  # Limits the length of an error message.
_MAX_LISTED_NOTE_FILES = 20  # Limits the length of a warning.


def raise_collected_errors(errors: Sequence[InputError], noun: str) -> None:
    """Raise one InputError that lists `errors`, if there are any. `noun` names what failed."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        details = "".join(f"\n  {error}" for error in errors[:_MAX_LISTED_ERRORS])
        if len(errors) > _MAX_LISTED_ERRORS:
            details += f"\n  and {len(errors) - _MAX_LISTED_ERRORS:,} more"
        raise InputError(f"{format_count(len(errors), noun)} cannot be imported:{details}")


def resolve_sheet_name(path: Path, options: ImportOptions) -> str | None:
    """Return --sheet if `path` is a workbook that has a sheet of that name, and else None."""
    return options.sheet if options.sheet and has_sheet(path, options.sheet) else None


def read_scan_files(
    paths: Sequence[Path], options: ImportOptions, explicit_paths: Collection[Path] | None = None
) -> list[Scan]:
    """Return the scans in `paths`, with their saturated cells marked.

    A log or a note is skipped with a warning, unless it is among the `explicit_paths` that the
    user named individually. If `explicit_paths` is None, no file is skipped.
    """
    scans, errors_by_path = _read_within_limits(paths, options)
    note_paths = []
    if explicit_paths is not None:
        discovered_paths = [path for path in paths if path not in explicit_paths]
        note_paths = _find_note_files(discovered_paths, scans, errors_by_path)
    if note_paths:
        logger.warning(
            "skipped, as they hold no scan that dbp-cv reads: %s",
            format_list(note_paths, _MAX_LISTED_NOTE_FILES),
        )
    errors = [error for path, error in errors_by_path.items() if path not in note_paths]
    raise_collected_errors(errors, "file")
    return [scan for scan in scans if scan.path not in note_paths]


def _read_within_limits(
    paths: Sequence[Path], options: ImportOptions
) -> tuple[list[Scan], dict[Path, InputError]]:
    """Return the scans of the readable files, and the error of each other file."""
    size_error = InputError(
        f"the exports are over the limit of {MAX_TOTAL_BYTES // 10**9} GB or "
        f"{MAX_TABLE_CELLS:,} cells. Import them in parts"
    )
    if sum(path.stat().st_size for path in paths) > MAX_TOTAL_BYTES:
        raise size_error
    scans = []
    errors_by_path = {}
    cell_count = 0
    for path in paths:
        try:
            sheet_name = resolve_sheet_name(path, options)
            for scan in read_scans(
                SourceFile(path, options.rows, options.id, sheet_name, options.column)
            ):
                scans.append(mark_saturated_cells(scan, options.saturation))
                cell_count += scan.values.size
        except InputError as error:
            # The traceback would keep the parsed file in memory.
            errors_by_path[path] = error.with_traceback(None)
        if cell_count > MAX_TABLE_CELLS:
            raise size_error
    return scans, errors_by_path


def _find_note_files(
    paths: Sequence[Path], scans: Sequence[Scan], errors_by_path: Mapping[Path, InputError]
) -> list[Path]:
    """Return those of `paths` that are logs or notes, given all the `scans` that were read."""
    if not scans:
        return []
    scan_suffixes = {scan.path.suffix.lower() for scan in scans}
    sample_scans = [scan for scan in scans if not NOTE_FILE_PATTERN.search(scan.path.stem)] or scans

    def is_note_file(path: Path) -> bool:
        if ScanName.from_text(path.name).role:
            return False
        has_no_scan = isinstance(errors_by_path.get(path), NoScanError)
        if not NOTE_FILE_PATTERN.search(path.stem):
            return has_no_scan and path.suffix.lower() not in scan_suffixes
        # A column of numbers in a log may parse as a spectrum, but not on a sample's axes.
        file_axes = (scan.axes for scan in scans if scan.path == path)
        has_unique_axes = path not in errors_by_path and not any(
            axes.is_close_to(sample.axes) for axes in file_axes for sample in sample_scans
        )
        return has_no_scan or (has_unique_axes and not any(scan.is_table_row for scan in scans))

    return list(filter(is_note_file, paths))


def drop_water_spectra(scans: Sequence[Scan]) -> Sequence[Scan]:
    """Drop the one-dimensional scans of water that accompany EEMs.

    Any other mixture of EEMs and one-dimensional spectra raises InputError.
    """
    spectra = [scan for scan in scans if not scan.axes.is_eem]
    if len(spectra) in (0, len(scans)):
        return scans
    if other_names := [scan.display_name for scan in spectra if not _has_water_name(scan)]:
        raise InputError(
            f"there are EEMs, and also single spectra: {format_list(other_names)}. Import them "
            "apart, or give those to --absorbance or --raman"
        )
    log_non_samples([scan.display_name for scan in spectra])
    return [scan for scan in scans if scan.axes.is_eem]


def _has_water_name(scan: Scan) -> bool:
    has_water_word = bool(re.search("raman|water", scan.name, re.IGNORECASE))
    return has_water_word or ScanName.from_text(scan.name).is_blank


def get_common_kind(scans: Sequence[Scan]) -> SpectrumKind:
    """Return the kind that `scans` share, or raise InputError if they state different ones.

    This is stricter than `SpectrumKind.find_conflict`: a transmittance of unstated scale conflicts
    with a percent or a fractional one, as nothing shows that their values are comparable.
    """
    scans_by_axis_unit = {
        f"on an axis in {scan.kind.axis_unit}": scan for scan in scans if scan.kind.axis_unit
    }
    scans_by_quantity = {scan.kind.quantity: scan for scan in scans if scan.kind.quantity}
    for examples in scans_by_axis_unit, scans_by_quantity:
        if len(examples) > 1:
            details = "; ".join(
                f"{scan.display_name} is {description}" for description, scan in examples.items()
            )
            raise InputError(f"the spectra are not of one kind: {details}. Export them all alike")
    return SpectrumKind.from_consensus(scan.kind for scan in scans)
