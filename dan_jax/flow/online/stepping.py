"""Runs the online step from NumPy, on several streams or several frames in one compiled call.

Each array into and out of a call costs microseconds, so at this edge everything travels packed.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from dan_jax.flow.features.adaptation import REFIT_FRAMES
from dan_jax.flow.networks import Networks, Thresholds, Weights
from dan_jax.flow.online.tracker import Trace, traced_step
from dan_jax.flow.state import Frame, State, init, resize, rows_for, slots_for
from dan_jax.threads import one_blas_thread
from sort_jax.packing import pack, pack_rows, unpack
from sort_jax.runtime import ahead
from sort_jax.runtime.programs import Signature, program, resident
from sort_jax.slots import neighbours, with_room

# What comes back for each row: the fields of `Tracks` and `Links`.
FOUND = np.dtype(
    [("ids", "i4"), ("corners", "f4", 4), ("classes", "i4"), ("previous", "i4"), ("chances", "f4"), ("cuts", "f4")]
)
_CORNERS, _SCORE, _CLASS, _EMBEDDING = slice(4), 4, 5, slice(6, None)  # A packed row.
_ELAPSED, _STEP = 0, slice(1, 6)  # The row that follows a frame's boxes.
_USUAL_ROWS = (16, 32, 64, 128, 256, 384)


class Frames(NamedTuple):
    """Consecutive frames of several streams. Their valid boxes are listed by stream, and then by frame."""

    corners: Float[np.ndarray, "n 4"]
    scores: Float[np.ndarray, " n"]
    classes: Int[np.ndarray, " n"]  # Small numbers, which are exact in float32.
    embeddings: Float[np.ndarray, "n width"]
    counts: Int[np.ndarray, "streams frames"]
    elapsed: Float[np.ndarray, "streams frames"]
    steps: np.ndarray | None  # The camera's `STEP` for each stream and frame, where pictures show it.

    def of_streams(self, streams: slice) -> Frames:
        rows = slice(self.counts[: streams.start].sum(), self.counts[: streams.stop].sum())
        boxes = self.corners[rows], self.scores[rows], self.classes[rows], self.embeddings[rows]
        steps = None if self.steps is None else self.steps[streams]
        return Frames(*boxes, self.counts[streams], self.elapsed[streams], steps)


class Memory:
    """One stream's `State`, packed."""

    slots: int
    embedding_width: int
    tracks: int  # That are alive.

    def __init__(self, embedding_width: int = 0) -> None:
        self.state = _blank(2 * rows_for(1), embedding_width)

    @property
    def state(self) -> State:
        return unpack(self.packed, _blank(self.slots, self.embedding_width))

    @state.setter
    def state(self, state: State) -> None:
        self.packed = pack(state)
        self.tracks = int(state.alive().sum())
        self.slots = len(state.tracks.ids)
        self.embedding_width = state.embedding_width

    def resized(self, slots: int) -> np.ndarray:
        if slots != self.slots:
            self.state = resize(self.state, slots)
        return self.packed

    def adapt(self) -> None:
        """Refits the metric of embeddings, if that is due."""
        state = self.state
        if state.appearance and state.appearance.adaptation.unfitted >= REFIT_FRAMES:
            with one_blas_thread():
                adaptation = state.appearance.adaptation.refitted()
            self.state = state._replace(appearance=state.appearance._replace(adaptation=adaptation))


class Stepper:
    """The step with one set of weights. If `traced`, it also gives each frame's `Trace`."""

    def __init__(
        self, weights: Weights, follow_camera: bool = True, traced: bool = False, device: jax.Device | None = None
    ) -> None:
        online = {name: network for name, network in weights.params.items() if not name.startswith("offline")}
        arrays = jax.tree.map(lambda values: np.asarray(values, np.float32), (online, weights.thresholds))
        leaves, structure = jax.tree.flatten(arrays)
        layout = structure, tuple(leaf.shape for leaf in leaves)
        self.device = device
        self._weights = resident(pack(leaves), device)
        self._program = program(_run, device, layout=layout, follow_camera=follow_camera, traced=traced)
        self._met: set[tuple[int, ...]] = set()

    def advance(self, memories: list[Memory], frames: Frames, room: int = 0) -> tuple[np.ndarray, Trace | None]:
        """Returns a `FOUND` for each box. There are slots for at least `room` boxes a frame."""
        counts = frames.counts
        width = frames.embeddings.shape[1]
        most = max(counts.ravel().tolist())
        room = max(room, most)
        slots = memories[0].slots
        if not 3 * slots // 16 < max(room, 7) <= slots // 2 or any(each.slots != slots for each in memories):
            slots = max(slots_for(each.tracks, room) for each in memories)

        def attempt(slots: int) -> tuple[tuple[np.ndarray, list[int], np.ndarray, Trace | None], int]:
            slots = 2 * rows_for(slots // 2)
            rows = min(slots // 2, rows_for(max(room, 128)))  # Tying the two sizes saves compiling.
            if counts.shape[1] == 1 and (len(counts), width, rows) not in self._met:
                self._look_ahead(len(counts), width, rows)
            tables = _tables(counts.shape, width, rows)
            real = np.s_[0, 0, :most] if counts.size == 1 else np.nonzero(np.arange(rows) < counts[..., None])
            padded = tables.mT
            padded[*real, _CORNERS] = frames.corners
            padded[*real, _SCORE] = frames.scores
            padded[*real, _CLASS] = frames.classes
            padded[:, :, rows, _ELAPSED] = frames.elapsed
            if width:
                padded[*real, _EMBEDDING] = frames.embeddings
            if frames.steps is not None:
                padded[:, :, rows, _STEP] = frames.steps[..., None].view(np.float32)
            packed = [memory.resized(slots) for memory in memories]
            # A lone state is not copied, since JAX reads its own output in place.
            states = packed[0][None] if len(packed) == 1 else np.array(packed)
            output, trace = self._program(self._weights, states, tables)
            size = states.shape[1]
            found = output[:, size:-2].reshape(*counts.shape, rows, -1)[real].view(FOUND)[:, 0]
            tracks, overflow = output[:, -2:].T.tolist()
            return (output[:, :size], tracks, found, trace), any(overflow)

        states, tracks, found, trace = with_room(attempt, slots)
        for memory, state, alive in zip(memories, states, tracks, strict=True):
            memory.packed = state
            memory.tracks = alive
            if width:
                memory.adapt()
        return found, trace

    def _look_ahead(self, streams: int, width: int, rows: int) -> None:
        """Readies the sizes around this one, for streams that come a frame at a time."""
        self._met.add((streams, width, rows))
        signatures = []
        for size in neighbours(rows, _USUAL_ROWS):
            states = np.empty((streams, len(pack(_blank(2 * size, width)))), np.int32)
            signatures.append(Signature.of(self._weights, states, _tables((streams, 1), width, size)))
        ahead.expect(self._program, signatures[:3], signatures[3:])


def _tables(shape: tuple[int, ...], width: int, rows: int) -> np.ndarray:
    """Room for each frame's rows, a column at a time: loops over pairs of boxes are far slower on strided input."""
    return np.zeros((*shape, _EMBEDDING.start + width, rows + 1), np.float32)


_blank = functools.lru_cache(16)(init)


@functools.cache
def _slots_of(size: int, width: int) -> int:
    """The slots of a packed state of this size."""
    fixed = len(pack(init(0, width)))
    return (size - fixed) // (len(pack(init(1, width))) - fixed)


def _run(
    weights: jax.Array,
    states: jax.Array,
    frames: jax.Array,
    *,
    layout: tuple[jax.tree_util.PyTreeDef, tuple[tuple[int, ...], ...]],
    follow_camera: bool,
    traced: bool,
) -> tuple[jax.Array, Trace | None]:
    """For each stream: its state, a `FOUND` for each row, its number of live tracks, and its overflow."""
    structure, shapes = layout
    like = jax.tree.unflatten(structure, [np.empty(shape, np.float32) for shape in shapes])
    params: Networks
    thresholds: Thresholds
    params, thresholds = unpack(weights, like)

    def step(state: State, columns: jax.Array) -> tuple[State, tuple[jax.Array, Trace | None]]:
        table = columns.T
        rows = table[:-1]
        x, y, growth, roll, cut = table[-1, _STEP]
        frame = Frame(
            corners=rows[:, _CORNERS],
            scores=rows[:, _SCORE],
            classes=rows[:, _CLASS].astype(jnp.int32),
            embeddings=rows[:, _EMBEDDING],
            elapsed=table[-1, _ELAPSED],
            shift=jnp.stack([x, y]),
            growth=growth,
            roll=roll,
            cut=cut,
        )
        state, tracks, trace = traced_step(params, thresholds, state, frame, follow_camera)
        found = pack_rows((tracks._replace(corners=tracks.corners.T), trace.links))
        return state, (found, trace if traced else None)

    def stream(packed: jax.Array, tables: jax.Array) -> tuple[jax.Array, Trace | None]:
        width = tables.shape[1] - _EMBEDDING.start
        state = unpack(packed, _blank(_slots_of(len(packed), width), width))
        state, outputs = jax.lax.scan(step, state, tables)
        found, trace = outputs
        return pack(state, found, state.alive().sum(dtype=jnp.int32), state.counts.overflow), trace

    if len(states) > 1:
        return jax.vmap(stream)(states, frames)
    return jax.tree.map(lambda field: field[None], stream(states[0], frames[0]))
