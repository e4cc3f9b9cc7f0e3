"""Running a tracker over whole sequences."""

import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.threads import CORES, ahead
from dan_jax.tracking import methods

_SHORT = 200_000  # Detections.


def track_sequences(sequences: list[Sequence], *arguments: Any, **options: Any) -> Iterator[Boxes]:
    """Each sequence's tracks in turn. The other arguments are those of `sequence_runner`."""
    return sequence_runner(*arguments, **options)(sequences)


def sequence_runner(
    method: str = "flow",
    online: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    keep_boxes: bool = False,
    min_score: float | None = None,
    delay: float | None = None,
    device: Any = None,
    ignore_classes: bool = False,
    **settings: float,
) -> Callable[[list[Sequence]], Iterator[Boxes]]:
    """Checks the options, which `dan_jax.track` describes. The result tracks short sequences side by side."""
    if min_score is not None and not math.isfinite(min_score):
        raise InputError(f"min_score is {min_score}; it must be a finite number")
    if online and delay is not None:
        raise InputError("online and delay contradict each other; give one of them")
    options = methods.Options(checkpoint, settings, online, keep_boxes, delay, methods.device_named(device))
    track = methods.load(method, options).sequence_tracker(options)
    cut = -math.inf if min_score is None else min_score

    def track_one(sequence: Sequence) -> Boxes:
        if sequence.embeddings is not None:
            methods.check_is_default(method, "embeddings")
        boxes = sequence.detections
        if boxes.source_rows is None:
            boxes = boxes.replace(source_rows=np.arange(len(boxes)))
        kept = boxes[boxes.scores > cut]
        if ignore_classes:
            tracks = _with_own_classes(
                track(sequence.replace(detections=kept.replace(classes=0 * kept.classes))), boxes
            )
        else:
            tracks = track(sequence.replace(detections=kept))
        return tracks.replace(times=sequence.times(tracks.frames))

    def run(sequences: list[Sequence]) -> Iterator[Boxes]:
        # Frames keep every core busy as it is, and a thread on a long sequence could not be interrupted.
        if len(sequences) == 1 or any(each.images or len(each.detections) > _SHORT for each in sequences):
            return map(track_one, sequences)
        return ahead((functools.partial(track_one, each) for each in sequences), min(CORES, 4))

    return run


def _with_own_classes(tracks: Boxes, detections: Boxes) -> Boxes:
    """Each box gets its detection's class. One that fills a gap gets that of its track's last."""
    if not len(tracks) or tracks.source_rows is None or detections.source_rows is None:
        return tracks
    by_row = np.full(detections.source_rows.max() + 2, -1)
    by_row[detections.source_rows] = detections.classes
    order = np.argsort(tracks.ids, kind="stable")
    rows = tracks.source_rows[order]
    latest = np.maximum.accumulate(np.arange(len(rows)) * (rows >= 0))
    return tracks.replace(classes=by_row[rows[latest]][order.argsort()])
