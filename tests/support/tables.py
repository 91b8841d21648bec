"""A small simulated table of 24 samples and 40 wavelengths, as lists of cells."""

import csv

import numpy as np
import openpyxl
import polars as pl

from dbp_cv.io.table_reader import read_table

_RNG = np.random.default_rng(0)
NIR_WAVELENGTHS = list(range(900, 980, 2))
THM = _RNG.uniform(20, 200, 24).round(2)
SPECTRA = (np.outer(THM, np.linspace(0.01, 0.002, 40)) + _RNG.normal(0, 0.02, (24, 40))).round(4)
SAMPLE_VALUES = np.column_stack([THM, SPECTRA])
SOURCE_FORMATS = ["csv", "xlsx", "parquet", "frame"]
WAVELENGTH_AXES = [
    NIR_WAVELENGTHS,
    list(range(200, 240)),
    list(range(-20, 20)),
    [round(4000 - 3.857 * i, 1) for i in range(40)],
    [f"{ex}_{em}" for ex in range(250, 290, 5) for em in range(300, 350, 10)],
]
STATISTICS_BY_LABEL = {
    "Mean": SAMPLE_VALUES.mean(0),
    "Avg.": SAMPLE_VALUES.mean(0),
    "Site mean": SAMPLE_VALUES.mean(0),
    "median": np.median(SAMPLE_VALUES, 0),
    "SD": SAMPLE_VALUES.std(0, ddof=1),
    "STDEV.P": SAMPLE_VALUES.std(0),
    "s.e.m.": SAMPLE_VALUES.std(0, ddof=1) / 24**0.5,
    "CV (%)": 100 * SAMPLE_VALUES.std(0, ddof=1) / SAMPLE_VALUES.mean(0),
    "Min": SAMPLE_VALUES.min(0),
    "MAX": SAMPLE_VALUES.max(0),
    "Sum": SAMPLE_VALUES.sum(0),
    "n": np.full(41, 24.0),
}


def make_sample_ids(pattern, start):
    return [pattern.format(start + i) for i in range(24)]


def build_rows(ids=None, wavelengths=NIR_WAVELENGTHS, data=SAMPLE_VALUES):
    """Return a header, and then a row of id, THM and spectrum for each sample."""
    ids = ids or [f"s{i}" for i in range(len(data))]
    body = [[label, *row] for label, row in zip(ids, data.tolist(), strict=False)]
    return [["sample", "thm", *wavelengths], *body]


def read_rows(directory, rows, **options):
    """Write `rows` as unquoted CSV in `directory`, and read that file as a table."""
    path = directory / "t.csv"
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return read_table(path, **options)


def read_rows_in_format(source_format, directory, rows, named=("thm",), **options):
    """Read `rows` through one of `SOURCE_FORMATS`, and check that the `named` columns exist."""
    source = directory / "table"
    if source_format == "csv":
        with source.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    elif source_format == "xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(source)
    else:
        columns = {str(name): cells for name, *cells in zip(*rows, strict=True)}
        frame = pl.DataFrame(columns, strict=False)
        frame.write_parquet(source)
        source = source if source_format == "parquet" else frame
    table = read_table(source, named=named, **options)
    assert all(table.get_column(name) for name in named)
    return table
