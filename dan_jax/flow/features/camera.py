"""The camera's motion, as far as boxes reveal it, and as a path through a recording."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from sort_jax.arrays import Array

_LOOSENESS = np.array([36, 9, 4], np.float32)  # Of each pass of the fit, from wide to narrow.
_SLOW_ZOOM = 0.01  # For each frame. The filters follow a slower one by themselves.

# What pictures show of the motion into a frame. As a complex number, each point z goes to
# z + (growth + i roll) z + shift. Zeros stand for a still camera.
STEP = np.dtype([("shift", "f4", 2), ("growth", "f4"), ("roll", "f4"), ("cut", "f4")])


class Motion(NamedTuple):
    """A change of the picture: each point goes to `zoom` times itself, plus `shift`."""

    shift: Float[Array, "2 n"]
    zoom: Float[Array, " n"]

    @classmethod
    def none(cls, count: int) -> Motion:
        return cls(np.zeros((2, count), np.float32), np.ones(count, np.float32))

    def of(self, boxes: Float[Array, "... 4 n"]) -> Array:
        return boxes * self.zoom + self.shift.__array_namespace__().concat([self.shift, 0 * self.shift])

    def then(self, later: Motion) -> Motion:
        return Motion(self.shift * later.zoom + later.shift, self.zoom * later.zoom)


class Path(NamedTuple):
    """Where a steady scene lies in each frame: the point z, as a complex number, shows at `factor` z + `shift`."""

    shift: Float[np.ndarray, "2 frames"]
    factor: np.ndarray | None = None  # None for 1 throughout.

    @classmethod
    def of(cls, steps: np.ndarray) -> Path:
        """From a `STEP` for every frame."""
        shifts = steps["shift"].T.astype(float)
        factor = np.cumprod(1 + steps["growth"].astype(float) + 1j * steps["roll"])
        if (factor == 1).all():
            return cls(shifts.cumsum(1))
        return cls(_turned(_turned(shifts, 1 / factor).cumsum(1), factor), factor)

    def steadied(self, boxes: Float[np.ndarray, "4 n"], frames: np.ndarray) -> np.ndarray:
        """Centres and sizes with the camera's motion taken out."""
        boxes = np.vstack([boxes[:2] - self.shift.take(frames, 1), boxes[2:]])
        return boxes if self.factor is None else _turned(boxes, 1 / self.factor[frames])

    def shown(self, boxes: Float[np.ndarray, "4 n"], frames: np.ndarray) -> np.ndarray:
        """The inverse of `steadied`."""
        boxes = boxes if self.factor is None else _turned(boxes, self.factor[frames])
        return np.vstack([boxes[:2] + self.shift.take(frames, 1), boxes[2:]])

    def plus(self, drift: Float[np.ndarray, "2 frames"]) -> Path:
        """The path that also takes out a `drift` of the steadied scene."""
        if self.factor is not None:
            drift = _turned(drift, self.factor)
        return self._replace(shift=self.shift + drift)


def _turned(boxes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    centres = (boxes[0] + 1j * boxes[1]) * factors
    return np.vstack([centres.real, centres.imag, boxes[2:] * np.abs(factors)])


def common_motion(expected: jax.Array, boxes: jax.Array, spreads: jax.Array, usable: jax.Array) -> Motion:
    """The shift and zoom that tracks share in one frame, or none where they do not clearly share any.

    `expected` (4, candidates, n) are the boxes of the tracks that may explain each of (4, n) `boxes`, nearest first,
    with the `spreads` (candidates, n) that a still camera would leave.
    This is iteratively reweighted least squares.
    """
    precision = jnp.where(usable, 1 / spreads**2, 0)
    origin = jnp.where(usable, expected[:2], 0).sum((1, 2)) / (usable.sum() + 1e-9)  # Keeps the sums small.
    x, y, width, height = jnp.where(usable, expected - jnp.pad(origin, (0, 2))[:, None, None], 0)
    dx, dy, dwidth, dheight = jnp.where(usable, boxes[:, None] - expected, 0)
    reach = x**2 + y**2 + (width**2 + height**2) / 2
    growth = x * dx + y * dy + (width * dwidth + height * dheight) / 2
    terms = jnp.stack([jnp.ones_like(x), x, y, dx, dy, reach, growth, dx**2 + dy**2])

    def refine(fit: jax.Array, looseness: jax.Array) -> tuple[jax.Array, jax.Array]:
        shift_x, shift_y, zoom = fit
        misfit = (dx - shift_x - zoom * x) ** 2 + (dy - shift_y - zoom * y) ** 2
        agreement = usable / (1 + misfit * precision / looseness) ** 2
        weights = agreement**2 * precision / (agreement.sum(0) + 1e-9)
        total, *sums = jnp.append(terms.reshape(len(terms), -1) @ weights.ravel(), (weights.sum(0) ** 2).sum())
        mean_x, mean_y, mean_dx, mean_dy, mean_reach, mean_growth, square, concentration = jnp.stack(sums) / (
            total + 1e-20
        )
        witnesses = total / (concentration + 1e-30)
        leverage = mean_reach - mean_x**2 - mean_y**2 + 1e-20
        zoom = (mean_growth - mean_x * mean_dx - mean_y * mean_dy) / leverage
        unexplained = square - mean_dx**2 - mean_dy**2 - zoom**2 * leverage
        noise = jnp.maximum(unexplained, 0) / jnp.maximum(witnesses, 1)
        zoom *= jnp.maximum(1 - (_SLOW_ZOOM**2 + 4 * noise / leverage) / (zoom**2 + 1e-20), 0)
        zoom = jnp.clip(zoom, -0.3, 0.3) * jnp.clip((witnesses - 2) / 2, 0, 1)
        trust = jnp.maximum(1 - 2 * noise / (mean_dx**2 + mean_dy**2 + 1e-20), 0) * jnp.clip(
            (witnesses - 1.5) / 2, 0, 1
        )
        fit = jnp.stack([mean_dx - zoom * mean_x, mean_dy - zoom * mean_y, zoom])
        return fit, jnp.stack([trust * mean_dx - zoom * mean_x, trust * mean_dy - zoom * mean_y, zoom])

    # A fast zoom carries boxes far from their tracks, but it shows in their sizes whichever are paired.
    paired = usable[0]
    growths = jnp.where(paired, (dwidth[0] + dheight[0]) / (width[0] + height[0]), 0)
    usual = growths.sum() / (paired.sum() + 1e-9)
    first_guess = usual * (usual**2 * paired.sum() > (growths**2).sum() / 2)
    _, trusted = jax.lax.scan(refine, jnp.pad(first_guess[None], (2, 0)), _LOOSENESS)
    shift, zoom = jnp.split(trusted[-1], [2])
    return Motion((shift - zoom * origin)[:, None], 1 + zoom)


def path_from_tracklets(frames: np.ndarray, boxes: np.ndarray, tracklets: np.ndarray, length: int) -> np.ndarray:
    """The picture's shift at each frame, as (2, length), from boxes in order of tracklet and frame.

    A box's step is its tracklet's steady velocity plus the camera's step. The two are fitted in turn.
    """
    pairs = np.flatnonzero((np.diff(tracklets) == 0) & (np.diff(frames) == 1))
    when, who = frames[pairs + 1], tracklets[pairs]
    steps = boxes.take(pairs + 1, 1) - boxes.take(pairs, 1)
    spread = 1e-4 * boxes[2].take(pairs) * boxes[3].take(pairs) + (steps[2] ** 2 + steps[3] ** 2) / 4
    weights, camera = 1 / spread, np.zeros((2, length))

    def means(groups: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
        sums = [np.bincount(groups, weights * value, count) for value in values]
        return np.array(sums) / (np.bincount(groups, weights, count) + 1e-30)

    for _ in range(3):
        unexplained = steps[:2] - means(who, steps[:2] - camera.take(when, 1)).take(who, 1)
        camera = means(when, unexplained, length)
        misfit = ((unexplained - camera.take(when, 1)) ** 2).sum(0)
        weights = 1 / (spread + misfit / 4)
    # Keep the camera's steps only where, over the frames around, they stand out from their own error.
    witnesses = np.bincount(when, weights, length) ** 2 / (np.bincount(when, weights**2, length) + 1e-60)
    error = means(when, misfit[None], length)[0] / np.maximum(witnesses - 1, 0.25)
    power, noise = (np.convolve(part, np.ones(9))[4:-4] for part in ((camera**2).sum(0), error))
    trust = np.clip(1 - 2 * noise / (power + 1e-30), 0, 1) * np.clip(witnesses - 1.5, 0, 1)
    return (camera * trust).cumsum(1)
