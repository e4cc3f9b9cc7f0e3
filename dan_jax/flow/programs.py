"""Traced programs, kept beside JAX's cache of compiled ones. Loading one is quicker than tracing it."""

import contextlib
import functools
import hashlib
import pathlib
from collections.abc import Callable
from typing import Any

import jax

import dan_jax
import sort_jax
from dan_jax.data.atomic import replacing
from dan_jax.errors import InputError


@functools.cache
def jit(function: Callable[..., Any], **settings: Any) -> Any:
    """`jax.jit` for a function of this package, with its static `settings` bound."""
    bound = functools.partial(function, **settings)

    def call(*arrays: Any) -> Any:
        options = jax.config.values
        folder = options["jax_compilation_cache_dir"]
        if not folder or "://" in folder:
            return bound(*arrays)
        shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arrays)
        modes = jax.default_backend(), options["jax_enable_x64"], options["jax_default_matmul_precision"]
        key = repr((function.__name__, settings, shapes, modes, jax.__version__, _source_digest()))
        path = pathlib.Path(folder, f"dan_jax-{hashlib.sha256(key.encode()).hexdigest()}")
        program = path.read_bytes() if path.exists() else b""
        if not program:
            program = bytes(jax.export.export(jax.jit(bound))(*shapes).serialize())
            with contextlib.suppress(OSError, InputError), replacing(path) as draft:
                draft.write_bytes(program)
        return jax.export.deserialize(bytearray(program)).call(*arrays)

    return jax.jit(call)


@functools.cache
def _source_digest() -> str:
    folders = (pathlib.Path(module).parent for module in (dan_jax.__file__, sort_jax.__file__))
    sources = sorted(path for folder in folders for path in folder.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
