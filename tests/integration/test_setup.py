"""`dbp-cv setup`, the virtual environment script and the data download.

.ci/install covers real installations, from git and from a wheel.
"""

import hashlib
import http.server
import os
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import trustme
from support import QUICK_ARGUMENTS, REPOSITORY_ROOT, run_cli


def test_offline_run_without_a_toolchain_exits_4_with_the_remedy(table, tmp_path):
    environment = {"HOME": str(tmp_path), "DBP_CV_CONDA_CHANNEL": (tmp_path / "none").as_uri()}
    arguments = "run", table, *QUICK_ARGUMENTS, "--out", tmp_path / "out"
    result = run_cli(*arguments, code=4, env=environment)
    assert "Installing CmdStan" in result.stderr
    assert "Run `dbp-cv setup` once with a network connection" in result.stderr
    assert not (tmp_path / "out/summary.json").exists()


def run_create_venv(directory, **environment):
    """Run a copy of scripts/create_venv.sh in `directory`, with no Python on PATH."""
    shutil.copytree(REPOSITORY_ROOT / "scripts", directory / "scripts")
    shutil.copy(REPOSITORY_ROOT / ".python-version", directory)
    (directory / "bin").mkdir()
    for name in "dirname", "mktemp", "rm", "tr":
        (directory / "bin" / name).symlink_to(shutil.which(name))
    return subprocess.run(
        ["/bin/sh", "scripts/create_venv.sh", "venv"],
        cwd=directory,
        env={"PATH": str(directory / "bin"), "HOME": str(directory)} | environment,
        capture_output=True,
        text=True,
    )


def test_create_venv_names_the_python_version_to_install(tmp_path):
    result = run_create_venv(tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: install Python 3.14 ")


def test_create_venv_finds_pyenv_python_and_replaces_a_mismatched_environment(tmp_path):
    pyenv_python = tmp_path / "pyenv/versions/3.14.2/bin/python3"
    pyenv_python.parent.mkdir(parents=True)
    pyenv_python.symlink_to(Path(sys.executable).resolve())
    venv_python = tmp_path / "venv/bin/python"
    venv_python.parent.mkdir(parents=True)
    venv_python.symlink_to("/bin/false")
    (tmp_path / "venv/pyvenv.cfg").touch()
    assert run_create_venv(tmp_path, PYENV_ROOT=str(tmp_path / "pyenv")).returncode == 0
    version = subprocess.check_output([venv_python, "--version"], text=True)
    assert version.startswith("Python 3.14.")


def test_warm_cache_needs_no_conda_channel(stan, tmp_path):
    environment = os.environ | {"DBP_CV_CONDA_CHANNEL": (tmp_path / "none").as_uri()}
    result = run_cli("setup", env=environment)
    assert str(stan.executable) in result.stdout
    assert result.stderr == ""


def test_invalid_cmdstan_variable_fails_even_a_quiet_run(table, tmp_path):
    environment = os.environ | {"CMDSTAN": str(tmp_path / "cmdstna")}
    arguments = "run", table, *QUICK_ARGUMENTS, "--out", tmp_path / "out", "--quiet"
    result = run_cli(*arguments, code=4, env=environment)
    assert f"CMDSTAN={tmp_path / 'cmdstna'}: there is no such folder" in result.stderr


def test_cache_hit_imports_no_build_dependency(stan):
    script = (
        "import sys\n"
        "from dbp_cv.inference.stan.toolchain import ensure_compiled_program\n"
        "ensure_compiled_program()\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"cmdstanpy", "filelock", "numpy", "rattler"}.isdisjoint(modules)


@contextmanager
def serve_directory(directory, ssl_context=None):
    """Yield the URL of a loopback HTTP or HTTPS server for `directory`."""
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        if ssl_context:
            server.socket = ssl_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{'https' if ssl_context else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_certificate_failure_names_ssl_cert_file(tmp_path):
    authority = trustme.CA()
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(ssl_context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with serve_directory(tmp_path, ssl_context) as url:

        def capture_setup_error(**variables):
            environment = {"HOME": str(tmp_path), "DBP_CV_CONDA_CHANNEL": f"{url}/empty"}
            return run_cli("setup", code=4, env=environment | variables).stderr

        unset_stderr = capture_setup_error()
        missing_file_stderr = capture_setup_error(SSL_CERT_FILE=str(tmp_path / "absent.pem"))
        trusted_stderr = capture_setup_error(SSL_CERT_FILE=str(tmp_path / "authority.pem"))
    assert "set SSL_CERT_FILE" in unset_stderr
    assert "set SSL_CERT_FILE" in missing_file_stderr
    assert "absent.pem" in missing_file_stderr
    assert "404" in trusted_stderr  # The connection succeeded, and the channel is empty.
    assert "SSL_CERT_FILE" not in trusted_stderr


@pytest.fixture
def server_url(tmp_path):
    (tmp_path / "served.csv").write_text("a,b\n1,2\n")
    with serve_directory(tmp_path) as url:
        yield url


def test_download_is_kept_only_if_its_hash_matches(server_url, tmp_path):
    target_path = tmp_path / "downloads/plant.csv"
    expected_hash = hashlib.sha256((tmp_path / "served.csv").read_bytes()).hexdigest()

    def run_download(file_name, sha256):
        command = [
            "make",
            "trueman-data",
            f"VENV={sys.prefix}",
            "--old-file",
            f"{sys.prefix}/installed",
            f"TRUEMAN_URL={server_url}/{file_name}",
            f"TRUEMAN_SHA256={sha256}",
            f"TRUEMAN_CSV={target_path}",
        ]
        return subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)

    assert "has SHA-256" in run_download("served.csv", "0" * 64).stderr
    assert "cannot fetch" in run_download("absent.csv", expected_hash).stderr
    assert not target_path.exists()
    assert run_download("served.csv", expected_hash).returncode == 0
    assert target_path.read_text() == "a,b\n1,2\n"
    assert run_download("absent.csv", expected_hash).returncode == 0  # It is not fetched again.
