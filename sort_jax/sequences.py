"""SORT over whole sequences: a compiled loop along each, and sequences spread over the cores."""

import concurrent.futures
import contextlib
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from sort_jax import core
from sort_jax.live import as_corners
from sort_jax.runtime.programs import program
from sort_jax.slots import check_count, with_room

_ROWS_AT_ONCE = 2**13  # In one compiled call, padding included.
_PAIRS_AT_ONCE = 2**22
_TRACK = np.dtype([("boxes", "f4", 4), ("ids", "i4"), ("rows", "i4")])  # A slot of `core.Tracks`, packed.


def track(
    sequences: Sequence[Sequence[ArrayLike]], max_age: int = 1, min_hits: int = 3, iou_threshold: float = 0.3
) -> list[list[np.ndarray]]:
    """For each sequence of (n, 5) detections, what `Sort.update` returns on each of its frames."""
    settings = core.Settings(max_age, min_hits, iou_threshold).checked()

    def track_one(detections: Sequence[ArrayLike]) -> list[np.ndarray]:
        counts, corners = _joined(detections)
        frames = np.repeat(np.arange(len(counts)), counts)
        rows, ids, boxes = track_rows(frames, corners, settings)
        table = np.concatenate([boxes, ids[:, None]], 1)
        bounds = np.searchsorted(frames[rows], np.arange(len(counts) + 1)).tolist()
        return [table[start:stop] for start, stop in itertools.pairwise(bounds)]

    if len(sequences) == 1:
        return [track_one(sequences[0])]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return list(pool.map(track_one, sequences))


def _joined(detections: Sequence[ArrayLike]) -> tuple[list[int], np.ndarray]:
    """Each frame's number of boxes, and all their corners."""
    counts = [0 if frame is None else len(frame) for frame in detections]
    # Frames of one width are checked once, together. On small frames that saves a tenth of the time.
    with contextlib.suppress(ValueError):
        table = np.concatenate(list(itertools.compress(detections, counts)))
        if table.size:
            return counts, as_corners(table)
    corners = [as_corners(frame) for frame in detections]
    return list(map(len, corners)), np.concatenate([np.empty((0, 4)), *corners])


def track_rows(
    frames: np.ndarray, corners: np.ndarray, settings: core.Settings = core.PUBLISHED
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tracks a table whose `frames` ascend from 0. Returns the reported rows, their ids and boxes."""
    # Past this many empty frames nothing changes, so a longer silence need not be stepped through.
    silence = max(settings.max_age, settings.min_hits) + 2
    frames = np.minimum(np.diff(frames, prepend=0), silence).cumsum()
    counts = np.bincount(frames)
    starts = np.append(0, counts.cumsum())
    places = np.arange(len(frames)) - starts[frames]
    state = core.resize(core.init(0), check_count(counts.max(initial=0)))
    first = 0

    def attempt(slots: int) -> tuple[tuple[core.State, np.ndarray], int]:
        """Tracks as many frames from `first` as one call has room for."""
        room = max(2, min(_ROWS_AT_ONCE // slots, _PAIRS_AT_ONCE // slots**2))
        length = min(room, len(counts) - first)
        rows = slice(starts[first], starts[first + length])
        padded = np.zeros((room * slots, 4), np.float32)
        padded[(frames[rows] - first) * slots + places[rows]] = corners[rows]
        before = state if slots == len(state.ids) else core.resize(state, slots)
        after, tracks = program(_scan, settings=settings)(before, padded.reshape(room, slots, 4), length)
        return (after, tracks[:length].view(_TRACK)), int(after.counts.overflow)

    found = [(frames[:0], frames[:0], np.empty((0, 4), np.float32))]
    while first < len(counts):
        state, tracks = with_room(attempt, len(state.ids))
        length, slots = tracks.shape[:2]
        tracks = tracks.ravel()
        (shown,) = tracks["ids"].nonzero()
        shown = shown[np.argsort((shown // slots << 32) - tracks["ids"][shown], kind="stable")]
        tracks = tracks.take(shown)
        found.append((starts[first + shown // slots] + tracks["rows"], tracks["ids"], tracks["boxes"]))
        first += length
    all_rows, all_ids, all_boxes = map(np.concatenate, zip(*found, strict=True))
    return all_rows, all_ids, all_boxes


def _scan(state: core.State, boxes: jax.Array, length: int, *, settings: core.Settings) -> tuple[core.State, jax.Array]:
    """Steps through the first `length` frames. Their `Tracks` come back side by side, as int32."""

    def advance(frame: jax.Array, carry: tuple[core.State, jax.Array]) -> tuple[core.State, jax.Array]:
        state, tracks = core.step(carry[0], boxes[frame], settings)
        return state, carry[1].at[frame].set(jnp.column_stack([field.view(jnp.int32) for field in tracks]))

    return jax.lax.fori_loop(0, length, advance, (state, jnp.zeros((*boxes.shape[:2], 6), jnp.int32)))
