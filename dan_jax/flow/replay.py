"""The online tracker over a recorded sequence, scanned a few frames at a time."""

from collections.abc import Callable

import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.flow import online, stepping
from dan_jax.flow.graph import pad
from dan_jax.flow.networks import Weights

_FRAMES_AT_ONCE = 16
_SHORT = 8000  # Boxes. So few are tracked at one size, which is quicker than loading a second.


class Replay:
    """Tracks the consecutive parts of one sequence. Frames with no boxes only let time pass."""

    def __init__(self, weights: Weights, rate: float, follow_camera: bool = True) -> None:
        self._weights, self._rate, self._follow_camera = weights, rate, follow_camera
        self._memory: stepping.Memory | None = None
        self._frame: int | None = None
        self._classes: dict[int, int] = {}

    def track(
        self,
        boxes: Boxes,
        looks: np.ndarray | None = None,
        shifts: np.ndarray | None = None,
        witness: Callable[[np.ndarray, online.Trace], None] | None = None,
    ) -> tuple[online.Tracks, online.Links]:
        """Each row's id, filtered corners and link. Every row must be a sound box.

        `shifts` is the picture's motion into each frame that has boxes. For each scan, `witness` gets the
        row of `boxes` in each place of each frame, or -1, and the trace.
        """
        frames, starts, counts = np.unique(boxes.frames, return_index=True, return_counts=True)
        elapsed = np.diff(frames, prepend=frames[0] - 1 if self._frame is None else self._frame) / self._rate
        motion = np.c_[elapsed, np.zeros((len(frames), 2)) if shifts is None else shifts]
        kinds, kind_of = np.unique(boxes.classes, return_inverse=True)  # Renumbered to be exact in float32.
        classes = np.array([self._classes.setdefault(kind, len(self._classes)) for kind in kinds])[kind_of]
        table = np.c_[boxes.corners, boxes.scores, classes].astype(np.float32)
        table = table if looks is None else np.hstack([table, looks], dtype=np.float32)
        self._memory = self._memory or stepping.Memory(0 if looks is None else looks.shape[1])
        self._frame, parts = frames[-1], []
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            part = slice(first, first + _FRAMES_AT_ONCE)
            found, trace = stepping.advance(
                self._weights,
                [self._memory],
                table[starts[first] :][: counts[part].sum()],
                pad(counts[part], _FRAMES_AT_ONCE)[None],
                pad(motion[part], _FRAMES_AT_ONCE)[None],
                self._follow_camera,
                bool(witness),
                room=counts.max() * (len(boxes) < _SHORT),
            )
            parts.append(found)
            if witness:
                previous, chances, *seen = (np.asarray(leaf)[0, : len(counts[part])] for leaf in trace)
                places = np.arange(previous.shape[1])
                rows = np.where(places < counts[part, None], starts[part, None] + places, -1)
                witness(rows, online.Trace(online.Links(previous, chances), *seen))
        ids, corners, previous, chances = map(np.concatenate, zip(*parts, strict=True))
        return online.Tracks(ids.astype(int), corners.astype(float)), online.Links(previous, chances)
