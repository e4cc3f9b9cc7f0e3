"""Exact flows in a window that slides one frame at a time, stitched into lasting identities."""

import collections
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dan_jax.errors import InputError
from dan_jax.flow.graph import Flow
from dan_jax.flow.solver import match, solve


class Arrival(NamedTuple):
    """The nodes that start in one frame, with the links into them. Nodes count from the stream's first."""

    frame: int
    sources: np.ndarray
    targets: np.ndarray
    costs: Flow


def slide(arrivals: Iterable[Arrival], length: int, delay: int) -> Iterator[np.ndarray]:
    """Yields the ids of each arrival's nodes (1, 2, 3..., or -1), from a look `delay` frames ahead.

    A delay of 0 is online, and `length // 2` is the paper's near-online. Frames ascend, and empty ones
    may be left out. Memory does not grow with the stream.
    """
    if not 0 <= delay < length:
        raise InputError(
            f"a window of {length} frames cannot have a delay of {delay}; keep it under the length"
        )
    window = _Window()
    waiting: collections.deque[tuple[int, range]] = collections.deque()
    for arrival in arrivals:
        while waiting and waiting[0][0] + delay < arrival.frame:  # Only after empty frames.
            yield window.ids(waiting.popleft()[1])
        waiting.append((arrival.frame, window.advance(arrival, length)))
        if waiting[0][0] + delay == arrival.frame:
            yield window.ids(waiting.popleft()[1])
    for _, nodes in waiting:
        yield window.ids(nodes)


class _Window:
    def __init__(self) -> None:
        self._arrivals: collections.deque[Arrival] = collections.deque()
        self._start = 0  # The stream's number for the window's first node.
        self._tracks = np.zeros(0, int)  # Of each node.
        self._ids = np.zeros(0, int)  # Of each track; 0 until it is first output, so that ids have no holes.
        self._issued = 0

    def advance(self, arrival: Arrival, length: int) -> range:
        """Solves the window that ends with `arrival`, and returns the numbers of the new nodes."""
        stop = self._start + len(self._tracks)
        self._arrivals.append(arrival)
        while self._arrivals[0].frame <= arrival.frame - length:
            self._start += len(self._arrivals.popleft().costs.det)
        before = self._tracks[len(self._tracks) - (stop - self._start) :]

        columns = zip(*((part.sources, part.targets, *part.costs) for part in self._arrivals), strict=True)
        sources, targets, link, *node_costs = map(np.concatenate, columns)
        inside = sources >= self._start
        self._tracks = solve(
            sources[inside] - self._start, targets[inside] - self._start, link[inside], *node_costs
        )

        # A track inherits from the previous window's track with which it shares the most nodes.
        after, count = self._tracks[: len(before)], self._tracks.max(initial=-1) + 1
        pairs, shared = np.unique((before * count + after)[(before >= 0) & (after >= 0)], return_counts=True)
        old, new = match(pairs // count, pairs % count, shared)
        self._ids, inherited = np.zeros(count, int), self._ids[old]
        self._ids[new] = inherited
        return range(stop, self._start + len(self._tracks))

    def ids(self, nodes: range) -> np.ndarray:
        tracks = self._tracks[nodes.start - self._start : nodes.stop - self._start]
        used = tracks[tracks >= 0]
        fresh = used[self._ids[used] == 0]
        self._ids[fresh] = self._issued + 1 + np.arange(len(fresh))
        self._issued += len(fresh)
        return np.append(self._ids, -1)[tracks]
