"""Real Dask clusters on loopback: TLS, lost workers, and hosts without dbp-cv."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from support import QUICK_ARGUMENTS, read_run_numbers, read_summary_json, run_cli
from support.processes import find_sampler_processes, start_command, wait_until

from dbp_cv.config.execution_options import ExecutionOptions
from dbp_cv.errors import SystemProblem
from dbp_cv.inference import dask_cluster

DASK_COMMAND = [sys.executable, "-m", "dask"]
DASK_COMMAND_WITHOUT_DBP_CV = [
    sys.executable,
    "-c",
    "import sys; sys.modules['dbp_cv'] = None; from dask.__main__ import main; main()",
]
LOOPBACK_FLAGS = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
# Enough folds for a worker to be killed during the run.
LONG_RUN_ARGUMENTS = (*QUICK_ARGUMENTS, "--repeats", 8)


class Certificate(NamedTuple):
    """A self-signed certificate, which is also its own authority."""

    path: Path
    key_path: Path

    @property
    def flags(self):
        """The TLS flags, which Dask and dbp-cv spell alike."""
        return "--tls-ca-file", self.path, "--tls-cert", self.path, "--tls-key", self.key_path


def create_certificate(directory):
    certificate = Certificate(directory / "cert.pem", directory / "key.pem")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-out", certificate.path, "-keyout", certificate.key_path]
    subprocess.run(command, check=True, capture_output=True)
    return certificate


@contextmanager
def start_scheduler(directory, *tls_flags):
    """Yield the address and the process of a scheduler that cannot import dbp-cv."""
    scheduler_file = directory / "scheduler.json"
    flags = "--port", 0, "--scheduler-file", scheduler_file, *LOOPBACK_FLAGS, *tls_flags

    def match_address():
        return scheduler_file.exists() and re.search(r"\w+://[\d.:]+", scheduler_file.read_text())

    with start_command(
        "scheduler", *flags, command=DASK_COMMAND_WITHOUT_DBP_CV, stderr=subprocess.DEVNULL
    ) as process:
        yield wait_until(match_address)[0], process


def start_worker(address, directory, *tls_flags, command=DASK_COMMAND):
    flags = "--nthreads", 1, "--no-nanny", "--local-directory", directory, *LOOPBACK_FLAGS
    return start_command(
        "worker", address, *flags, *tls_flags, command=command, stderr=subprocess.DEVNULL
    )


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return create_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def tls_address(tmp_path_factory, certificate):
    with start_scheduler(tmp_path_factory.mktemp("scheduler"), *certificate.flags) as (address, _):
        assert address.startswith("tls://")
        yield address


@pytest.fixture(scope="module")
def local_run(tmp_path_factory, table):
    """The directory of an uninterrupted run on local threads."""
    directory = tmp_path_factory.mktemp("local")
    run_cli("run", table, *LONG_RUN_ARGUMENTS, "--out", directory)
    return directory


def test_cluster_matches_a_local_run_when_a_worker_is_killed(table, local_run, tmp_path):
    with start_scheduler(tmp_path) as (address, _):
        arguments = "run", table, *LONG_RUN_ARGUMENTS, "--scheduler", address
        with (
            start_worker(address, tmp_path),
            start_worker(address, tmp_path) as second_worker,
            start_command(*arguments, "--out", tmp_path / "dask") as client,
        ):
            wait_until(lambda: find_sampler_processes(second_worker))
            second_worker.kill()
            assert not find_sampler_processes(client)
            assert client.wait(120) == 0
    assert read_run_numbers(tmp_path / "dask") == read_run_numbers(local_run)
    assert "cannot reach" in run_cli(*arguments, "--out", tmp_path / "stopped", code=4).stderr


def test_losing_every_worker_exits_4_and_the_same_command_resumes(
    table, local_run, tls_address, certificate, tmp_path
):
    output_directory = tmp_path / "out"
    cluster_flags = "--scheduler", tls_address, *certificate.flags, "--worker-wait", 0.01
    arguments = "run", table, *LONG_RUN_ARGUMENTS, *cluster_flags, "--out", output_directory
    with (
        start_worker(tls_address, tmp_path, *certificate.flags) as first_worker,
        start_worker(tls_address, tmp_path, *certificate.flags) as second_worker,
        start_command(*arguments, stderr=subprocess.PIPE, text=True) as client,
    ):
        wait_until(lambda: list(output_directory.glob(".dbp-cv-work/*/*.zip")))
        first_worker.kill()
        second_worker.kill()
        _, stderr = client.communicate(timeout=60)
    assert client.returncode == 4, stderr
    assert "lost every worker. Waiting up to 0.01 min" in stderr
    assert "no worker for 0.01 min (--worker-wait)" in stderr
    with start_worker(tls_address, tmp_path, *certificate.flags):
        assert "Resuming" in run_cli(*arguments).stderr
    assert read_run_numbers(output_directory) == read_run_numbers(local_run)
    assert read_summary_json(output_directory)["key"] == read_summary_json(local_run)["key"]


def test_queue_wait_times_out_with_tls_from_dask_configuration(
    table, tls_address, certificate, tmp_path
):
    environment = os.environ | {
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(certificate.path),
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": str(certificate.path),
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": str(certificate.key_path),
    }
    flags = "--scheduler", tls_address, "--queue-wait", 0.001, "--out", tmp_path
    result = run_cli("run", table, *QUICK_ARGUMENTS, *flags, code=4, env=environment)
    assert "no worker for 0.001 min (--queue-wait)" in result.stderr


def test_losing_the_scheduler_exits_4(table, tmp_path):
    with start_scheduler(tmp_path) as (address, scheduler):
        flags = *QUICK_ARGUMENTS, "--scheduler", address, "--out", tmp_path / "out"
        with start_command("run", table, *flags, stderr=subprocess.PIPE, text=True) as client:
            assert any("Waiting" in line for line in client.stderr)
            scheduler.kill()
            _, stderr = client.communicate(timeout=90)
    assert client.returncode == 4, stderr
    assert f"the cluster at {address} failed" in stderr


def test_worker_without_dbp_cv_exits_4(table, tls_address, certificate, tmp_path):
    flags = "--scheduler", tls_address, *certificate.flags, "--out", tmp_path / "out"
    with start_worker(
        tls_address, tmp_path, *certificate.flags, command=DASK_COMMAND_WITHOUT_DBP_CV
    ):
        result = run_cli("run", table, *QUICK_ARGUMENTS, *flags, code=4)
    assert "have this dbp-cv" in result.stderr


def test_tls_misconfiguration_is_explained(tls_address, certificate, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_TIMEOUT_SECONDS", 1)
    untrusted = create_certificate(tmp_path)
    untrusted_identity = {"tls_cert": untrusted.path, "tls_key": untrusted.key_path}
    cluster_authority = {"tls_ca_file": certificate.path}
    tcp_address = tls_address.replace("tls", "tcp")
    for address in (tcp_address, None):
        with pytest.raises(ValueError, match="need a --scheduler in tls://"):
            ExecutionOptions(scheduler=address, tls_ca_file=untrusted.path, **untrusted_identity)
    for address, tls_options, message in [
        (tls_address, {}, "needs the cluster's certificate"),
        (tls_address, cluster_authority | untrusted_identity, "its own certificate"),
        (tls_address, {"tls_ca_file": untrusted.path} | untrusted_identity, "its own certificate"),
        (tls_address, cluster_authority | {"tls_cert": "absent.pem"}, "cannot load .*absent.pem"),
        (tcp_address, {}, "an address in tls://"),
    ]:
        options = ExecutionOptions(scheduler=address, **tls_options)
        with (
            pytest.raises(SystemProblem, match=message),
            dask_cluster.open_cluster_pool(max, 0, options),
        ):
            pass
