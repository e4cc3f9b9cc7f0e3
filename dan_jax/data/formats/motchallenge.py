"""MOTChallenge and DanceTrack: a sequence's folder, and which of its labels are scored."""

import configparser
import dataclasses
import math
import pathlib
import re

from dan_jax.data.sequence import Boxes
from dan_jax.errors import InputError

PEDESTRIAN = 1
# A person on a vehicle, a static person, a distractor and a reflection; MOT20 adds the non-motorised vehicle.
DISTRACTORS = {"MOT17": (2, 7, 8, 12), "MOT20": (2, 6, 7, 8, 12)}
DETECTIONS, TRUTH, INFO = "det/det.txt", "gt/gt.txt", "seqinfo.ini"


@dataclasses.dataclass(frozen=True)
class Info:
    """What is stated about a video."""

    length: int | None = None
    frame_rate: float | None = None
    size: tuple[int, int] | None = None
    image_folder: str = "img1"


def is_sequence(folder: pathlib.Path) -> bool:
    return any((folder / name).exists() for name in (DETECTIONS, TRUTH, INFO))


def read_info(folder: pathlib.Path) -> Info:
    """Reads seqinfo.ini, which is optional, as is each of its entries."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=(";", "#"))
    try:
        parser.read(folder / INFO, encoding="utf-8-sig")
    except configparser.Error, UnicodeDecodeError:
        raise InputError(f"{folder / INFO}: must be UTF-8 text with name=value lines under [Sequence]") from None
    entries = {name: value.strip('"') for section in parser.values() for name, value in section.items()}

    def number(name: str) -> float:
        value = entries.get(name.lower()) or "0"
        if not re.fullmatch(r"[0-9]+(\.[0-9]*)?", value) or not math.isfinite(float(value)):
            raise InputError(f"{folder / INFO}: {name} is {value!r}; it must be a positive number")
        return float(value)

    size = int(number("imWidth")), int(number("imHeight"))
    return Info(
        int(number("seqLength")) or None,
        number("frameRate") or None,
        size if all(size) else None,
        entries.get("imdir") or "img1",
    )


def split_labels(labels: Boxes, name: str) -> tuple[Boxes, Boxes]:
    """Returns the labels that are scored, and those whose flag is 0.

    The benchmarks' own sequences score pedestrians alone. In other files a class number may mean anything.
    """
    scored = (labels.scores != 0) | ~labels.scores.any()  # Some tools write 0 throughout.
    pedestrians = scored & (labels.classes == PEDESTRIAN)
    if re.match(r"MOT(16|17|20)-", name) and pedestrians.any():
        scored = pedestrians
    truth, ignored = labels[scored], labels[~scored]
    if (truth.classes != PEDESTRIAN).any():
        ignored = ignored[:0]  # Their classes are not MOTChallenge's distractors.
    return truth, ignored
