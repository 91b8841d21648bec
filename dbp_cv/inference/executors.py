"""Run tasks on local threads or on a Dask cluster, with identical results."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

from dbp_cv.config.execution_options import ExecutionOptions
from dbp_cv.inference.core_allocation import CoreAllocator
from dbp_cv.inference.dask_cluster import open_cluster_pool
from dbp_cv.inference.stan import toolchain
from dbp_cv.inference.worker_pool import WorkerPool
from dbp_cv.utils.processes import kill_descendants

# A signal may be delivered to any thread, but its handler runs only when the main thread wakes.
_POLL_INTERVAL_SECONDS = 0.2
# During shutdown a running task may still start a sampler, so the kill is repeated.
_KILL_INTERVAL_SECONDS = 0.05
# Extra threads keep Stan on every core while other tasks run Python code.
_EXTRA_STAN_THREAD_COUNT = 2


def execute_tasks[Task, Result](
    function: Callable[[Any, Task], Result],
    shared: Any,
    tasks: Sequence[Task],
    options: ExecutionOptions,
    on_result: Callable[[Task, Result], None],
    uses_stan: bool = True,
) -> None:
    """Compute `function(shared, task)` for each task, and pass the task and result to `on_result`.

    `on_result` runs in the calling thread, in order of completion. If `uses_stan` is true and the
    tasks run locally, the Stan program is compiled first.
    """
    if not tasks:
        return
    if options.scheduler:
        pool_context = open_cluster_pool(function, shared, options)
    else:
        if uses_stan:
            toolchain.ensure_compiled_program()
        core_count = options.jobs or os.process_cpu_count() or 1
        pool_context = _open_thread_pool(function, shared, core_count, len(tasks), uses_stan)

    with pool_context as pool:
        unsubmitted_tasks = iter(tasks)
        pending_tasks: dict[Future[Result], Task] = {}

        def submit_tasks(count: int) -> None:
            for task in islice(unsubmitted_tasks, count):
                pending_tasks[pool.submit_task(task)] = task

        submit_tasks(pool.max_pending_tasks)
        while pending_tasks:
            pool.check_health()
            completed_futures, _ = wait(pending_tasks, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED)
            for future in completed_futures:
                on_result(pending_tasks.pop(future), future.result())
                submit_tasks(1)


@contextmanager
def _open_thread_pool(
    function: Callable[..., Any], shared: Any, core_count: int, task_count: int, uses_stan: bool
) -> Iterator[WorkerPool]:
    """Yield a pool of local threads. On exit, cancel its tasks and kill their samplers."""
    allocator = CoreAllocator(core_count, task_count)
    thread_count = core_count
    if uses_stan and core_count > 1:
        thread_count += _EXTRA_STAN_THREAD_COUNT
    executor = ThreadPoolExecutor(thread_count, initializer=allocator.register_thread)
    unfinished_futures: set[Future[Any]] = set()

    def submit_task(task: Any) -> Future[Any]:
        future = executor.submit(function, shared, task)
        unfinished_futures.add(future)
        future.add_done_callback(unfinished_futures.discard)
        return future

    # The rounding of a matrix product depends on the number of BLAS threads.
    with threadpool_limits(1):
        try:
            yield WorkerPool(submit_task, max_pending_tasks=2 * thread_count)
        finally:
            allocator.is_closed = True
            executor.shutdown(wait=False, cancel_futures=True)
            while unfinished_futures:
                kill_descendants(toolchain.STAN_SOURCE_PATH.stem)
                wait(unfinished_futures.copy(), timeout=_KILL_INTERVAL_SECONDS)
