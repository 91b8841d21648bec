"""Time and peak memory of every command as a process, on small and large simulated tables.

Usage: python -m benchmarks.timings [LABEL_SUBSTRING ...]
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, product

from benchmarks.measure import DBP_CV_COMMAND, measure_process, print_table

# The options of `simulate` for each table.
TABLE_OPTIONS = {
    "typical": "--samples 40 --excitations 120 --emissions 125",
    "tall": "--samples 400 --excitations 120 --emissions 125",
    "wide": "--samples 40 --excitations 300 --emissions 500",
    "long": "--samples 2000 --excitations 25 --emissions 40",
    "ten": "--samples 10 --excitations 120 --emissions 125 --seed 2",
    "hundred": "--samples 100 --excitations 120 --emissions 125 --seed 2",
    "many": "--samples 10000 --excitations 120 --emissions 125 --seed 2",
}
AUTO_FLAG = "--features auto"
# The command that creates each input file.
INPUT_COMMANDS = {f"{name}.csv": f"simulate {options}" for name, options in TABLE_OPTIONS.items()}
INPUT_COMMANDS |= {"top.model": "fit typical.csv", "auto.model": f"fit typical.csv {AUTO_FLAG}"}
COMMANDS = {
    "`run`, 40 x 15,000": "run typical.csv --out typical",
    "`run`, unchanged": "run typical.csv --out typical",
    "`run --no-report`": "run typical.csv --no-report",
    "`run --features components`": "run typical.csv --features components",
    "`run --features auto`": f"run typical.csv {AUTO_FLAG} --out auto",
    "`run --features indices`": "run typical.csv --features indices",
    "`run --features parafac`": "run typical.csv --features parafac",
    "`run --top 400`": "run typical.csv --top 400",
    "`run --scheme loo`": "run typical.csv --scheme loo",
    "`run --permutations 4`": "run typical.csv --permutations 4",
    "`run --repeats 2`": "run typical.csv --repeats 2",
    "`run --repeats 20`": "run typical.csv --repeats 20",
    "`run --repeats 5 --jobs 1`": "run typical.csv --repeats 5 --jobs 1",
    "`run --repeats 5 --jobs 2`": "run typical.csv --repeats 5 --jobs 2",
    "`run`, 400 x 15,000": "run tall.csv",
    "`run`, 40 x 150,000": "run wide.csv",
    "`run --features auto --folds 2`, 2,000 x 1,000": f"run long.csv {AUTO_FLAG} --folds 2",
    "`report`": "report typical",
    "`compare`": "compare typical auto",
    "`fit`": "fit typical.csv --out top.model",
    "`fit --features auto`": f"fit typical.csv {AUTO_FLAG} --out auto.model",
    "`fit`, 400 x 15,000": "fit tall.csv",
    "`fit --features auto`, 2,000 x 1,000": f"fit long.csv {AUTO_FLAG}",
    "`export`": "export top.model --out top.nc",
    "`predict`, 10 samples": "predict top.model ten.csv --out p.csv --quiet",
    "`predict`, 10 samples, auto": "predict auto.model ten.csv --out p.csv --quiet",
    "`predict`, 10,000 samples": "predict top.model many.csv --out p.parquet --quiet",
    "`predict`, 10,000 samples, auto": "predict auto.model many.csv --out p.parquet --quiet",
    "`validate`, 100 results": "validate auto.model hundred.csv --out check --quiet",
    "`update`, 100 results": "update top.model hundred.csv --out next.model --quiet",
    "`update`, 100 results, auto": "update auto.model hundred.csv --out next.model --quiet",
    "`suggest`, 10 of 100": "suggest hundred.csv --count 10 --model auto.model --out s.csv --quiet",
    "`inspect`": "inspect typical.csv --out inspection --quiet",
    "`indices`": "indices typical.csv --out i.csv --quiet",
    "`parafac`": "parafac typical.csv --out components --quiet",
    "`parafac`, 400 x 15,000": "parafac tall.csv --out components --quiet",
    "`parafac`, 40 x 150,000": "parafac wide.csv --out components --quiet",
    "`simulate`, 40 x 15,000": f"simulate {TABLE_OPTIONS['typical']} --out s.csv",
    "`setup`, warm": "setup",
}
RESPONSE_KEYWORD = "response='thm_ppb'"
# Each call runs in a process of its own, which first reads its table into the frame `data`.
PYTHON_CALLS = {
    "`cross_validate`": f"cross_validate(data, tempfile.mkdtemp(dir='.'), {RESPONSE_KEYWORD})",
    "`fit`": f"fit(data, {RESPONSE_KEYWORD})",
    "`predict`": "predict('top.model', data)",
    "`Regressor.fit`": "Regressor().fit(data.select(r'^\\d.*$'), data['thm_ppb'])",
}


PYTHON_TABLE_ROW_COUNTS = {"typical.csv": 40, "tall.csv": 400}


def ensure_input_file(filename: str) -> None:
    """Create the table or model `filename` in the working directory, unless it exists."""
    if not os.access(filename, os.F_OK):
        measure_command(INPUT_COMMANDS[filename], filename)


def measure_python_call(call: str, table_filename: str) -> tuple[float, float]:
    """Return the seconds and peak MB of a process that makes one of PYTHON_CALLS."""
    ensure_input_file(table_filename)
    ensure_input_file("top.model")
    setup = f"import dbp_cv, polars, tempfile; data = polars.read_csv({table_filename!r})"
    return measure_process([sys.executable, "-c", f"{setup}; dbp_cv.{call}"])


def measure_command(command: str, default_output: str) -> tuple[float, float]:
    """Return the seconds and peak MB of `command`, after creating any input that it lacks."""
    arguments = command.split()
    subcommand = arguments[0]
    for previous, argument in pairwise(arguments):
        if argument in INPUT_COMMANDS and previous != "--out":
            ensure_input_file(argument)
    if subcommand in ("run", "fit"):
        arguments += ["--response", "thm_ppb", "--quiet"]
    if subcommand in ("run", "fit", "simulate") and "--out" not in arguments:
        arguments += ["--out", default_output]
    return measure_process([*DBP_CV_COMMAND, *arguments])


def iter_timing_rows(label_filters: list[str]) -> Iterator[list[str]]:
    """Yield a table row for each job whose label contains a filter, or for all if none is given."""
    jobs = {
        label: partial(measure_command, command, str(index))
        for index, (label, command) in enumerate(COMMANDS.items())
    }
    for (name, call), (filename, row_count) in product(
        PYTHON_CALLS.items(), PYTHON_TABLE_ROW_COUNTS.items()
    ):
        jobs[f"Python: {name}, {row_count} x 15,000"] = partial(measure_python_call, call, filename)
    for label, measure_job in jobs.items():
        if label_filters and not any(text in label for text in label_filters):
            continue
        seconds, megabytes = measure_job()
        yield [label, f"{seconds:.2f}" if seconds < 1 else f"{seconds:.1f}", f"{megabytes:.0f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        print_table(["Command", "Seconds", "Peak MB"], iter_timing_rows(sys.argv[1:]))
