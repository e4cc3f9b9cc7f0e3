"""Generated scenes, for kinds of motion that the labelled data lacks."""

import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.flow.clip import crowd
from dan_jax.training.scenes import Scene, blinder, noisier, occluded, smooth_noise
from sort_jax.boxes import area

_FRAMES, _RATE = 300, 25


def specks(rng: np.random.Generator) -> Scene:
    """Objects of any shape and speed, exactly detected. The public data has nothing so small or fast."""
    count = int(rng.choice([1, 2, 3, 5, 10, 20]))
    speed = np.exp(rng.uniform(-4.5, 0.4))  # Box sizes a frame.
    sizes = np.exp(rng.normal(0, 0.5, 2) + rng.normal(0, rng.uniform(0, 0.3), (count, 1, 1)))
    swerves = rng.normal(0, speed * rng.choice([0, 0, 0.02, 0.15]), (count, _FRAMES, 2))
    places = (rng.normal(0, speed, (count, 1, 2)) + swerves.cumsum(1)).cumsum(1)
    places += rng.uniform(0, 12 + 20 * speed, (count, 1, 2)) - places[:, _FRAMES // 2, None]
    ids, frames = np.mgrid[:count, :_FRAMES]
    born, gone = (_FRAMES * rng.uniform(*span, (count, 1)) for span in ((-1, 0.5), (0.5, 2)))
    alive = (born <= frames) & (frames <= gone)
    scores = np.broadcast_to(rng.uniform(rng.choice([0.35, 0.9]), 0.9, (count, 1)), ids.shape)
    truth = Boxes.of(frames[alive], np.dstack([places, places + sizes])[alive], scores[alive], ids[alive])
    scene = Scene(truth, truth, 30)
    return occluded(scene, rng) if rng.random() < 0.7 else scene


def players(rng: np.random.Generator) -> Scene:
    """Bodies that roam a stage or a pitch, turn, change shape and pass in front of each other."""
    count = rng.integers(4, 20)
    radius = _spread(rng, 0.25, 1.2) * count**0.5  # Lengths are in body heights.
    distance = 2 + radius * rng.uniform(3, 6)

    def wander(seconds: float, parts: int) -> np.ndarray:
        own, shared = (smooth_noise(rng, (parts, each, _FRAMES), seconds * _RATE) for each in (count, 1))
        return own + shared * rng.uniform(0, 0.8)

    roaming = radius * wander(radius / _spread(rng, 0.2, 1.5), 2) / 1.5
    across, depth = roaming + rng.uniform(0, 0.15) * wander(rng.uniform(0.2, 0.6), 2)
    limbs = rng.uniform(0.03, 0.3) * (
        wander(rng.uniform(0.1, 0.4), 4) + rng.uniform(0, 0.5) * wander(0.04, 4)
    )
    sides = _spread(rng, 0.13, 0.22) * np.exp(1.6 * limbs[:2])
    outline = np.array([across - sides[0], limbs[2] / 4 - 1, across + sides[1], -np.abs(limbs[3]) / 8])
    elevation = 0.6 + distance * _spread(rng, 0.01, 0.3)
    return _filmed(outline, distance + depth, elevation, radius / distance * rng.uniform(1.2, 3), rng)


def traffic(rng: np.random.Generator) -> Scene:
    """Rigid things beside and ahead of a camera that drives and steers."""
    count, speed, seconds = rng.integers(8, 40), rng.uniform(0, 9), np.arange(_FRAMES) / _RATE
    own_speed = rng.choice([0, 0, 0, 1, -1], (count, 1)) * rng.normal(speed, 1, (count, 1))
    depth = rng.uniform(3, 40 + speed * seconds[-1], (count, 1)) + (own_speed - speed) * seconds
    steering = _spread(rng, 0.01, 0.5) * smooth_noise(rng, (_FRAMES,), 1.5 * _RATE)
    across = (
        rng.normal(0, 4, (count, 1))
        + rng.choice([0, 0, 1], (count, 1)) * rng.normal(0, 1, (count, 1)) * seconds
    )
    across += steering * depth
    half = _spread(rng, 0.3, 0.8) * (1 + np.minimum(np.abs(across / depth), 1))  # Its side comes into view.
    outline = np.array([across - half, 0 * half - 1, across + half, 0 * half])
    return _filmed(outline, np.where(depth < 40, depth, 0), rng.uniform(0.9, 2), 0.8, rng)


def _filmed(
    outline: np.ndarray, depth: np.ndarray, elevation: float, half_view: float, rng: np.random.Generator
) -> Scene:
    """What a pinhole camera and a fair detector make of (4, objects, frames) corners at each `depth`."""
    stature = np.exp(rng.normal(0, 0.06, (len(depth), 1)))
    outline[1::2] = outline[1::2] * stature + elevation
    whole = np.moveaxis(outline / np.maximum(depth, 1), 0, -1)
    corners = whole.clip([-half_view, -np.inf] * 2, [half_view, np.inf] * 2)
    ids, frames = np.nonzero((depth > 1.5) & (area(corners) > 0.3 * area(whole)))
    truth = Boxes.of(frames, corners[ids, frames], ids=ids)
    visibility = 1 - crowd(truth)[0] ** 2 * rng.uniform(0.6, 1)
    seen = truth.replace(visibility=visibility, scores=0.95 - rng.exponential(0.03, len(truth)).clip(0, 0.5))
    scene = Scene(seen, truth, _RATE)
    return blinder(noisier(scene, rng, 0.012), rng) if len(truth) else scene


def _spread(rng: np.random.Generator, low: float, high: float) -> float:
    return np.exp(rng.uniform(np.log(low), np.log(high)))
