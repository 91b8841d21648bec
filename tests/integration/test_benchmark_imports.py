"""The benchmarks, which the test suite does not run, can at least be imported."""

import importlib
import pkgutil

from support import REPOSITORY_ROOT


def test_every_benchmark_imports():
    names = [module.name for module in pkgutil.iter_modules([str(REPOSITORY_ROOT / "benchmarks")])]
    assert "speed" in names
    for name in names:
        importlib.import_module(f"benchmarks.{name}")
