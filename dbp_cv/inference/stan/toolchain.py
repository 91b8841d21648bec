"""Locate the compiled Stan program in the wheel or the user's cache, and compile it if necessary.

The modules that install, lock and compile are imported lazily, so that a cache hit is fast.
"""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from platformdirs import user_cache_path

from dbp_cv.errors import SystemProblem, logger
from dbp_cv.utils.files import FileWriteError, remove_stale_partial_files, write_atomically
from dbp_cv.utils.hashing import compute_fingerprint, compute_stan_fingerprint
from dbp_cv.utils.package_paths import PACKAGE_DIRECTORY, STAN_DIRECTORY

# The version that dbp-cv installs, and that the wheel's program is built with.
PINNED_CMDSTAN_VERSION = "2.39.0"
# The oldest version that cmdstanpy 2.0 supports.
MIN_CMDSTAN_VERSION = "2.37"
STAN_SOURCE_PATH = STAN_DIRECTORY / "regression.stan"
# The options for stanc and for make. CXXFLAGS_PROGRAM applies to the program alone, whereas a
# global flag would rebuild CmdStan's main object.
COMPILE_OPTIONS = {"O1": True}, {"CXXFLAGS_PROGRAM": "-DSTAN_NO_RANGE_CHECKS"}
# Exists only in the wheel that `make wheel` builds.
BUNDLE_DIRECTORY = PACKAGE_DIRECTORY / "compiled"


class UnusableCacheError(SystemProblem):
    """The cache directory cannot be used, so any other CmdStan would fail too."""


@dataclass(frozen=True)
class BundledProgram:
    """A precompiled program in the wheel, with its shared libraries in the same directory."""

    executable: Path

    @property
    def origin(self) -> str:
        """The description that `dbp-cv setup` prints."""
        return (
            f"CmdStan {PINNED_CMDSTAN_VERSION}: built into this wheel, so there is nothing to "
            "set up"
        )


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan installation, and the Stan program that it compiles into the cache."""

    cmdstan_directory: Path
    version: str
    conda_prefix: Path | None = None  # Set only for the toolchain that dbp-cv installs.
    source_path: Path = STAN_SOURCE_PATH
    compile_options: tuple[Mapping[str, object], Mapping[str, str]] = COMPILE_OPTIONS

    @cached_property
    def executable(self) -> Path:
        """The program's path in the cache, keyed by its sources, options and CmdStan."""
        source_fingerprint = compute_stan_fingerprint(self.source_path.parent)
        cache_key = compute_fingerprint(
            source_fingerprint, *self.compile_options, self.version, self.cmdstan_directory
        )
        suffix = ".exe" if _is_windows() else ""
        return get_cache_directory() / "programs" / cache_key / (self.source_path.stem + suffix)

    @property
    def origin(self) -> str:
        """The description that `dbp-cv setup` prints."""
        return f"CmdStan {self.version}: {self.cmdstan_directory}"


def get_cache_directory() -> Path:
    """Return this architecture's directory under $DBP_CV_CACHE, or else the user's cache."""
    cache_root = os.environ.get("DBP_CV_CACHE") or user_cache_path("dbp-cv")
    return Path(cache_root).resolve() / platform.machine()


def get_bundled_program() -> BundledProgram:
    """Return the wheel's program for the current sources and options. It may not exist."""
    bundle_key = compute_fingerprint(
        compute_stan_fingerprint(), *COMPILE_OPTIONS, PINNED_CMDSTAN_VERSION
    )
    return BundledProgram(BUNDLE_DIRECTORY / bundle_key / STAN_SOURCE_PATH.stem)


def get_pinned_toolchain() -> Toolchain:
    """Return the toolchain that dbp-cv installs from conda-forge. It may not be installed yet."""
    conda_prefix = get_cache_directory() / f"cmdstan-{PINNED_CMDSTAN_VERSION}"
    return Toolchain(conda_prefix / "bin" / "cmdstan", PINNED_CMDSTAN_VERSION, conda_prefix)


@cache
def ensure_compiled_program() -> Toolchain | BundledProgram:
    """Return the provider of the compiled program, installing and compiling what is missing.

    The order of preference is $CMDSTAN, the wheel's program, ~/.cmdstan and the pinned toolchain.
    """
    if cmdstan_variable := os.environ.get("CMDSTAN"):
        try:
            return select_compiled_toolchain([_load_user_toolchain(Path(cmdstan_variable))])
        except UnusableCacheError:
            raise
        except SystemProblem as error:
            raise SystemProblem(
                f"cannot use CMDSTAN={cmdstan_variable}: {error}\nCorrect CMDSTAN, or unset it"
            ) from error
    if BUNDLE_DIRECTORY.is_dir():
        bundled_program = get_bundled_program()
        if os.access(bundled_program.executable, os.X_OK):
            return bundled_program
        logger.warning(
            "The program in %s does not match the Stan source or may not be run, so it is "
            "passed over.",
            BUNDLE_DIRECTORY,
        )
    toolchains = []
    if home_toolchain := _find_home_toolchain():
        toolchains.append(home_toolchain)
    if not _is_windows():
        toolchains.append(get_pinned_toolchain())
    if not toolchains:
        raise SystemProblem(
            "this fit needs Stan, which dbp-cv cannot install on Windows. Do one of these:\n"
            "- use --features auto, which needs no Stan\n"
            "- run dbp-cv in WSL\n"
            f"- install CmdStan {MIN_CMDSTAN_VERSION} or later with RTools, and set CMDSTAN to "
            "its folder"
        )
    return select_compiled_toolchain(toolchains)


def select_compiled_toolchain(toolchains: list[Toolchain]) -> Toolchain:
    """Return the first toolchain whose program is cached, or else the first that compiles it."""
    try:
        if cached_toolchain := _find_cached_toolchain(toolchains):
            return cached_toolchain
        from filelock import FileLock

        get_cache_directory().mkdir(parents=True, exist_ok=True)
        with FileLock(get_cache_directory() / "lock"):
            # Another process may have compiled the program while this one waited for the lock.
            return _find_cached_toolchain(toolchains) or _compile_with_fallback(toolchains)
    except (OSError, FileWriteError) as error:
        raise UnusableCacheError(
            f"cannot set up Stan in {get_cache_directory()}: {error}. "
            "Set DBP_CV_CACHE to a writable folder with 1.5 GB free"
        ) from error


def _find_cached_toolchain(toolchains: list[Toolchain]) -> Toolchain | None:
    return next((toolchain for toolchain in toolchains if toolchain.executable.exists()), None)


def _compile_with_fallback(toolchains: list[Toolchain]) -> Toolchain:
    """Return the first toolchain that compiles its program, or raise the last one's error."""
    for toolchain in toolchains[:-1]:
        try:
            return compile_into_cache(toolchain)
        except FileWriteError:
            raise
        except SystemProblem:
            logger.info(
                "The CmdStan in %s cannot compile here, so it is passed over.",
                toolchain.cmdstan_directory,
            )
    return compile_into_cache(toolchains[-1])


def _is_windows() -> bool:
    return platform.system() == "Windows"


def _load_user_toolchain(directory: Path) -> Toolchain:
    """Return the CmdStan in `directory`, or raise `SystemProblem` with why it is unusable."""
    try:
        if not directory.is_dir():
            raise SystemProblem("there is no such folder")
        makefile = (directory / "makefile").read_text("utf-8", errors="replace")
    except OSError as error:
        raise SystemProblem(
            f"it is not a CmdStan, since its makefile cannot be read ({error.strerror})"
        ) from error
    match = re.search(r"CMDSTAN_VERSION := (\d+\.\d+\S*)", makefile)
    if match is None:
        raise SystemProblem("it is not a CmdStan, since its makefile has no CMDSTAN_VERSION")
    version = match[1]
    if _parse_version(version) < _parse_version(MIN_CMDSTAN_VERSION):
        raise SystemProblem(
            f"it is CmdStan {version}, and dbp-cv needs {MIN_CMDSTAN_VERSION} or later"
        )
    return Toolchain(directory.resolve(), version)


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _find_home_toolchain() -> Toolchain | None:
    """Return the newest usable CmdStan in ~/.cmdstan, where cmdstanpy installs them."""
    # Unlike Path.expanduser, this does not raise for a user with no home directory.
    install_directory = Path(os.path.expanduser("~/.cmdstan"))  # noqa: PTH111
    toolchains = []
    for directory in install_directory.glob("cmdstan-*"):
        with suppress(SystemProblem):
            toolchains.append(_load_user_toolchain(directory))
    toolchains.sort(key=lambda toolchain: _parse_version(toolchain.version))
    return toolchains[-1] if toolchains else None


def compile_into_cache(toolchain: Toolchain) -> Toolchain:
    """Build `toolchain.executable`, installing the toolchain if needed, and return `toolchain`."""
    from dbp_cv.inference.stan import cmdstan, conda_toolchain
    from dbp_cv.utils.processes import override_environment

    environment = {"CMDSTAN": str(toolchain.cmdstan_directory)}
    stanc_options, make_options = toolchain.compile_options
    if conda_prefix := toolchain.conda_prefix:
        conda_toolchain.install_cmdstan(conda_prefix, toolchain.version)
        environment |= conda_toolchain.get_build_environment(conda_prefix)
        make_options = {**make_options, **conda_toolchain.get_make_options(conda_prefix)}
    logger.info(
        "Compiling the Stan program with CmdStan %s (once: about a minute).", toolchain.version
    )
    with (
        tempfile.TemporaryDirectory(dir=_select_build_root(toolchain)) as build_directory,
        override_environment(**environment),
    ):
        _copy_stan_sources(toolchain.source_path.parent, Path(build_directory))
        source_copy = Path(build_directory, toolchain.source_path.name)
        built_executable = cmdstan.compile_program(source_copy, stanc_options, make_options)
        # A Windows executable has no rpath, but searches its own directory before PATH.
        for library in toolchain.cmdstan_directory.glob("stan/lib/stan_math/lib/tbb/*.dll"):
            _copy_atomically(library, toolchain.executable.with_name(library.name))
        remove_stale_partial_files(toolchain.executable)
        _copy_atomically(built_executable, toolchain.executable)
    return toolchain


def _copy_stan_sources(source_directory: Path, target_directory: Path) -> None:
    for source_path in source_directory.rglob("*.stan"):
        target_path = target_directory / source_path.relative_to(source_directory)
        target_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, target_path)


def _copy_atomically(source_path: Path, target_path: Path) -> None:
    with write_atomically(target_path) as partial_path:
        shutil.copy(source_path, partial_path)


def _select_build_root(toolchain: Toolchain) -> Path:
    """Return a directory to build in. Make fails on a path with a space or a non-ASCII letter."""
    temporary_directory = Path(tempfile.gettempdir())
    if re.fullmatch(r"(\w:)?[\w./-]+", temporary_directory.as_posix(), re.ASCII):
        return temporary_directory
    return toolchain.cmdstan_directory if _is_windows() else Path("/tmp")
