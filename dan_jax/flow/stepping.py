"""Runs the online step from NumPy, on several streams or several frames in one compiled call.

Each array into and out of a call costs microseconds, so everything travels packed in int32.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dan_jax.flow import online, programs
from dan_jax.flow.networks import Weights
from dan_jax.flow.state import Frame, State, init, resize, rows_for, slots_for
from sort_jax.packing import fetch, pack, unpack


class Memory:
    """One stream's tracks."""

    def __init__(self, look_size: int = 0) -> None:
        self.state = init(2 * rows_for(1), look_size)

    @property
    def state(self) -> State:
        return unpack(self.packed, _blank(self.slots, self.look_size))

    @state.setter
    def state(self, state: State) -> None:
        self.packed, self.slots, self.look_size = pack(state), len(state.looks), state.looks.shape[1] - 1

    def resized(self, slots: int) -> np.ndarray:
        if slots != self.slots:
            self.state = resize(self.state, slots)
        return self.packed


class Found(NamedTuple):
    """For each row: the fields of `online.Tracks` and `online.Links`."""

    ids: np.ndarray
    corners: np.ndarray
    previous: np.ndarray
    chances: np.ndarray


def advance(
    weights: Weights,
    memories: list[Memory],
    detections: np.ndarray,
    counts: np.ndarray,
    motion: np.ndarray,
    follow_camera: bool = True,
    traced: bool = False,
    room: int = 0,
) -> tuple[Found, tuple[jax.Array, ...]]:
    """Tracks rows of x1, y1, x2, y2, score, class and look.

    (streams, frames) `counts` of them belong to each frame in turn, and `motion` (streams, frames, 3) holds
    each frame's seconds and shift. If `traced`, the leaves of each `online.Trace` come back too.
    There are slots for at least `room` boxes, and more are added until every detection finds one.
    """
    most, slots = int(counts.max()), memories[0].slots
    room = max(room, most)
    if not 3 * slots // 16 < max(room, 7) <= slots // 2 or any(each.slots != slots for each in memories):
        slots = max(slots_for(each.state, room) for each in memories)
    while True:
        rows = min(slots // 2, rows_for(max(room, 128)))  # Tying the two sizes saves compiling.
        frames = np.zeros((*counts.shape, rows + 1, detections.shape[1]), np.float32)
        real = np.s_[0, 0, :most] if counts.size == 1 else np.arange(rows + 1) < counts[..., None]
        frames[real], frames[:, :, rows, :3] = detections, motion
        packed = [memory.resized(slots) for memory in memories]
        # A lone state is not copied, since JAX reads its own output in place.
        states = packed[0][None] if len(packed) == 1 else np.array(packed)
        run = programs.jit(_run, slots=slots, follow_camera=follow_camera, traced=traced)
        output, trace = run(weights.online_packed, states, frames)
        output, size = fetch(output), states.shape[1]
        if not np.count_nonzero(output[:, size - 1]):  # A state ends with its count of overflows.
            break
        slots = 2 * rows_for(slots // 2 + 1)
    for index, memory in enumerate(memories):
        memory.packed = output[index, :size]
    found = output[:, size:].reshape(*frames.shape[:3], -1)[real]
    numbers = found.view(np.float32)
    return Found(found[:, 0], numbers[:, 1:5], found[:, 5], numbers[:, 6]), trace


_blank = functools.lru_cache(8)(init)


def _run(
    weights: jax.Array, states: jax.Array, frames: jax.Array, *, slots: int, follow_camera: bool, traced: bool
) -> tuple[jax.Array, Any]:
    params, thresholds = unpack(weights, Weights.load().online)

    def step(state: State, table: jax.Array) -> tuple[State, Any]:
        rows, motion = table[:-1], table[-1]
        frame = Frame(
            rows[:, :4], rows[:, 4], rows[:, 5].astype(jnp.int32), rows[:, 6:], motion[0], motion[1:3]
        )
        state, tracks, trace = online.traced_step(params, thresholds, state, frame, follow_camera)
        found = jnp.column_stack([field.view(jnp.int32) for field in (*tracks, *trace.links)])
        return state, (jnp.pad(found, ((0, 1), (0, 0))), tuple(jax.tree.leaves(trace)) if traced else ())

    def stream(packed: jax.Array, tables: jax.Array) -> tuple[jax.Array, Any]:
        state, (found, trace) = jax.lax.scan(step, unpack(packed, init(slots, frames.shape[3] - 6)), tables)
        return pack(state, found), trace

    if len(states) > 1:
        return jax.vmap(stream)(states, frames)
    return jax.tree.map(lambda field: field[None], stream(states[0], frames[0]))
