"""Made-up frames that take trackers through every size that they may meet, so that each is compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dan_jax.data.inputs import as_array
from dan_jax.data.limits import MAX_DETECTIONS_PER_FRAME
from sort_jax.slots import capacity

_FRAMES = 4  # Enough for a delay to have tracks to settle.


def rehearse(
    trackers: list[Any], update: Callable[[np.ndarray, np.ndarray | None], object], max_boxes: int, embeddings: Any
) -> None:
    """`update` gives every tracker these boxes, and vectors as wide as the sample `embeddings`."""
    for count in sorted({capacity(count) for count in range(1, min(max_boxes, MAX_DETECTIONS_PER_FRAME) + 1)}):
        count = min(count, MAX_DETECTIONS_PER_FRAME)
        vectors = None if embeddings is None else np.ones((count, as_array(embeddings).shape[-1]))
        for tracker in trackers:
            tracker.reset()
        for _ in range(_FRAMES if trackers[0]._delay else 1):
            update(2.0 * np.arange(count)[:, None] + [0, 0, 1, 1], vectors)
        if trackers[0]._delay:
            trackers[0].flush()
