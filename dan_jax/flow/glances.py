"""Which of a frame's boxes are worth DAN's time: those whose match is in doubt, then the longest unseen."""

from typing import NamedTuple

import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.flow.cues import crowding
from sort_jax.boxes import iou

_BATCH = 8  # DAN takes this many crops at once,
_BOXES_A_BATCH = 48  # and gets one batch for so many boxes, or as many as the new boxes need.
_NEW = 10  # The staleness of a box that no earlier one explains.


class Glance(NamedTuple):
    """A frame's boxes, and the frames since each one, or a box that led to it, was looked at."""

    corners: np.ndarray = np.zeros((0, 4))
    staleness: np.ndarray = np.zeros(0)


def choose(before: Glance, corners: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, Glance]:
    """The rows to look at. It needs no tracker, so both modes and training see the same boxes."""
    overlaps = np.pad(iou(corners[:, None], before.corners), ((0, 0), (2, 0)))
    second, best = np.partition(overlaps, -2)[:, -2:].T
    staleness = np.where(best < 0.5, _NEW, np.r_[0, 0, before.staleness][overlaps.argmax(1)] + 1)
    floor = min(scores.min(), 0)
    level = (scores - floor + 1e-9) / (scores.max() - floor + 1e-9)
    covered = crowding(corners[:, None], corners, 0)[0].max(1)
    need = (1 - best + second + staleness / _NEW) * (0.2 + level) * (1.3 - covered)
    batches = max(len(corners) / _BOXES_A_BATCH, np.sum((best < 0.5) & (level > 0.5)) / _BATCH)
    rows = np.argsort(-need, kind="stable")[: _BATCH * int(np.ceil(batches))]
    staleness[rows] = 0
    return rows, Glance(corners, staleness)


def chosen(boxes: Boxes) -> np.ndarray:
    """Whether `choose` takes each box of a sequence."""
    taken, glance = np.zeros(len(boxes), bool), Glance()
    for _, frame in boxes.by_frame():
        rows, glance = choose(glance, boxes.corners[frame], boxes.scores[frame])
        taken[frame][rows] = True
    return taken
