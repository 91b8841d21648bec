"""Measure the time and peak memory of a process that joins a long lab sheet of 200,000 rows."""

import csv
import random
import statistics
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from string import ascii_lowercase

from benchmarks.measure import DBP_CV_COMMAND, measure_process, print_table

ROW_COUNT = 200_000
ANALYTE_COUNT = 10
SAMPLE_COUNT = ROW_COUNT // ANALYTE_COUNT
SCAN_COUNT = 2_000
REPEAT_COUNT = 3
USGS_HEADINGS = [
    "sample_id",
    "sample_dt",
    "parm_short_nm",
    "unit_cd",
    "remark_cd",
    "result_va",
    "rpt_lev_va",
]
PORTAL_HEADINGS = [
    "ActivityIdentifier",
    "ActivityStartDate",
    "CharacteristicName",
    "ResultMeasure/MeasureUnitCode",
    "ResultDetectionConditionText",
    "ResultMeasureValue",
    "DetectionQuantitationLimitMeasure/MeasureValue",
]
# The headings and the number of other columns. The Water Quality Portal's usual profile has 63.
LAYOUTS = {"USGS": (USGS_HEADINGS, 2), "Portal": (PORTAL_HEADINGS, 56)}


def format_sample_time(sample_index: int) -> str:
    return f"{datetime(2000, 1, 1) + timedelta(hours=7 * sample_index):%Y-%m-%d %H:%M}"


def generate_lab_rows(other_column_count: int) -> Iterator[list[object]]:
    """Yield a row for each sample and analyte. About 30% are non-detects."""
    rng = random.Random(0)
    for sample, analyte in product(range(SAMPLE_COUNT), range(ANALYTE_COUNT)):
        is_non_detect = rng.random() < 0.3
        flag, result = ("<", 0.2) if is_non_detect else ("", round(rng.lognormvariate(2, 1), 3))
        other_cells = [
            f"Text {i} of site {sample % 50}" if i % 3 == 0 else ""
            for i in range(other_column_count)
        ]
        other_cells[0] = f"NWIS-{sample}-{analyte}"
        sample_cells = [f"S{sample}", format_sample_time(sample)]
        yield [*sample_cells, f"Analyte {analyte}, wu", "ug/L", flag, result, 0.2, *other_cells]


def write_rows(path: Path, header: list[str], rows: Iterator[list[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)


def write_scans(path: Path) -> None:
    """Write a wide table of random spectra for `SCAN_COUNT` evenly spaced samples."""
    rng = random.Random(1)
    wavelengths = list(map(str, range(240, 440, 2)))
    rows = (
        [f"S{sample}", format_sample_time(sample), *(round(rng.random(), 4) for _ in wavelengths)]
        for sample in range(0, SAMPLE_COUNT, SAMPLE_COUNT // SCAN_COUNT)
    )
    write_rows(path, ["id", "time", *wavelengths], rows)


def measure_joins(directory: Path) -> Iterator[list[object]]:
    """Yield the median seconds and peak MB for each layout, joined by id and by time."""
    scans_path = directory / "scans.csv"
    lab_path = directory / "lab.csv"
    write_scans(scans_path)
    command = [*DBP_CV_COMMAND, "import", scans_path, "--lab", lab_path]
    output_options = ["--out", directory / "table.csv", "--quiet"]
    for layout_name, (headings, other_column_count) in LAYOUTS.items():
        other_headings = [
            f"other{ascii_lowercase[i % 26] * (1 + i // 26)}" for i in range(other_column_count)
        ]
        header = headings + other_headings
        write_rows(lab_path, header, generate_lab_rows(other_column_count))
        title = f"{layout_name}, {len(header)} columns, {lab_path.stat().st_size / 1e6:.0f} MB"
        for join_options in ["--id", headings[0]], ["--time", headings[1], "--tolerance", "30min"]:
            measurements = [
                measure_process([*command, *join_options, *output_options])
                for _ in range(REPEAT_COUNT)
            ]
            seconds, megabytes = map(statistics.median, zip(*measurements, strict=True))
            yield [title, f"`{join_options[0]}`", f"{seconds:.1f}", f"{megabytes:.0f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        result_rows = measure_joins(Path(temporary_directory))
        print_table(["Sheet", "Join", "Seconds", "Peak MB"], result_rows)
