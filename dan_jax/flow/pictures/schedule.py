"""The embedding schedule: boxes whose match is in doubt come first, then those longest without one."""

from typing import NamedTuple

import numpy as np

from dan_jax.data.scores import probabilities
from dan_jax.data.sequence import Boxes
from dan_jax.flow.features.detection import covering
from sort_jax.boxes import iou

_BATCH = 4  # DAN takes this many crops at once.
CROPS_A_SECOND = 120  # Of video.
_MOST_CROPS = 32  # In one frame, however long since the last.
_NEW = 10  # The staleness of a box that no earlier one explains.


class Schedule(NamedTuple):
    """A frame's boxes, each as the last of a chain of boxes that overlap from frame to frame."""

    corners: np.ndarray = np.zeros((0, 4))
    staleness: np.ndarray = np.zeros(0)  # The frames since the chain was embedded,
    times: np.ndarray = np.zeros(0)  # and how often it has been.


def choose(
    before: Schedule, corners: np.ndarray, scores: np.ndarray, seconds: float, budget: float = CROPS_A_SECOND
) -> tuple[np.ndarray, Schedule]:
    """The rows to embed. It needs no tracker, so both modes and training see the same boxes."""
    overlaps = np.pad(iou(corners[:, None], before.corners), ((0, 0), (2, 0)))
    second, best = np.partition(overlaps, -2)[:, -2:].T
    earlier = np.where(best < 0.5, 0, overlaps.argmax(1))
    staleness = np.r_[_NEW, _NEW, before.staleness + 1][earlier]
    times = np.r_[0, 0, before.times][earlier]
    covered = covering(corners[:, None], corners).max(1)
    need = (1 - best + second / 2 + staleness / _NEW + 1 / (1 + times)) * (0.05 + _level(scores)) ** 2 * (1.3 - covered)
    count = _BATCH * max(round(min(budget * seconds, _MOST_CROPS) / _BATCH), 1)
    rows = np.argsort(-need, kind="stable")[:count]
    staleness[rows] = 0
    times[rows] += 1
    return rows, Schedule(corners, staleness, times)


def strong(scores: np.ndarray) -> np.ndarray:
    """Which of a frame's boxes are likely to be objects."""
    return _level(scores) > 0.5


def chosen(boxes: Boxes, rate: float, budget: float = CROPS_A_SECOND) -> np.ndarray:
    """Whether `choose` takes each box of a sequence."""
    taken = np.zeros(len(boxes), bool)
    schedule = Schedule()
    previous = boxes.frames[0] - 1
    for frame, own in boxes.by_frame():
        rows, schedule = choose(schedule, boxes.corners[own], boxes.scores[own], (frame - previous) / rate, budget)
        taken[own][rows] = True
        previous = frame
    return taken


def _level(scores: np.ndarray) -> np.ndarray:
    chances = probabilities(Boxes.of(0, np.zeros((len(scores), 4)), scores)) + 1e-9
    return chances / chances.max()
