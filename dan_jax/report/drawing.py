"""Colours and labelled boxes, the same in films and in reports."""

import colorsys
import functools
from collections.abc import Iterable

from PIL import Image, ImageDraw, ImageFont

from dan_jax.data.sequence import Boxes, Sequence

Colour = tuple[int, ...]

BACKGROUND = (24, 27, 33)
WHITE, BLACK, RED = (255, 255, 255), (0, 0, 0), (235, 40, 40)
YELLOW = (255, 225, 60)
_GOLDEN_RATIO = 0.6180339887


def colour_of(identity: int) -> Colour:
    """Depends on the id alone, and ids that are near get hues that are far apart. Red is kept for errors."""
    hue = 0.08 + 0.8 * (identity % 2**20 * _GOLDEN_RATIO % 1)
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, (0.8, 0.55, 0.68)[identity % 3], 0.96))


def extent(sequence: Sequence, tables: Iterable[Boxes]) -> tuple[float, float]:
    """The picture's width and height in the boxes' own units, which are not pixels if they run to 1."""
    reach = Boxes.join(tables).corners[:, 2:].max(axis=0, initial=0)
    if 0 < reach.max() <= 1.5:
        return 1, 1
    return sequence.size or (max(reach[0], reach[1] / 2, 16), max(reach[1], reach[0] / 4, 16))


class Canvas:
    def __init__(self, image: Image.Image, text_height: int) -> None:
        self.image, self.text_height = image, text_height
        self.line_width = max(1, round(text_height / 7))
        self.draw = ImageDraw.Draw(image, "RGBA")

    def box(self, corners: Iterable[float], colour: Colour, label: str = "", fill: Colour | None = None) -> None:
        left, top, right, bottom = self._near(corners)
        if left <= right and top <= bottom:
            self.draw.rectangle((left, top, right, bottom), fill, colour, self.line_width if label else 1)
            if label and right > 0 and bottom > 0 and left < self.image.width:
                self.tag(left, top, label, colour)

    def line(self, points: Iterable[float], colour: Colour) -> None:
        self.draw.line(self._near(points), colour, self.line_width)

    def tag(self, left: float, bottom: float, text: str, colour: Colour) -> None:
        """Text on a patch of colour, kept from sliding off the top or the sides."""
        patch = _patch(text, colour, self.text_height)
        left = min(round(left), self.image.width - patch.width)
        self.image.paste(patch, (max(left, 0), max(round(bottom) - patch.height, 0)))

    def _near(self, coordinates: Iterable[float]) -> list[float]:
        """Pillow walks a line's whole length, also the part far outside the picture."""
        far = 2 * max(self.image.size)
        return [min(max(float(value), -far), far) for value in coordinates]


@functools.lru_cache(maxsize=4096)
def _patch(text: str, colour: Colour, height: int) -> Image.Image:
    font = ImageFont.load_default(height)
    patch = Image.new("RGB", (round(font.getlength(text)) + 6, height + 4), colour)
    is_dark = 0.3 * colour[0] + 0.6 * colour[1] + 0.1 * colour[2] < 125
    ImageDraw.Draw(patch).text((3, 0), text, WHITE if is_dark else BLACK, font)
    return patch
