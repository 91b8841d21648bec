"""Fingerprints of source files."""

import shutil

from dbp_cv.utils.hashing import compute_stan_fingerprint
from dbp_cv.utils.package_paths import STAN_DIRECTORY


def test_fingerprint_ignores_windows_line_endings(tmp_path):
    for path in shutil.copytree(STAN_DIRECTORY, tmp_path / "stan").rglob("*.stan"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert compute_stan_fingerprint(tmp_path / "stan") == compute_stan_fingerprint()
