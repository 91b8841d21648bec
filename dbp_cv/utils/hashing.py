"""SHA-256 hashes of inputs, and short fingerprints that serve as cache keys."""

import hashlib
import io
import json
from collections.abc import Iterable
from pathlib import Path

from dbp_cv.errors import InputError
from dbp_cv.utils.package_paths import PACKAGE_DIRECTORY, STAN_DIRECTORY
from dbp_cv.utils.table_source import TableSource

# In hexadecimal digits. Fingerprints are also directory names, so they are kept short.
_FINGERPRINT_LENGTH = 20


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_table_source(source: TableSource) -> str:
    """Return the hexadecimal SHA-256 of a file, or of a data frame's Arrow IPC stream."""
    if not isinstance(source, Path):
        stream = io.BytesIO()
        source.rechunk().write_ipc_stream(stream)
        return hashlib.sha256(stream.getbuffer()).hexdigest()
    if not source.is_file():
        raise InputError(f"cannot read {source}: there is no such file")
    try:
        return hash_file(source)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from None


def compute_fingerprint(*values: object) -> str:
    """Return a truncated SHA-256 of `values` as JSON, in which other types become strings."""
    serialized = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(serialized.encode()).hexdigest()[:_FINGERPRINT_LENGTH]


def compute_stan_fingerprint(directory: Path = STAN_DIRECTORY) -> str:
    """Return a fingerprint of the Stan sources under `directory`."""
    return _compute_source_fingerprint(directory.rglob("*.stan"))


def compute_code_fingerprint() -> str:
    """Return a fingerprint of all the package's sources, any of which may affect a result."""
    python_fingerprint = _compute_source_fingerprint(PACKAGE_DIRECTORY.rglob("*.py"))
    return compute_fingerprint(compute_stan_fingerprint(), python_fingerprint)


def _compute_source_fingerprint(paths: Iterable[Path]) -> str:
    """Return a fingerprint of text files that ignores the CRLF endings git writes on Windows."""
    contents = (path.read_bytes().replace(b"\r\n", b"\n") for path in sorted(paths))
    return compute_fingerprint([hashlib.sha256(content).hexdigest() for content in contents])
