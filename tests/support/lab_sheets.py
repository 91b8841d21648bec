"""Helpers that import three scans together with a lab sheet."""

import csv
import io

import numpy as np

from support import (
    load_test_dataset,
)
from support.exports import import_table, write_file

WAVELENGTHS = list(range(240, 264, 2))
SCAN_TIMES = ["2024-07-01 10:00", "2024-07-01 11:00", "2024-07-01 12:00"]
BY_TIME = "--tolerance", "30min", "--time"
BY_ID = "--id", "id"
LONG_OPTIONS = "--analyte-column", "Analyte", "--result-column", "Result"


def format_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def join_lab_sheet(directory, sheet, *options, times=SCAN_TIMES):
    """Import the scans a, b and c with the lab sheet whose text is `sheet`."""
    spectra = np.random.default_rng(0).random((3, len(WAVELENGTHS))).round(4)
    rows = [[name, time, *row] for name, time, row in zip("abc", times, spectra, strict=True)]
    scans = write_file(
        directory / "scans.csv", format_csv([["id", "scanned", *WAVELENGTHS], *rows])
    )
    scan_time = ["--scan-time", "scanned"] * ("--time" in options)
    lab = write_file(directory / "lab.csv", sheet)
    return import_table(directory, scans, "--lab", lab, *options, *scan_time)


def read_response(directory, response, **options):
    """Return the values, censoring flags and unit of `response` in the imported table."""
    dataset, _ = load_test_dataset(directory / "out/table.csv", response=response, **options)
    results = dataset.samples.response
    return results.values.tolist(), results.censored.tolist(), dataset.load_summary.unit_in_cells
