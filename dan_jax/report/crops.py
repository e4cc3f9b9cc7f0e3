"""Small pictures of boxes, for reports."""

import io

import numpy as np
from PIL import Image

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.report.drawing import BACKGROUND, Canvas, colour_of, extent

_CROP_SIZE = 200


def crop(sequence: Sequence, tracks: Boxes, row: int) -> bytes:
    """A JPEG of one box and its surroundings."""
    frame = int(tracks.frames[row])
    picture = _picture(sequence, frame)
    to_pixels = np.tile(np.divide(picture.size, extent(sequence, [tracks])), 2) if picture else 1
    corners = tracks.corners[row] * to_pixels
    side = 1.6 * max(corners[2:] - corners[:2])
    origin = np.tile((corners[:2] + corners[2:] - side) / 2, 2)
    size = _CROP_SIZE, _CROP_SIZE
    if picture:
        window = tuple(origin + side * np.array([0, 0, 1, 1]))
        cutout = picture.transform(size, Image.Transform.EXTENT, window, Image.Resampling.BICUBIC)
    else:
        cutout = Image.new("RGB", size, BACKGROUND)
    canvas, here = Canvas(cutout, 13), tracks.rows(frame)
    for other in [*range(here.start, here.stop), row]:
        identity, box = (
            int(tracks.ids[other]),
            (tracks.corners[other] * to_pixels - origin) * _CROP_SIZE / side,
        )
        canvas.box(box, colour_of(identity), str(identity) if other == row else "")
    file = io.BytesIO()
    cutout.save(file, "JPEG", quality=85)
    return file.getvalue()


def _picture(sequence: Sequence, frame: int) -> Image.Image | None:
    if sequence.images is None:
        return None
    try:
        [picture] = sequence.images.read([frame])
    except InputError:  # One damaged frame should not cost the user the whole report.
        return None
    return Image.fromarray(picture)
