"""The three methods behind `Tracker`, each following one live stream through the same few calls."""

import dataclasses
import functools
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

import sort_jax
from dan_jax.errors import InputError
from dan_jax.flow import online
from dan_jax.flow.cues import Ranges
from dan_jax.flow.default import RATES
from dan_jax.flow.networks import Thresholds, Weights
from dan_jax.flow.state import Frame, State, init, lost, padded_rows, resize, with_room
from sort_jax.slots import pack, unpack

Arrays = dict[str, Any]


class Arrival(NamedTuple):
    """One frame's sound boxes."""

    corners: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    image: Any
    seconds: float  # Since the previous update.


class Stream(Protocol):
    @property
    def state(self) -> Arrays: ...

    @state.setter
    def state(self, arrays: Arrays) -> None: ...

    def update(self, arrival: Arrival) -> tuple[np.ndarray, np.ndarray]:
        """Each row's id, or -1, and its filtered corners."""

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """The ids and expected corners, `seconds` after the last update, of the tracks not seen then."""


def open_stream(method: str, rate: float, checkpoint: Any, settings: dict[str, float]) -> Stream:
    if method == "sort":
        _check_names(method, settings, sort_jax.Settings._fields)
        return SortStream(settings)
    if method == "dan":
        return DanStream(rate, checkpoint, settings)
    _check_names(method, settings, Thresholds._fields[2:])
    for name, value in settings.items():
        if not 0 < value < 1:
            raise InputError(f"{name} is {value}; it must be a probability between 0 and 1")
    weights = Weights.load(checkpoint)
    return FlowStream(weights, weights.thresholds._replace(**settings), rate)


def _check_names(method: str, settings: dict[str, float], known: tuple[str, ...]) -> None:
    for name in settings.keys() - known:
        hint = ' (iou_threshold, from 0 to 1, is for method="sort")' if name == "iou_threshold" else ""
        raise InputError(f"{method} has no setting {name!r}{hint}; it has {', '.join(known)}")


class FlowStream:
    def __init__(self, weights: Weights, thresholds: Thresholds, rate: float) -> None:
        self.weights, self.thresholds = weights, thresholds
        self._clock = rate / float(np.clip(rate, *RATES))  # The tracker's seconds in a real one.
        self._waited = 0.0  # Frames with no boxes only let time pass.
        self._viewer: Any = None
        self._hold(with_room(init(0), 1))

    @property
    def state(self) -> Arrays:
        fields = self._tracks._replace(ranges=self._tracks.ranges._asdict())._asdict()  # type: ignore[arg-type]
        return fields | {"waited": self._waited} | ({"sketch": self._viewer.previous} if self._viewer else {})

    @state.setter
    def state(self, arrays: Arrays) -> None:
        if "sketch" in arrays:
            self._open_eyes()
            self._viewer.previous = arrays["sketch"]
        fields = {name: arrays[name] for name in State._fields}
        self._hold(State(**fields | {"ranges": Ranges(**arrays["ranges"])}))
        self._waited = float(arrays["waited"])

    def update(self, arrival: Arrival) -> tuple[np.ndarray, np.ndarray]:
        return update_together([self], [arrival])[0]

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        return lost(self._tracks, self._waited + seconds * self._clock)

    @property
    def _tracks(self) -> State:
        return unpack(self._packed, init(*self._shape))

    def _hold(self, state: State) -> None:
        self._packed, self._shape = pack(state), (len(state.absence), len(state.looks) - 1)

    def _open_eyes(self) -> None:
        from dan_jax.flow.pictures import Viewer

        self._viewer, state = Viewer(), self._tracks
        self._hold(state._replace(looks=init(self._shape[0], self._viewer.embedder.width).looks))

    def _frame(self, arrival: Arrival) -> Frame:
        count = len(arrival.scores)
        looks, shift = np.zeros((count, self._shape[1])), np.zeros(2)
        if arrival.image is not None and count:
            if not self._viewer:
                self._open_eyes()
            looks, shift = self._viewer.view(arrival.image, arrival.corners)
        self._waited += arrival.seconds * self._clock
        elapsed, self._waited = (self._waited, 0.0) if count else (0.0, self._waited)
        return Frame(arrival.corners, arrival.scores, arrival.classes, looks, elapsed, shift)


def update_together(
    streams: list[FlowStream], arrivals: list[Arrival]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """One compiled call for any number of streams that share their weights."""
    frames = [stream._frame(arrival) for stream, arrival in zip(streams, arrivals, strict=True)]
    needed, shapes = max(len(frame.scores) for frame in frames), {stream._shape for stream in streams}
    if not needed:
        return [(np.zeros(0, int), np.zeros((0, 4)))] * len(streams)
    slots, width = max(shapes)[0], max(width for _, width in shapes)
    while True:
        if needed > slots // 2 or len(shapes) > 1 or max(needed, 16) < slots // 8:
            slots = max(len(with_room(stream._tracks, needed).absence) for stream in streams)
            for stream in streams:
                if stream._shape[1] < width:
                    stream._open_eyes()
                stream._hold(resize(stream._tracks, slots))
        places = padded_rows(slots, max(len(frame.scores) for frame in frames))
        inputs = np.zeros((len(streams), places + 1, 6 + width), np.float32)
        for table, frame in zip(inputs, frames, strict=True):
            rows = table[: len(frame.scores)]
            rows[:, :4], rows[:, 4], rows[:, 5] = frame[:3]
            rows[:, 6 : 6 + frame.looks.shape[1]], table[-1, :3] = frame.looks, (frame.elapsed, *frame.shift)
        step = _compiled(streams[0].weights, streams[0].thresholds, slots, width)
        outputs = np.asarray(step(np.array([stream._packed for stream in streams]), inputs))
        if not outputs[:, -5 * places - 1].any():  # The state ends with its count of overflows.
            break
        needed = slots // 2 + 1
    results = []
    for stream, frame, output in zip(streams, frames, outputs, strict=True):
        stream._packed, count = output[: -5 * places], len(frame.scores)
        corners = output[-4 * places :].view(np.float32).reshape(places, 4)
        results.append((output[-5 * places :][:count], corners[:count]))
    return results


@functools.lru_cache(64)
def _compiled(weights: Weights, thresholds: Thresholds, slots: int, width: int) -> Any:
    def step(packed: jax.Array, table: jax.Array) -> jax.Array:
        rows, (elapsed, shift) = table[:-1], (table[-1, 0], table[-1, 1:3])
        frame = Frame(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int32), rows[:, 6:], elapsed, shift)
        return pack(*online.step(weights.params, thresholds, unpack(packed, init(slots, width)), frame))

    def step_all(packed: jax.Array, tables: jax.Array) -> jax.Array:
        return step(packed[0], tables[0])[None] if len(packed) == 1 else jax.vmap(step)(packed, tables)

    return jax.jit(step_all)


class SortStream:
    """SORT as published: it counts updates, not seconds, and ignores scores and classes."""

    def __init__(self, settings: dict[str, Any]) -> None:
        try:
            self._sort = sort_jax.Sort(**settings)
        except ValueError as error:
            raise InputError(str(error)) from None

    @property
    def state(self) -> Arrays:
        return self._sort.state._asdict()

    @state.setter
    def state(self, arrays: Arrays) -> None:
        self._sort.state = sort_jax.State(**arrays)

    def update(self, arrival: Arrival) -> tuple[np.ndarray, np.ndarray]:
        boxes, ids, rows = self._sort.step(arrival.corners)
        shown, row_ids, corners = ids > 0, np.full(len(arrival.corners), -1), arrival.corners.copy()
        row_ids[rows[shown]], corners[rows[shown]] = ids[shown], boxes[shown]
        return row_ids, corners

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        return sort_jax.core.lost(self._sort.state)


class DanStream:
    def __init__(self, rate: float, checkpoint: Any, settings: dict[str, float]) -> None:
        from dan_jax.affinity.association import Associator, Rules
        from dan_jax.affinity.embedder import Embedder

        _check_names("dan", settings, tuple(field.name for field in dataclasses.fields(Rules)))
        self._associator = Associator(Embedder.load(checkpoint), rate, Rules(**settings))

    @property
    def state(self) -> Arrays:
        return self._associator.state

    @state.setter
    def state(self, arrays: Arrays) -> None:
        self._associator.state = arrays

    def update(self, arrival: Arrival) -> tuple[np.ndarray, np.ndarray]:
        if arrival.image is None and len(arrival.corners):
            raise InputError("dan needs the frame; pass image= to update")
        frames = arrival.seconds * self._associator.frame_rate
        return self._associator.update(arrival.image, *arrival[:3], frames), arrival.corners

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        return self._associator.lost()
