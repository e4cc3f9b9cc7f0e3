"""Matching true boxes to tracked ones over a whole sequence, on the sparse pairs that overlap."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import scipy.optimize

from dan_jax.data.sequence import Boxes
from dan_jax.flow import solver
from sort_jax.boxes import iou

EPSILON = np.finfo(float).eps  # TrackEval's slack at every threshold.
MIN_IOU = 0.5
_PAIRS_AT_ONCE = 2**16
_DENSE_CELLS = 2**18
_CONTINUITY_BONUS = 1000


@dataclasses.dataclass(frozen=True)
class Pairs:
    """Rows of two tables whose boxes overlap in a frame, ordered by the first."""

    rows: np.ndarray
    columns: np.ndarray
    overlaps: np.ndarray

    def __getitem__(self, kept: np.ndarray) -> Self:
        return type(self)(self.rows[kept], self.columns[kept], self.overlaps[kept])

    def close(self) -> Self:
        """The pairs that overlap enough to be a match."""
        return self[self.overlaps >= MIN_IOU - EPSILON]


def overlapping(first: Boxes, second: Boxes, measure: Callable[..., np.ndarray] = iou) -> Pairs:
    """Finds the pairs with a positive `measure`. A sweep along x spares trying all those of a frame."""
    found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    flipped = (pair[::-1] for pair in _starting_inside(second, first, "right"))
    for rows, columns in itertools.chain(_starting_inside(first, second, "left"), flipped):
        overlaps = measure(first.corners.take(rows, axis=0), second.corners.take(columns, axis=0))
        kept = np.flatnonzero(overlaps > 0)
        found.append((rows[kept], columns[kept], overlaps[kept]))
    pairs = Pairs(*map(np.concatenate, zip(*found, strict=True)))
    return pairs[np.argsort(pairs.rows, kind="stable")]


def _starting_inside(outer: Boxes, inner: Boxes, side: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields, in blocks, the pairs in which the inner box's left edge lies within the outer box's width."""
    edges = inner.frames + 1j * inner.corners[:, 0]  # Complex numbers sort by frame, and then by x.
    order = np.argsort(edges, kind="stable")
    edges = edges[order]
    starts = edges.searchsorted(outer.frames + 1j * outer.corners[:, 0], side)  # type: ignore[call-overload]
    counts = np.maximum(edges.searchsorted(outer.frames + 1j * outer.corners[:, 2]) - starts, 0)
    cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
    for block in np.split(np.arange(len(outer)), cuts):
        sizes = counts[block]
        places = np.arange(sizes.sum()) + np.repeat(starts[block] - sizes.cumsum() + sizes, sizes)
        yield np.repeat(block, sizes), order[places]


def best_pairs(
    rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Marks the one-to-one pairs with the largest total gain."""
    if shape[0] * shape[1] <= _DENSE_CELLS:  # TrackEval's solver and matrix, so that ties fall the same way.
        costs = np.zeros(shape)
        costs[rows, columns] = -gains
        chosen_rows, chosen_columns = scipy.optimize.linear_sum_assignment(costs)
    else:
        chosen_rows, chosen_columns = solver.match(rows, columns, gains)
    partner = np.full(shape[0], -1)
    partner[chosen_rows] = chosen_columns
    return partner[rows] == columns


def match_frames(
    first: Boxes, second: Boxes, pairs: Pairs, gains: np.ndarray, earlier: np.ndarray | None = None
) -> np.ndarray:
    """Marks the best one-to-one pairs of each frame.

    `earlier` gives the pair that each one continues, or -1. Continuing a match then outweighs any gain.
    """
    rows, columns = pairs.rows, pairs.columns
    contested = (np.bincount(rows)[rows] > 1) | (np.bincount(columns)[columns] > 1)
    pair_frames = first.frames[rows]
    frames = np.unique(pair_frames[contested])
    spans = [
        table.searchsorted(frames, side).tolist()  # type: ignore[call-overload]
        for table in (pair_frames, first.frames, second.frames)
        for side in ("left", "right")
    ]
    matched = np.append(np.ones(len(rows), bool), False)
    for start, stop, top, bottom, left, right in zip(*spans, strict=True):
        here = slice(start, stop)
        gain = gains[here] if earlier is None else gains[here] + _CONTINUITY_BONUS * matched[earlier[here]]
        matched[here] = best_pairs(rows[here] - top, columns[here] - left, gain, (bottom - top, right - left))
    return matched[:-1]
