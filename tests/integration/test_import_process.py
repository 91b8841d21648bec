"""`dbp-cv import` in a subprocess: its streams, exit codes and lazy imports."""

import subprocess
import sys

import pytest
from support.import_inputs import write_eem_directory


@pytest.fixture
def directory(tmp_path):
    return write_eem_directory(tmp_path / "eems")


def test_streams_and_exit_codes(tmp_path, directory):
    def run_command(*arguments):
        command = [
            sys.executable,
            "-m",
            "dbp_cv",
            "import",
            "--out",
            tmp_path / "t.csv",
            *arguments,
        ]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.returncode, result.stdout, result.stderr

    exit_code, stdout, stderr = run_command(directory, "--dilution", "2")
    assert (exit_code, "3 samples" in stdout, "dilution 2" in stderr) == (0, True, True)
    assert run_command(directory, "--dilution", "2", "--quiet") == (0, "", "")
    exit_code, stdout, stderr = run_command(tmp_path / "absent")
    assert (exit_code, stdout, "absent does not exist" in stderr) == (2, "", True)


def test_vendor_libraries_are_imported_lazily(tmp_path):
    script = (
        "import sys, dbp_cv.cli, dbp_cv.api, dbp_cv.commands.import_command\n"
        "assert not {'jcamp', 'spc_io', 'brukeropus', 'spectrochempy_omnic'} & {*sys.modules}"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
