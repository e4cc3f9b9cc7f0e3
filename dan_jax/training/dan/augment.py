"""Random changes to what DAN sees of a frame. Each setting of `config.augment` is off at 0."""

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict
from PIL import Image
from scipy.spatial.transform import Rotation

from dan_jax.affinity.model import DAN
from dan_jax.affinity.views import OUTSIDE, views


def augment_settings() -> ConfigDict:
    """The defaults for `config.augment`, as in the paper's recipe."""
    augment = ConfigDict()
    augment.colour = 0.3  # The largest relative change of brightness, contrast and saturation.
    augment.zoom = 0.2  # A pair's view is a crop or a zoom out, of 1 - zoom to 1 + zoom times the frame.
    augment.mirror = 0.5  # The chance of a mirror image.
    augment.jitter = 0.0  # The standard deviation of a box's edges, as a share of its size.
    augment.occlusion = 0.0  # The chance that another object's crop covers part of a crop.
    augment.crowding = 0.0  # The same, drawn anew at every step, for a backbone that trains.
    return augment


def jittered(corners: np.ndarray, amount: float, rng: np.random.Generator) -> np.ndarray:
    return corners + rng.normal(0, amount, corners.shape) * np.tile(corners[:, 2:] - corners[:, :2], 2)


def random_region(zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Corners, as shares of the frame, of a crop of it or of a wider view that holds it."""
    side = rng.uniform(1 - zoom, 1 + zoom)
    origin = rng.random(2) * (1 - side)
    return np.concatenate([origin, origin + side])


def augmented(
    model: DAN,
    image: np.ndarray,
    corners: np.ndarray,
    mirror: bool,
    settings: ConfigDict,
    rng: np.random.Generator,
    region: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """As `views`, with the boxes jittered and the pictures recoloured, occluded and mirrored."""
    pictures, boxes = views(model, image, jittered(corners, settings.jitter, rng), region)
    if settings.colour:
        pictures = _recoloured(pictures, settings.colour, rng)
    if model.crops:
        pictures = _occluded(pictures, settings.occlusion, rng)
    if mirror:
        pictures, boxes = pictures[:, :, ::-1], boxes[..., [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
    return pictures, boxes.astype(np.float32)


def crowded(crops: jax.Array, boxes: jax.Array, chance: float, key: jax.Array) -> jax.Array:
    """Nudges and mirrors each of (n, height, width, 3) crops, and stands another object in front of some."""
    height, width = crops.shape[1:3]
    ys, xs = jnp.mgrid[:height, :width] + 0.5
    inside = (xs / width > boxes[:, 0, None, None]) & (xs / width < boxes[:, 2, None, None])
    inside &= (ys / height > boxes[:, 1, None, None]) & (ys / height < boxes[:, 3, None, None])

    def moved(picture: jax.Array, by: jax.Array) -> jax.Array:
        return jax.image.scale_and_translate(picture, picture.shape, (0, 1), jnp.ones(2), by, "linear")

    def one(crop: jax.Array, own: jax.Array, other: jax.Array, covers: jax.Array, key: jax.Array) -> jax.Array:
        mirror, covered, down, aside, *nudge = jax.random.uniform(key, (6,))
        own_width = own.any(0).sum()
        by = jnp.stack(
            [0.7 * down * own.any(1).sum(), jnp.sign(aside - 0.5) * (0.35 + jnp.abs(aside - 0.5)) * own_width]
        )
        front = moved(covers[..., None] * 1.0, by) * own[..., None] * (covered < chance)
        crop = front * moved(other, by) + (1 - front) * crop
        crop = moved(crop - jnp.array(OUTSIDE), 4 * jnp.stack(nudge) - 2) + jnp.array(OUTSIDE)
        return jnp.where(mirror < 0.5, crop, crop[:, ::-1])

    crops = crops.astype(jnp.float32)
    others = jnp.roll(crops, 1, 0), jnp.roll(inside, 1, 0)
    return jax.vmap(one)(crops, inside, *others, jax.random.split(key, len(crops)))


def _recoloured(pictures: np.ndarray, amount: float, rng: np.random.Generator) -> np.ndarray:
    """Brightness, contrast, saturation and hue, as one affine map of each pixel."""
    brightness, contrast, saturation = rng.uniform(1 - amount, 1 + amount, 3)
    hue = Rotation.from_rotvec(np.full(3, rng.uniform(-amount, amount) / 2)).as_matrix()
    matrix = brightness * contrast * (saturation * hue + (1 - saturation) / 3)
    affine = np.column_stack([matrix, np.full(3, 128 * brightness * (1 - contrast))])
    strip = Image.fromarray(np.concatenate(pictures))
    return np.asarray(strip.convert("RGB", tuple(affine.ravel()))).reshape(pictures.shape)


def _occluded(crops: np.ndarray, chance: float, rng: np.random.Generator) -> np.ndarray:
    """Lays other crops over some, lower and to one side, as a nearer person would stand."""
    result, (height, width) = crops.copy(), crops.shape[1:3]
    for row in np.flatnonzero(rng.random(len(crops)) < chance * (len(crops) > 1)):
        other = crops[(row + rng.integers(1, len(crops))) % len(crops)]
        top, covered = rng.integers(height * 2 // 3), rng.integers(width // 4, width * 2 // 3)
        side = slice(None, None, rng.choice([-1, 1]))
        result[row, :, side][top:, :covered] = other[: height - top, side][:, -covered:]
    return result
