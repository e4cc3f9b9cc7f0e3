"""Running a tracker over whole sequences."""

import os
from collections.abc import Iterable, Iterator

from dan_jax.data.sequence import Boxes, Sequence
from sort_jax.sequences import track_rows


def track_sequences(
    sequences: Iterable[Sequence],
    method: str = "flow",
    online: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    keep_boxes: bool = False,
    min_score: float | None = None,
) -> Iterator[Boxes]:
    for sequence in sequences:
        if min_score is not None:
            sequence = sequence.replace(
                detections=sequence.detections[sequence.detections.scores > min_score]
            )
        if method == "dan":
            from dan_jax.affinity import association, embedder

            yield association.track(sequence, embedder.Embedder.load(checkpoint))
            continue
        boxes = sequence.detections
        rows, ids, corners = track_rows(boxes.frames - sequence.frames.start, boxes.corners)
        tracks = boxes[rows].replace(ids=ids)
        yield tracks if keep_boxes else tracks.replace(corners=corners.astype(float))
