"""A progress bar on stderr."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dbp_cv.errors import logger


@contextmanager
def show_progress(
    label: str, total_count: int, completed_count: int = 0
) -> Iterator[Callable[[], None]]:
    """Yield a function that advances the bar by one step.

    The bar appears only if stderr is a terminal and the logger is enabled for INFO.
    """
    if not (sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress_bar:
        task_id = progress_bar.add_task(label, total=total_count, completed=completed_count)
        yield lambda: progress_bar.advance(task_id)
