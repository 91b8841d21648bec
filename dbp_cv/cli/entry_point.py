"""The `dbp-cv` process: its runtime settings, logging, signal handling and exit codes."""

import gc
import logging
import os
import signal
import sys
from types import FrameType

from dbp_cv.cli.application import app
from dbp_cv.errors import DbpCvError, SystemProblem, logger
from dbp_cv.utils.processes import kill_descendants

# Windows lacks SIGHUP, and only Windows has SIGBREAK.
_TERMINATION_SIGNALS = [
    member
    for member in signal.Signals
    if member.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]
# Shells report termination by signal n as exit code 128 + n.
_SIGNAL_EXIT_CODE_OFFSET = 128
# Imports allocate many objects and create no garbage, so frequent collections only cost time.
_GC_THRESHOLD = 500_000
# A thread that is about to start Stan should not wait long for the GIL.
_THREAD_SWITCH_INTERVAL_SECONDS = 0.001


class _StderrHandler(logging.Handler):
    """Prints to the current `sys.stderr`, which a progress bar replaces while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    if sys.getfilesystemencoding() == "ascii":  # UTF-8 mode can be enabled only at startup.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    _configure_runtime()
    _configure_logging()
    _configure_streams()
    _install_signal_handlers()
    try:
        # If Typer expanded `--blank *.csv`, every blank but the first would become a sample.
        app(prog_name="dbp-cv", windows_expand_args=False)
    except (DbpCvError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", SystemProblem.exit_code))
    finally:
        gc.freeze()  # Skip the final garbage collection of every module at exit.


def _configure_runtime() -> None:
    # Folds run in parallel, so a BLAS thread pool would only add startup time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_GC_THRESHOLD)
    sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_SECONDS)


def _configure_logging() -> None:
    """Show dbp-cv's records. Hide libraries' records, and their warnings unless requested."""
    logger.addHandler(_StderrHandler())
    logger.setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(not sys.warnoptions)  # PYTHONWARNINGS and -W fill `warnoptions`.


def _configure_streams() -> None:
    # On Windows a pipe would otherwise use the ANSI code page.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(  # type: ignore[union-attr]
            encoding=encoding, errors="backslashreplace", newline="\n"
        )


def _install_signal_handlers() -> None:
    for termination_signal in _TERMINATION_SIGNALS:
        is_ignored = signal.getsignal(termination_signal) == signal.SIG_IGN
        if termination_signal.name == "SIGHUP" and is_ignored:  # The process runs under nohup.
            continue
        signal.signal(termination_signal, _handle_termination_signal)


def _handle_termination_signal(signal_number: int, frame: FrameType | None) -> None:
    """Kill Stan and the compiler, then unwind the stack so that temporary files are removed."""
    for termination_signal in _TERMINATION_SIGNALS:
        signal.signal(termination_signal, lambda *_: None)
    kill_descendants()
    raise SystemExit(_SIGNAL_EXIT_CODE_OFFSET + signal_number)
