"""Helpers that start commands in the background and observe their processes."""

import resource
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

from support import CLI_COMMAND

POLL_INTERVAL_SECONDS = 0.005


def wait_until(predicate, timeout_seconds=60):
    """Poll `predicate`, and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline
        time.sleep(POLL_INTERVAL_SECONDS)
    return result


def find_sampler_processes(process):
    """Return the Stan samplers among the descendants of `process`, or none if one has exited."""
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children(recursive=True)
        return [child for child in children if "method=sample" in child.cmdline()]
    return []


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def have_exited(processes):
    return not any(map(is_running, processes))


@contextmanager
def start_command(*arguments, command=CLI_COMMAND, **popen_options):
    """Yield a background process, and kill it on exit."""
    with subprocess.Popen(
        [*command, *map(str, arguments)], stdout=subprocess.DEVNULL, **popen_options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def set_file_size_limit(byte_count):
    """Simulate a full disk for the rest of the process's life. Use it in `preexec_fn`."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, byte_count))
