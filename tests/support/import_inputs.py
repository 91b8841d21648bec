"""Input files and directories that several tests of `dbp-cv import` share."""

from pathlib import Path

import numpy as np

from dbp_cv.errors import InputError
from dbp_cv.instruments.readers import READERS, read_scans, spectrum_columns
from dbp_cv.instruments.source_file import SourceFile
from support.exports import (
    EMISSION,
    FORMATTERS_BY_READER,
    format_delimited,
    format_matrix,
    import_eems,
    import_table,
    make_eem,
    write_file,
)

SAMPLE_NAMES = ["north 1", "b", "S-3"]
SPECTRA = np.random.default_rng(0).normal(0.5, 0.2, (3, len(EMISSION))).round(4)
ABSORBANCES = np.random.default_rng(0).uniform(0.1, 2, (3, len(EMISSION))).round(4)
FLAT_RAMAN_AREA = 427 - 371  # The integral of FLAT_EEM over the Raman band.

READER_NAMES = {reader: reader.__name__.rpartition(".")[2] for reader in READERS}
READER_EXAMPLES = [
    (reader, layout)
    for reader, name in READER_NAMES.items()
    for layout in FORMATTERS_BY_READER.get(name, ())
]
# All but the fallback reader, which accepts every file.
SPECIFIC_READERS = [reader for reader in READERS if reader is not spectrum_columns]


def accepts_file(reader, path):
    try:
        return reader.sniff(SourceFile(path))
    except InputError:  # A text reader raises this for a binary file.
        return False


def read_content(path, content):
    """Write `content` to `path`, and return the scans that are read from it."""
    return read_scans(SourceFile(write_file(path, content)))


def write_eem_directory(directory):
    """Write the EEMs 007, s2 and s10, of heights 1, 2 and 3. Return `directory`."""
    for height, name in enumerate(["007", "s2", "s10"], start=1):
        write_file(directory / f"{name}.csv", format_matrix(make_eem(height)))
    return directory


def write_spectrum_files(directory, file_names, quantity="Abs"):
    """Write one row of SPECTRA to each file, as two columns. Return `directory`."""
    for file_name, spectrum in zip(file_names, SPECTRA, strict=False):
        rows = [["nm", quantity], *zip(EMISSION, spectrum, strict=True)]
        write_file(directory / file_name, format_delimited(rows, ","))
    return directory


def write_probe_log(path):
    """Write SPECTRA as a wide table with a timestamp and a port. Return `path`."""
    timestamps = ["2024.03.14  10:00:00", "2024.03.14  10:20:00", "2024.03.14  12:00:00"]
    rows = [["Date/Time", "port", *EMISSION]]
    for timestamp, port, spectrum in zip(timestamps, "aba", SPECTRA, strict=True):
        rows.append([timestamp, port, *spectrum])
    return write_file(path, "probe 1\n" + format_delimited(rows, "\t"))


def write_exports(contents_by_path):
    """Write each text or EEM to its path, which is relative to the working directory."""
    for path, content in contents_by_path.items():
        write_file(Path(path), content if isinstance(content, str) else format_matrix(content))


def import_relative_eems(arguments):
    """Import with space-separated `arguments` in the working directory, and return the EEMs."""
    return import_eems(Path(), *arguments.split())


def import_relative_ids(arguments):
    """Import with space-separated `arguments` in the working directory, and return the ids."""
    return import_table(Path(), *arguments.split(), "--rows", "emission").get_column("id").text


def build_two_column_rows(axis, spectra):
    preamble = [["Title", "x"], ["NumPoints", len(axis)], ["nm", "A"]]
    return [*preamble, *zip(axis, spectra[0], strict=True)], 1


def build_column_per_sample_rows(axis, spectra):
    return [["Wavelength", *SAMPLE_NAMES], *zip(axis, *spectra, strict=True)], 3


def build_numbered_rows(axis, spectra):
    body = zip(range(len(axis)), axis, *spectra, strict=True)
    return [["", "Wavelength", *SAMPLE_NAMES], *body], 3


def build_column_pair_rows(axis, spectra):
    names = [cell for name in SAMPLE_NAMES for cell in (name, "")]
    body = (
        [cell for value in values for cell in (wavelength, value)]
        for wavelength, *values in zip(axis, *spectra, strict=True)
    )
    return [names, ["Wavelength (nm)", "Abs"] * 3, *body, [], ["b"], ["Start (nm)", 800]], 3


def build_stacked_rows(axis, spectra):
    rows = []
    for name, spectrum in zip(SAMPLE_NAMES, spectra, strict=True):
        rows += [[name], ["8/19/2016"], ["Wavelength (nm)", "Absorbance"]]
        rows += [*zip(axis, spectrum, strict=True), []]
    return rows, 3


def build_row_per_sample_rows(axis, spectra):
    body = ([name, "Ok", *spectrum] for name, spectrum in zip(SAMPLE_NAMES, spectra, strict=True))
    return [["sample", "status", *axis], *body], 3


# Each takes an axis and three spectra, and returns a file's rows and the number of samples in it.
SPECTRUM_LAYOUTS = [
    build_two_column_rows,
    build_column_per_sample_rows,
    build_numbered_rows,
    build_column_pair_rows,
    build_stacked_rows,
    build_row_per_sample_rows,
]
