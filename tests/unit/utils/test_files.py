"""Atomic writes."""

import errno

import pytest

from dbp_cv.errors import SystemProblem
from dbp_cv.utils.files import write_atomically


def test_write_error_names_the_target_and_not_the_partial_file(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(SystemProblem) as error_info, write_atomically(path) as partial_path:
        raise PermissionError(errno.EACCES, "Access is denied", str(partial_path))
    assert str(error_info.value).startswith(f"cannot write {path}: Permission denied. Close it")
