"""An output directory: locked while in use, and replaced only by a complete set of files."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from dbp_cv.errors import InputError, SystemProblem, logger
from dbp_cv.storage.summary_file import (
    OUTPUT_KINDS,
    SUMMARY_FILENAME,
    detect_output_kind,
    read_run_summary,
    read_summary_json,
)
from dbp_cv.storage.summary_records import RunSummary
from dbp_cv.utils.files import (
    FileWriteError,
    remove_stale_partial_files,
    sync_file,
    wrap_write_errors,
    write_atomically,
)
from dbp_cv.utils.formatting import format_list

# Lists the files that dbp-cv wrote, and so may replace, with their sizes in bytes.
MANIFEST_FILENAME = ".dbp-cv-files"
# Holds the checkpoints and the staged files.
WORK_DIRECTORY_NAME = ".dbp-cv-work"
STAGING_SUBDIRECTORY = f"{WORK_DIRECTORY_NAME}/staged"
LOCK_FILENAME = ".dbp-cv-lock"
# Holds the diagnostics and checkpoints of a run that did not converge.
FAILED_DIRECTORY_NAME = "failed"
# Windows reserves these names for devices, whatever their suffix.
_WINDOWS_DEVICE_NAMES = {"con", "prn", "aux", "nul"} | {
    port + digit for port in ("com", "lpt") for digit in "0123456789¹²³"
}
# A manifest entry must match, so that it cannot point outside its directory.
_MANIFEST_ENTRY_PATTERN = re.compile(r"(figures/)?[\w-]+\.\w+")
# Truncates a response's name, to stay within file systems' limits.
_MAX_FILENAME_LENGTH = 60


def make_portable_filenames(responses: Sequence[str]) -> list[str]:
    """Return a name per response that is valid and unique on any file system."""
    used_names = {"figures", FAILED_DIRECTORY_NAME, *_WINDOWS_DEVICE_NAMES}
    filenames = []
    for response in responses:
        name = re.sub(r"[^\w-]+", "_", response).strip("_")[:_MAX_FILENAME_LENGTH] or "response"
        while name.casefold() in used_names:
            name += "_"
        used_names.add(name.casefold())
        filenames.append(name)
    return filenames


@dataclass(frozen=True)
class OutputDirectory:
    """A directory of results. Modify it only within `lock_output_directory`."""

    path: Path

    @property
    def manifest(self) -> dict[str, int]:
        """The size in bytes of each file that dbp-cv wrote, by relative path."""
        try:
            sizes = json.loads((self.path / MANIFEST_FILENAME).read_text(encoding="utf-8"))
        except FileNotFoundError, ValueError:
            return {}
        return {
            name: size for name, size in sizes.items() if _MANIFEST_ENTRY_PATTERN.fullmatch(name)
        }

    def has_complete_output(self, output_key: str) -> bool:
        """Return whether the summary has `output_key` and every listed file is intact."""
        with suppress(OSError, ValueError, TypeError):
            manifest = self.manifest
            sizes = {self.path / name: size for name, size in manifest.items()}
            is_intact = all(
                path.stat().st_size == size or path in self._find_edited_texts()
                for path, size in sizes.items()
            )
            return (
                is_intact
                and SUMMARY_FILENAME in manifest
                and read_summary_json(self.path).get("key") == output_key
            )
        return False

    def find_finished_run(self, output_key: str) -> RunSummary | None:
        """Return the summary if the run with `output_key` is complete here, and else None."""
        with suppress(InputError):
            return read_run_summary(self.path) if self.has_complete_output(output_key) else None
        return None

    def _find_edited_texts(self) -> list[Path]:
        """Return the text files, written for the user to complete, whose size has changed."""
        sizes = {
            self.path / name: size for name, size in self.manifest.items() if name.endswith(".txt")
        }
        return [
            path for path, size in sizes.items() if path.is_file() and path.stat().st_size != size
        ]

    def check_no_foreign_files(self, filenames: list[str]) -> None:
        """Raise InputError if any of `filenames` exists and is not in the manifest."""
        manifest = self.manifest
        foreign_names = [
            name for name in filenames if name not in manifest and os.path.lexists(self.path / name)
        ]
        if foreign_names:
            raise InputError(
                f"{self.path} holds {format_list(foreign_names)}, which dbp-cv did not write and "
                "would replace. Move that away, or choose another --out"
            )

    def prepare_checkpoint_directory(self, checkpoint_key: str) -> Path:
        """Return the checkpoint directory for `checkpoint_key`, and delete those of other keys.

        The checkpoints of a failed run are restored first.
        """
        work_directory = self.path / WORK_DIRECTORY_NAME
        checkpoint_directory = work_directory / checkpoint_key
        with suppress(OSError):
            (self.path / FAILED_DIRECTORY_NAME / WORK_DIRECTORY_NAME).rename(work_directory)
        with wrap_write_errors(work_directory):
            for entry in work_directory.glob("*"):
                if entry.name != checkpoint_key:
                    shutil.rmtree(entry)
            checkpoint_directory.mkdir(parents=True, exist_ok=True)
        return checkpoint_directory

    @contextmanager
    def open_staging_directory(self) -> Iterator[Path]:
        """Yield an empty directory for the files to publish, and delete it afterwards."""
        staging_directory = self.path / STAGING_SUBDIRECTORY
        shutil.rmtree(staging_directory, ignore_errors=True)
        try:
            with wrap_write_errors(self.path):
                staging_directory.mkdir(parents=True)
                yield staging_directory
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def publish_files(self, staging_directory: Path, replace_all: bool) -> None:
        """Move the staged files into this directory, the summary last.

        With `replace_all`, every file in the manifest is deleted beforehand, the summary first, so
        that a summary is never present with the files of another run.
        """
        staged_paths = [path for path in staging_directory.rglob("*") if path.is_file()]
        new_sizes = {
            path.relative_to(staging_directory).as_posix(): path.stat().st_size
            for path in staged_paths
        }
        self.check_no_foreign_files(list(new_sizes))
        old_sizes = self.manifest
        for path in staged_paths:
            sync_file(path)
        for path in (self.path / name for name in old_sizes if replace_all or name in new_sizes):
            with suppress(FileNotFoundError):
                path.rename(path)  # Fails now, and not halfway, if Excel has it open on Windows.
        self._back_up_edited_texts()

        # Every step that needs disk space precedes the first deletion.
        for name in new_sizes:
            (self.path / name).parent.mkdir(exist_ok=True)
        combined_sizes = old_sizes | new_sizes
        final_sizes = new_sizes if replace_all else combined_sizes
        staged_manifest = staging_directory / MANIFEST_FILENAME
        staged_manifest.write_text(json.dumps(final_sizes), encoding="utf-8")
        with write_atomically(self.path / MANIFEST_FILENAME) as partial_path:
            partial_path.write_text(json.dumps(combined_sizes), encoding="utf-8")

        if replace_all:
            for name in sorted(old_sizes, key=lambda name: name != SUMMARY_FILENAME):
                (self.path / name).unlink(missing_ok=True)
        for name in sorted(new_sizes, key=lambda name: name == SUMMARY_FILENAME):
            (staging_directory / name).replace(self.path / name)
        staged_manifest.replace(self.path / MANIFEST_FILENAME)
        obsolete_names = old_sizes.keys() - new_sizes.keys()
        _remove_empty_directories(
            [(self.path / name).parent for name in obsolete_names if "/" in name]
        )

    def _back_up_edited_texts(self) -> None:
        """Rename each edited text file to the first free name of the form NAME-edited-N.txt."""
        for path in self._find_edited_texts():
            candidates = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
            backup_path = next(backup for backup in candidates if not os.path.lexists(backup))
            path.rename(backup_path)
            logger.warning("%s was edited, and is kept as %s", path, backup_path.name)

    def remove_work_directory(self) -> None:
        shutil.rmtree(self.path / WORK_DIRECTORY_NAME, ignore_errors=True)

    def archive_failed_run(self) -> Path:
        """Move the checkpoints under failed/ and return that path. No other file changes."""
        failed_directory = self.path / FAILED_DIRECTORY_NAME
        with wrap_write_errors(failed_directory):
            failed_directory.mkdir(exist_ok=True)
            shutil.rmtree(failed_directory / WORK_DIRECTORY_NAME, ignore_errors=True)
            (self.path / WORK_DIRECTORY_NAME).rename(failed_directory / WORK_DIRECTORY_NAME)
        return failed_directory


@contextmanager
def lock_output_directory(path: Path, expected_kind: str) -> Iterator[OutputDirectory]:
    """Create and lock the directory `path`, for output of `expected_kind` (see OUTPUT_KINDS).

    Raise InputError if it holds output of another kind, and SystemProblem if it is locked.
    """
    existing_kind = detect_output_kind(path)
    if existing_kind and existing_kind != expected_kind:
        raise InputError(
            f"{path} holds {OUTPUT_KINDS[existing_kind].description}, which this would replace. "
            "Choose another --out"
        )
    if path.exists() and not path.is_dir():
        raise InputError(f"--out must be a folder, and {path} is a file")
    is_new = not path.exists()
    work_directory = path / WORK_DIRECTORY_NAME
    try:
        with _acquire_lock(path):
            remove_stale_partial_files(path / MANIFEST_FILENAME)
            try:
                yield OutputDirectory(path)
            finally:
                _remove_empty_directories([*work_directory.glob("*"), work_directory])
    except FileWriteError as error:
        raise FileWriteError(_get_reported_path(error.args[0], path), error.args[1]) from error
    finally:
        if is_new:
            _remove_empty_directories([path])  # A rejected run leaves nothing behind.


@contextmanager
def _acquire_lock(directory: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # Imported lazily, since `predict` needs no lock.

    lock_path = directory / LOCK_FILENAME
    lock = FileLock(lock_path, timeout=0)
    with wrap_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise SystemProblem(
                f"{directory} is in use by another dbp-cv; wait for it, or choose another --out"
            ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # This fails on Windows, where the release deletes the file.
            lock_path.unlink()
        lock.release()


def _remove_empty_directories(directories: list[Path]) -> None:
    for directory in directories:
        with suppress(OSError):
            directory.rmdir()


def _get_reported_path(path: Path, output_directory: Path) -> Path:
    """Return the path to show in an error message.

    That is a staged file's final path, and `output_directory` for an internal file.
    """
    staging_directory = output_directory / STAGING_SUBDIRECTORY
    if path.is_relative_to(staging_directory):
        path = output_directory / path.relative_to(staging_directory)
    internal_names = WORK_DIRECTORY_NAME, MANIFEST_FILENAME, LOCK_FILENAME
    is_internal = any(path.is_relative_to(output_directory / name) for name in internal_names)
    return output_directory if is_internal else path
