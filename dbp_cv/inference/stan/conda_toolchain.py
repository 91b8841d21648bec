"""Install CmdStan and a C++ compiler from conda-forge, and configure builds that use them."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from dbp_cv.errors import SystemProblem, logger

_INSTALLER_MODULE = "dbp_cv.inference.stan.conda_installer"


def install_cmdstan(prefix: Path, version: str) -> None:
    """Install CmdStan `version` into `prefix`, unless that holds a complete installation."""
    completion_marker = prefix / "complete"
    if completion_marker.exists():
        return
    _get_macos_sdk_variables()  # Fail before the download if the SDK is missing.
    logger.info(
        "Installing CmdStan %s and a C++ compiler from conda-forge into %s "
        "(once: 210 MB to download, 1 GB on disk).",
        version,
        prefix,
    )
    shutil.rmtree(prefix, ignore_errors=True)
    command = [sys.executable, "-m", _INSTALLER_MODULE, str(prefix), f"cmdstan=={version}"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        stderr = result.stderr.strip()
        raise SystemProblem(f"installing CmdStan failed: {stderr}\n{_suggest_remedy(stderr)}")
    completion_marker.touch()


def _suggest_remedy(stderr: str) -> str:
    """Return advice for an installation that failed with the output `stderr`."""
    # Rattler reports an unreadable certificate file only as "builder error".
    if "certificate" in stderr or ("builder error" in stderr and "SSL_CERT_FILE" in os.environ):
        return (
            "The server's certificate could not be verified. If your network has its own "
            "certificate authority, set SSL_CERT_FILE to a PEM file that holds its certificate "
            f"(it is now {os.environ.get('SSL_CERT_FILE') or 'unset'})"
        )
    return (
        "Run `dbp-cv setup` once with a network connection, or set CMDSTAN to a CmdStan "
        "that has make and a C++ compiler"
    )


def get_build_environment(prefix: Path) -> dict[str, str]:
    """Return the environment variables for compiling with `prefix`, which is never activated."""
    bin_directory = prefix / "bin"
    compilers = [*bin_directory.glob("*-clang++"), *bin_directory.glob("*-c++")]
    return {
        "CXX": min(compilers).name,
        "MAKE": "make",
        "PATH": os.pathsep.join([str(bin_directory), os.environ.get("PATH", ""), os.defpath]),
        # Inherited flags may target another compiler, or tie the executable to one processor.
        **dict.fromkeys(["CPPFLAGS", "CXXFLAGS", "LDFLAGS"], ""),
        **_get_macos_sdk_variables(),
    }


def get_make_options(prefix: Path) -> dict[str, str]:
    """Return the make variables that locate the TBB library in `prefix`."""
    # The makefile does not quote TBB_INC, so it is relative, in case `prefix` contains a space.
    return {"TBB_INC": "../../include/", "TBB_LIB": f"{prefix}/lib/"}


def _get_macos_sdk_variables() -> dict[str, str]:
    """Return SDKROOT if macOS needs it set. conda-forge's clang finds system headers through it."""
    if platform.system() != "Darwin" or os.environ.get("SDKROOT"):
        return {}
    try:
        sdk_path = subprocess.check_output(
            ["xcrun", "--sdk", "macosx", "--show-sdk-path"], stderr=subprocess.DEVNULL, text=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemProblem(
            "compiling Stan on macOS needs Apple's Command Line Tools, and xcrun finds none. "
            "Install them with `xcode-select --install`, or use --features auto, "
            "which needs no Stan"
        ) from error
    return {"SDKROOT": sdk_path.strip()}
