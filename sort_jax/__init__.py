"""SORT in JAX: a drop-in class, whole sequences at once, and the pure functions under both."""

from sort_jax.core import Settings, State, Tracks, init, resize, step
from sort_jax.live import Sort
from sort_jax.sequences import track

__all__ = ["Settings", "Sort", "State", "Tracks", "init", "resize", "step", "track"]
