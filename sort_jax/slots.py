"""Fixed slots for a changing number of objects."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from sort_jax.arrays import Array
from sort_jax.assignment import holders

MAX_BOXES = 10_000  # In one frame. The matrices of a frame grow with the square of this.


def check_count(boxes: int) -> int:
    if boxes > MAX_BOXES:
        raise ValueError(f"a frame has {boxes:,} boxes and the limit is {MAX_BOXES:,}; drop the lowest scores")
    return boxes


def capacity(count: int) -> int:
    """The slots for `count` objects: 8, 16, 32, 48, 64, 96, 128, 192... Each size compiles once."""
    power = max(8, 1 << (int(count) - 1).bit_length())
    return power * 3 // 4 if power >= 64 and count <= power * 3 // 4 else power


def neighbours(size: int, sizes: tuple[int, ...]) -> list[int]:
    """The other `sizes`, in the order in which a stream now at `size` may need them."""
    larger = [other for other in sizes if other > size]
    smaller = [other for other in reversed(sizes) if other < size]
    return larger[:2] + smaller[:1] + larger[2:] + smaller[1:]


def rank(mask: jax.Array) -> jax.Array:
    """Numbers the true entries 1, 2, 3... and gives the others 0."""
    return jnp.where(mask, jnp.cumsum(mask, dtype=jnp.int32), 0)


def allocate(newcomers: jax.Array, free: jax.Array) -> jax.Array:
    """The index of the newcomer that each slot receives, or -1. Both arguments are masks."""
    return jnp.where(free, holders(rank(newcomers) - 1, len(free))[rank(free) - 1], -1)


def take[Tree](tree: Tree, items: Array) -> Tree:
    """Some of the items of arrays that have them along the last axis."""
    return jax.tree.map(lambda field: field[..., items], tree)


def move[Tree](tree: Tree, used: np.ndarray, slots: int) -> Tree:
    """Copies the `used` slots of each array's last axis to the front of `slots` zeroed ones."""

    def moved(field: Array) -> np.ndarray:
        kept = np.asarray(field)[..., used]
        return np.pad(kept, [(0, 0)] * (kept.ndim - 1) + [(0, slots - kept.shape[-1])])

    return jax.tree.map(moved, tree)


def with_room[Result](attempt: Callable[[int], tuple[Result, int]], slots: int) -> Result:
    """Repeats `attempt(slots)`, which also gives the boxes that found no slot, until there are none."""
    result, overflow = attempt(slots)
    while overflow:
        slots = capacity(slots + min(overflow, slots))
        result, overflow = attempt(slots)
    return result
