"""Install a conda-forge package and its dependencies into a prefix.

Usage: python -m dbp_cv.inference.stan.conda_installer PREFIX SPEC

It runs as a separate process, so that the solver's memory and threads are released when it ends.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def _install_package(prefix: Path, package_spec: str) -> None:
    channel = os.environ.get("DBP_CV_CONDA_CHANNEL", "conda-forge")
    with tempfile.TemporaryDirectory(dir=prefix.parent) as download_directory:
        records = await solve(
            [channel],
            [package_spec],
            gateway=Gateway(cache_dir=Path(download_directory, "index")),
            virtual_packages=VirtualPackage.detect(),
        )
        await install(
            records,
            prefix,
            cache_dir=Path(download_directory, "packages"),
            show_progress=False,
            # The compiler inserts its embedded prefix unquoted into commands, so a space breaks
            # them. It works without a valid prefix.
            alternative_target_prefix="/nonexistent" if " " in str(prefix) else None,
        )


if __name__ == "__main__":
    try:
        asyncio.run(_install_package(Path(sys.argv[1]), sys.argv[2]))
    except Exception as error:  # Rattler's exceptions share no base class.
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)  # Rattler's threads can crash the interpreter's normal shutdown.
