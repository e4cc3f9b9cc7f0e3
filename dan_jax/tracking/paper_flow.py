"""Deep Network Flow as published, with learned costs from a checkpoint or else the hand-made ones."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage.archive import Tree
from dan_jax.errors import InputError
from dan_jax.flow.paper import NetworkFlow, candidates
from dan_jax.flow.paper.costs import Costs, Gate, hand_made
from dan_jax.flow.paper.windows import Identities
from dan_jax.flow.solver import solve
from dan_jax.tracking.methods import Detections, Extras, Found, Options
from dan_jax.tracking.snapshots import as_dicts, filled

SETTINGS: tuple[str, ...] = ()
# From the middle of the grid that the flow experiment searches. They suit scores from 0 to 1.
_HAND_MADE = {"det": -1.0, "gap": 0.2, "ends": 2.0}
_WINDOW = 32  # Frames.


class PaperFlowStream:
    """The paper's online mode: each frame ends a window, which is solved exactly."""

    def __init__(self, flow: NetworkFlow, frame_rate: float) -> None:
        self._flow = flow
        self._rate = frame_rate
        self._frame = 0
        self._boxes = Boxes.of([], [])  # Of the window.
        self._embeddings = np.zeros((0, flow.embedder.width if flow.embedder else 0), np.float32)
        self._identities = Identities()

    def update(self, detections: Detections, extras: Extras, seconds: float) -> Found:
        flow = self._flow
        new = Boxes.of(0, detections.corners, detections.scores, classes=detections.classes)
        if flow.embedder and extras.image is None and len(new):
            raise InputError("these costs have image terms; pass image= to update")
        self._frame += max(round(seconds * self._rate), 1)
        if not len(new):
            return Found(new.ids, new.corners, new.classes)
        dropped = self._boxes.rows(self._frame - flow.window + 1).start
        self._boxes = Boxes.join([self._boxes[dropped:], new.replace(frames=new.frames + self._frame)])
        if flow.embedder:
            self._embeddings = np.vstack([self._embeddings[dropped:], flow.embedder.embed(extras.image, new.corners)])
        graph = candidates(self._boxes, flow.gate, flow.embedder, self._embeddings)
        tracks = solve(graph.sources, graph.targets, *flow.costs(graph.features))
        self._identities, ids = self._identities.following(tracks, dropped).output(slice(-len(new), None))
        return Found(ids, new.corners, new.classes)

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """The paper has no motion model, so a track is expected at its last box."""
        ids = np.append(self._identities.ids, 0)[self._identities.tracks]
        last = len(ids) - 1 - np.unique(ids[::-1], return_index=True)[1]
        missed = self._frame + round(seconds * self._rate) - self._boxes.frames[last]
        last = last[(ids[last] > 0) & (missed > 0) & (missed < self._flow.gate.max_gap)]
        return ids[last], self._boxes.corners[last]

    def snapshot(self) -> Tree:
        window = {"frame": self._frame, "boxes": self._boxes.columns(), "embeddings": self._embeddings}
        return window | {"identities": as_dicts(self._identities)}

    def restore(self, arrays: Tree, version: int) -> None:
        self._frame = int(arrays["frame"])
        self._boxes = Boxes(**arrays["boxes"])
        self._embeddings = arrays["embeddings"]
        self._identities = filled(Identities(), arrays["identities"])


def open_stream(frame_rate: float, options: Options) -> PaperFlowStream:
    return PaperFlowStream(_load(options), frame_rate)


def sequence_tracker(options: Options) -> Callable[[Sequence], Boxes]:
    return functools.partial(_load(options).track, mode="online" if options.online else "whole")


def _load(options: Options) -> NetworkFlow:
    if options.checkpoint is None:
        return NetworkFlow(Costs(hidden=()), hand_made(**_HAND_MADE), Gate(), _WINDOW)
    flow = NetworkFlow.load(options.checkpoint)
    if not (flow.model.appearance or flow.model.affinity):
        return flow
    from dan_jax.affinity.embedder import VERSION_1, Embedder

    return dataclasses.replace(flow, embedder=Embedder.load(VERSION_1, options.device))
