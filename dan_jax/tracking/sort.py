"""SORT as published: it counts updates, not seconds, and ignores scores and classes."""

from collections.abc import Callable

import numpy as np

import sort_jax
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage.archive import Tree
from dan_jax.errors import InputError
from dan_jax.tracking.methods import Detections, Extras, Found, Options
from dan_jax.tracking.snapshots import as_dicts, filled
from sort_jax import core, kalman
from sort_jax.sequences import track_rows

SETTINGS = core.Settings._fields


class SortStream:
    def __init__(self, settings: core.Settings) -> None:
        self._sort = sort_jax.Sort(*settings)

    def update(self, detections: Detections, extras: Extras, seconds: float) -> Found:
        tracks = self._sort.step(detections.corners)
        shown = tracks.ids > 0
        found = Found(np.full(len(detections.scores), -1), detections.corners.copy(), detections.classes)
        found.ids[tracks.rows[shown]] = tracks.ids[shown]
        found.corners[tracks.rows[shown]] = tracks.boxes[shown]
        return found

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        return core.lost(self._sort.state)

    def snapshot(self) -> Tree:
        return as_dicts(self._sort.state)

    def restore(self, arrays: Tree, version: int) -> None:
        if version == 1:
            ids, time_since_update, hit_streak = arrays["life"]
            belief = kalman.Belief(*arrays["belief"])
            self._sort.state = core.State(belief, ids, time_since_update, hit_streak, core.Counts(*arrays["counts"]))
        else:
            self._sort.state = filled(core.init(0), arrays)


def open_stream(frame_rate: float, options: Options) -> SortStream:
    return SortStream(_settings(options))


def sequence_tracker(options: Options) -> Callable[[Sequence], Boxes]:
    settings = _settings(options)

    def track(sequence: Sequence) -> Boxes:
        boxes = sequence.detections
        rows, ids, corners = track_rows(boxes.frames - sequence.frames.start, boxes.corners, settings)
        tracks = boxes[rows].replace(ids=ids)
        return tracks if options.keep_boxes else tracks.replace(corners=corners.astype(float))

    return track


def _settings(options: Options) -> core.Settings:
    try:
        return core.PUBLISHED._replace(**options.settings).checked()  # type: ignore[arg-type]
    except ValueError as error:
        raise InputError(str(error)) from None
