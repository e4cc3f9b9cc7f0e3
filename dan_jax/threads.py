"""Spreading work that releases the GIL, such as decoding and compiled calls, over a few cores."""

import collections
import concurrent.futures
import contextlib
import functools
import os
from collections.abc import Callable, Generator, Iterable
from typing import Any

CORES = min(os.cpu_count() or 1, 8)


def ahead(jobs: Iterable[Callable[[], Any]], workers: int = 1) -> Generator[Any]:
    """Yields the jobs' results in order, while threads work on the next few."""
    pool = concurrent.futures.ThreadPoolExecutor(workers)
    pending: collections.deque[concurrent.futures.Future] = collections.deque()
    try:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@functools.cache
def lasting_pool() -> concurrent.futures.Executor:
    """For work so short that starting threads would outweigh it."""
    return concurrent.futures.ThreadPoolExecutor(CORES)


def one_blas_thread() -> contextlib.AbstractContextManager:
    """For small matrices. Idle BLAS threads would spin, on the cores that the networks need."""
    return _libraries().limit(limits=1, user_api="blas")


@functools.cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 - a controller finds only the libraries that are loaded, and SciPy has its own.
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
