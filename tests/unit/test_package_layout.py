"""Rules for the package's modules that import-linter's layers do not cover."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from support import REPOSITORY_ROOT

MODULE_PATHS = {
    ".".join(path.relative_to(REPOSITORY_ROOT).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in (REPOSITORY_ROOT / "dbp_cv").rglob("*.py")
}


def find_imported_modules(path):
    """Return the package's modules that `path` imports, also lazily or for type checking."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            submodules = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {name if name in MODULE_PATHS else node.module for name in submodules}
    return names & MODULE_PATHS.keys()


def test_imports_have_no_cycle():
    graph = {name: find_imported_modules(path) for name, path in MODULE_PATHS.items()}
    order = list(TopologicalSorter(graph).static_order())  # Raises CycleError, naming the cycle.
    assert order.index("dbp_cv.errors") < order.index("dbp_cv.api")


def test_every_module_has_its_own_file_name():
    counts = Counter(path.name for path in MODULE_PATHS.values() if path.name != "__init__.py")
    assert [name for name, count in counts.items() if count > 1] == []
