"""Exact assignment by shortest augmenting paths, started from the greedy match.

Only rows that lose their best column to another row start a search, so an easy frame costs two passes over
the matrix.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from sort_jax.runtime.numerics import narrowed, usual_numerics


class _Match(NamedTuple):
    column_of: jax.Array  # (rows,) -1 for none
    row_of: jax.Array  # (columns,) -1 for none
    prices: jax.Array  # (columns,) the dual variables, 0 for free columns
    waiting: jax.Array  # (rows,) rows that have yet to search


class _Search(NamedTuple):
    row: jax.Array  # The row to expand next, or -1 once the cheapest path is known.
    offset: jax.Array  # That row's distance plus its profit.
    distance: jax.Array  # (columns,)
    reached_from: jax.Array  # (columns,)
    settled: jax.Array  # (columns,)
    length: jax.Array  # The cheapest complete path so far.
    last_row: jax.Array  # Its last row, which takes `last_column` or, if that is -1, goes unmatched.
    last_column: jax.Array


def assign(gains: jax.Array) -> jax.Array:
    """The column of each row, or -1, in the one-to-one match of the greatest total gain.

    Pairs whose gain is not positive are never matched, so zeros serve as padding.

    >>> assign(jnp.array([[0.9, 0.8], [0.7, 0.0], [0.0, 0.0]])).tolist()
    [1, 0, -1]
    """
    gains = narrowed(gains)
    with usual_numerics():
        return match(gains)[0]


def match(gains: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`assign` in both directions: the column of each row, and the row of each column."""
    rows, columns = gains.shape
    if not gains.size:
        return jnp.full(rows, -1), jnp.full(columns, -1)
    gains = jnp.where(gains > 0, gains, 0)
    best = gains.max(1)
    wish = jnp.where(best > 0, _first(gains == best[:, None]), -1)
    row_of = holders(wish, columns)
    granted = row_of[wish] == jnp.arange(rows)
    greedy = _Match(jnp.where(granted, wish, -1), row_of, jnp.zeros(columns, gains.dtype), (wish >= 0) & ~granted)
    exact = lax.while_loop(lambda state: state.waiting.any(), lambda state: _augment(gains, state), greedy)
    return exact.column_of, exact.row_of


def holders(keys: jax.Array, size: int) -> jax.Array:
    """For each number under `size`, the first index at which `keys` holds it, or -1."""
    count = len(keys)
    found = jnp.full(size, count).at[keys].min(jnp.arange(count), mode="drop", wrap_negative_indices=False)
    return jnp.where(found < count, found, -1).astype(jnp.int32)


def _first(mask: jax.Array) -> jax.Array:
    """The first true index along the last axis, which must have one. On a CPU, argmax is far slower."""
    return jnp.where(mask, jnp.arange(mask.shape[-1], dtype=jnp.int32), mask.shape[-1]).min(-1)


def _augment(gains: jax.Array, state: _Match) -> _Match:
    """Adds one waiting row by Dijkstra's search for the cheapest chain of displacements."""
    rows, columns = (jnp.arange(size, dtype=jnp.int32) for size in gains.shape)
    source, none = _first(state.waiting), jnp.int32(-1)

    def expand(search: _Search) -> _Search:
        offers = gains[search.row]
        through = search.offset - offers + state.prices
        nearer = (offers > 0) & ~search.settled & (through < search.distance)
        distance = jnp.where(nearer, through, search.distance)
        reached_from = jnp.where(nearer, search.row, search.reached_from)
        length = jnp.minimum(search.length, search.offset)  # Any row may give up its whole profit.
        last_row = jnp.where(search.offset < search.length, search.row, search.last_row)

        frontier = jnp.where(search.settled, jnp.inf, distance)
        nearest = frontier.min()
        column = _first(frontier == nearest)
        owner, goes_on = state.row_of[column], nearest < length
        ends_free = goes_on & (owner < 0)
        return _Search(
            jnp.where(goes_on, owner, none),
            nearest + gains[owner, column] - state.prices[column],
            distance,
            reached_from,
            search.settled | (goes_on & (columns == column)),
            jnp.where(ends_free, nearest, length),
            jnp.where(ends_free, reached_from[column], last_row),
            jnp.where(ends_free, column, none),
        )

    far = jnp.full_like(state.prices, jnp.inf)
    start = _Search(source, jnp.zeros_like(far[0]), far, jnp.full_like(columns, -1), far < 0, far[0], none, none)
    path = lax.while_loop(lambda search: search.row >= 0, expand, start)

    def flip(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        row, column, column_of, row_of = carry
        vacated = state.column_of[row]
        return (
            jnp.where(vacated < 0, none, path.reached_from[vacated]),
            vacated,
            jnp.where(rows == row, column, column_of),
            jnp.where(columns == column, row, row_of),
        )

    end: tuple[jax.Array, ...] = (path.last_row, path.last_column, state.column_of, state.row_of)
    *_, column_of, row_of = lax.while_loop(lambda carry: carry[0] >= 0, flip, end)
    prices = state.prices + jnp.where(path.settled, path.length - path.distance, 0)
    return _Match(column_of, row_of, prices, state.waiting & (rows != source))
