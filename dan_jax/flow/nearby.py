"""Which tracks are worth pricing for each of a frame's detections: a few, however dense the crowd."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dan_jax.flow import camera, ends
from dan_jax.flow.state import State

MOST = 6  # Tracks for each detection.
_SLACK = 4  # A pair may be this many times as remote as its detection's or its track's nearest.
_FARTHEST = 40
_WITNESS = 3  # Boxes. A younger track's own motion would be taken for the camera's.
_NONE = jnp.iinfo(jnp.int32).max


class Candidates(NamedTuple):
    """Each is (MOST, detections)."""

    slots: Any
    remoteness: Any
    real: Any


def candidates(
    state: State, boxes: jax.Array, allowed: jax.Array, elapsed: jax.Array, follow_camera: bool
) -> tuple[Candidates, jax.Array]:
    """The tracks near (4, n) `boxes` among the (slots, n) `allowed` pairs, and the camera's shift."""
    end = state.end()
    guesses = jnp.vstack([end.box, end.expected(state.absence)[1, :2], state.absence])
    spreads = jnp.sqrt(end.box[2] * end.box[3]) * (0.02 + sum(end.jitter) / 4 + 0.1 / end.boxes)
    spreads = jnp.where((state.absence == elapsed) & (end.boxes >= _WITNESS), spreads, 0)
    guesses, spreads = jax.lax.optimization_barrier((guesses, spreads))

    def remoteness(guesses: jax.Array, boxes: jax.Array) -> jax.Array:
        return ends.remoteness(guesses[:4], guesses[4:6], boxes, guesses[6])

    slots, real = _nearest(remoteness(guesses[..., None], boxes), allowed)
    guesses, spreads, shift = guesses[:, slots], spreads[slots], jnp.zeros(2)
    if follow_camera:
        shift = camera.common_shift(boxes[:2, None] - guesses[4:6], spreads, real & (spreads > 0))
    remote = jnp.where(real, remoteness(guesses, boxes - jnp.pad(shift, (0, 2))[:, None]), _FARTHEST)
    nearest_of_slot = jnp.full(len(allowed), _FARTHEST, float).at[slots].min(remote)
    limit = jnp.minimum(_SLACK * jnp.maximum(remote.min(0), nearest_of_slot[slots]), _FARTHEST)
    return Candidates(slots, remote, remote < limit), shift


def _nearest(remoteness: jax.Array, allowed: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The `MOST` nearest slots, and which are real. On a CPU this is three times as fast as `top_k`."""
    low_bits = (1 << (len(allowed) - 1).bit_length()) - 1
    # Positive floats sort as their bits do, so the lowest bits are free to carry the slot.
    keys = remoteness.view(jnp.int32) & ~low_bits | jnp.arange(len(allowed), dtype=jnp.int32)[:, None]
    keys = jnp.where(allowed & (keys > 0), keys, _NONE)

    def following(previous: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        found = jnp.where(keys > previous, keys, _NONE).min(0)
        return found, found

    found = jax.lax.scan(following, jnp.zeros_like(keys[0]), length=MOST)[1]
    return jnp.where(found < _NONE, found & low_bits, 0), found < _NONE
