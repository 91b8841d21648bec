"""Atomic file writes, write errors that name the user's file, and path patterns."""

import glob
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dbp_cv.errors import SystemProblem
from dbp_cv.utils.hashing import compute_fingerprint

# Matches the temporary names of `write_atomically`. Those that 0.2.0 wrote have no host tag.
_PARTIAL_NAME_PATTERN = re.compile(
    r"\.(?P<target>.+)\.(?:(?P<host>[0-9a-f]{8})-)?(?P<pid>\d{1,9})\.partial"
)


class FileWriteError(SystemProblem):
    """A write failed. `args` holds the path to report and the underlying `OSError`."""

    def __str__(self) -> str:
        path, error = self.args
        # The errno's text is preferred, since a library's message may name a temporary file.
        reason = os.strerror(error.errno) if error.errno else str(error)
        if isinstance(error, PermissionError):
            reason += ". Close it if another program has it open, or check the permissions"
        return f"cannot write {path}: {reason}"


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to a `FileWriteError`.

    The error names the file that failed if that is inside `path`, and otherwise `path` itself.
    """
    try:
        yield
    except OSError as error:
        failed_path = Path(str(error.filename or path))
        reported_path = failed_path if failed_path.is_relative_to(path) else path
        raise FileWriteError(reported_path, error) from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    partial_path = path.with_name(f".{path.name}.{_get_host_tag()}-{os.getpid()}.partial")
    with wrap_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial_path
            sync_file(partial_path)
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)


def sync_file(path: Path) -> None:
    """Flush `path` to disk, so that a crash cannot persist a later rename without the content."""
    with path.open("r+b") as file:  # Windows syncs only a file that is open for writing.
        os.fsync(file.fileno())


def remove_stale_partial_files(path: Path) -> None:
    """Remove the temporary files that killed processes left in the directory of `path`.

    Another host's process ids cannot be checked, so its files are removed only if they target
    `path`.
    """
    with suppress(OSError):
        for partial_path in path.parent.glob(".*.partial"):
            if (match := _PARTIAL_NAME_PATTERN.fullmatch(partial_path.name)) is None:
                continue
            import psutil

            is_removable = match["host"] == _get_host_tag() or match["target"] == path.name
            if is_removable and not psutil.pid_exists(int(match["pid"])):
                partial_path.unlink(missing_ok=True)


def _get_host_tag() -> str:
    return compute_fingerprint(platform.node())[:8]


def expand_path_pattern(path: Path) -> list[Path]:
    """Return `[path]` if it exists, and otherwise its sorted matches as a glob pattern.

    Windows shells pass patterns to the program unexpanded.
    """
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
