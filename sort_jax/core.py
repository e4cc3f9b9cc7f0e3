"""SORT (Bewley et al., 2016) as a pure `init` and `step` that can be jitted, vmapped and scanned."""

from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from sort_jax import kalman
from sort_jax.assignment import match
from sort_jax.boxes import iou
from sort_jax.slots import allocate, capacity, move, rank

Array: TypeAlias = jax.Array | np.ndarray

# Variances for centre x, centre y, area and aspect ratio. The aspect ratio has no velocity.
_MEASUREMENT_NOISE = np.array([[1], [1], [10], [10]], np.float32)
_VELOCITY_NOISE = np.array([[0.01], [0.01], [0.0001], [0]], np.float32)
_START_VELOCITY_VARIANCE = np.array([[1e4], [1e4], [1e4], [0]], np.float32)
_START_VARIANCE, _POSITION_NOISE = 10.0, 1.0
_IS_AREA = np.array([[False], [False], [True], [False]])


class Settings(NamedTuple):
    max_age: int = 1  # A track dies after missing more frames than this.
    min_hits: int = 3  # A track is reported once it is matched in this many frames running.
    iou_threshold: float = 0.3  # Pairs that overlap less are not matched.

    def checked(self) -> "Settings":
        for name, most in {"max_age": 10**6, "min_hits": 10**6, "iou_threshold": 1}.items():
            if not 0 <= getattr(self, name) <= most:
                raise ValueError(f"{name} must be from 0 to {most:,}, not {getattr(self, name)}")
        return Settings(int(self.max_age), int(self.min_hits), float(self.iou_threshold))


PUBLISHED = Settings()


class State(NamedTuple):
    belief: Array  # (5, 4, slots): a stacked `kalman.Belief`
    life: Array  # (3, slots): id (0 for a free slot), frames missed, frames matched running
    counts: Array  # (3,): frames seen (up to min_hits), ids given, detections that found no free slot


class Tracks(NamedTuple):
    boxes: jax.Array  # (slots, 4) filtered corners
    ids: jax.Array  # (slots,) 0 where nothing is reported
    rows: jax.Array  # (slots,) the detection that each track took, or -1


def init(slots: int) -> State:
    """A state with room for `slots` live tracks. `resize` makes more."""
    return State(np.zeros((5, 4, slots), np.float32), np.zeros((3, slots), np.int32), np.zeros(3, np.int32))


def resize(state: State, count: int) -> State:
    """The same tracks in the fewest slots that would also hold `count` objects. Not for use under `jit`."""
    used = np.asarray(state.life)[0] > 0
    slots = capacity(max(count, int(used.sum())))
    return State(move(state.belief, used, slots), move(state.life, used, slots), state.counts)


def lost(state: State) -> tuple[np.ndarray, np.ndarray]:
    """The ids and predicted corners of live tracks that missed the last frame. Not for use under `jit`."""
    ids, missed, _ = np.asarray(state.life)
    unseen = (ids > 0) & (missed > 0)
    return ids[unseen], _corners(np.asarray(state.belief)[0][:, unseen]).T


def step(state: State, boxes: jax.Array, settings: Settings = PUBLISHED) -> tuple[State, Tracks]:
    """Takes one frame's (n, 4) corners. Rows with no area, such as zeros, are padding."""
    ids, missed, streak = state.life
    frames, given, overflow = state.counts
    valid = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1]) & jnp.isfinite(boxes).all(1)

    belief = kalman.Belief(*state.belief)
    vanishing = _IS_AREA & (belief.position + belief.velocity <= 0)
    belief = belief._replace(velocity=jnp.where(vanishing, 0, belief.velocity))
    belief = kalman.predict(belief, _POSITION_NOISE, _VELOCITY_NOISE)

    predicted = jnp.where(ids > 0, _corners(belief.position), 0)
    overlaps = iou(jnp.where(valid[:, None], boxes, 0)[:, None], predicted.T)
    taken, matched_rows = _associate(overlaps, settings.iou_threshold)
    matched = matched_rows >= 0
    streak = jnp.where(matched, streak + 1, 0)
    missed = jnp.where(matched, 0, missed + 1)
    ids = jnp.where(missed > settings.max_age, 0, ids)

    newcomers = valid & ~taken
    born_rows = allocate(newcomers, ids == 0)
    born = born_rows >= 0
    rows = jnp.maximum(matched_rows, born_rows)
    measured = _measurement(boxes[rows].T)
    corrected = jnp.stack(kalman.correct(belief, measured, _MEASUREMENT_NOISE))
    started = jnp.stack(kalman.start(measured, _START_VARIANCE, _START_VELOCITY_VARIANCE))
    beliefs = jnp.where(born, started, jnp.where(matched, corrected, jnp.stack(belief)))
    ids, missed = jnp.where(born, given + rank(born), ids), jnp.where(born, 0, missed)

    reported = (rows >= 0) & ((streak >= settings.min_hits) | (frames < settings.min_hits))
    births = born.sum(dtype=jnp.int32)
    counts = jnp.stack(
        [
            jnp.minimum(frames + 1, settings.min_hits),
            given + births,
            overflow + newcomers.sum(dtype=jnp.int32) - births,
        ]
    )
    state = State(beliefs, jnp.stack([ids, missed, streak]), counts)
    return state, Tracks(_corners(beliefs[0]).T, jnp.where(reported, ids, 0), rows)


def _associate(overlaps: jax.Array, threshold: float) -> tuple[jax.Array, jax.Array]:
    """Whether each detection is matched, and the detection of each slot."""
    close = overlaps > threshold
    one_to_one = (close.sum(0) <= 1).all() & (close.sum(1) <= 1).all()
    slot_of, row_of = match(jnp.where(one_to_one & ~close, 0, overlaps))
    kept = (row_of >= 0) & (overlaps[row_of, jnp.arange(len(row_of))] >= threshold)
    return (slot_of >= 0) & kept[slot_of], jnp.where(kept, row_of, -1)


def _measurement(corners: jax.Array) -> jax.Array:
    left, top, right, bottom = corners
    width, height = right - left, bottom - top
    return jnp.stack([left + width / 2, top + height / 2, width * height, width / height])


def _corners(position: Any) -> Any:
    xp, (x, y, area, aspect) = position.__array_namespace__(), position
    width = xp.sqrt(area * aspect)
    height = area / width
    return xp.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
