"""The lookup of the macOS SDK, with a shell script in place of xcrun."""

import platform

import pytest
from support.toolchains import (
    create_pinned_toolchain_stub,
    ensure_program_uncached,
    isolate_toolchain,
    write_stub_file,
)

from dbp_cv.errors import SystemProblem


@pytest.fixture(autouse=True)
def compile_calls(tmp_path, monkeypatch):
    return isolate_toolchain(tmp_path, monkeypatch)


@pytest.fixture
def xcrun_path(tmp_path, monkeypatch):
    """The only location of xcrun on the PATH of a simulated macOS."""
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin/xcrun"


@pytest.mark.parametrize("user_sdk", [None, "/SDKs/Custom.sdk"])
def test_macos_compiles_with_sdkroot_set(user_sdk, xcrun_path, compile_calls, monkeypatch):
    pinned_toolchain = create_pinned_toolchain_stub()
    write_stub_file(xcrun_path, "#!/bin/sh\necho /SDKs/MacOSX.sdk")
    if user_sdk:
        monkeypatch.setenv("SDKROOT", user_sdk)
    ensure_program_uncached()
    assert compile_calls[0].environment["SDKROOT"] == (user_sdk or "/SDKs/MacOSX.sdk")
    xcrun_path.unlink()
    assert ensure_program_uncached() == pinned_toolchain  # A compiled program needs no SDK.


@pytest.mark.parametrize("script", [None, "#!/bin/sh\nexit 1"])
def test_macos_without_command_line_tools_fails_before_any_download(script, xcrun_path):
    if script:
        write_stub_file(xcrun_path, script)
    with pytest.raises(SystemProblem, match=r"Command Line Tools.*xcode-select --install"):
        ensure_program_uncached()
