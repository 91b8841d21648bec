"""Set the environment of child processes, and kill them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


def kill_descendants(process_name: str | None = None) -> None:
    """Kill this process's descendants, or only those called `process_name` (without ".exe")."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process_name in (None, child.name().removesuffix(".exe")):
                child.kill()


@contextmanager
def override_environment(**variables: str) -> Iterator[None]:
    """Set environment `variables` for the duration of the block."""
    original_environment = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - original_environment.keys():
            del os.environ[name]
        os.environ.update(original_environment)
