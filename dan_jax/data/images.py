"""A sequence's pictures as a folder of images, decoded ahead of whoever reads them."""

import dataclasses
import functools
import pathlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from PIL import ExifTags, Image, ImageOps

from dan_jax.errors import InputError
from dan_jax.threads import CORES, ahead

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


def decode(file: Any, size: tuple[int, int] | None = None) -> np.ndarray:
    """Reads a path or a binary file as upright RGB bytes, resized to (width, height) if `size` is given."""
    with Image.open(file) as opened:
        if size:
            # A JPEG decodes at a half, a quarter or an eighth of its size for a fraction of the work.
            opened.draft("RGB", size[::-1] if _lies_on_its_side(opened) else size)
        ImageOps.exif_transpose(opened, in_place=True)
        image: Image.Image = opened
        if image.mode.startswith("I;16"):  # Converting would clip these, not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.mode != "RGB":
            image = image.convert("RGB")
        if size and image.size != size:
            image = image.resize(size, Image.Resampling.BILINEAR)
        return np.asarray(image)


def _lies_on_its_side(image: Image.Image) -> bool:
    return image.format != "PNG" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


@dataclasses.dataclass(frozen=True)
class ImageFolder:
    folder: pathlib.Path
    names: dict[int, str]  # By frame.

    @classmethod
    def open(cls, folder: pathlib.Path, frames: range) -> Self:
        """Matches files to `frames` by the numbers in their names, or else by their natural order."""
        names = [path.name for path in folder.iterdir() if path.suffix.lower() in SUFFIXES]
        parts = {name: re.split(r"([0-9]+)", name) for name in names if not name.startswith(".")}
        names = sorted(parts, key=lambda name: [part.zfill(20) for part in parts[name]])
        numbers = {int(parts[name][-2]): name for name in names if len(parts[name]) > 1}
        if not names or len(numbers) < len(names) or min(numbers) >= frames.stop:
            return cls(folder, dict(enumerate(names, frames.start)))
        shift = frames.start - min(numbers) if min(numbers) <= 1 else 0
        return cls(folder, {number + shift: name for number, name in numbers.items()})

    @property
    def last_frame(self) -> int:
        return max(self.names)

    @property
    def size(self) -> tuple[int, int]:
        height, width, _ = self._picture(min(self.names), None).shape
        return width, height

    def read(self, frames: Iterable[int], size: tuple[int, int] | None = None) -> Iterator[np.ndarray]:
        return ahead((functools.partial(self._picture, frame, size) for frame in frames), CORES)

    def _picture(self, frame: int, size: tuple[int, int] | None) -> np.ndarray:
        if frame not in self.names:
            raise InputError(
                f"{self.folder}: has no image for frame {frame} (it has {len(self.names):,} images); "
                "check that boxes and images are of the same video"
            )
        path = self.folder / self.names[frame]
        try:
            return decode(path, size)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{path}: frame {frame} cannot be decoded ({error}); replace the file") from None
