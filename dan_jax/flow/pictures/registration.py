"""The camera's motion between two frames: tiles of the background are matched, and a similarity is fitted."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from skimage.measure import ransac
from skimage.transform import SimilarityTransform

from dan_jax.flow.features.camera import STEP

_WIDTH, _HEIGHT = 384, 216  # Of a sketch.
_TILE = 48
_TILES = np.array([(y, x) for y in np.linspace(0, _HEIGHT - _TILE, 4) for x in np.linspace(0, _WIDTH - _TILE, 7)], int)
_LEAST_CORRELATION = 0.4  # Below it, two tiles show different things.
_LEAST_TILES = 5  # That must agree on a motion,
_TOLERANCE = 1.0  # to within so many of a sketch's pixels.
_LEAST_TEXTURE = 1.0  # Grey levels.
_JOLT = 0.3  # Seconds. Motion that lasts longer counts as steady.
_ONE_MOTION = (0.75, 0.9)  # The shares of agreeing tiles between which a motion comes to be believed.
_SAME_SHOT = 0.35  # The correlation of two sketches' broad shapes, below which there may have been a cut.


class Camera(NamedTuple):
    """Gives only the jolts in a camera's motion, and only while one motion explains the whole picture.

    Tracks follow steady motion by themselves, and from a moving car near things and far ones disagree.
    Passing every step on cost 3 to 4 HOTA on KITTI's train part.
    """

    sketch: np.ndarray = np.zeros(0, np.float32)
    usual: np.ndarray = np.zeros(STEP.itemsize // 4, np.float32)  # Running means: of the steps,
    agreement: np.ndarray = np.zeros(2)  # and of the share of tiles that agreed, with its weight.

    def seeing(self, image: np.ndarray, corners: np.ndarray, seconds: float) -> tuple[Camera, np.ndarray]:
        """The state after a frame with objects at `corners`, and one `STEP`."""
        later = sketch(image, corners)
        if not len(self.sketch):
            return Camera(later), np.zeros(1, STEP)
        found, share = step(self.sketch, later, image.shape[1::-1])
        if found["cut"]:
            return Camera(later), found[None]
        agreement = 0.8 * self.agreement + (share, 1)
        jolt = (found[None].view(np.float32) - self.usual) * np.float32(share > 0)
        usual = self.usual + jolt * np.float32(seconds / (seconds + _JOLT))
        trust = np.interp(agreement[0] / agreement[1], _ONE_MOTION, (0, 1))
        return Camera(later, usual, agreement), (jolt * np.float32(trust)).view(STEP)


def sketch(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """A small grey copy, and its fine detail faded where objects are, since they move by themselves."""
    stride = max(image.shape[0] // (2 * _HEIGHT), 1)
    green = Image.fromarray(np.ascontiguousarray(image[::stride, ::stride, 1]))
    small = np.asarray(green.resize((_WIDTH, _HEIGHT), Image.Resampling.BOX), np.float32)
    background = np.ones_like(small)
    for left, top, right, bottom in (corners / (image.shape[1::-1] * 2)).clip(0, 1) * ((_WIDTH, _HEIGHT) * 2):
        background[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = 0
    detail = (small - scipy.ndimage.uniform_filter(small, 9)) * scipy.ndimage.uniform_filter(background, 5)
    return np.stack([small, detail])


def step(before: np.ndarray, after: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, float]:
    """The `STEP` between two sketches of pictures of this (width, height), and the share of tiles that agree."""
    found = np.zeros((), STEP)
    (grey, detail), (later_grey, later_detail) = before, after
    [rough], _ = _shifts(detail[None, ::2, ::2], later_detail[None, ::2, ::2])
    # Each tile is looked for where the whole picture went.
    places = np.clip(_TILES + np.rint(2 * rough).astype(int), 0, (_HEIGHT - _TILE, _WIDTH - _TILE))
    shifts, correlations = _shifts(_tiles(detail, _TILES), _tiles(later_detail, places))
    clear = correlations > _LEAST_CORRELATION
    if clear.sum() < _LEAST_TILES:
        found["cut"] = clear.sum() < 2 and _unlike(grey, later_grey)
        return found, 0

    scale = np.divide(size, (_WIDTH, _HEIGHT))
    sources, targets = ((corner[clear, ::-1] + _TILE / 2) * scale for corner in (_TILES, places + shifts))
    with warnings.catch_warnings(action="ignore"):  # That no tiles agree, which the count below covers.
        fit, agreeing = ransac(
            (sources, targets),
            SimilarityTransform,
            2,
            _TOLERANCE * scale.max(),
            max_trials=12,
            stop_probability=0.99,
            rng=0,
        )
    if fit is None or agreeing.sum() < _LEAST_TILES:
        return found, 0
    sources, targets = sources[agreeing], targets[agreeing]
    # A motion is believed as far as it stands out from what it leaves unexplained.
    error = np.mean(fit.residuals(sources, targets) ** 2) / len(sources) + (0.02 * scale.max()) ** 2
    trust = max(1 - 4 * error / (np.square(targets - sources).sum(1).mean() + 1e-12), 0)
    (along, _, x), (across, _, y), _ = fit.params
    found[()] = (trust * x, trust * y), trust * (along - 1), trust * across, 0
    return found, agreeing.mean()


def _tiles(picture: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return sliding_window_view(picture, (_TILE, _TILE))[corners[:, 0], corners[:, 1]]


def _shifts(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each of a stack of pictures moved, as (y, x), and its correlation there."""
    shape = before.shape[1:]
    window = np.outer(*(np.hanning(side).astype(np.float32) ** 0.5 for side in shape))
    before, after = before * window, after * window
    energy = np.sqrt(np.square(before).sum((1, 2)) * np.square(after).sum((1, 2)))
    surfaces = scipy.fft.irfft2(scipy.fft.rfft2(after) * scipy.fft.rfft2(before).conj(), shape)
    peaks = np.column_stack(np.unravel_index(surfaces.reshape(len(surfaces), -1).argmax(1), shape))

    def height(offset: np.ndarray | int) -> np.ndarray:
        return surfaces[np.arange(len(peaks)), *((peaks + offset) % shape).T]

    # The top of a parabola through the peak and its neighbours lies between pixels.
    low, high = (np.column_stack([height(sign * axis) for axis in np.eye(2, dtype=int)]) for sign in (-1, 1))
    between = (high - low) / (4 * height(0)[:, None] - 2 * (low + high) + 1e-9)
    half = np.array(shape) // 2
    return (peaks + half) % shape - half + between, height(0) / (energy + 0.05 * window.size * _LEAST_TEXTURE**2)


def _unlike(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether no shift brings the broad shapes of two pictures together, as it would after a fast pan."""
    shapes = np.stack([before, after]).reshape(2, _HEIGHT // 12, 12, -1, 12).mean((2, 4))
    shapes -= scipy.ndimage.uniform_filter(shapes, (1, 7, 7))
    _, [correlation] = _shifts(shapes[:1], shapes[1:])
    return correlation < _SAME_SHOT and shapes.std((1, 2)).min() > _LEAST_TEXTURE
