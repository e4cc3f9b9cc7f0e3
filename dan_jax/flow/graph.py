"""The flow graph and its true flow. A node is a detection or a tracklet, known only by its index."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dan_jax.data.batches import pad
from dan_jax.data.overlaps import overlapping
from dan_jax.data.sequence import Boxes
from sort_jax.arrays import Array


class Flow(NamedTuple):
    """A value for every variable of a graph: its flow, its cost or its weight in the loss."""

    link: Float[Array, " links"]
    det: Float[Array, " nodes"]
    enter: Float[Array, " nodes"]  # The paper's "in".
    leave: Float[Array, " nodes"]  # The paper's "out".


class Graph(NamedTuple):
    """A graph padded to a fixed size, for compiled code."""

    sources: Int[Array, " links"]
    targets: Int[Array, " links"]
    link_mask: Bool[Array, " links"]
    node_mask: Bool[Array, " nodes"]

    @classmethod
    def padded(cls, sources: np.ndarray, targets: np.ndarray, count: int, nodes: int, links: int) -> Graph:
        """A graph of `count` nodes, in room for `nodes` and `links`."""
        link_mask, node_mask = np.arange(links) < len(sources), np.arange(nodes) < count
        return cls(pad(sources.astype(np.int32), links), pad(targets.astype(np.int32), links), link_mask, node_mask)

    @property
    def mask(self) -> Flow:
        return Flow(self.link_mask, self.node_mask, self.node_mask, self.node_mask)


def candidate_pairs(
    first: np.ndarray,
    last: np.ndarray,
    max_gap: int,
    positions: np.ndarray | None = None,
    reach: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (sources, targets) whose target starts 1 to `max_gap` frames after its source ends.

    To gate without visiting every pair, give `positions`, where each node starts along one axis, and
    `reach(sources, gaps)`, the lowest and highest position at which each source may be found after
    that gap. Pairs come in order of source.
    """
    frames, frame_of = np.unique(first, return_inverse=True)
    sources, later = _expand(*(np.searchsorted(frames, last + gap, "right") for gap in (0, max_gap)))
    if positions is None or reach is None:
        positions, low, high = np.zeros(len(first)), np.zeros(1), np.zeros(1)
    else:
        low, high = reach(sources, frames[later] - last[sources])
    limit = np.abs(positions).max(initial=0) + 1
    keys = frame_of * (4 * limit) + positions  # One sorted axis, on which frames lie well apart.
    order = np.argsort(keys, kind="stable")
    keys, offset = keys[order], later * (4 * limit)
    spans, places = _expand(
        np.searchsorted(keys, offset + np.clip(low, -limit, limit), "left"),
        np.searchsorted(keys, offset + np.clip(high, -limit, limit), "right"),
    )
    return sources[spans], order[places]


def true_ids(detections: Boxes, truth: Boxes, min_iou: float = 0.5) -> np.ndarray:
    """Returns each detection's identity, or -1: each true box takes its highest-scoring detection."""
    pairs = overlapping(detections, truth)
    seen, labelled = detections.classes[pairs.rows], truth.classes[pairs.columns]
    pairs = pairs[(pairs.overlaps > min_iou) & ((seen == labelled) | (seen < 0) | (labelled < 0))]
    pairs = pairs[np.lexsort((-pairs.overlaps, -detections.scores[pairs.rows]))]
    label_of: dict[int, int] = {}
    taken = set()
    for row, label in zip(pairs.rows.tolist(), pairs.columns.tolist(), strict=True):
        if row not in label_of and label not in taken:
            label_of[row] = label
            taken.add(label)
    ids = np.full(len(detections), -1)
    ids[list(label_of)] = truth.ids[list(label_of.values())]
    return ids


def true_flow(sources: np.ndarray, targets: np.ndarray, ids: np.ndarray, first: np.ndarray) -> Flow:
    """Links each node to the next of its identity. Where that pair is no candidate, the path breaks."""
    order = np.lexsort((first, ids))
    following = np.full(len(ids), -1)
    following[order[:-1]] = order[1:]
    det = ids >= 0
    link = det[sources] & (ids[sources] == ids[targets]) & (following[sources] == targets)
    enter, leave = det.copy(), det.copy()
    enter[targets[link]] = leave[sources[link]] = False
    return Flow(*(part.astype(np.float32) for part in (link, det, enter, leave)))


def _expand(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lists every member of several ranges, after the number of its range."""
    counts = np.maximum(stops - starts, 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts + counts - np.cumsum(counts))[owners]
