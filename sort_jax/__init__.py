"""SORT in JAX: a drop-in class, whole sequences at once, and the pure functions under both."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sort_jax.core import Settings, State, Tracks, init, resize, step
    from sort_jax.live import Sort
    from sort_jax.sequences import track

__all__ = ["Settings", "Sort", "State", "Tracks", "init", "resize", "step", "track"]


def __getattr__(name: str) -> Any:
    # On first use, so that `sort_jax.boxes` can be had without the second that JAX takes to load.
    if name not in __all__:
        raise AttributeError(f"module 'sort_jax' has no attribute {name!r}")
    module = {"Sort": "live", "track": "sequences"}.get(name, "core")
    return getattr(importlib.import_module(f"sort_jax.{module}"), name)
