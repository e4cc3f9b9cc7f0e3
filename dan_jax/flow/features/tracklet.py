"""A tracklet's state at its last observation, and the features that describe it.

The state at its first is the same with time reversed, and a detection is a tracklet of one box. Tracklets lie
along the last axis. Boxes are centre x, centre y, width and height, with the camera's motion taken out.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dan_jax.flow.features.camera import Motion
from dan_jax.flow.features.named import Features, squash
from sort_jax import kalman
from sort_jax.arrays import Array

COORDINATES = ("x", "y", "width", "height")

# Three filters run side by side, and the networks learn which to believe. Variances are in units of a clean
# detection's, for each second; sizes change more slowly than places.
FILTERS = ("agile", "middle", "steady")
AGILE, MIDDLE, STEADY = range(len(FILTERS))
_SLOWER_SIZES = np.array([1, 1, 0.1, 0.1], np.float32)[:, None]
_POSITION_NOISE = np.array([30, 4, 1], np.float32)[:, None, None]
_VELOCITY_NOISE = np.array([5000, 40, 0.4], np.float32)[:, None, None] * _SLOWER_SIZES
_START_VELOCITY_VARIANCE = np.array([20000, 1000, 200], np.float32)[:, None, None] * _SLOWER_SIZES
_MEMORY = 12  # Boxes, in the running means.


class Observation(NamedTuple):
    box: Float[Array, "4 n"]
    features: Features  # The detection's own.
    camera: Float[Array, "2 n"]  # What to add to the box's centre to get back to the picture.


class Tracklet(NamedTuple):
    belief: kalman.Belief  # Each field is (filters, 4, n).
    last: Observation
    mean: Features  # A running mean of its detections' features.
    jitter: Float[Array, "4 n"]  # The mean error of the middle filter's predictions, in box sizes.
    pace: Float[Array, " n"]  # The mean seconds between observations.
    hits: Float[Array, " n"]  # The number of observations.
    peak: Float[Array, " n"]  # The best score so far, as log odds.

    @property
    def size(self) -> Array:
        return self.hits.__array_namespace__().sqrt(self.last.box[2] * self.last.box[3])

    def expected(self, seconds: Array | float) -> Float[Array, "filters 4 n"]:
        """Each filter's box after `seconds`."""
        xp = self.hits.__array_namespace__()
        position, velocity = self.belief.position, self.belief.velocity
        places = position[:, :2] + velocity[:, :2] * seconds
        sizes = position[:, 2:] + velocity[:, 2:] * xp.minimum(seconds, 0.5)
        return xp.concat([places, xp.clip(sizes, self.last.box[2:] / 2, self.last.box[2:] * 2)], axis=1)

    def moved(self, camera: Motion) -> Tracklet:
        """The same tracklets after the picture moved."""
        box = camera.of(self.last.box)
        belief = self.belief._replace(
            position=camera.of(self.belief.position), velocity=self.belief.velocity * camera.zoom
        )
        last = self.last._replace(box=box, camera=self.last.camera + self.last.box[:2] - box[:2])
        return self._replace(belief=belief, last=last)


def start(seen: Observation) -> Tracklet:
    xp = seen.box.__array_namespace__()
    position = xp.broadcast_to(seen.box, (len(FILTERS), *seen.box.shape))
    belief = kalman.start(position, _noise(seen), _START_VELOCITY_VARIANCE)
    zeros = xp.zeros_like(seen.box)
    return Tracklet(
        belief,
        last=seen,
        mean=seen.features,
        jitter=zeros,
        pace=zeros[0],
        hits=zeros[0] + 1,
        peak=seen.features["odds"],
    )


def extend(tracklet: Tracklet, seen: Observation, seconds: Array) -> Tracklet:
    """The tracklet after one more observation, `seconds` later."""
    xp = seen.box.__array_namespace__()
    prior = kalman.predict(tracklet.belief, _POSITION_NOISE, _VELOCITY_NOISE, seconds)
    error = xp.minimum(xp.abs(seen.box - prior.position[MIDDLE]) / xp.tile(seen.box[2:], (2, 1)), 1)
    rate = 1 / xp.minimum(tracklet.hits, _MEMORY)
    mean = tracklet.mean.values
    return Tracklet(
        belief=kalman.correct(prior, seen.box, _noise(seen)),
        last=seen,
        mean=tracklet.mean.holding(mean + (seen.features.values - mean) * rate / (1 + rate)),
        jitter=tracklet.jitter + (error - tracklet.jitter) * rate,
        pace=tracklet.pace + (seconds - tracklet.pace) * rate,
        hits=tracklet.hits + 1,
        peak=xp.maximum(tracklet.peak, seen.features["odds"]),
    )


def motion(tracklet: Tracklet) -> Features:
    """How a tracklet moves. The mean over tracklets describes the scene."""
    xp = tracklet.hits.__array_namespace__()
    velocity = tracklet.belief.velocity[:, :2] / tracklet.size
    velocities = xp.stack([velocity[AGILE], velocity[STEADY], velocity[MIDDLE] - velocity[STEADY]])
    speeds = squash(xp.sqrt(velocities[:, 0] ** 2 + velocities[:, 1] ** 2), 0.2)
    return Features.of(
        speed=Features.labelled(speeds, ("agile", "steady", "change")),
        jitter=Features.labelled(squash(tracklet.jitter, 0.02), COORDINATES),
    )


def description(tracklet: Tracklet, interval: Array) -> Features:
    """What is known of a tracklet by itself, when frames are `interval` seconds apart."""
    xp = tracklet.hits.__array_namespace__()
    border = tracklet.last.features.group("border")
    outward = border.values * tracklet.belief.velocity[MIDDLE, :2] / tracklet.last.box[2:]
    return Features.of(
        motion=motion(tracklet),
        outward=border.holding(squash(outward, 0.2)),
        peak=tracklet.peak,
        last=tracklet.last.features,
        mean=tracklet.mean,
        hits=xp.log(tracklet.hits) / 2,
        youth=1 / tracklet.hits,
        pace=squash(tracklet.pace / interval, 1),
        shape=xp.log(tracklet.last.box[3] / tracklet.last.box[2]),
    )


def _noise(seen: Observation) -> Array:
    features = seen.features
    return 1 + 3 * (1 - features["probability"]) ** 2 + 2 * features["covered"] + 8 * features["doubt"]
