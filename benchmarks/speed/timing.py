"""Times a piece of work in a process of its own, so that its compiling and its memory are its own."""

import concurrent.futures
import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

_SECONDS = 2.5  # Work is repeated for this long after its first run.


class Work(NamedTuple):
    """Each item that `run` gives is one call by a user. `units` are the frames, or steps, of them all."""

    run: Callable[[], Iterable[Any]]
    units: int = 1


def once(call, units=1):
    return Work(lambda: (call() for _ in range(1)), units)


def measure(prepare):
    """The figures of the `Work` that `prepare` returns. Preparing is not timed."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, prepare).result()


def _measure(prepare):
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    work = prepare()
    first, runs = _calls(work).sum(), []
    start, spent = time.perf_counter(), sum(os.times()[:4])
    while not runs or time.perf_counter() - start < _SECONDS:
        runs.append(_calls(work))
    cores = (sum(os.times()[:4]) - spent) / (time.perf_counter() - start)
    best = min(run.sum() for run in runs)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    figures = {"us": 1e6 * best / work.units, "compile, s": max(first - best, 0.0), "cores": cores}
    if len(runs[0]) > 1:
        figures["median"], figures["p99"] = 1e6 * np.percentile(np.concatenate(runs), (50, 99))
    return figures | {"peak MB": peak // 1024}


def _calls(work):
    start = time.perf_counter()
    return np.diff(np.fromiter((time.perf_counter() for _ in work.run()), float), prepend=start)
