"""Stubs of CmdStan installations and of the compiler."""

import os
from pathlib import Path
from typing import NamedTuple

from dbp_cv.errors import SystemProblem
from dbp_cv.inference.stan import cmdstan, toolchain

# It bypasses the function's cache, so that other tests still get the real program.
ensure_program_uncached = toolchain.ensure_compiled_program.__wrapped__


class CompileCall(NamedTuple):
    source_path: Path
    environment: dict[str, str]


def isolate_toolchain(directory, monkeypatch):
    """Use an empty home and cache under `directory`, no conda channel and a stub compiler.

    Return the list that records each `CompileCall`. A CmdStan with a file `broken` cannot compile.
    """
    compile_calls = []

    def compile_program(source_path, *options):
        compile_calls.append(CompileCall(source_path, dict(os.environ)))
        if Path(os.environ["CMDSTAN"], "broken").exists():
            raise SystemProblem("the Stan program did not compile: no g++")
        return source_path

    monkeypatch.setattr(cmdstan, "compile_program", compile_program)
    monkeypatch.setattr(toolchain, "BUNDLE_DIRECTORY", directory / "compiled")
    monkeypatch.setenv("HOME", str(directory))
    monkeypatch.setenv("DBP_CV_CACHE", str(directory / "cache"))
    monkeypatch.setenv("DBP_CV_CONDA_CHANNEL", (directory / "none").as_uri())
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.delenv("SDKROOT", raising=False)
    return compile_calls


def write_stub_file(path, text="", mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def create_cmdstan_stub(directory, version="2.38.0"):
    write_stub_file(directory / "makefile", f"CMDSTAN_VERSION := {version}\n")
    return directory


def create_pinned_toolchain_stub():
    """Return the pinned toolchain, after creating the files that mark it as installed."""
    pinned_toolchain = toolchain.get_pinned_toolchain()
    write_stub_file(pinned_toolchain.conda_prefix / "complete")
    write_stub_file(pinned_toolchain.conda_prefix / "bin/arm64-apple-darwin20-clang++")
    return pinned_toolchain
