"""Measure the time and peak memory of reading tables and importing exports.

    python benchmarks/reading.py [--streaming]

Each case runs in a new process, and is printed as a row of a Markdown table. The Trueman table is
included if DBP_CV_REFERENCE_DATA is set. --streaming adds 10,000 x 15,000 tables, which need 4 GB
of temporary disk space.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

# Prints the seconds and the peak memory in MB of one statement.
MEASUREMENT_SCRIPT = """
import resource, sys, time
from pathlib import Path
from dbp_cv.cli import main
from dbp_cv.io.table_reader import read_table, read_table_batches
path = Path(sys.argv[1])
start = time.perf_counter()
{statement}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.perf_counter() - start, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
"""
LOAD_STATEMENT = "read_table(path)"
STREAM_STATEMENT = "for batch in read_table_batches(path): pass"
IMPORT_STATEMENT = """
sys.argv[1:] = ["import", str(path), "--out", f"{path}.csv", "--quiet"]
try:
    main()
except SystemExit as system_exit:
    assert not system_exit.code
"""

# Inputs are generated in a subprocess too, since a child inherits its parent's peak memory.
# The suffix selects a wide table (.csv, .parquet), one spectrum (.txt) or an Aqualog EEM (.dat).
GENERATOR_SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from dbp_cv.io.csv_writer import write_csv
path = Path(sys.argv[1])
row_count, column_count, digits = map(int, sys.argv[2:])
rng = np.random.default_rng(0)
names = [f"{200 + i // 500}_{300 + i % 500}" for i in range(column_count)]
if path.suffix == ".csv":
    spectra = (rng.random(column_count).round(digits) for _ in range(row_count))
    write_csv(path, {"thm": rng.random(row_count)}, wavelengths=names, spectra=spectra)
elif path.suffix == ".parquet":
    import pyarrow as pa, pyarrow.parquet as pq
    pq.write_table(pa.table({name: rng.random(row_count) for name in names}), path)
elif path.suffix == ".txt":
    spectrum = np.column_stack([350 + np.arange(row_count), rng.random(row_count)])
    np.savetxt(path, spectrum, f"%.{digits}f", ",", header="nm,Abs", comments="")
else:
    emission = 248 + 2.33 * np.arange(row_count)
    matrix = np.column_stack([emission, rng.normal(0, 99, (row_count, column_count))])
    header = "\\t".join(["Wavelength", *(str(800 - 3 * i) for i in range(column_count))])
    np.savetxt(path, matrix, f"%.{digits}g", "\\t", header=header, comments="")
"""


def run_script(script: str, *arguments: object) -> str:
    """Run the Python source `script` in a new process, and return its standard output."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def generate_input(path: Path, row_count: int, column_count: int, digits: int) -> None:
    run_script(GENERATOR_SCRIPT, path, row_count, column_count, digits)


def replicate_file(path: Path, total_count: int) -> None:
    """Copy `path`, whose stem is 0, until its directory has `total_count` numbered files."""
    for index in range(1, total_count):
        shutil.copy(path, path.with_stem(str(index)))


def measure_case(title: str, statement: str, path: Path) -> None:
    """Run `statement` on the file or directory `path`, and print its row of the table."""
    input_bytes = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
    start = time.perf_counter()
    stdout = run_script(MEASUREMENT_SCRIPT.format(statement=statement), path)
    process_seconds = time.perf_counter() - start
    seconds, peak_megabytes = map(float, stdout.split())
    print(
        f"| {title} | {input_bytes / 1e6:.0f} | {seconds:.2f} | {process_seconds:.2f} "
        f"| {peak_megabytes:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streaming", action="store_true")
    arguments = parser.parse_args()
    print("| Case | Input MB | Seconds | With start-up | Peak MB |\n|---|---|---|---|---|")
    if reference_directory := os.environ.get("DBP_CV_REFERENCE_DATA"):
        trueman_path = Path(reference_directory, "trueman", "dataset-plant.csv")
        measure_case("Load the Trueman table", LOAD_STATEMENT, trueman_path)
    with TemporaryDirectory() as temporary_directory:
        table_path = Path(temporary_directory, "table.csv")
        for row_count, column_count in (400, 15_000), (40, 150_000):
            generate_input(table_path, row_count, column_count, digits=16)
            title = f"Load {row_count} x {column_count:,}, 16 digits"
            measure_case(title, LOAD_STATEMENT, table_path)

        eem_directory = Path(temporary_directory, "exports")
        eem_directory.mkdir()
        generate_input(eem_directory / "0.dat", row_count=250, column_count=188, digits=15)
        replicate_file(eem_directory / "0.dat", total_count=500)
        measure_case("Import 500 Aqualog files of 188 x 250", IMPORT_STATEMENT, eem_directory)

        for point_count in 700, 2151:
            spectrum_directory = Path(temporary_directory, str(point_count))
            spectrum_directory.mkdir()
            generate_input(spectrum_directory / "0.txt", point_count, column_count=1, digits=6)
            replicate_file(spectrum_directory / "0.txt", total_count=2000)
            title = f"Import 2,000 spectra of {point_count:,} points"
            measure_case(title, IMPORT_STATEMENT, spectrum_directory)

        if arguments.streaming:
            for path in table_path, table_path.with_suffix(".parquet"):
                generate_input(path, row_count=10_000, column_count=15_000, digits=3)
                measure_case(f"Stream 10,000 x 15,000 from {path.suffix}", STREAM_STATEMENT, path)


if __name__ == "__main__":
    main()
