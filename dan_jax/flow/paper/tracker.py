"""Deep Network Flow as published: one round of flow over single detections."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import numpy as np

from dan_jax.data.batches import batches, in_batches
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage import archive
from dan_jax.errors import InputError
from dan_jax.flow.graph import Flow
from dan_jax.flow.paper import alfd
from dan_jax.flow.paper.alfd import Trajectories
from dan_jax.flow.paper.costs import Costs, Features, Gate, box_features
from dan_jax.flow.paper.windows import Arrival, slide
from dan_jax.flow.solver import solve
from sort_jax.runtime.programs import program

if TYPE_CHECKING:
    from dan_jax.affinity.embedder import Embedder

MODES = ("whole", "near_online", "online")
_KIND = "network flow costs"
_CHUNK_ROWS = 2048  # Costs are computed on this many rows at a time, so they compile once.
_BLOCK_FRAMES = 64


class Candidates(NamedTuple):
    """A graph with its features. It does not depend on the costs, so many models can share it."""

    sources: np.ndarray
    targets: np.ndarray
    features: Features


def candidates(
    boxes: Boxes,
    gate: Gate,
    embedder: Embedder | None = None,
    embeddings: np.ndarray | None = None,
    points: Trajectories | None = None,
) -> Candidates:
    """`embeddings` holds the features that `embedder` gave each box."""
    sources, targets = gate.pairs(boxes)
    link, node = box_features(boxes, sources, targets)
    if embedder is not None and embeddings is not None:
        parts = batches(len(link), _CHUNK_ROWS)
        logits = [embedder.paired_logits(embeddings[sources[rows]], embeddings[targets[rows]]) for rows in parts]
        # Both are brought to the scale of the box features. DAN's logit for "unmatched" is 10.
        link = np.column_stack([link, np.concatenate(logits) / 10 - 1]).astype(np.float32)
        node = np.column_stack([node, embeddings]).astype(np.float32)
    if points is not None:
        link = np.hstack([link, points.describe(boxes, sources, targets)])
    return Candidates(sources, targets, Features(link, node))


@dataclasses.dataclass(frozen=True)
class NetworkFlow:
    """A tracker with trained or hand-made costs."""

    model: Costs
    variables: archive.Tree
    gate: Gate
    window: int  # Frames in a sliding window.
    embedder: Embedder | None = None  # For the image terms.

    def save(self, path: str | os.PathLike[str]) -> None:
        model = {name: getattr(self.model, name) for name in ("hidden", "cover", "appearance", "affinity", "alfd")}
        archive.save(path, _KIND, self.variables, {"model": model, "gate": vars(self.gate), "window": self.window})

    @classmethod
    def load(cls, path: str | os.PathLike[str], embedder: Embedder | None = None) -> Self:
        """Reads a weights file or a run's folder. Image terms need the `embedder` they were trained with."""
        variables, settings, _ = archive.load(path, _KIND)
        model = Costs(**settings["model"] | {"hidden": tuple(settings["model"]["hidden"])})
        return cls(model, variables, Gate(**settings["gate"]), settings["window"], embedder)

    def costs(self, features: Features) -> Flow:
        if (self.model.appearance or self.model.affinity) and features.node.shape[1] == 1:
            raise InputError("these costs have image terms; give them a sequence with frames, and an embedder")
        if self.model.alfd and features.link.shape[1] < alfd.WIDTH:
            raise InputError("these costs use ALFD, which is taken from a whole video; track a sequence with frames")
        links, nodes = map(len, features)
        network = functools.partial(program(_apply, model=self.model), self.variables)
        link, *node_costs = in_batches(network, _CHUNK_ROWS, *features)
        return Flow(link[:links], *(part[:nodes] for part in node_costs))

    def track(self, sequence: Sequence, mode: str = "whole") -> Boxes:
        """Returns the detections that are on a track, with ids from 1.

        "whole" solves the sequence at once. "near_online" outputs the middle frame of each sliding
        window, and "online" the newest.
        """
        if mode not in MODES:
            raise InputError(f"the flow's mode is {mode!r}; choose from {', '.join(MODES)}")
        boxes = sequence.detections.valid()
        embeddings = None
        if self.embedder is not None and sequence.images is not None:
            embeddings = self.embedder.embed_sequence(sequence, boxes)
        points = Trajectories.of(sequence, boxes) if self.model.alfd else None
        if mode == "whole":
            return self.link(boxes, candidates(boxes, self.gate, self.embedder, embeddings, points))
        starts = np.unique(boxes.frames, return_index=True)[1][::_BLOCK_FRAMES]
        blocks = (slice(*bounds) for bounds in itertools.pairwise([*starts, len(boxes)]))
        parts = ((boxes[rows], None if embeddings is None else embeddings[rows]) for rows in blocks)
        ids = np.concatenate([np.zeros(0, int), *self.stream(parts, mode == "online", points)])
        return boxes.replace(ids=ids)[ids > 0]

    def link(self, boxes: Boxes, graph: Candidates) -> Boxes:
        """Solves a whole graph at once."""
        ids = solve(graph.sources, graph.targets, *self.costs(graph.features)) + 1
        return boxes.replace(ids=ids)[ids > 0]

    def stream(
        self, blocks: Iterable[tuple[Boxes, np.ndarray | None]], online: bool = True, points: Trajectories | None = None
    ) -> Iterator[np.ndarray]:
        """Yields the ids (-1 for none) of each frame that has boxes, in flat memory.

        A block holds the valid detections of one or more whole frames, with DAN's features or None.
        """
        return slide(self._arrivals(blocks, points), self.window, 0 if online else self.window // 2)

    def _arrivals(
        self, blocks: Iterable[tuple[Boxes, np.ndarray | None]], points: Trajectories | None
    ) -> Iterator[Arrival]:
        boxes, embeddings, offset = Boxes.of([], []), None, 0
        for block, block_embeddings in blocks:
            if not len(block):
                continue
            if len(boxes) and block.frames[0] <= boxes.frames[-1]:
                raise InputError(f"frame {block.frames[0]} came after frame {boxes.frames[-1]}; give frames in order")
            stale = int(np.searchsorted(boxes.frames, block.frames[0] - self.gate.max_gap))
            boxes, offset = Boxes.join([boxes[stale:], block]), offset + stale
            embeddings = (
                block_embeddings if embeddings is None else np.concatenate([embeddings[stale:], block_embeddings])
            )
            sources, targets, features = candidates(boxes, self.gate, self.embedder, embeddings, points)
            link, *node_costs = self.costs(features)
            order = np.argsort(targets, kind="stable")
            sources, targets, link = sources[order], targets[order], link[order]
            for frame, rows in boxes.by_frame():
                if frame >= block.frames[0]:
                    into = slice(*np.searchsorted(targets, [rows.start, rows.stop]))
                    costs = Flow(link[into], *(part[rows] for part in node_costs))
                    yield Arrival(frame, sources[into] + offset, targets[into] + offset, costs)


def _apply(variables: archive.Tree, link: jax.Array, node: jax.Array, *, model: Costs) -> Flow:
    return model.costs(variables, Features(link, node))
