"""Recognize unsupported text formats, so that the error says what to export instead."""

from typing import NoReturn

from dbp_cv.errors import InputError
from dbp_cv.instruments.source_file import SourceFile

_MESSAGES_BY_MARKER = {
    r".*_SYN_\d": "a synchronous scan, not an EEM. Measure in 3-D emission mode",
    r"Fixed/Offset$": "an Edinburgh Instruments export, which dbp-cv does not read. "
    "Save it as a plain matrix with both axes",
    r"PE FL": "a PerkinElmer .sp file, which holds a single scan and not an EEM. "
    "Join the scans into a plain matrix with both axes",
}


def sniff(source: SourceFile) -> bool:
    return any(map(source.has_marker, _MESSAGES_BY_MARKER))


def read(source: SourceFile) -> NoReturn:
    marker = next(filter(source.has_marker, _MESSAGES_BY_MARKER))
    raise InputError(f"{source.path} is {_MESSAGES_BY_MARKER[marker]}")
