"""Box geometry on corners (x1, y1, x2, y2), for NumPy and JAX arrays alike."""

import numpy as np

from sort_jax.arrays import Array

MAX_COORDINATE = 1e9
_LEAST_SIDE = 1e-9


def is_valid(corners: Array, scores: Array | None = None) -> Array:
    """Which of (n, 4) boxes can be tracked: finite, within the limit, and with an area in float32."""
    xp = corners.__array_namespace__()
    finite = (xp.abs(corners) <= MAX_COORDINATE).all(1)
    if scores is not None:
        finite &= xp.abs(scores) <= MAX_COORDINATE
    corners = xp.where(finite[:, None], corners, 0).astype(xp.float32)
    return xp.minimum(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]) > _LEAST_SIDE


def all_valid(corners: np.ndarray, scores: np.ndarray) -> bool:
    """True only if every box `is_valid`, and for usual boxes in a third of that function's time."""
    if not len(scores):
        return True
    reach = np.abs(corners).max() + np.abs(scores).max()
    # Sides this long cannot round away in float32.
    return bool(reach <= MAX_COORDINATE and (corners[:, 2:] - corners[:, :2]).min() > 1e-6 * reach + 2 * _LEAST_SIDE)


def area(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Array, b: Array) -> Array:
    """The area that boxes share. Leading axes broadcast: pass `a[:, None]` and `b` for all pairs."""
    xp = a.__array_namespace__()
    width = xp.minimum(a[..., 2], b[..., 2]) - xp.maximum(a[..., 0], b[..., 0])
    height = xp.minimum(a[..., 3], b[..., 3]) - xp.maximum(a[..., 1], b[..., 1])
    return xp.maximum(width, 0) * xp.maximum(height, 0)


def iou(a: Array, b: Array) -> Array:
    """Intersection over union, 0 for empty boxes. Leading axes broadcast, as in `intersection`."""
    shared = intersection(a, b)
    return shared / a.__array_namespace__().maximum(area(a) + area(b) - shared, 1e-30)


def to_centres(corners: Array) -> Array:
    """Corners to centre x, centre y, width and height, along the leading axis."""
    return corners.__array_namespace__().concat([(corners[:2] + corners[2:]) / 2, corners[2:] - corners[:2]])


def to_corners(centres: Array) -> Array:
    """The inverse of `to_centres`."""
    half = centres[2:] / 2
    return centres.__array_namespace__().concat([centres[:2] - half, centres[:2] + half])
