"""SORT one frame at a time."""

import functools

import jax
import numpy as np
from numpy.typing import ArrayLike

from sort_jax import core
from sort_jax.packing import fetch, pack, unpack
from sort_jax.slots import check_count


class Sort:
    """A drop-in for the original `Sort` class. See `Settings` for the arguments.

    >>> Sort().update([[10, 10, 30, 50, 0.9]])
    array([[10., 10., 30., 50.,  1.]])
    """

    def __init__(self, max_age: int = 1, min_hits: int = 3, iou_threshold: float = 0.3) -> None:
        self.settings = core.Settings(max_age, min_hits, iou_threshold).checked()
        self.state = core.resize(core.init(0), 0)

    @property
    def state(self) -> core.State:
        return unpack(np.asarray(self._packed), core.init(self._slots))

    @state.setter
    def state(self, state: core.State) -> None:
        self._slots = state.life.shape[1]
        self._packed, self._step = pack(state, _no_tracks(self._slots)), _compiled(self.settings, self._slots)

    def update(self, dets: ArrayLike | None = None) -> np.ndarray:
        """Takes each frame's rows of x1, y1, x2, y2, score. Returns x1, y1, x2, y2, id, newest first."""
        boxes, ids, _ = self.step(dets)
        order = (-ids).argsort()[: np.count_nonzero(ids)]
        return np.concatenate([boxes, ids[:, None]], 1).take(order, 0)

    def step(self, dets: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`update`, returning the fields of `Tracks` for every slot."""
        corners = as_corners(dets)
        if len(corners) > self._slots or 8 * len(corners) < self._slots - 32:
            self.state = core.resize(self.state, check_count(len(corners)))
        while True:
            slots = self._slots
            padded = np.zeros((slots, 4), np.float32)
            padded[: len(corners)] = corners
            packed = self._step(self._packed, padded)
            result = fetch(packed)[-6 * slots - 1 :]  # The state's overflow count, then the tracks.
            if not result[0]:
                self._packed = packed
                boxes = result[1 : -2 * slots].view(np.float32).reshape(slots, 4)
                return boxes, result[-2 * slots : -slots], result[-slots:]
            self.state = core.resize(self.state, slots + result[0])


def as_corners(dets: ArrayLike | None) -> np.ndarray:
    """The first four columns of a frame's detections."""
    dets = np.asarray(() if dets is None else dets)
    if not dets.size:
        return np.empty((0, 4))
    if dets.ndim != 2 or dets.shape[1] < 4:
        raise ValueError(
            f"detections must be rows of x1, y1, x2, y2, score, not an array of shape {dets.shape}"
        )
    return dets[:, :4]


def _no_tracks(slots: int) -> np.ndarray:
    return np.zeros(6 * slots, np.int32)


@functools.cache
def _compiled(settings: core.Settings, slots: int) -> jax.stages.Wrapped:
    return jax.jit(lambda packed, boxes: pack(*core.step(unpack(packed, core.init(slots)), boxes, settings)))
