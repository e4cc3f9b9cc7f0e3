"""Default trackers for several cameras, stepped together."""

import itertools
import os
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np

from dan_jax.data.storage import archive
from dan_jax.data.storage.archive import Archive
from dan_jax.errors import InputError
from dan_jax.tracking import flow
from dan_jax.tracking.live import Result, Tracker
from dan_jax.tracking.methods import Detections, Found
from dan_jax.tracking.rehearsal import rehearse

_KIND = "cameras' state"


class Cameras:
    """The options are `Tracker`'s. `frame_rate` may have an entry for each camera, and a `device` runs the step too."""

    def __init__(self, count: int, frame_rate: float | Sequence[float | None] | None = None, **options: Any) -> None:
        if count < 1:
            raise InputError(f"count is {count}; it must be 1 or more")
        rates: Any = frame_rate if np.ndim(frame_rate) else [frame_rate] * count
        if len(rates) != count:
            raise InputError(f"there are {count} cameras and {len(rates)} frame rates; give one, or one for each")
        self.trackers = [Tracker("flow", frame_rate=rate, **options) for rate in rates]

    def update(
        self,
        boxes: Sequence[Any],
        scores: Sequence[Any] | None = None,
        classes: Sequence[Any] | None = None,
        images: Sequence[Any] | None = None,
        times: Sequence[float | None] | None = None,
        embeddings: Sequence[Any] | None = None,
    ) -> list[Result]:
        """`Tracker.update`, with one entry for each camera in every argument."""
        count = len(self.trackers)
        arguments = boxes, scores, classes, images, times, embeddings
        columns = [[None] * count if column is None else column for column in arguments]
        if any(len(column) != count for column in columns):
            raise InputError(f"there are {count} cameras; give each argument one entry for each")
        frames = list(map(Tracker._read, self.trackers, *columns, strict=True))
        for tracker, frame in zip(self.trackers, frames, strict=True):
            tracker._begin(frame)
        counts = [len(frame.detections.scores) for frame in frames]
        ids, corners, voted, chances = flow.update_together(
            [cast(flow.FlowStream, tracker._stream) for tracker in self.trackers],
            Detections(*map(np.concatenate, zip(*(frame.detections for frame in frames), strict=True))),
            np.array(counts),
            [frame.extras for frame in frames],
            [frame.seconds for frame in frames],
        )
        assert chances is not None
        parts = itertools.starmap(slice, itertools.pairwise(itertools.accumulate(counts, initial=0)))
        found = (Found(ids[own], corners[own], voted[own], chances[own]) for own in parts)
        return list(map(Tracker._result, self.trackers, frames, found, strict=True))

    def warm_up(self, max_boxes: int = 64, image: Any = None, embeddings: Any = None) -> None:
        """`Tracker.warm_up`, for the step of all the cameras."""
        first = self.trackers[0]
        count = len(self.trackers)
        options = {name: value for name, value in first._options.items() if name != "method"}
        twins = Cameras(count, **options, device=first._device)

        def update(boxes: np.ndarray, vectors: np.ndarray | None) -> None:
            twins.update([boxes] * count, images=[image] * count, embeddings=[vectors] * count)

        rehearse(twins.trackers, update, max_boxes, embeddings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes every camera's settings and state into one file."""
        stored = [tracker._stored() for tracker in self.trackers]
        arrays = {str(index): each.arrays for index, each in enumerate(stored)}
        archive.save(path, _KIND, arrays, {"cameras": [each.settings for each in stored]})

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], checkpoint: str | os.PathLike[str] | None = None, device: Any = None
    ) -> Self:
        arrays, settings, version = archive.load(path, _KIND)
        cameras = cls.__new__(cls)
        cameras.trackers = [
            Tracker._restored(Archive(arrays[str(index)], own, version), checkpoint, device)
            for index, own in enumerate(settings["cameras"])
        ]
        return cameras
