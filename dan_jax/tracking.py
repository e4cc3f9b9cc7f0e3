"""Running a tracker over whole sequences."""

import functools
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from dan_jax.data.scores import worth_tracking
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.threads import CORES, ahead

if TYPE_CHECKING:
    from dan_jax.flow.networks import Weights

METHODS = ("flow", "dan", "sort")
_SHORT = 200_000  # Detections.


def track_sequences(
    sequences: list[Sequence],
    method: str = "flow",
    online: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    keep_boxes: bool = False,
    min_score: float | None = None,
) -> Iterator[Boxes]:
    """Each sequence's tracks in turn, short ones side by side. `dan_jax.track` describes the arguments."""
    check_method(method, checkpoint)
    if min_score is not None and not math.isfinite(min_score):
        raise InputError(f"min_score is {min_score}; it must be a finite number")
    if method == "flow":
        from dan_jax.flow.networks import Weights

        track = functools.partial(
            track_flow, weights=Weights.load(checkpoint), online=online, keep_boxes=keep_boxes
        )
    elif method == "dan":
        from dan_jax.affinity import association, embedder

        track = functools.partial(association.track, embedder=embedder.Embedder.load(checkpoint))
    else:
        track = functools.partial(_track_sort, keep_boxes=keep_boxes)
    cut = -math.inf if min_score is None else min_score

    def track_one(sequence: Sequence) -> Boxes:
        return track(sequence.replace(detections=sequence.detections[sequence.detections.scores > cut]))

    # Frames keep every core busy as it is, and a thread on a long sequence could not be interrupted.
    if len(sequences) == 1 or any(each.images or len(each.detections) > _SHORT for each in sequences):
        return map(track_one, sequences)
    return ahead((functools.partial(track_one, each) for each in sequences), min(CORES, 4))


def check_method(method: str, checkpoint: object) -> None:
    if method not in METHODS:
        raise InputError(f"the tracker is {method!r}; it must be one of {', '.join(METHODS)}")
    if method == "sort" and checkpoint is not None:
        raise InputError("sort has no weights; leave out the checkpoint, or choose flow or dan")


def checked_rate(frame_rate: float) -> float:
    if not 0.01 <= frame_rate <= 10_000:
        raise InputError(f"frame_rate is {frame_rate}; it must be from 0.01 to 10,000 frames a second")
    return float(frame_rate)


def sound(table: np.ndarray) -> np.ndarray:
    """Which rows of x1, y1, x2, y2, score can be tracked: finite, and with an area in single precision."""
    finite = np.abs(table) < 1e12
    if np.count_nonzero(finite) < finite.size:
        table = np.where(finite.all(1, keepdims=True), table, 0)
    table = table.astype(np.float32)
    return np.minimum(table[:, 2] - table[:, 0], table[:, 3] - table[:, 1]) > 1e-9


def trackable(boxes: Boxes) -> Boxes:
    """The rows that the default tracker looks at."""
    rows = np.flatnonzero(sound(np.c_[boxes.corners, boxes.scores]))
    return boxes[rows[worth_tracking(boxes.scores[rows], boxes.frames[rows])]]


def track_flow(
    sequence: Sequence, weights: "Weights", online: bool = False, keep_boxes: bool = False
) -> Boxes:
    """The default tracker on one sequence, with its frames if it has any."""
    from dan_jax.flow import default

    view = None
    if sequence.images:
        from dan_jax.flow.pictures import Viewer

        view = functools.partial(Viewer().view_all, sequence)
    boxes = trackable(sequence.detections)
    track = default.track_online if online else default.track_offline
    return track(boxes, sequence.rate, weights, default.Options(keep_boxes), view)


def _track_sort(sequence: Sequence, keep_boxes: bool) -> Boxes:
    from sort_jax.sequences import track_rows

    boxes = sequence.detections
    rows, ids, corners = track_rows(boxes.frames - sequence.frames.start, boxes.corners)
    tracks = boxes[rows].replace(ids=ids)
    return tracks if keep_boxes else tracks.replace(corners=corners.astype(float))
