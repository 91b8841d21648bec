"""The build hook with which `make wheel` bundles the compiled Stan program and its libraries.

auditwheel cannot do this: it never copies libstdc++, and conda-forge's is newer than most systems'.
"""

import logging
import platform
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

from dbp_cv.errors import DbpCvError, logger
from dbp_cv.inference.stan import toolchain
from dbp_cv.utils.package_paths import PACKAGE_DIRECTORY

PATCHELF_PATH = Path(sysconfig.get_path("scripts"), "patchelf")
# The libraries of glibc, which the target system provides.
GLIBC_LIBRARY_PREFIXES = ("ld-linux", "libc.so", "libdl.so", "libm.so", "libpthread.so", "librt.so")
STAN_MATH_DIRECTORY = "bin/cmdstan/stan/lib/stan_math"
# The licence of each component of the bundled binaries, as a glob under the conda prefix.
LICENCE_PATTERNS = {
    "cmdstan": "bin/cmdstan/LICENSE",
    "stan": "bin/cmdstan/stan/LICENSE.md",
    "stan-math": f"{STAN_MATH_DIRECTORY}/LICENSE.md",
    "boost": f"{STAN_MATH_DIRECTORY}/licenses/boost-license.txt",
    "eigen": f"{STAN_MATH_DIRECTORY}/lib/eigen_*/COPYING.MPL2",
    "sundials": f"{STAN_MATH_DIRECTORY}/licenses/sundials-license.txt",
    "tbb": f"{STAN_MATH_DIRECTORY}/licenses/tbb-license.txt",
    "gcc-runtime": "share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION",
}


class BundleHook(BuildHookInterface):
    """Adds the program, its libraries and their licences to the wheel, and tags it manylinux."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if platform.system() != "Linux":
            raise SystemExit("error: a wheel with the compiled program can be built only on Linux")
        logging.basicConfig(format="%(message)s")
        logger.setLevel(logging.INFO)
        try:
            # The user's CmdStan is never used, since only conda-forge's targets an old glibc.
            pinned = toolchain.select_compiled_toolchain([toolchain.get_pinned_toolchain()])
        except DbpCvError as error:
            raise SystemExit(f"error: {error}") from error
        conda_prefix = pinned.conda_prefix
        assert conda_prefix is not None

        self.temporary_directory = tempfile.TemporaryDirectory()
        staging_directory = Path(self.temporary_directory.name)
        binaries = copy_with_libraries(pinned.executable, conda_prefix / "lib", staging_directory)
        subprocess.run([min(conda_prefix.glob("bin/*-strip")), *binaries], check=True)
        subprocess.run(
            [PATCHELF_PATH, "--force-rpath", "--set-rpath", "$ORIGIN", *binaries], check=True
        )
        for component, pattern in LICENCE_PATTERNS.items():
            licence_path = min(conda_prefix.glob(pattern))
            shutil.copyfile(licence_path, staging_directory / f"licence-{component}.txt")
        repository_root = PACKAGE_DIRECTORY.parent
        shutil.copytree(repository_root / "licences", staging_directory, dirs_exist_ok=True)

        bundle_directory = toolchain.get_bundled_program().executable.parent
        path_in_wheel = bundle_directory.relative_to(repository_root)
        major, minor = max(map(read_required_glibc_version, binaries))
        build_data["force_include"][str(staging_directory)] = str(path_in_wheel)
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_{major}_{minor}_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.temporary_directory.cleanup()


def copy_with_libraries(binary: Path, library_directory: Path, target_directory: Path) -> set[Path]:
    """Copy `binary` and, recursively, the non-glibc libraries that it loads. Return the copies."""
    copies = {Path(shutil.copy(binary, target_directory))}
    library_names = subprocess.check_output([PATCHELF_PATH, "--print-needed", binary], text=True)
    for name in library_names.split():
        if name.startswith(GLIBC_LIBRARY_PREFIXES) or (target_directory / name).exists():
            continue
        copies |= copy_with_libraries(library_directory / name, library_directory, target_directory)
    return copies


def read_required_glibc_version(binary: Path) -> tuple[int, ...]:
    """Return the (major, minor) version of the newest glibc symbol that `binary` imports."""
    with binary.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_r")
        assert isinstance(section, GNUVerNeedSection)
        names = [entry.name for _, entries in section.iter_versions() for entry in entries]
    versions = [name.removeprefix("GLIBC_") for name in names if name.startswith("GLIBC_")]
    return max(tuple(map(int, version.split(".")[:2])) for version in versions)
