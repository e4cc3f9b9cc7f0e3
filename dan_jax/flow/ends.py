"""The end of a tracklet, and the features of a link from it. Both modes of the default tracker use these.

A tracklet's start is its end with time reversed, and a detection is a tracklet of one box. Tracklets lie
along the last axis. Boxes are centre x, centre y, width and height, with the camera's motion taken out.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dan_jax.flow.cues import COVERED, CUES, DOUBT, LEVEL, squash
from sort_jax import kalman

# Three filters, from agile to steady, run side by side and the networks learn which to believe. Variances are
# in units of a clean detection's, for each second; sizes change more slowly than places.
_SLOWER_SIZES = np.array([1, 1, 0.1, 0.1], np.float32)[:, None]
_POSITION_NOISE = np.array([30, 4, 1], np.float32)[:, None, None]
_VELOCITY_NOISE = np.array([5000, 40, 0.4], np.float32)[:, None, None] * _SLOWER_SIZES
_START_VELOCITY_VARIANCE = np.array([20000, 1000, 200], np.float32)[:, None, None] * _SLOWER_SIZES
_MEMORY = 12  # Boxes, in the running means.
MOTION_FEATURES = 7
DESCRIPTION_SIZE = MOTION_FEATURES + 2 * len(CUES) + 4


class Sighting(NamedTuple):
    box: Any  # (4, n)
    cues: Any  # (len(CUES), n)
    camera: Any  # (2, n) What to add to the box's centre to get back to the picture.


class End(NamedTuple):
    belief: Any  # (5, 3, 4, n) The three filters' `kalman.Belief`, at the last sighting.
    box: Any  # The last `Sighting`.
    cues: Any
    camera: Any
    mean_cues: Any  # (len(CUES), n)
    jitter: Any  # (4, n) The mean error of the middle filter's predictions, in box sizes.
    pace: Any  # (n,) The mean seconds between sightings.
    boxes: Any  # (n,) The number of sightings.

    def stacked(self) -> jax.Array:
        """All fields as one (END_SIZE, n) array."""
        return jnp.concatenate([field.reshape(-1, *self.pace.shape) for field in self])

    @classmethod
    def of(cls, stacked: Any) -> "End":
        parts = zip(_STOPS, _SHAPES, strict=True)
        rest = stacked.shape[1:]
        return cls(*(stacked[stop - math.prod(shape) : stop].reshape(*shape, *rest) for stop, shape in parts))

    def expected(self, seconds: Any) -> Any:
        """Each filter's box after `seconds`, as (3, 4, n)."""
        xp = self.box.__array_namespace__()
        position, velocity = self.belief[:2]
        sizes = position[:, 2:] + velocity[:, 2:] * xp.minimum(seconds, 0.5)
        places = position[:, :2] + velocity[:, :2] * seconds
        return xp.concat([places, xp.clip(sizes, self.box[2:] / 2, self.box[2:] * 2)], axis=1)

    def shifted(self, shift: Any) -> "End":
        """The same ends after the picture moved by (2, n) `shift`."""
        move = shift.__array_namespace__().concat([shift, 0 * shift])
        belief = self.belief + (np.arange(5) == 0)[:, None, None, None] * move
        return self._replace(belief=belief, box=self.box + move, camera=self.camera - shift)


_SHAPES = ((5, 3, 4), (4,), (len(CUES),), (2,), (len(CUES),), (4,), (), ())
_STOPS = np.cumsum([math.prod(shape) for shape in _SHAPES]).tolist()
END_SIZE = _STOPS[-1]


def start(seen: Sighting) -> End:
    position = jnp.broadcast_to(seen.box, (3, *seen.box.shape))
    belief = jnp.stack(kalman.start(position, _noise(seen), _START_VELOCITY_VARIANCE))
    zero = jnp.zeros_like(seen.box)
    return End(belief, *seen, seen.cues, zero, zero[0], zero[0] + 1)


def extend(end: End, seen: Sighting, seconds: jax.Array) -> End:
    """The end after one more sighting, `seconds` later."""
    prior = kalman.predict(kalman.Belief(*end.belief), _POSITION_NOISE, _VELOCITY_NOISE, seconds)
    error = jnp.minimum(jnp.abs(seen.box - prior.position[1]) / jnp.tile(seen.box[2:], (2, 1)), 1)
    rate = 1 / jnp.minimum(end.boxes, _MEMORY)
    return End(
        jnp.stack(kalman.correct(prior, seen.box, _noise(seen))),
        *seen,
        end.mean_cues + (seen.cues - end.mean_cues) * rate / (1 + rate),
        end.jitter + (error - end.jitter) * rate,
        end.pace + (seconds - end.pace) * rate,
        end.boxes + 1,
    )


def remoteness(last: Any, expected: Any, box: Any, seconds: Any) -> Any:
    """A cheap distance from an end's `last` and `expected` boxes to a later `box`, for gating."""
    xp = box.__array_namespace__()
    still, moving = (((box[0] - x) ** 2 + 2 * (box[1] - y) ** 2) for x, y in (last[:2], expected[:2]))
    # Each side is inverted by itself, which keeps division out of the work on all pairs.
    narrow, short, was_narrow, was_short = (1 / side for side in (*box[2:], *last[2:]))
    travel = xp.minimum(still, moving) * (xp.sqrt(narrow * short) * xp.sqrt(was_narrow * was_short))
    wider = (box[2] - last[2]) ** 2 * (narrow * was_narrow)
    taller = (box[3] - last[3]) ** 2 * (short * was_short)
    return 0.05 * (1 + seconds) + (travel + 0.5 * wider + 2.5 * taller) * (1 / (1 + seconds))


def motion(end: End) -> jax.Array:
    """`MOTION_FEATURES` numbers for how a tracklet moves. Their mean over tracklets describes the scene."""
    size = jnp.sqrt(end.box[2] * end.box[3])
    velocity = end.belief[1, :, :2] / size
    velocities = jnp.concatenate([velocity[::2], velocity[1:2] - velocity[2:]])
    speeds = squash(jnp.sqrt(velocities[:, 0] ** 2 + velocities[:, 1] ** 2), 0.2)
    return jnp.concatenate([speeds, squash(end.jitter, 0.02)])


def scene(motions: Any, counts: Any) -> Any:
    """The mean `motion`, trusting longer tracklets more, and how long they are."""
    xp = motions.__array_namespace__()
    weights = xp.clip(counts - 1, 0, 20)
    total = weights.sum() + 1e-3
    return xp.concat([motions @ weights / total, xp.log(1 + weights @ weights / total)[None] / 2])


def description(end: End, interval: jax.Array) -> jax.Array:
    """What is known of one end by itself, when frames are `interval` seconds apart."""
    history = [jnp.log(end.boxes) / 2, 1 / end.boxes, squash(end.pace / interval, 1)]
    shape = jnp.log(end.box[3] / end.box[2])
    return jnp.concatenate([motion(end), end.cues, end.mean_cues, jnp.stack([*history, shape])])


def outlook(end: End, seen: Sighting, seconds: jax.Array) -> jax.Array:
    """How a sighting `seconds` away differs from the last box, steadied and not, and from each filter."""
    unmoved = end.box + jnp.pad(end.camera - seen.camera, ((0, 2), (0, 0)))
    guesses = jnp.concatenate([end.box[None], unmoved[None], end.expected(seconds)]).swapaxes(0, 1)
    offset, growth = jnp.split(seen.box[:, None] - guesses, 2)
    size = guesses[2:] + growth / 2
    shared = jnp.maximum(size - jnp.maximum(jnp.abs(offset), jnp.abs(growth) / 2), 0) / size
    offset, growth = offset / size, growth / size
    edges = [
        offset[1] - growth[1] / 2,
        offset[1] + growth[1] / 2,
        jnp.abs(offset[0]) - jnp.abs(growth[0]) / 2,
    ]
    errors = squash(jnp.abs(jnp.stack([*offset, *growth, *edges])).reshape(-1, len(seconds)))
    ahead = offset[0, 0] * jnp.tanh(4 * end.belief[1, 1, 0] / end.box[2])
    signed = squash(jnp.stack([ahead, offset[1, 0], *growth[:, 0], *(seen.cues - end.cues)[:2]]))
    return jnp.concatenate([errors, 2 * shared[0] * shared[1], signed])


def _noise(seen: Sighting) -> jax.Array:
    return 1 + 3 * (1 - seen.cues[LEVEL]) ** 2 + 2 * seen.cues[COVERED] + 8 * seen.cues[DOUBT]
