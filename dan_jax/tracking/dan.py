"""DAN's tracker, which matches boxes by their appearance and so needs frames."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from dan_jax.affinity import association
from dan_jax.affinity.association import Associator, Gallery, Rules, State, Tracks
from dan_jax.affinity.embedder import Embedder
from dan_jax.data.scores import ScoreRange
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage.archive import Tree
from dan_jax.errors import InputError
from dan_jax.tracking.methods import Detections, Extras, Found, Options
from dan_jax.tracking.snapshots import as_dicts, filled

SETTINGS = tuple(field.name for field in dataclasses.fields(Rules))


class DanStream:
    def __init__(self, associator: Associator) -> None:
        self._associator = associator

    def update(self, detections: Detections, extras: Extras, seconds: float) -> Found:
        if extras.image is None and len(detections.scores):
            raise InputError("dan needs the frame; pass image= to update")
        ids = self._associator.update(extras.image, *detections, seconds * self._associator.frame_rate)
        return Found(ids, detections.corners, detections.classes)

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        return self._associator.lost()

    def snapshot(self) -> Tree:
        return as_dicts(self._associator.state)

    def restore(self, arrays: Tree, version: int) -> None:
        if version == 1:
            tracks = Tracks(*(arrays[name] for name in ("ids", "classes", "corners", "velocity", "idle", "followed")))
            gallery = Gallery(*(arrays[name] for name in ("features", "owners", "ages")))
            arrays = as_dicts(State(tracks, gallery, arrays["last_id"], ScoreRange(np.zeros(()), *arrays["peaks"])))
        self._associator.state = filled(association.init(self._associator.embedder.width), arrays)


def open_stream(frame_rate: float, options: Options) -> DanStream:
    return DanStream(
        Associator(Embedder.load(options.checkpoint, options.device), frame_rate, Rules(**options.settings))
    )


def sequence_tracker(options: Options) -> Callable[[Sequence], Boxes]:
    embedder = Embedder.load(options.checkpoint, options.device)
    return functools.partial(association.track, embedder=embedder, rules=Rules(**options.settings))
