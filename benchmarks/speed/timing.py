"""Times a piece of work in a process of its own, so that its compiling and its memory are its own."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

_TURNS, _TURN = 8, 0.2  # Each side gets this many turns of at least so many seconds,
_PATIENCE = 12  # or fewer once it has had this many seconds.
_prepared = []  # The work of a side's process.


class Work(NamedTuple):
    """Each item that `run` gives is one call by a user. `units` are the frames, or steps, of them all."""

    run: Callable[[], Iterable[Any]]
    units: int = 1


class _Run(NamedTuple):
    seconds: np.ndarray  # Of each call.
    cpu: float
    peak: int  # Kilobytes.


def once(call, units=1):
    return Work(lambda: (call() for _ in range(1)), units)


def measure(sides):
    """The figures of the `Work` that each side prepares. Preparing is not timed.

    The sides take turns, so that a machine whose speed drifts treats them alike.
    """
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {label: stack.enter_context(concurrent.futures.ProcessPoolExecutor(1, spawn)) for label in sides}
        first = {label: pools[label].submit(_start, prepare).result() for label, prepare in sides.items()}
        runs = {label: [] for label in sides}
        for turn in range(_TURNS):
            for label, pool in pools.items():
                if sum(run.seconds.sum() for run in runs[label]) < _PATIENCE or not turn:
                    runs[label] += pool.submit(_turn).result()
    return {label: _figures(*first[label], runs[label]) for label in sides}


def _figures(units, first, runs):
    totals = np.array([run.seconds.sum() for run in runs])
    figures = {"us": 1e6 * totals.min() / units, "compile, s": max(first - totals.min(), 0.0)}
    if len(runs[0].seconds) > 1:
        calls = np.concatenate([run.seconds for run in runs])
        figures["median"], figures["p99"] = 1e6 * np.percentile(calls, (50, 99))
    return figures | {"cores": sum(run.cpu for run in runs) / totals.sum(), "peak MB": runs[-1].peak // 1024}


def _start(prepare):
    os.environ["DAN_JAX_COMPILE_AHEAD"] = "0"  # Its helper would take a core from the other sides.
    _prepared.append(prepare())
    return _prepared[0].units, _run().seconds.sum()


def _turn():
    start, runs = time.perf_counter(), []
    while time.perf_counter() - start < _TURN:
        runs.append(_run())
    return runs


def _run():
    before, start = _usage(), time.perf_counter()
    seconds = np.diff(np.fromiter((time.perf_counter() for _ in _prepared[0].run()), float), prepend=start)
    cpu, peak = _usage()
    return _Run(seconds, cpu - before[0], peak)


def _usage():
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(each.ru_utime + each.ru_stime for each in used), max(each.ru_maxrss for each in used)
