import os
from pathlib import Path

import pytest
from support import QUICK_ARGUMENTS, run_cli
from support.exports import FORMATTERS_BY_READER, make_eem, write_file
from support.import_inputs import READER_EXAMPLES, READER_NAMES

from dbp_cv.inference.stan import toolchain


@pytest.fixture(scope="session")
def reference():
    """The directory of real measurements, which may not be committed."""
    directory = os.environ.get("DBP_CV_REFERENCE_DATA")
    if not directory:
        pytest.skip("DBP_CV_REFERENCE_DATA does not name the directory of real measurements")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def stan():
    """The compiled program, installed if necessary."""
    return toolchain.ensure_compiled_program()


@pytest.fixture(scope="session")
def table(tmp_path_factory, stan):
    """A small simulated CSV."""
    path = tmp_path_factory.mktemp("table") / "eems.csv"
    run_cli("simulate", "--out", path, "--samples", 30, "--excitations", 8, "--emissions", 16)
    return path


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, table):
    """The output directory of a quick run. Tests must not modify it."""
    output_directory = tmp_path_factory.mktemp("finished") / "run"
    run_cli("run", table, *QUICK_ARGUMENTS, "--out", output_directory)
    return output_directory


@pytest.fixture(params=READER_EXAMPLES, ids=lambda param: f"{READER_NAMES[param[0]]}: {param[1]}")
def reader_example(request, tmp_path):
    """A reader, and a file that it should accept."""
    reader, layout = request.param
    formatter = FORMATTERS_BY_READER[READER_NAMES[reader]][layout]
    return reader, write_file(tmp_path / "a.txt", formatter(make_eem()))
