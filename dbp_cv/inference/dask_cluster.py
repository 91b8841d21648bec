"""Connect to a Dask cluster, submit tasks to it, and time out if it has no workers."""

import logging
import operator
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from threadpoolctl import threadpool_limits

from dbp_cv.config.execution_options import ExecutionOptions
from dbp_cv.errors import SystemProblem, logger
from dbp_cv.inference.worker_pool import WorkerPool
from dbp_cv.utils.formatting import format_list
from dbp_cv.utils.hashing import compute_code_fingerprint

CONNECT_TIMEOUT_SECONDS = 10
# The minimum interval between requests for the scheduler's list of workers.
WORKER_POLL_INTERVAL_SECONDS = 1
# Bounds the scheduler's queue in a run with many permutations.
MAX_PENDING_TASKS = 2_000
_RESUME_HINT = "Finished fits are kept: once its workers run{condition}, the same command resumes"
_TLS_HINT = "--tls-ca-file, --tls-cert and --tls-key, or by Dask's own configuration"


@contextmanager
def open_cluster_pool(
    function: Callable[..., Any], shared: Any, options: ExecutionOptions
) -> Iterator[WorkerPool]:
    """Yield a pool that computes `function(shared, task)` on the cluster at `options.scheduler`.

    A failure of the cluster inside the block is raised as `SystemProblem`.
    """
    try:
        import distributed
    except ImportError:
        raise SystemProblem(
            "--scheduler needs Dask: install dbp-cv with its cluster extra"
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with _connect_client(options) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # The scheduler handles only bytes and standard library functions, so it needs no dbp-cv.
        pickled_function = pickle.dumps(partial(function, shared))
        pickled_runner = pickle.dumps(
            partial(_run_task_on_worker, compute_code_fingerprint(), pickled_function)
        )
        executor = client.get_executor(pure=False)
        try:
            # Unlike scattered data, a task's result is recomputed if the worker holding it dies.
            remote_runner = client.submit(pickle.loads, pickled_runner, pure=False)

            def submit_task(task: Any) -> Future[Any]:
                return executor.submit(operator.call, remote_runner, pickle.dumps(task))

            monitor = WorkerMonitor(client.nthreads, options)
            yield WorkerPool(submit_task, MAX_PENDING_TASKS, monitor.check_workers)
        except (
            CancelledError,
            distributed.KilledWorker,
            distributed.comm.CommClosedError,
            ConnectionError,
            ImportError,
        ) as error:
            raise SystemProblem(
                f"the cluster at {options.scheduler} failed ({error!r}). "
                + _RESUME_HINT.format(condition=" and have this dbp-cv")
            ) from error


def _connect_client(options: ExecutionOptions) -> Any:
    """Return a `distributed.Client` that is connected to `options.scheduler`."""
    from distributed import Client, Security

    address = options.scheduler or ""
    tls_paths = {
        "tls_ca_file": options.tls_ca_file,
        "tls_client_cert": options.tls_cert,
        "tls_client_key": options.tls_key,
    }
    tls_arguments = {name: str(path) for name, path in tls_paths.items() if path}
    try:
        security = Security(require_encryption=bool(tls_arguments) or None, **tls_arguments)
        ssl_context = security.get_connection_args("client")["ssl_context"]
    except (OSError, ValueError) as error:
        source = format_list(dict.fromkeys(tls_arguments.values())) or "Dask's configuration"
        raise SystemProblem(f"cannot load the TLS certificate from {source}: {error}") from error
    if address.startswith("tls://") and ssl_context is None:
        raise SystemProblem(f"{address} needs the cluster's certificate. Give it by {_TLS_HINT}")
    try:
        return Client(
            address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, security=security
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise SystemProblem(
            f"cannot reach the Dask scheduler at {address}: {error}. Check that it runs. One with "
            f"TLS needs an address in tls://, and its own certificate, by {_TLS_HINT}"
        ) from error


class WorkerMonitor:
    """Times out when the cluster has had no workers for too long.

    The timeout is `options.queue_wait` until the first worker joins, and `options.worker_wait`
    afterwards. `get_workers` returns a value that is falsy if there are no workers.
    """

    def __init__(self, get_workers: Callable[[], Any], options: ExecutionOptions) -> None:
        self._get_workers = get_workers
        self._options = options
        self._next_poll_time = 0.0
        self._has_had_worker = False
        self._deadline: float | None = None

    def check_workers(self) -> None:
        """Poll the scheduler if a poll is due. Raise `SystemProblem` after the timeout."""
        now = time.monotonic()
        if now < self._next_poll_time:
            return
        self._next_poll_time = now + WORKER_POLL_INTERVAL_SECONDS

        if self._get_workers():
            if self._deadline is not None:
                logger.info("A worker has joined.")
            self._has_had_worker = True
            self._deadline = None
            return

        address = self._options.scheduler
        if self._has_had_worker:
            timeout_minutes = self._options.worker_wait
            timeout_text = f"{timeout_minutes:g} min (--worker-wait)"
        else:
            timeout_minutes = self._options.queue_wait
            timeout_text = f"{timeout_minutes:g} min (--queue-wait)"
        if self._deadline is None:
            self._deadline = now + 60 * timeout_minutes
            if self._has_had_worker:
                logger.warning(
                    "%s has lost every worker. Waiting up to %s for one.", address, timeout_text
                )
            else:
                logger.info("Waiting up to %s for a worker to join %s.", timeout_text, address)
        elif now > self._deadline:
            raise SystemProblem(
                f"the cluster at {address} has had no worker for {timeout_text}. "
                + _RESUME_HINT.format(condition="")
            )


def _run_task_on_worker(
    client_fingerprint: str, pickled_function: bytes, pickled_task: bytes
) -> Any:
    """Return the task's result.

    The version is checked before unpickling, since another version may lack the pickled classes.
    """
    if client_fingerprint != _initialize_worker():
        raise SystemProblem("a worker has another version of dbp-cv; install the same one on all")
    return pickle.loads(pickled_function)(pickle.loads(pickled_task))


@cache
def _initialize_worker() -> str:
    """Limit BLAS to one thread, as in a local run, and return the worker's code fingerprint."""
    threadpool_limits(1)
    return compute_code_fingerprint()
