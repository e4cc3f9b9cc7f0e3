"""What the online tracker takes in and remembers, in fixed slots."""

from typing import Any, NamedTuple

import numpy as np

from dan_jax.flow import ends
from dan_jax.flow.cues import Ranges
from dan_jax.flow.ends import End
from sort_jax.boxes import to_corners
from sort_jax.slots import capacity, move

LONGEST_ABSENCE = 5.0  # Seconds.


class Frame(NamedTuple):
    corners: Any  # (n, 4) Rows with no area, such as zeros, are padding.
    scores: Any  # (n,)
    classes: Any  # (n,) int32
    looks: Any  # (n, d) DAN's features, zero where unknown. d is 0 without images.
    elapsed: Any  # Seconds since the previous step.
    shift: Any  # (2,) The picture's motion since then, where it is known.


class State(NamedTuple):
    ends: Any  # (END_SIZE, slots)
    looks: Any  # (d + 1, slots) The running sum of weighted looks, then of their weights.
    absence: Any  # (slots,) Seconds since the last sighting.
    life: Any  # (4, slots) int32: in use, id (0 until confirmed), class, the number of its last detection
    ranges: Ranges
    counts: Any  # (3,) int32: detections seen (it may wrap), ids given, detections that found no free slot


def init(slots: int, look_size: int = 0) -> State:
    """A state with room for `slots` tracks, lost and unconfirmed ones included."""
    zero, far = np.zeros((), np.float32), np.full(3, np.inf, np.float32)
    return State(
        np.zeros((ends.END_SIZE, slots), np.float32),
        np.zeros((look_size + 1, slots), np.float32),
        np.zeros(slots, np.float32),
        np.zeros((4, slots), np.int32),
        Ranges(far, -far, zero, zero),
        np.zeros(3, np.int32),
    )


def with_room(state: State, boxes: int) -> State:
    """The same tracks, in at least twice as many slots as `boxes`. Not for use under `jit`."""
    slots = len(state.absence)
    if slots // 8 <= max(boxes, 16) <= slots // 2:
        return state
    return resize(state, 2 * capacity(max(boxes, (np.asarray(state.life)[0].sum() + 1) // 2)))


def padded_rows(slots: int, boxes: int) -> int:
    """What to pad a frame to. Tying it to the slots saves compiling, until lost tracks abound."""
    return min(slots // 2, capacity(max(boxes, 64)))


def resize(state: State, slots: int) -> State:
    used = np.asarray(state.life)[0] > 0
    per_slot = ("ends", "looks", "absence", "life")
    moved: dict[str, Any] = {name: move(getattr(state, name), used, slots) for name in per_slot}
    return state._replace(**moved)


def lost(state: State, seconds: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """The ids and expected corners of the tracks that are unseen `seconds` after the last step."""
    used, ids, *_ = np.asarray(state.life)
    absence = np.asarray(state.absence) + seconds
    slots = np.flatnonzero((used > 0) & (ids > 0) & (absence > 0) & (absence <= LONGEST_ABSENCE))
    return ids[slots], to_corners(End.of(np.asarray(state.ends)[:, slots]).expected(absence[slots])[1]).T
