"""Download a file unless it exists, and verify its hash. Usage: download.py URL SHA256 PATH."""

import hashlib
import sys
import urllib.request
from pathlib import Path

TIMEOUT_SECONDS = 60


def main(url: str, expected_sha256: str, path: Path) -> None:
    origin = str(path) if path.exists() else url
    try:
        if path.exists():
            content = path.read_bytes()
        else:
            with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                content = response.read()
    except OSError as error:
        sys.exit(f"cannot fetch {url}: {error}. Save that file as {path} and try again")
    actual_sha256 = hashlib.sha256(content).hexdigest()
    if actual_sha256 != expected_sha256:
        sys.exit(f"{origin} has SHA-256 {actual_sha256}, not {expected_sha256}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".partial")
        temporary_path.write_bytes(content)
        temporary_path.replace(path)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
