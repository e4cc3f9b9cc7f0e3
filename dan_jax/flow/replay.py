"""The online tracker over a recorded sequence, scanned a few frames at a time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.flow import online
from dan_jax.flow.graph import pad
from dan_jax.flow.networks import Thresholds, Weights
from dan_jax.flow.state import Frame, State, init, padded_rows, with_room

_FRAMES_AT_ONCE = 16


class Replay:
    """Tracks the consecutive parts of one sequence. Frames with no boxes only let time pass."""

    def __init__(self, weights: Weights, rate: float, follow_camera: bool = True) -> None:
        self._weights, self._rate, self._follow_camera = weights, rate, follow_camera
        self._state: State | None = None
        self._frame: int | None = None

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
        looks = np.zeros((len(boxes), 0)) if looks is None else looks
        shifts = np.zeros((len(frames), 2)) if shifts is None else shifts
        elapsed = np.diff(frames, prepend=frames[0] - 1 if self._frame is None else self._frame) / self._rate
        state = self._state or init(0, looks.shape[1])
        corners, scores, classes = boxes.corners, boxes.scores, boxes.classes.astype(np.int32)
        found = []
        first, needed = 0, 1
        while first < len(frames):
            part = slice(first, first + _FRAMES_AT_ONCE)
            state = with_room(state, max(needed, counts[part].max()))
            places = np.arange(padded_rows(len(state.absence), counts[part].max()))
            rows = np.where(places < counts[part, None], starts[part, None] + places, -1)
            real, steps = rows >= 0, len(rows)
            by_row = corners[rows] * real[..., None], scores[rows], classes[rows], looks[rows]
            fields = (*by_row, elapsed[part], shifts[part])
            batch = Frame._make(pad(field, _FRAMES_AT_ONCE) for field in fields)
            after, (tracks, links, trace) = _scan(
                self._weights.on_device,
                state,
                batch,
                self._weights.thresholds,
                self._follow_camera,
                bool(witness),
            )
            if np.asarray(after.counts)[2]:
                needed = len(state.absence) // 2 + 1
                continue
            found.append([np.asarray(field)[:steps][real] for field in (*tracks, *links)])
            if witness:
                witness(rows, jax.tree.map(lambda field, steps=steps: np.asarray(field)[:steps], trace))
            state, first, needed = after, first + steps, 1
        self._state, self._frame = state, frames[-1]
        ids, corners, previous, chances = map(np.concatenate, zip(*found, strict=True))
        return online.Tracks(ids.astype(int), corners.astype(float)), online.Links(previous, chances)


@functools.partial(jax.jit, static_argnums=(4, 5))
def _scan(
    params: dict[str, Any],
    state: State,
    frames: Frame,
    thresholds: Thresholds,
    follow_camera: bool,
    traced: bool,
) -> tuple[State, Any]:
    def advance(state: State, frame: Frame) -> tuple[State, Any]:
        state, tracks, trace = online.traced_step(params, thresholds, state, frame, follow_camera)
        return state, (tracks, trace.links, trace if traced else None)

    return jax.lax.scan(advance, state, frames)
