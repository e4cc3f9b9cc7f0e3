"""What the network sees of a frame: the whole of it, resized, or each object's crop."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from dan_jax.affinity.model import DAN, WHOLE
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.progress import progress

OUTSIDE = (124, 116, 104)  # ImageNet's mean colour fills what lies outside the frame.


def cut(image: np.ndarray, region: np.ndarray, size: tuple[int, int], antialias: bool = True) -> np.ndarray:
    """The `region` (corners) of an RGB image at (width, height) `size`. It may reach past the borders."""
    result = np.full((size[1], size[0], 3), OUTSIDE, np.uint8)
    if not (np.isfinite(region).all() and (region[2:] > region[:2]).all()):
        return result
    inside = np.clip(region, 0, image.shape[1::-1] * 2)
    left, top, right, bottom = np.rint(_as_shares(inside, region).clip(0, 1) * (size * 2)).astype(int)
    if left < right and top < bottom:
        (x1, y1), (x2, y2) = np.floor(inside[:2]).astype(int), np.ceil(inside[2:]).astype(int)
        part = Image.fromarray(image[y1:y2, x1:x2])
        shape = right - left, bottom - top
        extent = tuple(inside - (x1, y1, x1, y1))
        if antialias:
            part = part.resize(shape, Image.Resampling.BILINEAR, extent)
        else:
            part = part.transform(shape, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR)
        result[top:bottom, left:right] = np.asarray(part)
    return result


def views(
    model: DAN, image: np.ndarray, corners: np.ndarray, part: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The pictures and boxes that `DAN.embed` takes: one picture with n boxes, or n pictures with one.

    A model of whole frames sees `part` of the frame (corners as shares of it), by default all.
    """
    if model.crops:
        regions = corners + model.margin * (corners - corners[:, [2, 3, 0, 1]])
        if model.keep_shape:
            return _fitted(image, regions, model.size)
        pictures = np.array([cut(image, region, model.size, model.antialias) for region in regions], np.uint8)
        return pictures.reshape(-1, *model.size[::-1], 3), np.tile(np.array(WHOLE, np.float32), (len(corners), 1, 1))
    region = (np.array(WHOLE) if part is None else part) * (image.shape[1::-1] * 2)
    boxes = np.nan_to_num(_as_shares(corners, region)).clip(-1e3, 1e3)
    return cut(image, region, model.size, model.antialias)[None], boxes[None].astype(np.float32)


def _fitted(image: np.ndarray, regions: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each region as large as it fits in the middle of a picture of `size`, and its box there."""
    pictures = np.full((len(regions), *size[::-1], 3), OUTSIDE, np.uint8)
    sides = np.nan_to_num(regions[:, 2:] - regions[:, :2]).clip(1e-3, 1e9)
    shrinking = (sides / size).max(1)
    borders = np.rint((size - (sides / shrinking[:, None]).clip(8)) / 2).astype(int)
    for picture, region, factor, (left, top) in zip(pictures, regions, shrinking, borders.tolist(), strict=True):
        width, height = size[0] - 2 * left, size[1] - 2 * top
        step = max(int(factor / 2), 1)  # Skipping pixels that would be averaged away halves a large box's time.
        picture[top : top + height, left : left + width] = cut(image[::step, ::step], region / step, (width, height))
    return pictures, np.hstack([borders / size, 1 - borders / size])[:, None].astype(np.float32)


def _as_shares(corners: np.ndarray, region: np.ndarray) -> np.ndarray:
    return (corners - np.tile(region[:2], 2)) / np.tile(region[2:] - region[:2], 2)


def as_rgb(image: ArrayLike) -> np.ndarray:
    """(height, width, 3) bytes from a grey, RGB or RGBA picture of bytes. Alpha is dropped."""
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise InputError(
            f"the image is {pixels.dtype} of shape {pixels.shape}; give uint8 of shape (height, width, 3) "
            "in RGB order, or grey or RGBA"
        )
    return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, 2)


def frames_with(sequence: Sequence, boxes: Boxes) -> Iterator[tuple[int, slice, np.ndarray]]:
    """Each frame that has boxes, with its rows and its image."""
    if sequence.images is None:
        raise InputError(f"{sequence.name}: DAN needs frames; add an img1 folder or give --video")
    frames = dict(boxes.by_frame())
    images = progress(sequence.images.read(frames), sequence.name, len(frames), unit="frame")
    for (frame, rows), image in zip(frames.items(), images, strict=True):
        yield frame, rows, image
