"""Build the wide table of an import: read, join, correct, interpolate and average the scans."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbp_cv.config.base_options import format_flag
from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError, logger
from dbp_cv.instruments.appending import (
    MergedScans,
    apply_recorded_kind,
    merge_scans,
    read_input_records,
    resolve_corrections,
    resolve_units,
)
from dbp_cv.instruments.corrections import ScanCorrector
from dbp_cv.instruments.file_discovery import ReferenceFiles, list_unique_files
from dbp_cv.instruments.import_files import ImportFiles, read_table_axes
from dbp_cv.instruments.lab_join import get_sample_name, join_lab_sheet
from dbp_cv.instruments.lab_sheet import LabSheet
from dbp_cv.instruments.matched_scan import MatchedScan, build_metadata_columns
from dbp_cv.instruments.readers import read_scans
from dbp_cv.instruments.reference_matching import ReferenceMatcher
from dbp_cv.instruments.scan import Scan, ScanAxes, find_shared_axes
from dbp_cv.instruments.scan_loading import (
    drop_water_spectra,
    get_common_kind,
    raise_collected_errors,
    read_scan_files,
    resolve_sheet_name,
)
from dbp_cv.instruments.scan_names import ScanName
from dbp_cv.instruments.source_file import SourceFile, read_absorbance
from dbp_cv.io.import_record import AppliedCorrections, get_import_record_path, read_spectrum_kind
from dbp_cv.io.table import ID_HEADING
from dbp_cv.io.table_reader import read_table_batches
from dbp_cv.spectra.spectrum_kind import SpectrumKind
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.formatting import format_list

_EEM_OPTION_NAMES = "absorbance", "raman", "scatter"  # Corrections that need an excitation axis.
_MAX_LISTED_REPEAT_GROUPS = 5  # Limits the length of a log message.
_MAX_LISTED_REPEATS = 4  # Per group, in the same message.


@dataclass(frozen=True)
class ImportedTable:
    """The content of the wide table, and the provenance for its import record."""

    metadata_columns: dict[str, list[object]]
    axes: ScanAxes
    spectra: Iterator[FloatArray]  # One flattened spectrum per row, corrected on iteration.
    samples: list[MatchedScan]  # One per scan, before repeats are averaged.
    corrections: AppliedCorrections
    spectrum_kind: SpectrumKind
    units: dict[str, str]
    input_paths: Collection[Path]  # The files that contribute a scan.


def build_imported_table(files: ImportFiles, options: ImportOptions) -> ImportedTable:
    """Return the table of the scans in `files`.

    The corrections are lazy, so iterating over the table's `spectra` may raise InputError.
    """
    explicit_paths = {path for path in options.paths if path.is_file()}
    new_scans = read_scan_files(files.samples, options, explicit_paths)
    existing_scans = []
    if files.is_appending:
        options = _adopt_id_column(options)
        existing_scans = read_scans(SourceFile(options.out, "samples", options.id))
    lab_sheet = _read_lab_sheet([*existing_scans, *new_scans], options)
    lab_columns = lab_sheet.column_names if lab_sheet else []
    if files.is_appending:
        merged = merge_scans(existing_scans, new_scans, lab_columns, options)
    else:
        merged = MergedScans(new_scans)
    samples = _join_samples(merged.scans, lab_sheet, options)

    scans = [sample.scan for sample in samples]
    _check_eem_corrections(scans[0], options)
    records = read_input_records(scans)
    corrections, corrected_paths = resolve_corrections(records, options)
    kind = get_common_kind([apply_recorded_kind(scan, records[scan.path]) for scan in scans])
    units = resolve_units(records, samples[0].lab_table)
    axes = _resolve_output_axes(scans, kind, options)
    corrector = _build_corrector(files, scans, options)

    row_groups = _group_into_rows(samples, options.repeats)
    first_samples = [group[0] for group in row_groups]
    metadata_columns = build_metadata_columns(first_samples, options)
    row_scans = [sample.scan for sample in first_samples]
    merged.restore_cells(metadata_columns, row_scans, lab_columns, options.out)
    return ImportedTable(
        metadata_columns=metadata_columns,
        axes=axes,
        spectra=_generate_spectra(row_groups, corrector, corrected_paths, axes),
        samples=samples,
        corrections=corrections,
        spectrum_kind=kind,
        units=units,
        input_paths=records.keys(),
    )


def _adopt_id_column(options: ImportOptions) -> ImportOptions:
    """Return `options` with the id column of the table at --out, unless --id or --lab is given."""
    if options.id or options.lab:
        return options
    column_names = next(read_table_batches(options.out)).column_names
    # An import writes the id column first.
    is_imported = get_import_record_path(options.out).exists()
    id_column = next(
        (name for name in column_names if is_imported or ID_HEADING.fullmatch(name)), None
    )
    return options.model_copy(update={"id": id_column})


def _read_lab_sheet(scans: Sequence[Scan], options: ImportOptions) -> LabSheet | None:
    sample_names = [get_sample_name(scan, options) for scan in scans]
    return LabSheet.from_file(options.lab, sample_names, options) if options.lab else None


def _join_samples(
    scans: Sequence[Scan], lab_sheet: LabSheet | None, options: ImportOptions
) -> list[MatchedScan]:
    scans = drop_water_spectra(scans)
    if lab_sheet is None:
        return join_lab_sheet(scans, None, options)
    samples = join_lab_sheet(scans, lab_sheet.sample_table, options)
    return lab_sheet.attach_results(samples, options)


def _check_eem_corrections(scan: Scan, options: ImportOptions) -> None:
    """Raise InputError if `scan` is one-dimensional and a correction for EEMs is requested."""
    flags = [format_flag(name) for name in _EEM_OPTION_NAMES if getattr(options, name)]
    if flags and not scan.axes.is_eem:
        raise InputError(
            f"{format_list(flags)} is for EEMs, and {scan.display_name} is a single spectrum"
        )


def _resolve_output_axes(
    scans: Sequence[Scan], kind: SpectrumKind, options: ImportOptions
) -> ScanAxes:
    """Return the axes of --grid, or else those that `scans` share."""
    if options.grid:
        axes = read_table_axes(options.grid)
        _check_grid_unit(options.grid, kind)
    else:
        axes = find_shared_axes(scans, options.interpolate)
    if narrower_scans := [scan.display_name for scan in scans if not scan.axes.covers_range(axes)]:
        raise InputError(
            f"--grid has {axes}, which is beyond the range of {format_list(narrower_scans)}"
        )
    return axes


def _check_grid_unit(grid_path: Path, kind: SpectrumKind) -> None:
    grid_unit = read_spectrum_kind(grid_path, next(read_table_batches(grid_path))).axis_unit
    if conflict := SpectrumKind(axis_unit=grid_unit).find_conflict(kind):
        raise InputError(f"--grid {grid_path} is {conflict} as the exports are")


def _build_corrector(
    files: ImportFiles, scans: Sequence[Scan], options: ImportOptions
) -> ScanCorrector:
    """Read the reference files, and return the corrector for `scans`."""
    absorbances = [
        spectrum
        for path in list_unique_files(files.absorbances)
        for spectrum in read_absorbance(path, resolve_sheet_name(path, options))
    ]
    blanks = _read_blank_scans(files.blanks, files.samples, options)
    if files.water_scans == files.blanks:
        water_scans = blanks
    else:
        water_scans = _read_blank_scans(files.water_scans, files.samples, options)
    return ScanCorrector(
        options,
        ReferenceMatcher("blank", blanks, files.blanks, options.blank_column, scans),
        ReferenceMatcher("blank", water_scans, files.water_scans, options.blank_column, scans),
        ReferenceMatcher(
            "absorbance", absorbances, files.absorbances, options.absorbance_column, scans
        ),
    )


def _read_blank_scans(
    blank_files: ReferenceFiles, sample_paths: list[Path], options: ImportOptions
) -> list[Scan]:
    """Read `blank_files`. From a file that also holds samples, prefer the scans named as blanks."""
    scans = read_scan_files(list_unique_files(blank_files), options)
    resolved_sample_paths = {path.resolve() for path in sample_paths}
    blank_scans = [
        scan
        for scan in scans
        if scan.path.resolve() not in resolved_sample_paths
        or ScanName.from_text(scan.name).is_blank
    ]
    return blank_scans or scans


def _group_into_rows(
    samples: list[MatchedScan], repeat_mode: str | None
) -> list[list[MatchedScan]]:
    """Return the scans that each row of the table averages, and log any repeats."""
    groups_by_name = defaultdict(list)
    for sample in samples:
        groups_by_name[sample.name].append(sample)
    if repeat_mode:
        descriptions = (
            f"{name} ({format_list((sample.scan.name for sample in group), _MAX_LISTED_REPEATS)})"
            for name, group in groups_by_name.items()
            if len(group) > 1
        )
        logger.info(
            "Repeated scans: %s", format_list(descriptions, _MAX_LISTED_REPEAT_GROUPS) or "none"
        )
    if repeat_mode == "average":
        return list(groups_by_name.values())
    return [[sample] for sample in samples]


def _generate_spectra(
    row_groups: list[list[MatchedScan]],
    corrector: ScanCorrector,
    corrected_paths: Collection[Path],
    axes: ScanAxes,
) -> Iterator[FloatArray]:
    """Yield each row's corrected spectrum on `axes`. Scans from `corrected_paths` stay as read.

    After an error it yields nothing, but checks the remaining rows so as to report all errors.
    """

    def compute_spectrum(sample: MatchedScan) -> FloatArray:
        is_corrected = sample.scan.path in corrected_paths
        scan = sample.scan if is_corrected else corrector.correct_scan(sample)
        return scan.interpolate_onto(axes).values.ravel()

    errors_by_message: dict[str, InputError] = {}
    for group in row_groups:
        try:
            spectra = [compute_spectrum(sample) for sample in group]
        except InputError as error:
            errors_by_message[str(error)] = error.with_traceback(None)
        if not errors_by_message:
            yield np.mean(spectra, axis=0) if len(group) > 1 else spectra[0]
    raise_collected_errors(list(errors_by_message.values()), "sample")
