"""One reader module per export format, and the selection of a file's reader."""

from typing import Protocol

from dbp_cv.instruments.readers import (
    cary,
    eem_contour,
    eem_matrix,
    long_table,
    microplate,
    spectrum_columns,
    unsupported_formats,
    vendor_formats,
    wide_table,
)
from dbp_cv.instruments.scan import Scan
from dbp_cv.instruments.source_file import SourceFile


class ScanReader(Protocol):
    """The functions that each reader module defines."""

    def sniff(self, source: SourceFile) -> bool:
        """Return whether the file is in this format, even if it is damaged."""

    def read(self, source: SourceFile) -> list[Scan]:
        """Return the file's scans, or raise InputError. Clipped values stay as they are written."""


# In order of precedence. Readers that do not need `SourceFile.rows` come first, since that parses
# the whole file.
READERS: list[ScanReader] = [
    vendor_formats,
    long_table,
    microplate,
    wide_table,
    unsupported_formats,
    cary,
    eem_contour,
    eem_matrix,
    spectrum_columns,
]


def select_reader(source: SourceFile) -> ScanReader:
    return next(reader for reader in READERS if reader.sniff(source))


def read_scans(source: SourceFile) -> list[Scan]:
    return select_reader(source).read(source)
