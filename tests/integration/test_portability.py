"""The differences of Windows that can be simulated on any system."""

import json
import shutil
import subprocess
import sys

from support import REPOSITORY_ROOT, run_cli, simulate_eem_frame

# Only dbp-cv is denied the POSIX modules, since libraries still detect Linux and need them.
SIMULATED_WINDOWS_SCRIPT = """
import builtins, json, os, signal, sys, warnings

def import_without_posix(name, scope=None, *args, original=builtins.__import__, **options):
    is_dbp_cv = (scope or {}).get("__name__", "").startswith("dbp_cv")
    if is_dbp_cv and name in ("fcntl", "grp", "pwd", "resource", "termios"):
        raise ImportError(name)
    return original(name, scope, *args, **options)

builtins.__import__ = import_without_posix
os.fsync = lambda descriptor: os.write(descriptor, b"")  # Fails unless it is open for writing.
del signal.SIGHUP, signal.SIGKILL, os.sched_getaffinity
os.process_cpu_count = os.cpu_count  # As `os` defines it where there is no sched_getaffinity.
warnings.filterwarnings("error", category=EncodingWarning, module="dbp_cv")
from dbp_cv.cli import main

for arguments in json.loads(sys.argv[1]):
    sys.argv[1:] = arguments.split()
    try:
        main()
    except SystemExit as exit_request:
        assert not exit_request.code, arguments
"""
COMMAND_LINES = [
    "--version",
    "simulate --exports --out exports --samples 3 --excitations 4 --emissions 6",
    "import exports/sc* --lab exports/lab.csv --id sample --out imported.csv",
    "inspect old.csv --out inspection",
    "indices old.csv --out indices.csv",
    "parafac old.csv --components 2 --out parafac",
    "fit old.csv --response thm_ppb --features auto --out a.model",
    "predict a.model new.csv --out predictions.parquet",
    "validate a.model new.csv --no-report --out validation",
    "update a.model new.csv --out b.model",
    "suggest new.csv --count 2",
    "export a.model --out a.nc",
    "run old.csv --response thm_ppb --features auto --folds 2 --no-report --out run",
    "report run",
]


def test_commands_without_stan_need_no_posix_module_or_default_encoding(tmp_path):
    frame = simulate_eem_frame(30, excitations=6, emissions=10)
    frame[:20].write_csv(tmp_path / "old.csv")
    frame[20:].write_csv(tmp_path / "new.csv")
    command = [sys.executable, "-X", "warn_default_encoding", "-c", SIMULATED_WINDOWS_SCRIPT]
    result = subprocess.run(
        [*command, json.dumps(COMMAND_LINES)], cwd=tmp_path, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()
    assert (tmp_path / "run/report.html").exists()


def test_toolchain_imports_without_posix_modules():
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['fcntl', 'pwd', 'resource']))\n"
        "from dbp_cv.inference.stan import conda_toolchain, toolchain"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_compare_expands_a_glob_pattern(tmp_path):
    for name in ("a", "b"):
        shutil.copytree(REPOSITORY_ROOT / "tests/formats/1/run", tmp_path / name)
    expected_stdout = run_cli("compare", "a", "b", cwd=tmp_path).stdout
    assert run_cli("compare", "*", cwd=tmp_path).stdout == expected_stdout
