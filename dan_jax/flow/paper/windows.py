"""Exact flows in a window that slides one frame at a time, stitched into lasting identities."""

import collections
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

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
        raise InputError(f"a window of {length} frames cannot have a delay of {delay}; keep it under the length")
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


class Identities(NamedTuple):
    """A window's tracks, with the ids that they carry over from the windows before."""

    tracks: Int[np.ndarray, " nodes"] = np.zeros(0, int)  # -1 for an unused node.
    ids: Int[np.ndarray, " tracks"] = np.zeros(0, int)  # 0 until first output, so that ids have no holes.
    issued: int = 0

    def following(self, tracks: np.ndarray, dropped: int) -> Identities:
        """Those of the next window, which lacks this one's first `dropped` nodes.

        A track inherits from the one with which it shares the most nodes.
        """
        before = self.tracks[dropped:]
        after = tracks[: len(before)]
        count = tracks.max(initial=-1) + 1
        pairs, shared = np.unique((before * count + after)[(before >= 0) & (after >= 0)], return_counts=True)
        old, new = match(pairs // count, pairs % count, shared)
        ids = np.zeros(count, int)
        ids[new] = self.ids[old]
        return Identities(tracks, ids, self.issued)

    def output(self, nodes: slice) -> tuple[Identities, np.ndarray]:
        """Gives ids to the tracks of these nodes that have none, and returns the nodes' ids."""
        tracks = self.tracks[nodes]
        used = tracks[tracks >= 0]
        fresh = used[self.ids[used] == 0]
        ids = self.ids.copy()
        ids[fresh] = self.issued + 1 + np.arange(len(fresh))
        return Identities(self.tracks, ids, self.issued + len(fresh)), np.append(ids, -1)[tracks]


class _Window:
    def __init__(self) -> None:
        self._arrivals: collections.deque[Arrival] = collections.deque()
        self._start = 0  # The stream's number for the window's first node.
        self._identities = Identities()

    def advance(self, arrival: Arrival, length: int) -> range:
        """Solves the window that ends with `arrival`, and returns the numbers of the new nodes."""
        start = self._start
        stop = start + len(self._identities.tracks)
        self._arrivals.append(arrival)
        while self._arrivals[0].frame <= arrival.frame - length:
            self._start += len(self._arrivals.popleft().costs.det)

        columns = zip(*((part.sources, part.targets, *part.costs) for part in self._arrivals), strict=True)
        sources, targets, link, *node_costs = map(np.concatenate, columns)
        inside = sources >= self._start
        tracks = solve(sources[inside] - self._start, targets[inside] - self._start, link[inside], *node_costs)
        self._identities = self._identities.following(tracks, self._start - start)
        return range(stop, self._start + len(tracks))

    def ids(self, nodes: range) -> np.ndarray:
        rows = slice(nodes.start - self._start, nodes.stop - self._start)
        self._identities, ids = self._identities.output(rows)
        return ids
