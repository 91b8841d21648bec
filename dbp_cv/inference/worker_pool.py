"""The interface that the local thread pool and the Dask cluster share."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple


class WorkerPool(NamedTuple):
    """An open pool that applies one function to the tasks submitted to it."""

    submit_task: Callable[[Any], Future[Any]]
    max_pending_tasks: int
    # Raises if the pending tasks can no longer be expected to finish.
    check_health: Callable[[], None] = lambda: None
