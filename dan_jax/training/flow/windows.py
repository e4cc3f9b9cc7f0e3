"""Labelled flow graphs, and the small padded windows that training draws from them."""

import dataclasses
from typing import Self

import numpy as np

from dan_jax.affinity.embedder import Embedder
from dan_jax.data.batches import pad
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.evaluation.rules import scored_parts
from dan_jax.flow.graph import Flow, Graph, true_flow, true_ids
from dan_jax.flow.loss import loss_weights
from dan_jax.flow.paper.alfd import Trajectories
from dan_jax.flow.paper.costs import Features, Gate
from dan_jax.flow.paper.tracker import Candidates, candidates
from dan_jax.training.task import Batch


@dataclasses.dataclass(frozen=True)
class Labelled:
    """A sequence with its graph, which is built once for all models and folds."""

    sequence: Sequence
    graph: Candidates
    ids: np.ndarray  # Each detection's true identity, or -1.
    judged: np.ndarray  # False for a detection that the benchmark counts as neither right nor wrong.

    @classmethod
    def of(cls, sequence: Sequence, gate: Gate, embedder: Embedder | None = None, alfd: bool = False) -> Self:
        boxes = sequence.detections.valid()
        parts = scored_parts(sequence, boxes.replace(ids=np.arange(len(boxes))), by_class=False).values()
        truth, scored = map(Boxes.join, zip(*parts, strict=True))
        embeddings = None if embedder is None else embedder.embed_sequence(sequence, boxes)
        points = Trajectories.of(sequence, boxes) if alfd else None
        ids = true_ids(boxes, truth)
        judged = (ids >= 0) | np.isin(np.arange(len(boxes)), scored.ids)
        return cls(
            sequence.replace(detections=boxes), candidates(boxes, gate, embedder, embeddings, points), ids, judged
        )

    def window(self, anchor: int, frames: int, nodes: int, links: int, core: float, weights: dict[str, float]) -> Batch:
        """The detections nearest to row `anchor` in the `frames` around it, as many as there is room for."""
        boxes, (sources, targets, features) = self.sequence.detections, self.graph
        start = boxes.frames[anchor] - frames // 2
        rows = boxes.rows(start, start + frames)
        distance = np.abs(boxes.corners[rows] - boxes.corners[anchor]).sum(1)
        nearest = np.argsort(distance)
        nearest = nearest[self.judged[rows][nearest]][:nodes]

        # Nodes are numbered by distance, so that cutting the list short drops the farthest.
        place = np.full(len(distance) + 1, nodes)
        place[nearest] = np.arange(len(nearest))
        edges = np.arange(*np.searchsorted(sources, [rows.start, rows.stop]))
        sources, targets = (place[np.minimum(side[edges], rows.stop) - rows.start] for side in (sources, targets))
        farther = np.maximum(sources, targets)
        count = np.sort(farther)[links:].min(initial=len(nearest))
        sources, targets, edges = (part[farther < count] for part in (sources, targets, edges))
        chosen = rows.start + nearest[:count]

        def padded(flow: Flow) -> Flow:
            return Flow(*map(pad, flow, (links, nodes, nodes, nodes), strict=True))

        truth = true_flow(sources, targets, self.ids[chosen], boxes.frames[chosen])
        link, *node = loss_weights(sources, targets, self.ids[chosen], truth, **weights)
        # A track that the window cuts short looks like a false alarm, so only the middle is judged.
        central = np.abs(boxes.frames[chosen] - boxes.frames[anchor]) <= core * frames / 2
        if count < self.judged[rows].sum():
            central &= np.arange(count) < core * count
        weight = Flow(link * (central[sources] | central[targets]), *(part * central for part in node))
        return {
            "graph": Graph.padded(sources, targets, count, nodes, links),
            "features": Features(pad(features.link[edges], links), pad(features.node[chosen], nodes)),
            "truth": padded(truth),
            "weights": padded(weight),
        }
