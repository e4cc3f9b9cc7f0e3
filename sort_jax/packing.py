"""Trees of arrays as one array, for the edge of a compiled call, which pays for each array in and out."""

import math

import jax
import numpy as np

from sort_jax.arrays import Array


def pack(*trees: object) -> Array:
    """Joins 32-bit arrays into one of int32, bit for bit."""
    parts = [leaf.ravel().view(np.int32) for leaf in jax.tree.leaves(trees)]
    return parts[0].__array_namespace__().concat(parts)


def unpack[Tree](packed: Array, like: Tree) -> Tree:
    """Reads arrays with the shapes and types of `like` from the front of `packed`."""
    leaves, structure = jax.tree.flatten(like)
    arrays = []
    start = 0
    for leaf in leaves:
        arrays.append(packed[start : start + leaf.size].view(leaf.dtype).reshape(leaf.shape))
        start += leaf.size
    return jax.tree.unflatten(structure, arrays)


def pack_rows(tree: object) -> Array:
    """A float32 row for each item of 32-bit arrays that have their items along the last axis."""
    leaves = jax.tree.leaves(tree)
    parts = [leaf.reshape(math.prod(leaf.shape[:-1]), leaf.shape[-1]).view(np.float32) for leaf in leaves]
    return parts[0].__array_namespace__().concat(parts).T


def unpack_rows[Tree](rows: Array, like: Tree) -> Tree:
    """The inverse of `pack_rows`. `like` may hold any number of items."""
    leaves, structure = jax.tree.flatten(like)
    columns = rows.T
    arrays = []
    start = 0
    for leaf in leaves:
        stop = start + math.prod(leaf.shape[:-1])
        arrays.append(columns[start:stop].view(leaf.dtype).reshape(*leaf.shape[:-1], len(rows)))
        start = stop
    return jax.tree.unflatten(structure, arrays)
