"""Readying the sizes that a live stream may need next, so that a growing crowd does not stall it.

A helper process compiles into the cache: tracing in a thread would hold the GIL, and a thread that is compiling
cannot be stopped at exit. A thread then loads the result. Which size serves a frame never depends on either.
"""

import atexit
import contextlib
import functools
import os
import pickle
import queue
import subprocess
import sys
import threading
from typing import NamedTuple

from sort_jax.runtime import cache
from sort_jax.runtime.programs import Program, Signature, program

SWITCH = "DAN_JAX_COMPILE_AHEAD"  # Set it to 0, and no helper starts.


class _Job(NamedTuple):
    program: Program
    signature: Signature
    load: bool


def expect(wanted: Program, soon: list[Signature], later: list[Signature]) -> None:
    """Loads the programs for `soon` in the background, and has those for `later` compiled."""
    # A frozen application's `sys.executable` is the application itself.
    if os.environ.get(SWITCH) != "0" and sys.executable and not getattr(sys, "frozen", False):
        for signature in soon + later:
            if wanted.cache_entry(signature):
                _worker().add(_Job(wanted, signature, signature in soon))


class _Worker:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._seen: set[_Job] = set()
        self._helper: subprocess.Popen | None = None
        self._in_jax = threading.Lock()
        self._process = os.getpid()
        threading.Thread(target=self._work, daemon=True).start()
        atexit.register(self._stop)

    def add(self, job: _Job) -> None:
        if job not in self._seen:
            self._seen.add(job)
            self._jobs.put(job)

    def _work(self) -> None:
        # Once a helper fails, the stream compiles for itself as it goes.
        with contextlib.suppress(OSError):
            while True:
                self._do(self._jobs.get())
                if self._helper and self._jobs.empty():
                    self._helper.communicate()
                    self._helper = None

    def _do(self, job: _Job) -> None:
        with self._in_jax:
            path = job.program.cache_entry(job.signature)
            request = job.program.function, job.program.settings, job.signature
            if path and not path.exists():
                self._helper = self._helper or _start_helper()
        if path and not path.exists() and self._helper and self._helper.stdin and self._helper.stdout:
            self._helper.stdin.write(pickle.dumps(request))
            self._helper.stdin.flush()
            self._helper.stdout.readline()
        if job.load and path and cache.read(path):
            with self._in_jax:
                job.program.prepare(job.signature)

    def _stop(self) -> None:
        """Python aborts if it ends while a thread is inside JAX."""
        if self._process == os.getpid():
            self._in_jax.acquire()
            if helper := self._helper:
                helper.kill()


_worker = functools.cache(_Worker)


def _start_helper() -> subprocess.Popen:
    place = cache.folder()
    assert place
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_COMPILATION_CACHE_DIR": str(place.parents[1])}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | variables,
    )


def _serve() -> None:
    """Compiles what the parent asks for, until its pipe closes."""
    if hasattr(os, "nice"):
        os.nice(10)
    replies = sys.stdout
    with contextlib.suppress(EOFError), contextlib.redirect_stdout(sys.stderr):
        while True:
            function, settings, signature = pickle.load(sys.stdin.buffer)
            program(function, **settings).prepare(signature)
            print(file=replies, flush=True)


if __name__ == "__main__":
    _serve()
