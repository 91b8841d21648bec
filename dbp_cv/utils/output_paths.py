"""Checks of an output path. By default, a command replaces only its own kind of output."""

from collections.abc import Callable, Iterable
from pathlib import Path

from dbp_cv.errors import InputError
from dbp_cv.utils.files import remove_stale_partial_files

# Returns None for the command's own output, and otherwise a reason such as "is not a model file".
type OwnershipCheck = Callable[[Path], str | None]


def prepare_output_file(
    path: Path, check_ownership: OwnershipCheck, overwrite: bool, inputs: Iterable[Path] = ()
) -> None:
    """Raise `InputError` unless `path` may be replaced, then remove stale temporary files.

    `overwrite` skips `check_ownership`. It never permits replacing one of the `inputs`.
    """
    check_output_path(path, inputs)
    if not overwrite and has_content(path) and (reason := check_ownership(path)):
        raise InputError(
            f"{path} {reason}, so it was not replaced. Choose another --out, or give --overwrite"
        )
    remove_stale_partial_files(path)


def check_output_path(path: Path, inputs: Iterable[Path]) -> None:
    """Raise `InputError` if `path` cannot be a regular file, or is one of the `inputs`."""
    if path.exists() and not path.is_file():
        file_type = "a folder" if path.is_dir() else "a device or a pipe"
        raise InputError(f"--out must be a file, and {path} is {file_type}")
    for parent in path.parents:
        if parent.is_file():
            raise InputError(f"--out {path} cannot be written, since {parent} is a file")
    if any(is_same_file(path, input_path) for input_path in inputs):
        raise InputError(f"--out {path} is also an input; choose another name")


def has_content(path: Path) -> bool:
    """Return whether `path` is a non-empty regular file."""
    return path.is_file() and path.stat().st_size > 0


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether both paths exist and refer to one file."""
    return first.exists() and second.exists() and first.samefile(second)
