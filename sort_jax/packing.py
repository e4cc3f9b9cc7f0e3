"""Cheap calls into compiled code, whose work on one frame takes only microseconds."""

import os
import time
from typing import Any

import jax
import numpy as np

_POLLING = 1e-3  # Seconds.
_give_way = getattr(os, "sched_yield", lambda: None)  # Windows has none.


def pack(*trees: Any) -> Any:
    """Joins 32-bit arrays into one, bit for bit: a jitted call pays for each array in and out."""
    parts = [leaf.ravel().view(np.int32) for leaf in jax.tree.leaves(trees)]
    return parts[0].__array_namespace__().concat(parts)


def unpack(packed: Any, like: Any) -> Any:
    """Reads arrays with the shapes and types of `like` from the front of `packed`, a JAX or NumPy array."""
    leaves, structure = jax.tree.flatten(like)
    arrays, start = [], 0
    for leaf in leaves:
        arrays.append(packed[start : start + leaf.size].view(leaf.dtype).reshape(leaf.shape))
        start += leaf.size
    return jax.tree.unflatten(structure, arrays)


def fetch(result: Any) -> np.ndarray:
    """Waits for a result, at first by polling: waking a sleeping core can take longer than the work."""
    deadline = time.perf_counter() + _POLLING
    while not result.is_ready() and time.perf_counter() < deadline:
        _give_way()
    return np.asarray(result)
