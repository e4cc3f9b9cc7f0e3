"""The rules of arithmetic that this code is written for, whatever the host program has told JAX."""

import contextlib
from collections.abc import Iterator

import jax
import numpy as np

from sort_jax.arrays import Array

_NARROWER = {np.dtype(f"{kind}8"): np.dtype(f"{kind}4") for kind in "fiu"}


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """NumPy's broadcasting and JAX's default mixing of types, for this thread. It is also a decorator."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@contextlib.contextmanager
def usual_numerics() -> Iterator[None]:
    """The same, in 32 bits. Arrays from outside go through `narrowed` first."""
    with usual_promotion(), jax.enable_x64(False):
        yield


def narrowed(values: Array | float) -> Array:
    """An array of at most 32 bits an element."""
    array = values if isinstance(values, np.ndarray | jax.Array) else np.asarray(values)
    return array.astype(_NARROWER[array.dtype]) if array.dtype in _NARROWER else array
