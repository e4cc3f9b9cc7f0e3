"""The data sets that accuracy is measured on, and the one class of each that is scored."""

from typing import NamedTuple

import numpy as np

from dan_jax.data.formats import kitti
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.evaluation.rules import scored_parts
from dan_jax.evaluation.scoring import score

# No weights learned from any part of these scenes and their detections.
UNSEEN = ("eth", "sportsmot-rtdetr", "soccernet", "gmot40")
SETS = (
    *("mot17-public", "mot17-yolox", "dancetrack", "kitti", "mot17-detr", "kitti-detr", "mot17-yolov10"),
    *("bee24", "sportsmot", *UNSEEN),
)
_COCO_PERSON = 1


class Outcome(NamedTuple):
    hota: float
    ids: int  # Of the tracks that the benchmark's rules leave in.
    objects: int


def of_scored_class(sequence: Sequence, boxes: Boxes) -> Boxes:
    """KITTI's cars, and elsewhere people or boxes of no class."""
    return boxes[np.isin(boxes.classes, [kitti.CAR] if sequence.rules == "KITTI" else [-1, _COCO_PERSON])]


def judged(sequences: list[Sequence], tracks: list[Boxes]) -> Outcome:
    tracks = list(map(of_scored_class, sequences, tracks, strict=True))
    ids = 0
    objects = 0
    for sequence, boxes in zip(sequences, tracks, strict=True):
        truth, counted = next(iter(scored_parts(sequence, boxes, by_class=False).values()))
        ids += len(np.unique(counted.ids))
        objects += len(np.unique(truth.ids))
    return Outcome(score(sequences, tracks)["pooled"]["HOTA"], ids, objects)
