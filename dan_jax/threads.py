"""Spreading work that releases the GIL, such as decoding and compiled calls, over a few cores."""

import collections
import concurrent.futures
import functools
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

CORES = min(os.cpu_count() or 1, 8)


def ahead(jobs: Iterable[Callable[[], Any]], workers: int = 1) -> Generator[Any, None, None]:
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


def spread(work: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    """`work` on each part, in threads that are kept for the next call."""
    return list(map(work, parts) if len(parts) == 1 else _pool().map(work, parts))


@functools.cache
def _pool() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(CORES)
