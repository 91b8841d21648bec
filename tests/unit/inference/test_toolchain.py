"""The selection and compilation of the Stan program, with a stub in place of make."""

import os
import platform
import shutil
import tempfile
from dataclasses import replace

import pytest
from support.toolchains import (
    create_cmdstan_stub,
    create_pinned_toolchain_stub,
    ensure_program_uncached,
    isolate_toolchain,
    write_stub_file,
)

from dbp_cv.errors import SystemProblem
from dbp_cv.inference.stan import toolchain


@pytest.fixture(autouse=True)
def compile_calls(tmp_path, monkeypatch):
    return isolate_toolchain(tmp_path, monkeypatch)


@pytest.fixture
def pinned_toolchain(compile_calls):
    return create_pinned_toolchain_stub()


@pytest.fixture
def windows_platform(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")


def test_bundled_program_needs_no_cache_and_precedes_the_home_directory(tmp_path):
    executable = write_stub_file(toolchain.get_bundled_program().executable)
    create_cmdstan_stub(tmp_path / ".cmdstan/cmdstan-2.38.0")
    assert ensure_program_uncached().executable == executable
    assert "nothing to set up" in ensure_program_uncached().origin
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("mismatch", ["source", "options", "mode"])
def test_mismatched_bundled_program_is_skipped(mismatch, pinned_toolchain, monkeypatch, caplog):
    mode = 0o644 if mismatch == "mode" else 0o755
    write_stub_file(toolchain.get_bundled_program().executable, mode=mode)
    if mismatch == "source":
        monkeypatch.setattr(toolchain, "compute_stan_fingerprint", lambda *_: "edited")
    if mismatch == "options":
        monkeypatch.setattr(toolchain, "COMPILE_OPTIONS", ({"another": True}, {}))
    assert ensure_program_uncached() == pinned_toolchain
    assert "passed over" in caplog.text


def test_cmdstan_variable_takes_precedence_and_compiles_once(tmp_path, monkeypatch, compile_calls):
    write_stub_file(toolchain.get_bundled_program().executable)
    monkeypatch.setenv("CMDSTAN", str(create_cmdstan_stub(tmp_path / "custom")))
    assert ensure_program_uncached().origin == f"CmdStan 2.38.0: {tmp_path / 'custom'}"
    assert ensure_program_uncached().executable.exists()
    assert len(compile_calls) == 1


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "there is no such folder"),
        ({"notes.txt": ""}, "not a CmdStan, since its makefile cannot be read"),
        ({"makefile": "all:"}, "not a CmdStan, since its makefile has no CMDSTAN_VERSION"),
        ({"makefile": "CMDSTAN_VERSION := 2.9.0"}, "CmdStan 2.9.0, and dbp-cv needs 2.37"),
        ({"makefile": "CMDSTAN_VERSION := 2.37.0", "broken": ""}, "did not compile: no g"),
    ],
)
def test_unusable_cmdstan_is_rejected_with_its_cause(files, cause, tmp_path, monkeypatch):
    write_stub_file(toolchain.get_bundled_program().executable)
    for name, text in files.items():
        write_stub_file(tmp_path / "custom" / name, text)
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "custom"))
    message = f"cannot use CMDSTAN=.*custom: .*{cause}.*\n.*unset it"
    with pytest.raises(SystemProblem, match=message):
        ensure_program_uncached()


def test_newest_cmdstan_in_the_home_directory_is_used_if_it_compiles(tmp_path, pinned_toolchain):
    for version in ("2.36.0", "2.38.0", "2.100.0"):
        newest_directory = create_cmdstan_stub(tmp_path / f".cmdstan/cmdstan-{version}", version)
    assert ensure_program_uncached().cmdstan_directory == newest_directory
    shutil.rmtree(toolchain.get_cache_directory() / "programs")
    write_stub_file(newest_directory / "broken")
    assert ensure_program_uncached() == pinned_toolchain


def test_executable_path_depends_on_source_and_version(pinned_toolchain, tmp_path):
    paths = {pinned_toolchain.executable, replace(pinned_toolchain, version="9.9.9").executable}
    source_path = tmp_path / "regression.stan"
    for source in ("model {}", "model { }"):
        source_path.write_text(source)
        paths.add(replace(pinned_toolchain, source_path=source_path).executable)
    assert len(paths) == 4


def test_pinned_compiler_does_not_inherit_flags(pinned_toolchain, monkeypatch, compile_calls):
    monkeypatch.setenv("CXXFLAGS", "-march=native")
    ensure_program_uncached()
    assert compile_calls[0].environment["CXXFLAGS"] == ""
    assert os.environ["CXXFLAGS"] == "-march=native"


def test_windows_without_cmdstan_fails_before_any_download(windows_platform, tmp_path):
    with pytest.raises(SystemProblem, match=r"(?s)--features auto.*WSL.*set CMDSTAN"):
        ensure_program_uncached()
    assert not (tmp_path / "cache").exists()


def test_windows_compiles_with_the_users_cmdstan(
    windows_platform, tmp_path, monkeypatch, compile_calls
):
    cmdstan_directory = create_cmdstan_stub(tmp_path / "custom")
    write_stub_file(cmdstan_directory / "stan/lib/stan_math/lib/tbb/tbb.dll")
    monkeypatch.setenv("CMDSTAN", str(cmdstan_directory))
    monkeypatch.setattr(tempfile, "tempdir", "C:/Users/José Smith/AppData/Local/Temp")
    executable = ensure_program_uncached().executable
    assert executable.suffix == ".exe"
    assert set(executable.parent.iterdir()) == {executable, executable.with_name("tbb.dll")}
    assert compile_calls[0].source_path.is_relative_to(cmdstan_directory)
