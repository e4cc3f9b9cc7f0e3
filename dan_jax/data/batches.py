"""Compiled code wants one shape, so tables are padded, and long ones go through it in batches."""

from collections.abc import Callable, Iterator

import jax
import numpy as np


def pad(rows: np.ndarray, length: int, value: float = 0) -> np.ndarray:
    """Adds rows of `value` up to `length`."""
    if len(rows) == length:
        return rows
    padded = np.full((length, *rows.shape[1:]), value, rows.dtype)
    padded[: len(rows)] = rows
    return padded


def batches(count: int, size: int) -> Iterator[slice]:
    """The rows of each batch. Even no rows make one, so that results have a shape."""
    return (slice(start, min(start + size, count)) for start in range(0, max(count, 1), size))


def for_batches[Tree](function: Callable[..., Tree], inputs: Callable[[slice], tuple], count: int, size: int) -> Tree:
    """A compiled function's joined results on `inputs(rows)`, padded, for each batch of `count` rows."""
    outputs = [function(*jax.tree.map(lambda table: pad(table, size), inputs(rows))) for rows in batches(count, size)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *outputs)


def in_batches[Tree](function: Callable[..., Tree], size: int, *tables: np.ndarray) -> Tree:
    """`function(*tables)`, computed on `size` rows at a time. Shorter tables are padded to the longest."""
    count = max(map(len, tables))
    return for_batches(function, lambda rows: tuple(table[rows] for table in tables), count, size)
