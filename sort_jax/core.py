"""SORT (Bewley et al., 2016) as a pure `init` and `step` that can be jitted, vmapped and scanned."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from sort_jax import kalman
from sort_jax.arrays import Array
from sort_jax.assignment import match
from sort_jax.boxes import iou, is_valid
from sort_jax.runtime.numerics import narrowed, usual_numerics
from sort_jax.slots import allocate, capacity, move, rank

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

    def checked(self) -> Settings:
        for name, most in {"max_age": 10**6, "min_hits": 10**6, "iou_threshold": 1}.items():
            if not 0 <= getattr(self, name) <= most:
                raise ValueError(f"{name} must be from 0 to {most:,}, not {getattr(self, name)}")
        return Settings(int(self.max_age), int(self.min_hits), float(self.iou_threshold))


PUBLISHED = Settings()


class Counts(NamedTuple):
    frames: Int[Array, ""]  # Seen so far, up to min_hits.
    ids: Int[Array, ""]  # Given so far.
    overflow: Int[Array, ""]  # Detections that found no free slot.


class State(NamedTuple):
    belief: kalman.Belief  # Each field is (4, slots).
    ids: Int[Array, " slots"]  # 0 for a free slot.
    time_since_update: Int[Array, " slots"]  # In frames.
    hit_streak: Int[Array, " slots"]
    counts: Counts


class Tracks(NamedTuple):
    boxes: Float[Array, "slots 4"]  # Filtered corners.
    ids: Int[Array, " slots"]  # 0 where nothing is reported.
    rows: Int[Array, " slots"]  # The detection that each track took, or -1.


def init(slots: int) -> State:
    """A state with room for `slots` live tracks. `resize` makes more."""
    belief = kalman.start(np.zeros((4, slots), np.float32), 0, 0)
    zeros = np.zeros(slots, np.int32)
    zero = np.zeros((), np.int32)
    return State(belief, zeros, zeros, zeros, Counts(zero, zero, zero))


def resize(state: State, count: int) -> State:
    """The same tracks in the fewest slots that would also hold `count` objects. Not for use under `jit`."""
    used = np.asarray(state.ids) > 0
    slots = capacity(max(count, int(used.sum())))
    tracks = move((state.belief, state.ids, state.time_since_update, state.hit_streak), used, slots)
    return State(*tracks, state.counts)


def lost(state: State) -> tuple[np.ndarray, np.ndarray]:
    """The ids and predicted corners of live tracks that missed the last frame. Not for use under `jit`."""
    state = jax.device_get(state)
    unseen = (state.ids > 0) & (state.time_since_update > 0)
    return state.ids[unseen], _corners(state.belief.position[:, unseen]).T


def step(state: State, boxes: jax.Array, settings: Settings = PUBLISHED) -> tuple[State, Tracks]:
    """Takes one frame's (n, 4) corners. Rows with no area, such as zeros, are padding."""
    state, boxes = jax.tree.map(narrowed, (state, boxes))
    return _step(state, boxes, settings)


@usual_numerics()
def _step(state: State, boxes: jax.Array, settings: Settings) -> tuple[State, Tracks]:
    valid = is_valid(boxes)
    vanishing = _IS_AREA & (state.belief.position + state.belief.velocity <= 0)
    belief = state.belief._replace(velocity=jnp.where(vanishing, 0, state.belief.velocity))
    belief = kalman.predict(belief, _POSITION_NOISE, _VELOCITY_NOISE)

    predicted = jnp.where(state.ids > 0, _corners(belief.position), 0)
    overlaps = iou(jnp.where(valid[:, None], boxes, 0)[:, None], predicted.T)
    taken, matched_rows = _associate(overlaps, settings.iou_threshold)
    matched = matched_rows >= 0
    hit_streak = jnp.where(matched, state.hit_streak + 1, 0)
    time_since_update = jnp.where(matched, 0, state.time_since_update + 1)
    ids = jnp.where(time_since_update > settings.max_age, 0, state.ids)

    newcomers = valid & ~taken
    born_rows = allocate(newcomers, ids == 0)
    born = born_rows >= 0
    rows = jnp.maximum(matched_rows, born_rows)
    measured = _measurement(boxes[rows].T)
    corrected = jnp.stack(kalman.correct(belief, measured, _MEASUREMENT_NOISE))
    started = jnp.stack(kalman.start(measured, _START_VARIANCE, _START_VELOCITY_VARIANCE))
    belief = kalman.Belief(*jnp.where(born, started, jnp.where(matched, corrected, jnp.stack(belief))))
    ids = jnp.where(born, state.counts.ids + rank(born), ids)

    reported = (rows >= 0) & ((hit_streak >= settings.min_hits) | (state.counts.frames < settings.min_hits))
    births = born.sum(dtype=jnp.int32)
    counts = Counts(
        frames=jnp.minimum(state.counts.frames + 1, settings.min_hits),
        ids=state.counts.ids + births,
        overflow=state.counts.overflow + newcomers.sum(dtype=jnp.int32) - births,
    )
    state = State(belief, ids, jnp.where(born, 0, time_since_update), hit_streak, counts)
    return state, Tracks(_corners(belief.position).T, jnp.where(reported, ids, 0), rows)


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


def _corners(position: Array) -> Array:
    xp = position.__array_namespace__()
    x, y, area, aspect = position
    width = xp.sqrt(area * aspect)
    height = area / width
    return xp.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
