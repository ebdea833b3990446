"""Work on several batches at once, with the results and errors of doing them in turn."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from stages.core.backend import Backend

T = TypeVar("T")
R = TypeVar("R")

# Each holds a batch, and Polars has threads of its own.
_MOST_THREADS = 8


def threads_of(backend: Backend) -> int:
    return getattr(backend, "threads", None) or os.cpu_count() or 1


def parallel_map(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Like `map`, and at most `threads` items ahead of the caller."""
    threads = min(threads, _MOST_THREADS)
    if threads <= 1:
        yield from map(work, items)
        return
    pending: deque[Future[R]] = deque()

    def submitted() -> Iterator[Future[R]]:
        try:
            for item in items:
                yield pool.submit(work, item)
        except Exception as error:
            failed: Future[R] = Future()
            failed.set_exception(error)
            yield failed

    pool = ThreadPoolExecutor(threads, "ingest")
    try:
        for future in submitted():
            pending.append(future)
            while pending and (len(pending) > threads or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        pool.shutdown()
    finally:
        # The garbage collector may end an abandoned map inside any lock, so this must not wait.
        pool.shutdown(wait=False, cancel_futures=True)
