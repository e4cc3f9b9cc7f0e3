"""The aggregated local flow descriptor (Choi, 2015): where the points in one box land relative to another."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from dan_jax.affinity.views import frames_with
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError

_GRID = 4  # Cells along each side of a box.
_LANDINGS = _GRID**2 + 2  # Those cells, just outside the box, and far from it.
WIDTH = _GRID**2 * _LANDINGS
_DAMPING = 20  # Added to the number of points, so that a few of them say little.
_MOST_POINTS = 1500  # That are added in one frame,
_SPACING = 4  # this many pixels from each other and from those that are being followed.
_MOST_IDLE = 8  # Frames for which a point is followed outside every box.
_ROUND_TRIP = 2  # Pixels. A point that is followed forward and back must end this near its start.


class Points(NamedTuple):
    """The interest points of one frame."""

    ids: Int[np.ndarray, " n"]  # Ascending. A point keeps its id for as long as it is followed.
    places: Float[np.ndarray, "n 2"]


class Trajectories(dict[int, Points]):
    """By frame."""

    @classmethod
    def of(cls, sequence: Sequence, boxes: Boxes) -> Self:
        return cls(_followed(sequence, boxes))

    def describe(self, boxes: Boxes, sources: np.ndarray, targets: np.ndarray) -> Float[np.ndarray, "links 288"]:
        """For each link, the points of both its boxes, counted by their cell there and their landing in the other."""
        descriptors = np.zeros((len(sources), WIDTH), np.float32)
        frames = np.c_[boxes.frames[sources], boxes.frames[targets]]
        pairs, pair_of = np.unique(frames, axis=0, return_inverse=True)
        order = np.argsort(pair_of.ravel(), kind="stable")
        for (earlier, later), links in zip(pairs, np.split(order, np.bincount(pair_of.ravel()).cumsum()), strict=False):
            _, before, after = np.intersect1d(self[earlier].ids, self[later].ids, True, return_indices=True)
            ends = [
                _landings(self[earlier].places[before], boxes.corners[sources[links]]),
                _landings(self[later].places[after], boxes.corners[targets[links]]),
            ]
            for start, end in (ends, ends[::-1]):
                link, point = np.nonzero(start < _GRID**2)
                np.add.at(descriptors, (links[link], start[link, point] * _LANDINGS + end[link, point]), 1)
        return descriptors / (descriptors.sum(1, keepdims=True) + _DAMPING)


def _landings(places: np.ndarray, corners: np.ndarray) -> Int[np.ndarray, "boxes points"]:
    x, y = ((places[:, axis] - corners[:, [axis]]) / (corners[:, [axis + 2]] - corners[:, [axis]]) for axis in (0, 1))
    column, row = np.floor(_GRID * x).astype(int), np.floor(_GRID * y).astype(int)
    beyond = np.maximum(np.maximum(-column, -row), np.maximum(column, row) - (_GRID - 1))
    return np.where(beyond > 0, _GRID**2 + (beyond > 1), row * _GRID + column)


def _followed(sequence: Sequence, boxes: Boxes) -> Iterator[tuple[int, Points]]:
    """Corners inside the boxes, followed by pyramidal Lucas-Kanade flow."""
    try:
        import cv2
    except ImportError:
        raise InputError("model.alfd needs OpenCV: pip install opencv-python-headless") from None
    ids, places = np.zeros(0, int), np.zeros((0, 2), np.float32)
    idle = np.zeros(0, int)
    issued = 0
    previous = np.zeros(0, np.uint8)
    for frame, rows, image in frames_with(sequence, boxes):
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        free = np.zeros_like(grey)
        for left, top, right, bottom in boxes.corners[rows].clip(0).astype(int):
            free[top:bottom, left:right] = 1
        if len(ids):
            moved, found, _ = cv2.calcOpticalFlowPyrLK(previous, grey, places, places.copy(), winSize=(13, 13))
            back, _, _ = cv2.calcOpticalFlowPyrLK(grey, previous, moved, places.copy(), winSize=(13, 13))
            kept = (found.ravel() > 0) & (np.hypot(*(back - places).T) < _ROUND_TRIP)
            in_a_box = free[*moved.astype(int).clip(0, np.subtract(grey.shape, 1)[::-1]).T[::-1]] > 0
            idle = (idle + 1) * ~in_a_box
            kept &= idle <= _MOST_IDLE
            ids, places, idle = ids[kept], moved[kept], idle[kept]
        for x, y in places.astype(int).tolist():
            cv2.circle(free, (x, y), _SPACING, (0,), -1)
        new = cv2.goodFeaturesToTrack(grey, _MOST_POINTS, 0.01, _SPACING, mask=free)
        if new is not None:
            ids = np.append(ids, issued + np.arange(len(new)))
            places = np.vstack([places, new.reshape(-1, 2)])
            idle = np.pad(idle, (0, len(new)))
            issued += len(new)
        previous = grey
        yield frame, Points(ids, places)
