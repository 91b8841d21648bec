"""Assign each input file of an import to its role, and check the output path against them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbp_cv.config.import_options import ImportOptions
from dbp_cv.errors import InputError
from dbp_cv.instruments.file_discovery import (
    ReferenceFiles,
    find_export_files,
    find_reference_files,
    list_unique_files,
    select_sample_files,
)
from dbp_cv.instruments.readers import select_reader, wide_table
from dbp_cv.instruments.scan import ScanAxes
from dbp_cv.instruments.scan_loading import resolve_sheet_name
from dbp_cv.instruments.scan_names import log_non_samples
from dbp_cv.instruments.source_file import SourceFile
from dbp_cv.io.import_record import get_import_record_path
from dbp_cv.io.table_reader import read_table_batches
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.output_paths import check_output_path, is_same_file


@dataclass(frozen=True)
class ImportFiles:
    """The input files of an import, by role."""

    samples: list[Path]  # Without the table at --out.
    blanks: ReferenceFiles
    water_scans: ReferenceFiles
    absorbances: ReferenceFiles
    is_appending: bool  # Whether the table at --out is also named as an input.


def find_import_files(options: ImportOptions, config_path: Path | None) -> ImportFiles:
    """Return the files that `options` refer to, after checking --out and --sheet against them."""
    export_paths = find_export_files(options.paths)
    input_directories = [path for path in options.paths if path.is_dir()]
    candidate_paths = select_sample_files(export_paths, input_directories)
    sample_directories = sorted({path.parent for path in candidate_paths})
    blanks = find_reference_files(options.blank, "blank", sample_directories)
    water_scans = find_reference_files(
        options.raman, "blank", sample_directories, prefer_raman=True
    )
    absorbances = find_reference_files(options.absorbance, "absorbance", sample_directories)
    auxiliary_paths = [path for path in (options.lab, options.grid, config_path) if path]
    for reference_files in blanks, water_scans, absorbances:
        auxiliary_paths += list_unique_files(reference_files)

    is_appending = any(is_same_file(path, options.out) for path in options.paths)
    _check_output_table(options, export_paths, auxiliary_paths, is_appending)
    if is_appending and len(export_paths) == 1:
        sample_paths = []
    else:
        sample_paths = _exclude_other_roles(candidate_paths, auxiliary_paths, options.out)
    data_paths = [path for path in [*sample_paths, *auxiliary_paths] if path != config_path]
    if options.sheet and not any(resolve_sheet_name(path, options) for path in data_paths):
        raise InputError(f"--sheet {options.sheet!r}: no workbook here has a sheet of that name")
    return ImportFiles(sample_paths, blanks, water_scans, absorbances, is_appending)


def read_table_axes(path: Path) -> ScanAxes:
    """Return the axes that the column names of the wide table at `path` span."""
    grid = next(read_table_batches(path)).grid
    if not grid.names:
        raise InputError(
            f"--grid {path} has no columns named like 254 or 250_300, as import writes them"
        )
    return ScanAxes(np.unique(np.nan_to_num(grid.excitation)), np.unique(grid.emission))


def _check_output_table(
    options: ImportOptions,
    export_paths: list[Path],
    auxiliary_paths: list[Path],
    is_appending: bool,
) -> None:
    """Raise InputError if --out is not a CSV file, or would overwrite an input.

    A wide table among other inputs is exempt, as it is an earlier output or one to append to.
    """
    output_path = options.out
    if output_path.is_dir() or output_path.suffix.lower() in (".parquet", ".xlsx", ".xls"):
        raise InputError(
            f"--out {output_path}: import writes a CSV file, so give a name like table.csv"
        )
    is_export = any(is_same_file(path, output_path) for path in export_paths)
    has_new_data = len(export_paths) > 1 or (is_appending and options.lab is not None)
    is_replaceable = is_export and has_new_data and _is_output_table(output_path, is_appending)
    protected_paths = auxiliary_paths if is_replaceable else export_paths + auxiliary_paths
    check_output_path(output_path, protected_paths)


def _is_output_table(path: Path, is_appending: bool) -> bool:
    """Return whether `path` is a wide table that an import wrote or may append to.

    Within a directory of exports, a table of one-dimensional spectra that has no import record is
    itself an export.
    """
    try:
        if get_import_record_path(path).exists():
            return True
        if is_appending:
            return select_reader(SourceFile(path)) is wide_table
        return read_table_axes(path).is_eem
    except InputError:
        return False


def _exclude_other_roles(
    candidate_paths: list[Path], auxiliary_paths: list[Path], output_path: Path
) -> list[Path]:
    """Return `candidate_paths` without `output_path` and `auxiliary_paths`.

    A single candidate is kept even if it is auxiliary, as one file may hold samples and blanks.
    """
    resolved_auxiliary_paths = {path.resolve() for path in auxiliary_paths}
    input_paths = [path for path in candidate_paths if not is_same_file(path, output_path)]
    sample_paths = [
        path
        for path in input_paths
        if len(candidate_paths) == 1 or path.resolve() not in resolved_auxiliary_paths
    ]
    if not sample_paths:
        raise InputError(
            f"no sample is left: {format_list(candidate_paths)} are all given in another role"
        )
    log_non_samples(set(input_paths) - set(sample_paths))
    return sample_paths
