"""The chance of a link, given the others that compete for its two ends."""

import functools

import jax
import numpy as np

from sort_jax.arrays import Array


def among_rivals(logits: Array, sources: Array, targets: Array, nodes: int, passes: int = 3) -> Array:
    """Each link's log odds, given that an end and a start take one link at most.

    This is belief propagation for matchings (Williams and Lau, 2014), on NumPy or JAX arrays.
    """
    xp = logits.__array_namespace__()
    odds = xp.exp(xp.clip(logits, -30, 11))  # Larger odds would drown their rivals in float32 sums.

    def room(claims: Array, owners: Array) -> Array:
        totals = np.bincount(owners, claims) if xp is np else jax.ops.segment_sum(claims, owners, nodes)
        return 1 / (1 + xp.maximum(totals[owners] - claims, 0))

    def exchange(_: int, rooms: tuple[Array, Array]) -> tuple[Array, Array]:
        at_source = room(odds * rooms[1], sources)
        return at_source, room(odds * at_source, targets)

    rooms = (xp.ones_like(odds), xp.ones_like(odds))
    if xp is np:
        rooms = functools.reduce(lambda rooms, index: exchange(index, rooms), range(passes), rooms)
    else:
        rooms = jax.lax.fori_loop(0, passes, exchange, rooms)
    return xp.minimum(logits, 11) + xp.log(rooms[0] * rooms[1])
