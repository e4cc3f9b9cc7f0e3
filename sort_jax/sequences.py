"""SORT over whole sequences: `lax.scan` along each, and sequences spread over the cores."""

import concurrent.futures
import functools
import itertools
import os
from collections.abc import Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from sort_jax import core
from sort_jax.live import as_corners
from sort_jax.slots import check_count


def track(
    sequences: Sequence[Sequence[ArrayLike]], max_age: int = 1, min_hits: int = 3, iou_threshold: float = 0.3
) -> list[list[np.ndarray]]:
    """For each sequence of (n, 5) detections, what `Sort.update` returns on each of its frames."""
    settings = core.Settings(max_age, min_hits, iou_threshold).checked()

    def track_one(detections: Sequence[ArrayLike]) -> list[np.ndarray]:
        corners = [as_corners(frame) for frame in detections]
        frames = np.repeat(np.arange(len(corners)), [len(frame) for frame in corners])
        rows, ids, boxes = track_rows(frames, np.concatenate([np.empty((0, 4)), *corners]), settings)
        table = np.concatenate([boxes, ids[:, None]], 1)
        bounds = np.searchsorted(frames[rows], np.arange(len(corners) + 1)).tolist()
        return [table[start:stop] for start, stop in itertools.pairwise(bounds)]

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(track_one, sequences))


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
    state, first = core.resize(core.init(0), check_count(counts.max(initial=0))), 0
    found = [(frames[:0], frames[:0], np.empty((0, 4), np.float32))]
    while first < len(counts):
        slots = state.life.shape[1]
        length = min(128, max(2, 2**20 // slots**2))
        rows = slice(starts[first], starts[min(first + length, len(counts))])
        padded = np.zeros((length * slots, 4), np.float32)
        padded[(frames[rows] - first) * slots + places[rows]] = corners[rows]
        after, tracks = _scan(state, padded.reshape(length, slots, 4), settings)
        if np.asarray(after.counts)[2]:
            state = core.resize(state, slots + 1)
            continue
        boxes, ids, taken = (np.asarray(field).reshape(length * slots, -1) for field in tracks)
        shown = np.flatnonzero(ids)
        shown = shown[np.argsort((shown // slots << 32) - ids.take(shown), kind="stable")]
        found.append(
            (starts[first + shown // slots] + taken.take(shown), ids.take(shown), boxes.take(shown, 0))
        )
        state, first = after, first + length
    all_rows, all_ids, all_boxes = map(np.concatenate, zip(*found, strict=True))
    return all_rows, all_ids, all_boxes


@functools.partial(jax.jit, static_argnames="settings")
def _scan(state: core.State, boxes: jax.Array, settings: core.Settings) -> tuple[core.State, core.Tracks]:
    return jax.lax.scan(functools.partial(core.step, settings=settings), state, boxes)
