"""Camera motion as a shift of the whole picture: what boxes reveal of it, and what frames show."""

import jax
import jax.numpy as jnp
import numpy as np


def common_shift(residuals: jax.Array, spreads: jax.Array, usable: jax.Array) -> jax.Array:
    """The shift that tracks share in one frame, or zero where they do not clearly share one.

    `residuals` (2, candidates, detections) go from tracks' predictions to the detections that they may
    explain, with the `spreads` (candidates, detections) that a still camera would leave.
    """
    (x, y), precision = jnp.where(usable, residuals, 0), jnp.where(usable, 1 / spreads**2, 0)

    def refine(shift: jax.Array, looseness: jax.Array) -> tuple[jax.Array, jax.Array]:
        fit = usable / (1 + ((x - shift[0]) ** 2 + (y - shift[1]) ** 2) * precision / looseness) ** 2
        weights = fit * fit * precision
        sums = jnp.stack([fit, weights, weights * x, weights * y, weights * (x**2 + y**2)]).sum(1)
        by_detection = sums[1:] / (sums[0] + 1e-9)
        moments = jnp.vstack([by_detection, by_detection[0] ** 2]).sum(1)
        return moments[1:3] / (moments[0] + 1e-20), moments

    shift, moments = jax.lax.scan(refine, jnp.zeros(2), np.array([36, 9, 4], np.float32))  # Wide to narrow.
    total, _, _, squares, concentration = moments[-1]
    witnesses, power = total**2 / (concentration + 1e-30), shift[0] ** 2 + shift[1] ** 2
    noise = jnp.maximum(squares / (total + 1e-20) - power, 0) / jnp.maximum(witnesses, 1)
    return shift * jnp.maximum(1 - 2 * noise / (power + 1e-20), 0) * jnp.clip((witnesses - 1.5) / 2, 0, 1)


def path_from_tracklets(
    frames: np.ndarray, boxes: np.ndarray, tracklets: np.ndarray, length: int
) -> np.ndarray:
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
