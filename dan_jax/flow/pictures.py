"""What the default tracker takes from frames: each box's appearance, and the camera's motion."""

import os
from typing import Any

import numpy as np
import scipy.ndimage
from PIL import Image
from skimage.registration import phase_cross_correlation

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.views import as_rgb, frames_with
from dan_jax.data.sequence import Boxes, Sequence

_SKETCH = (256, 144)  # Width and height.
_WINDOW = np.outer(np.hanning(_SKETCH[1]), np.hanning(_SKETCH[0])).astype(np.float32) ** 0.5
_LEAST_AGREEMENT = 0.15  # Correlation after the shift. Below it, the frames show different things.


class Viewer:
    """Reads the consecutive frames of one stream."""

    def __init__(self, checkpoint: str | os.PathLike[str] | None = None) -> None:
        self.embedder = Embedder.load(checkpoint)
        self.previous = np.zeros(_SKETCH[::-1], np.float32)

    def view(self, image: Any, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features of the boxes, and the picture's shift in pixels since the previous frame."""
        image = as_rgb(image)
        before, self.previous = self.previous, sketch(image, corners)
        return self.embedder.embed(image, corners), shift(before, self.previous) * image.shape[1::-1]

    def view_all(self, sequence: Sequence, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
        """`view` for each frame that has boxes: features for each box, and a shift for each frame."""
        views = [self.view(image, boxes.corners[rows]) for _, rows, image in frames_with(sequence, boxes)]
        return np.concatenate([looks for looks, _ in views]), np.array([moved for _, moved in views])


def sketch(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The fine detail of a small grey copy, faded where objects are, since they move by themselves."""
    green = Image.fromarray(np.ascontiguousarray(image[..., 1]))
    small = np.asarray(green.resize(_SKETCH, Image.Resampling.BOX), np.float32)
    background = np.ones_like(small)
    for left, top, right, bottom in (corners / (image.shape[1::-1] * 2)).clip(0, 1) * (_SKETCH * 2):
        background[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = 0
    return (
        (small - scipy.ndimage.uniform_filter(small, 9))
        * scipy.ndimage.uniform_filter(background, 5)
        * _WINDOW
    )


def shift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far the scene moved between two sketches, as shares of the width and height. 0 if unclear."""
    energy = np.linalg.norm(before) * np.linalg.norm(after)
    if energy < 1:
        return np.zeros(2)
    moved = phase_cross_correlation(after, before, upsample_factor=20, normalization=None)[0]
    agreement = np.vdot(np.roll(before, np.rint(moved).astype(int), (0, 1)), after) / energy
    return moved[::-1] / _SKETCH * (agreement > _LEAST_AGREEMENT)
