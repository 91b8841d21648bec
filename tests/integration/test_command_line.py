"""The command's handling of repeated flags, the locale and libraries' warnings."""

import os
import subprocess
import sys
import tomllib

import pytest
from support import (
    QUICK_ARGUMENTS,
    QUICK_OPTIONS,
    read_run_numbers,
    read_summary_json,
    run_cli,
    simulate_eem_frame,
)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("run t --id a --id=b", "--id takes one value, but was given 'a', 'b'"),
        ("run t --response a --limit 1 --limit 2", "one for each response, but was given 1.0, 2.0"),
        ("run t --report --no-report", "give --report or --no-report, not both"),
        ("fit t --config a --config b", "--config takes one value"),
        ("import a --lab b --lab c", "--lab takes one value"),
        ("validate m t --out o --limit 1 --limit 2", "--limit takes one value"),
        ("export m --out a --out b", "--out takes one value"),
        ("simulate --out a --seed 1 --seed 2", "--seed takes one value"),
        ("run t --out o --top 5 --top 5 --quiet --quiet --covariate a --covariate b", "no such"),
    ],
)
def test_repeated_flag_is_never_silently_dropped(tmp_path, command_line, message):
    assert message in run_cli(*command_line.split(), code=2, cwd=tmp_path).stderr


def test_run_writes_only_explicit_options_to_its_config(table, finished_run):
    file_values = tomllib.loads((finished_run / "config.toml").read_text())
    assert file_values == {"data": str(table), **QUICK_OPTIONS}
    assert read_summary_json(finished_run)["settings"]["chains"] == 4


def test_ascii_locale_gives_the_same_files(stan, tmp_path):
    table_path = tmp_path / "données.csv"
    simulate_eem_frame().rename({"sample": "échantillon"}).write_csv(table_path)
    locales_by_directory = {
        tmp_path / "à": {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        tmp_path / "é": {"LC_ALL": "C.UTF-8"},
    }
    outputs = []
    for directory, locale in locales_by_directory.items():
        flags = *QUICK_ARGUMENTS, "--unit", "µg/L", "--id", "échantillon", "--out", directory
        result = run_cli("run", table_path, *flags, env=os.environ | locale)
        assert "µg/L" in result.stdout
        config_bytes = (directory / "config.toml").read_bytes()
        input_record = read_summary_json(directory)["input"]
        outputs.append((input_record, read_run_numbers(directory), config_bytes))
    assert outputs[0] == outputs[1]


def test_library_warning_is_shown_only_on_request(tmp_path):
    script = (
        "import warnings\n"
        "from dbp_cv.cli import data_commands, main\n"
        "data_commands.prepare_output_file = lambda *_: warnings.warn('from a library')\n"
        "main()"
    )
    arguments = ["-c", script, "simulate", "--out", tmp_path / "t.csv", "--samples", "2", "--quiet"]

    def capture_stderr(*python_flags):
        command = [sys.executable, *python_flags, *arguments]
        return subprocess.run(command, capture_output=True, check=True).stderr

    assert capture_stderr() == b""
    assert b"from a library" in capture_stderr("-W", "default")
