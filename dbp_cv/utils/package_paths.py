"""The locations of the package's Python and Stan sources."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel holds stan/ inside the package, and a checkout holds it beside the package.
STAN_DIRECTORY = (
    PACKAGE_DIRECTORY / "stan"
    if (PACKAGE_DIRECTORY / "stan").is_dir()
    else PACKAGE_DIRECTORY.parent / "stan"
)
