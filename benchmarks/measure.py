"""Time and memory of whole processes, and Markdown tables of results."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

DBP_CV_COMMAND = [str(Path(sys.executable).with_name("dbp-cv"))]

# `ru_maxrss` is in bytes on macOS, and in kilobytes elsewhere.
_RSS_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


def measure_process(command: Sequence[object]) -> tuple[float, float]:
    """Run `command`, and return its wall time in seconds and its largest process's peak MB."""
    start_time = time.perf_counter()
    # An installed package has its bytecode. This lets a checkout write it in its first run.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start_time, usage.ru_maxrss / _RSS_UNITS_PER_MB


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing each row as soon as `rows` yields it."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
