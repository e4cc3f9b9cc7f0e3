"""The state of recorded tracks at chosen boxes, from behind or from ahead."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from dan_jax.data.batches import batches
from dan_jax.flow.features import tracklet
from dan_jax.flow.features.camera import Path
from dan_jax.flow.features.tracklet import Observation, Tracklet
from dan_jax.flow.offline.clip import Clip
from dan_jax.flow.state import example_track
from sort_jax.packing import pack_rows, unpack_rows
from sort_jax.runtime.programs import program

_HISTORY = 48  # The boxes that the filters see.
_AT_ONCE = 256


class Spans(NamedTuple):
    """Stretches of tracks, in a list of detections by track and frame. Each is read up to its last place."""

    last: Int[np.ndarray, " n"]
    lengths: Int[np.ndarray, " n"]
    direction: int  # 1 along time, and -1 against it.


def observations(clip: Clip, path: Path, order: np.ndarray) -> np.ndarray:
    """A packed row for each detection in `order`: its time, and its `Observation`."""
    frames = clip.boxes.frames
    steadied = clip.steadied(path)
    fields = frames / clip.rate, Observation(steadied, clip.features, clip.centres[:2] - steadied[:2])
    rows = pack_rows(jax.tree.map(lambda field: field.astype(np.float32, copy=False), fields))
    return np.ascontiguousarray(rows).take(order, 0)


def summarise(table: np.ndarray, spans: Spans) -> Float[np.ndarray, "n width"]:
    """Each span's `Tracklet` as a packed row, from the table of `observations`."""
    by_length = np.argsort(-spans.lengths, kind="stable")  # So that short tracks take few steps.
    found = []
    for group in batches(len(by_length), _AT_ONCE):
        chosen = np.resize(by_length[group], _AT_ONCE)
        seen = np.minimum(spans.lengths[chosen], _HISTORY)
        back = np.maximum(seen - 1 - np.arange(seen[0])[:, None], 0)
        history = np.empty((_HISTORY, _AT_ONCE, table.shape[1]), np.float32)
        table.take(spans.last[chosen] - spans.direction * back, 0, history[: seen[0]], "clip")
        found.append(program(_filter)(history, spans.lengths[chosen].astype(np.float32)))
    return np.concatenate(found)[by_length.argsort()]


def as_tracklets(rows: np.ndarray | jax.Array) -> Tracklet:
    return unpack_rows(rows, example_track().tracklet)


def _filter(history: jax.Array, lengths: jax.Array) -> jax.Array:
    def observation(index: jax.Array | int) -> tuple[jax.Array, Observation]:
        return unpack_rows(history[index], (lengths, example_track().tracklet.last))

    def advance(index: jax.Array, before: Tracklet) -> Tracklet:
        time, seen = observation(index)
        previous_time, _ = observation(index - 1)
        extended = tracklet.extend(before, seen, jnp.abs(time - previous_time))
        return jax.tree.map(functools.partial(jnp.where, index < lengths), extended, before)

    steps = jnp.minimum(lengths.max(), _HISTORY).astype(jnp.int32)
    _, first = observation(0)
    last = jax.lax.fori_loop(jnp.int32(1), steps, advance, tracklet.start(first))
    return pack_rows(last._replace(hits=lengths))
