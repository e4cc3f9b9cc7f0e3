"""SORT one frame at a time."""

import functools

import jax
import numpy as np
from numpy.typing import ArrayLike

from sort_jax import core
from sort_jax.arrays import Array
from sort_jax.packing import pack, unpack
from sort_jax.runtime import ahead
from sort_jax.runtime.programs import Program, Signature, program
from sort_jax.slots import check_count, neighbours, with_room

_USUAL_SLOTS = (8, 16, 32, 48, 64, 96, 128, 192, 256, 384)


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
        return unpack(self._packed, core.init(self._slots))

    @state.setter
    def state(self, state: core.State) -> None:
        self._slots = len(state.ids)
        self._packed = pack(state, _no_output(self._slots))

    def update(self, dets: ArrayLike | None = None) -> np.ndarray:
        """Takes each frame's rows of x1, y1, x2, y2, score. Returns x1, y1, x2, y2, id, newest first."""
        boxes, ids, _ = self.step(dets)
        order = (-ids).argsort()[: np.count_nonzero(ids)]
        return np.concatenate([boxes, ids[:, None]], 1).take(order, 0)

    def step(self, dets: ArrayLike | None) -> core.Tracks:
        """`update`, returning every slot."""
        corners = as_corners(dets)
        if len(corners) > self._slots or 8 * len(corners) < self._slots - 32:
            self.state = core.resize(self.state, check_count(len(corners)))

        def attempt(slots: int) -> tuple[tuple[np.ndarray, np.ndarray], int]:
            if slots != self._slots:
                self.state = core.resize(self.state, slots)
            padded = np.zeros((slots, 4), np.float32)
            padded[: len(corners)] = corners
            packed = _program(self.settings, slots)(self._packed, padded)
            kind = _output_type(slots)
            output = packed[-kind.itemsize // 4 :].view(kind)[0]
            return (packed, output), output["overflow"]

        self._packed, output = with_room(attempt, self._slots)
        return core.Tracks(output["boxes"], output["ids"], output["rows"])


def as_corners(dets: ArrayLike | None) -> np.ndarray:
    """The first four columns of a frame's detections."""
    dets = np.asarray(() if dets is None else dets)
    if not dets.size:
        return np.empty((0, 4))
    if dets.ndim != 2 or dets.shape[1] < 4:
        raise ValueError(f"detections must be rows of x1, y1, x2, y2, score, not an array of shape {dets.shape}")
    return dets[:, :4]


@functools.cache
def _output_type(slots: int) -> np.dtype:
    """What follows the state in a step's packed result."""
    return np.dtype([("overflow", "i4"), ("boxes", "f4", (slots, 4)), ("ids", "i4", slots), ("rows", "i4", slots)])


def _no_output(slots: int) -> np.ndarray:
    return np.zeros(1, _output_type(slots))


@functools.cache
def _program(settings: core.Settings, slots: int) -> Program:
    """The step. Asking for it at a size also readies the sizes around."""
    step = program(_step, settings=settings)
    signatures = [
        Signature.of(pack(core.init(size), _no_output(size)), np.zeros((size, 4), np.float32))
        for size in neighbours(slots, _USUAL_SLOTS)
    ]
    ahead.expect(step, signatures[:3], signatures[3:])
    return step


def _step(packed: jax.Array, boxes: jax.Array, *, settings: core.Settings) -> Array:
    state, tracks = core.step(unpack(packed, core.init(len(boxes))), boxes, settings)
    return pack(state, state.counts.overflow, tracks)
