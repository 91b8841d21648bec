"""Resuming a run of several responses."""

import signal
import subprocess
import time

from support import CLI_COMMAND, read_directory_bytes, read_summary_json, run_cli


def test_killed_run_resumes_and_ends_with_one_overview(reference, stan, tmp_path):
    directory = tmp_path / "run"
    arguments = ["run", reference / "trueman/dataset-plant.csv", "--out", directory]
    arguments += ["--response", "thm_ppb", "--response", "haa_ppb", "--preprocess", "none"]
    arguments += ["--link", "log", "--draws", "200", "--no-report", "--jobs", "1"]
    with subprocess.Popen([*CLI_COMMAND, *arguments], start_new_session=True) as process:
        while not any(directory.glob("haa_ppb/.dbp-cv-work/*/*.zip")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert not (directory / "summary.json").exists()

    first_response_files = read_directory_bytes(directory / "thm_ppb")
    resumed = run_cli(*arguments)
    assert "Resuming" in resumed.stderr
    assert read_directory_bytes(directory / "thm_ppb") == first_response_files
    responses = read_summary_json(directory)["responses"]
    sample_counts = [(entry["response"], entry["samples"]) for entry in responses]
    assert sample_counts == [("thm_ppb", 37), ("haa_ppb", 22)]
    selected_features = read_summary_json(directory / "haa_ppb")["simple_used"]
    assert any(name.startswith("peak") for name in selected_features)
    assert "one peak or wavelength" in resumed.stdout
    assert "name the folder of one" in run_cli("compare", directory, directory, code=2).stderr
