"""Reading and writing trees of arrays that have a column for each track."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from sort_jax.arrays import Array
from sort_jax.assignment import holders
from sort_jax.slots import take


def select[Tree](mask: Array, chosen: Tree, other: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(mask, a, b), chosen, other)


def scatter[Tree](tree: Tree, slots: Array, columns: Tree) -> Tree:
    """Writes `columns` into their `slots`. Those whose slot is -1 are left out."""
    sources = holders(slots, jax.tree.leaves(tree)[0].shape[-1])
    return select(sources >= 0, take(columns, sources), tree)


def in_halves[Tree, Other, Output](function: Callable[[Tree, Other], Output], first: Tree, second: Other) -> Output:
    """`function` of each of `first` with each of `second`, stacked for two halves that overlap if they must.

    A loop makes XLA compute its inputs beforehand, and not again for each pair.
    """
    count = jax.tree.leaves(first)[0].shape[-1]
    half = -(-count // 2)

    def turn(start: jax.Array) -> Output:
        part = jax.tree.map(lambda field: jax.lax.dynamic_slice_in_dim(field, start, half, -1)[..., None], first)
        return function(part, second)

    return jax.lax.map(turn, jnp.array([0, count - half], jnp.int32))
