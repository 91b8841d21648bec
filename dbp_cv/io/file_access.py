"""Detection of a file's format from its first bytes, and reporting of read errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dbp_cv.errors import InputError

_PARQUET_SIGNATURE = b"PAR1"
_ZIP_SIGNATURE = b"PK\x03\x04"  # The container of xlsx files.
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # The container of xls files.


@contextmanager
def wrap_read_errors(path: Path | str, *parser_errors: type[BaseException]) -> Iterator[None]:
    """Convert `OSError` and `parser_errors` to an `InputError` that names `path`."""
    error_types: tuple[type[BaseException], ...] = (OSError, *parser_errors)
    try:
        yield
    except error_types as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def read_file_signature(path: Path, byte_count: int = 4) -> bytes:
    """Return the first `byte_count` bytes, which identify the format whatever the file's name."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot read {path}: it is a folder or a pipe, not a file")
    with wrap_read_errors(path), path.open("rb") as file:
        return file.read(byte_count)


def is_workbook(path: Path) -> bool:
    return read_file_signature(path) in (_ZIP_SIGNATURE, _OLE_SIGNATURE)


def is_parquet(path: Path) -> bool:
    return read_file_signature(path) == _PARQUET_SIGNATURE
