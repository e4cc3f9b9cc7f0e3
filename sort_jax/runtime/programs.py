"""Compiled functions from NumPy to NumPy, by default on a CPU client of our own.

That client starts no accelerator, ignores `jax.default_device`, and runs each call on the thread that makes it.
"""

import contextlib
import dataclasses
import functools
import os
import pathlib
import pickle
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src.config import persistent_cache_min_compile_time_secs
from jax.experimental import serialize_executable
from jaxlib import xla_client

from sort_jax.runtime import cache
from sort_jax.runtime.numerics import narrowed, usual_numerics

# These compile the default tracker's step in three quarters of the time, and it runs as fast.
_QUICK_COMPILING: dict[str, Any] = {"xla_backend_optimization_level": 1, "xla_cpu_prefer_vector_width": 512}


class Signature(NamedTuple):
    """What a call's arguments look like. Each signature compiles once."""

    structure: Any  # Of their tree.
    shapes: tuple[tuple[tuple[int, ...], np.dtype], ...]

    @classmethod
    def of(cls, *arguments: object) -> Signature:
        leaves, structure = jax.tree.flatten(arguments)
        return cls(structure, tuple((leaf.shape, leaf.dtype) for leaf in map(narrowed, leaves)))


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """Get one from `program`."""

    function: Callable[..., Any]
    device: jax.Device | None
    settings: dict[str, Hashable]
    _compiled: dict[Signature, jax.stages.Compiled] = dataclasses.field(default_factory=dict)
    _locks: dict[Signature, threading.Lock] = dataclasses.field(default_factory=dict)

    def __call__(self, *arguments: object) -> Any:
        _own_cpu()  # It refuses a forked process, where the call would hang.
        leaves, structure = jax.tree.flatten(arguments)
        leaves = list(map(narrowed, leaves))
        signature = Signature(structure, tuple([(leaf.shape, leaf.dtype) for leaf in leaves]))
        compiled = self._compiled.get(signature) or self.prepare(signature)
        return jax.tree.map(np.asarray, compiled(*leaves))

    def prepare(self, signature: Signature) -> jax.stages.Compiled:
        """Loads or compiles what calls with this signature need."""
        with self._locks.setdefault(signature, threading.Lock()):
            if signature not in self._compiled:
                path = self.cache_entry(signature)
                self._compiled[signature] = (path and _load(path)) or self._compile(signature, path)
        return self._compiled[signature]

    def cache_entry(self, signature: Signature) -> pathlib.Path | None:
        if self.device:
            return None
        module = self.function.__module__
        processor = xla_client.get_topology_for_devices([_own_cpu().device]).fingerprint()
        description = repr((module, self.function.__qualname__, self.settings, signature, processor))
        return cache.entry(module.partition(".")[0], description)

    def _compile(self, signature: Signature, path: pathlib.Path | None) -> jax.stages.Compiled:
        def flat(*leaves: jax.Array) -> object:
            return self.function(*jax.tree.unflatten(signature.structure, leaves), **self.settings)

        shapes = [jax.ShapeDtypeStruct(*shape) for shape in signature.shapes]
        with tracing(self.device):
            lowered = jax.jit(flat).lower(*shapes)
        if self.device:
            return lowered.compile()
        with persistent_cache_min_compile_time_secs(np.inf):  # JAX's own cache has no checksum.
            compiled = lowered.compile(_QUICK_COMPILING)
        if path:
            cache.write(path, pickle.dumps(serialize_executable.serialize(compiled)))
        return compiled


@functools.cache
def program(function: Callable[..., Any], device: jax.Device | None = None, **settings: Hashable) -> Program:
    """`function`, compiled with static `settings` bound. On our own CPU, it is kept between processes."""
    return Program(function, device, settings)


def resident[Tree](tree: Tree, device: jax.Device | None = None) -> Tree:
    """Arrays that many calls take, such as weights, placed once where the programs run."""
    return jax.device_put(jax.tree.map(narrowed, tree), device or _own_cpu().device)


@contextlib.contextmanager
def tracing(device: jax.Device | None = None) -> Iterator[None]:
    """The settings under which programs are traced, so that the host's never change one."""
    with jax.default_device(device or _own_cpu().device), usual_numerics(), jax.disable_jit(False):
        yield


class _Cpu(NamedTuple):
    device: jax.Device
    process: int


_FORKED = (
    "this process was forked after its parent had tracked, and JAX's threads do not survive a fork; "
    'start workers with multiprocessing.get_context("spawn")'
)
_starting = threading.Lock()
_started: list[_Cpu] = []


def _own_cpu() -> _Cpu:
    if not _started:
        with _starting:
            if not _started:
                client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
                [device] = client.devices()
                _started.append(_Cpu(device, os.getpid()))
    if _started[0].process != os.getpid():
        raise RuntimeError(_FORKED)
    return _started[0]


def _load(path: pathlib.Path) -> jax.stages.Compiled | None:
    if stored := cache.read(path):
        device = _own_cpu().device
        # Its checksum shows that `_compile` wrote it. Should JAX refuse it even so, it is compiled again.
        with contextlib.suppress(Exception):
            code, inputs, outputs = pickle.loads(stored)
            return serialize_executable.deserialize_and_load(code, inputs, outputs, device.client, [device])
    return None
