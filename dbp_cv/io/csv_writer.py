"""Writing of CSV that reads back exactly, and in which a spreadsheet finds no formulas."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from dbp_cv.io.cell_parsing import SATURATED_MARKER, escape_cell
from dbp_cv.io.delimited import SEPARATORS
from dbp_cv.utils.arrays import FloatArray
from dbp_cv.utils.files import write_atomically

# `csv.writer` quotes a cell that contains any character of its line terminator. This terminator
# makes it quote the other separators too. It may not contain the delimiter.
_QUOTING_TERMINATOR = SEPARATORS.replace(",", "") + "\r\n"


def write_csv(
    target: Path | TextIO,
    columns: Mapping[str, Iterable[Any]],
    header: bool = True,
    *,
    wavelengths: Sequence[str] = (),
    spectra: Iterable[FloatArray] = (),
) -> None:
    """Write `columns` of text, numbers or booleans. None and NaN become empty cells.

    Spectral columns are written much faster if passed separately: `wavelengths` are their names,
    and `spectra` has a row for each sample, with infinity for saturated. A `target` that is a path
    is replaced atomically.
    """
    if isinstance(target, Path):
        with (
            write_atomically(target) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            write_csv(file, columns, header, wavelengths=wavelengths, spectra=spectra)
        return
    line_parts: list[Iterable[str]] = [map(_format_row, zip(*columns.values(), strict=True))]
    if wavelengths:
        line_parts.append(map(_format_spectrum, spectra))
    if header:
        target.write(_format_row([*columns, *wavelengths]) + "\n")
    for line in map(",".join, zip(*line_parts, strict=True)):
        if not line.strip(","):  # The reader would skip a row of empty cells.
            line = "NA" + ",NA" * len(line)
        target.write(line + "\n")


def _format_row(values: Iterable[object]) -> str:
    """Return `values` as a CSV line with no terminator."""
    buffer = StringIO()
    writer = csv.writer(buffer, lineterminator=_QUOTING_TERMINATOR)
    # The extra empty cell keeps the writer from quoting a row's only cell if that is empty.
    writer.writerow([*map(_convert_value, values), None])
    return buffer.getvalue().removesuffix("," + _QUOTING_TERMINATOR)


def _convert_value(value: object) -> object:
    """Return what `csv.writer` should receive for `value`."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str):
        return escape_cell(value)
    is_nan = value != value
    return None if is_nan else value


def _format_spectrum(values: FloatArray) -> str:
    import polars as pl  # It formats floats ten times as fast as `csv` does.

    text = pl.Series(values).cast(pl.String).str.join(",").item()
    if np.isfinite(values).all():
        return text
    return text.replace("NaN", "").replace("inf", SATURATED_MARKER)
