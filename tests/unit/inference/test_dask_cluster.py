"""The timeouts for a cluster that has no workers."""

from types import SimpleNamespace

import pytest

from dbp_cv.config.execution_options import ExecutionOptions
from dbp_cv.errors import SystemProblem
from dbp_cv.inference import dask_cluster


def test_worker_that_joins_resets_the_timeout(monkeypatch):
    state = SimpleNamespace(minute=0, worker_count=0)
    options = ExecutionOptions(scheduler="unused")
    monitor = dask_cluster.WorkerMonitor(lambda: state.worker_count, options)
    monkeypatch.setattr(dask_cluster, "time", SimpleNamespace(monotonic=lambda: 60 * state.minute))
    worker_counts_by_minute = {0: 0, 700: 0, 701: 1, 702: 0, 711: 0, 712: 1, 713: 0, 722: 0}
    for minute, worker_count in worker_counts_by_minute.items():
        state.minute = minute
        state.worker_count = worker_count
        monitor.check_workers()
    state.minute = 724
    with pytest.raises(SystemProblem, match="no worker for 10 min"):
        monitor.check_workers()
