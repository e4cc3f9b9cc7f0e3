"""The online tracker over a recorded sequence, scanned a few frames at a time."""

from collections.abc import Callable

import jax
import numpy as np

from dan_jax.data.batches import batches, pad
from dan_jax.data.sequence import Boxes
from dan_jax.flow.networks import Weights
from dan_jax.flow.online.stepping import Frames, Memory, Stepper
from dan_jax.flow.online.tracker import Links, Trace, Tracks
from dan_jax.flow.pictures.view import View
from dan_jax.flow.state import State

_FRAMES_AT_ONCE = 16
_SHORT = 8000  # Boxes. So few are tracked at one size, which is quicker than loading a second.

# Gets the row of the boxes in each place of each frame of a scan, or -1, and those frames' traces.
Recorder = Callable[[np.ndarray, Trace], None]


class Replay:
    """Tracks the consecutive parts of one sequence. Frames with no boxes only let time pass."""

    def __init__(
        self, weights: Weights, rate: float, follow_camera: bool = True, record: Recorder | None = None
    ) -> None:
        self._stepper = Stepper(weights, follow_camera, traced=record is not None)
        self._rate = rate
        self._record = record
        self._memory: Memory | None = None
        self._frame: int | None = None
        self._classes: dict[int, int] = {}

    def track(self, boxes: Boxes, view: View | None = None) -> tuple[Tracks, Links]:
        """Every row must be a valid box."""
        numbers, starts, counts = np.unique(boxes.frames, return_index=True, return_counts=True)
        elapsed = np.diff(numbers, prepend=numbers[0] - 1 if self._frame is None else self._frame) / self._rate
        embeddings, steps = view or View.blind(len(boxes), len(numbers))
        classes = self.numbered(boxes.classes)
        self._memory = self._memory or Memory(embeddings.shape[1])
        self._frame = numbers[-1]
        room = counts.max() if len(boxes) < _SHORT else 0
        parts = []
        for part in batches(len(numbers), _FRAMES_AT_ONCE):
            rows = slice(starts[part.start], starts[part.start] + counts[part].sum())
            frames = Frames(
                boxes.corners[rows],
                boxes.scores[rows],
                classes[rows],
                embeddings[rows],
                *(pad(column[part], _FRAMES_AT_ONCE)[None] for column in (counts, elapsed, steps)),
            )
            found, trace = self._stepper.advance([self._memory], frames, room)
            parts.append(found)
            if self._record and trace:
                trace = jax.tree.map(lambda field, part=part: np.asarray(field)[0, : part.stop - part.start], trace)
                places = np.arange(trace.candidates.shape[-1])
                self._record(np.where(places < counts[part, None], starts[part, None] + places, -1), trace)
        found = np.concatenate(parts)
        voted = np.array(list(self._classes))[found["classes"]]
        tracks = Tracks(found["ids"].astype(int), found["corners"].astype(float), voted)
        return tracks, Links(*(found[name].copy() for name in Links._fields))

    @property
    def state(self) -> State:
        assert self._memory
        return self._memory.state

    def numbered(self, classes: np.ndarray) -> np.ndarray:
        """Numbers classes in the order of their first boxes, as `Tracker` does."""
        kinds, first_rows, kind_of = np.unique(classes, return_index=True, return_inverse=True)
        for kind in kinds[first_rows.argsort()]:
            self._classes.setdefault(kind, len(self._classes))
        return np.array([self._classes[kind] for kind in kinds])[kind_of]
