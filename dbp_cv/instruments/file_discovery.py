"""Expand paths, directories and patterns into sample files and reference files.

A reference file holds the blanks, water scans or absorbance spectra that correct the samples.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from dbp_cv.errors import InputError
from dbp_cv.instruments.scan_names import (
    TABULAR_SUFFIXES,
    VENDOR_SUFFIX_PATTERN,
    ScanName,
    ScanRole,
    log_non_samples,
)
from dbp_cv.io.import_record import get_import_record_path
from dbp_cv.utils.files import expand_path_pattern
from dbp_cv.utils.formatting import format_list

# By directory of samples, the reference files that its samples may use.
type ReferenceFiles = Mapping[Path, Sequence[Path]]

# In the path of a reference file, this stands for each sample's directory.
SAMPLE_DIRECTORY_PLACEHOLDER = "{folder}"


def find_export_files(paths: Sequence[Path]) -> list[Path]:
    """Return every file that `paths` refer to and that may be an export."""
    return _expand_paths(paths, _list_exports)


def select_sample_files(export_paths: list[Path], directories: Sequence[Path]) -> list[Path]:
    """Return `export_paths` without the auxiliary files that the instrument wrote for a sample.

    If there are only auxiliary files, those of absorbance are the samples. Failing that, all are,
    unless the user gave `directories`.
    """
    names = {path: ScanName.from_text(path.name) for path in export_paths}
    roles_by_sample = defaultdict(list)
    for path, name in names.items():
        roles_by_sample[path.parent, name.base].append(name.role or "sample")

    def is_sample_file(path: Path, name: ScanName) -> bool:
        sibling_roles = roles_by_sample[path.parent, name.base]
        if name.role == "processed":
            return "sample" not in sibling_roles
        if name.role in ("absorbance", "transmittance"):
            # A name such as CRABS.csv only happens to end in a role suffix.
            return len(sibling_roles) == 1 and path.suffix.lower() != ".dat"
        return name.role != "blank"

    sample_paths = [path for path, name in names.items() if is_sample_file(path, name)]
    if not sample_paths:
        sample_paths = [path for path, name in names.items() if name.role == "absorbance"]
    if directories and not sample_paths:
        raise InputError(f"no sample is left: {format_list(export_paths)} are named as blanks")
    sample_paths = sample_paths or export_paths
    entries = {entry for directory in directories for entry in _list_visible_entries(directory)}
    log_non_samples((entries | set(export_paths)) - set(sample_paths))
    return sample_paths


def find_reference_files(
    paths: Sequence[Path],
    role: ScanRole,
    sample_directories: Collection[Path],
    prefer_raman: bool = False,
) -> ReferenceFiles:
    """Return the files of `role` that `paths` refer to, for each of `sample_directories`.

    With `prefer_raman`, files that have "raman" in their name have precedence in a directory.
    """
    resolved_sample_directories = {directory.resolve() for directory in sample_directories}

    def has_role_name(name: ScanName) -> bool:
        return name.is_blank if role == "blank" else name.base == role

    def select_files(directory: Path) -> list[Path]:
        names = {path: ScanName.from_text(path.name) for path in _list_exports(directory)}
        files = [path for path, name in names.items() if prefer_raman and "raman" in name.base]
        files = files or [path for path, name in names.items() if name.role == role]
        if files or directory.resolve() not in resolved_sample_directories:
            return files or list(names)
        files = [path for path, name in names.items() if has_role_name(name)]
        if not files:
            raise InputError(
                f"{directory} holds samples, and no file that is named as their {role}. "
                "Give that file itself, or leave the correction out"
            )
        return files

    @cache
    def expand_once(substituted_paths: tuple[Path, ...]) -> list[Path]:
        return _expand_paths(substituted_paths, select_files)

    return {
        directory: expand_once(tuple(_substitute_placeholder(path, directory) for path in paths))
        for directory in sample_directories
    }


def list_unique_files(reference_files: ReferenceFiles) -> list[Path]:
    """Return the files of all directories in `reference_files`, in order and without duplicates."""
    return list(dict.fromkeys(path for paths in reference_files.values() for path in paths))


def _substitute_placeholder(path: Path, sample_directory: Path) -> Path:
    if SAMPLE_DIRECTORY_PLACEHOLDER not in path.parts:
        return path
    placeholder_index = path.parts.index(SAMPLE_DIRECTORY_PLACEHOLDER)
    return sample_directory.joinpath(*path.parts[placeholder_index + 1 :])


def _expand_paths(paths: Iterable[Path], select_files: Callable[[Path], list[Path]]) -> list[Path]:
    """Return the unique files that `paths` refer to. `select_files` expands a directory."""
    files_by_resolved_path: dict[Path, Path] = {}
    for path in paths:
        if not (matches := expand_path_pattern(path)):
            raise InputError(f"{path} does not exist")
        files = []
        for match in matches:
            files += select_files(match) if match.is_dir() else [match]
        for file in sorted(files, key=_get_natural_sort_key):
            files_by_resolved_path[file.resolve()] = file
    return list(files_by_resolved_path.values())


def _list_visible_entries(directory: Path) -> list[Path]:
    """Return the entries of `directory`, except hidden files and Office lock files."""
    return [path for path in directory.glob("*") if not path.name.startswith((".", "~$"))]


def _list_exports(directory: Path) -> list[Path]:
    """Return the exports in `directory`, except tables that an earlier import wrote.

    Among files with one stem, a tabular export has precedence over a vendor's file, and both over
    a .dpt file, which states no units. OPUS names that a.dpt or a.0.dpt.
    """
    files = [
        path
        for path in _list_visible_entries(directory)
        if path.is_file() and not get_import_record_path(path).exists()
    ]
    exports = [path for path in files if path.suffix.lower() in TABULAR_SUFFIXES]
    stems = {path.stem for path in exports}
    exports += [
        path
        for path in files
        if VENDOR_SUFFIX_PATTERN.fullmatch(path.suffix) and path.stem not in stems
    ]
    stems = {name for path in exports for name in (path.stem, path.name)}
    exports += [path for path in files if path.suffix.lower() == ".dpt" and path.stem not in stems]
    # MATLAB files are unsupported, but reading one gives an error that names the format.
    exports = exports or [path for path in files if path.suffix.lower() == ".mat"]
    if not exports:
        raise InputError(
            f"{directory} holds no {format_list(TABULAR_SUFFIXES, len(TABULAR_SUFFIXES))} file, "
            "and none in JCAMP-DX, SPC, OPUS, DPT or SPA"
        )
    return exports


def _get_natural_sort_key(path: Path) -> list[str]:
    """Return a key that sorts sample2 before sample10."""
    name = path.as_posix()  # A backslash would give another order on Windows.
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]
