"""Share a fixed number of cores among the sampler calls of a thread pool."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

_thread_state = threading.local()


class CoreAllocator:
    """Divides `core_count` cores equally among concurrent fits, with at least one core each.

    Setting `is_closed` cancels every later reservation, including those that are waiting.
    """

    def __init__(self, core_count: int, fit_count: int) -> None:
        self.cores_per_fit = max(1, core_count // fit_count)
        self.semaphore = threading.Semaphore(core_count // self.cores_per_fit)
        self.is_closed = False

    def register_thread(self) -> None:
        """Make `reserve_cores` use this allocator in the calling thread."""
        _thread_state.allocator = self


@contextmanager
def reserve_cores(chain_count: int) -> Iterator[int]:
    """Block until cores are free, and yield the number of chains that may run in parallel.

    A thread with no registered allocator gets one core at once.
    """
    allocator = getattr(_thread_state, "allocator", None) or CoreAllocator(1, 1)
    with allocator.semaphore:
        if allocator.is_closed:
            raise CancelledError
        yield min(chain_count, allocator.cores_per_fit)
