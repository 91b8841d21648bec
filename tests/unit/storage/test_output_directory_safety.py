"""An output directory stays consistent under interruption, open files and concurrent use."""

import errno
import itertools
from pathlib import Path

import pytest
from support import read_directory_bytes

from dbp_cv.errors import SystemProblem
from dbp_cv.storage.output_directory import (
    OutputDirectory,
    lock_output_directory,
    make_portable_filenames,
)


def publish_text(output_directory, file_names, text):
    """Publish each of `file_names` with the content `text`."""
    with output_directory.open_staging_directory() as staging_directory:
        for name in file_names:
            (staging_directory / name).write_text(text)
        output_directory.publish_files(staging_directory, replace_all=True)


@pytest.mark.parametrize("successful_call_count", range(8))
def test_interrupted_publishing_never_leaves_a_summary_with_mixed_files(
    tmp_path, monkeypatch, successful_call_count
):
    output_directory = OutputDirectory(tmp_path)
    file_names = "a.csv", "summary.json", "z.csv"
    call_counter = itertools.count()

    def fail_after_n_calls(method):
        def call_or_interrupt(*arguments, **options):
            if next(call_counter) >= successful_call_count:
                raise KeyboardInterrupt
            return method(*arguments, **options)

        return call_or_interrupt

    def read_published_texts():
        return [path.read_text() for path in tmp_path.glob("[a-z]*")]

    publish_text(output_directory, file_names, "old")
    path_class = type(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("replace", "unlink"):
            patch.setattr(path_class, name, fail_after_n_calls(getattr(path_class, name)))
        publish_text(output_directory, file_names, "new")
    if (tmp_path / "summary.json").exists():
        assert read_published_texts() in (["old"] * 3, ["new"] * 3)
    publish_text(output_directory, file_names, "next")
    assert read_published_texts() == ["next"] * 3


def test_file_open_in_another_program_is_reported_before_any_is_removed(tmp_path, monkeypatch):
    open_path = tmp_path / "scores.csv"

    def lock_and_publish(text):
        with lock_output_directory(tmp_path, "run") as output_directory:
            publish_text(output_directory, ("a.csv", "scores.csv", "summary.json"), text)

    def add_windows_sharing_violation(method):
        def call_unless_open(*paths, **options):
            if open_path in paths:
                raise PermissionError(errno.EACCES, "In use by another process", str(paths[0]))
            return method(*paths, **options)

        return call_unless_open

    lock_and_publish("old")
    original_files = read_directory_bytes(tmp_path)
    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(Path, name, add_windows_sharing_violation(getattr(Path, name)))
    with pytest.raises(SystemProblem, match=f"cannot write {open_path}: .* another program"):
        lock_and_publish("new")
    assert read_directory_bytes(tmp_path) == original_files


def test_lock_is_exclusive_and_leaves_no_files(tmp_path):
    with lock_output_directory(tmp_path / "out", "run"):
        for _ in range(2):  # A rejected attempt must not release the lock.
            with (
                pytest.raises(SystemProblem, match="in use"),
                lock_output_directory(tmp_path / "out", "run"),
            ):
                pass
    assert list(tmp_path.iterdir()) == []


def test_filenames_avoid_windows_device_names_and_stream_syntax():
    names = make_portable_filenames(["CON", "nul", "Com1", "lpt²", "THM:HAA", "con_", "cone"])
    assert names == ["CON_", "nul_", "Com1_", "lpt²_", "THM_HAA", "con__", "cone"]
