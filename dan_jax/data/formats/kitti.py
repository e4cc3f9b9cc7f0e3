"""KITTI tracking: its classes, its labels' ignore marks and its lists of sequences."""

import os
import pathlib

import numpy as np

from dan_jax.data.formats.rows import Rows
from dan_jax.data.sequence import Boxes
from dan_jax.errors import InputError

CLASS_NAMES = ("Car", "Pedestrian", "Van", "Person", "DontCare", "Cyclist", "Truck", "Tram", "Misc")
CAR, PEDESTRIAN, VAN, SITTING_PERSON, DONT_CARE = range(5)
MISC = CLASS_NAMES.index("Misc")
FRAME_RATE = 10.0
SEQMAP = "evaluate_tracking.seqmap"


def split_labels(rows: Rows) -> tuple[Boxes, Boxes]:
    """Returns the cars and pedestrians that are scored, and the ignored labels.

    Ignored are those that are truncated or of unknown occlusion, vans, sitting people and DontCare regions.
    """
    classes = rows.columns["class"]
    truncation, occlusion = (np.trunc(rows.columns.get(name, classes * 0)) for name in ("truncation", "occlusion"))
    # The occlusion levels are "fully visible", "partly", "largely" and "unknown". The shares are our reading.
    rows.columns["visibility"] = np.interp(occlusion, [0, 1, 2, 3], [1, 0.65, 0.25, 0])
    scored = np.isin(classes, [CAR, PEDESTRIAN]) & (truncation <= 0) & (occlusion <= 2)
    ignored = ~scored & (classes <= DONT_CARE)
    return rows[scored].tracks(ids_by_class=True), rows[ignored].regions()


def with_pedestrians(boxes: Boxes) -> Boxes:
    """A detector that knows no Pedestrian means one by `person`, and not KITTI's seated Person."""
    if (boxes.classes == PEDESTRIAN).any():
        return boxes
    return boxes.replace(classes=np.where(boxes.classes == SITTING_PERSON, PEDESTRIAN, boxes.classes))


def lengths(seqmap: pathlib.Path) -> dict[str, int]:
    """The number of frames of each sequence in a list, whose lines are like "0001 empty 000000 000447"."""
    try:
        lines = map(str.split, seqmap.read_text(encoding="utf-8-sig").splitlines())
        return {name: int(length) for name, _, _, length in filter(None, lines)}
    except OSError as error:
        raise InputError(f"{seqmap}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{seqmap}: each line must be like '0001 empty 000000 000447'") from None


def val_names(folder: str | os.PathLike[str]) -> list[str]:
    """The sequences in the `val` list of KITTI's training folder or its parent. Other folders have none."""
    seqmaps = (pathlib.Path(folder, part, f"{SEQMAP}.val") for part in ("", "training"))
    return [name for seqmap in seqmaps if seqmap.exists() for name in lengths(seqmap)]
