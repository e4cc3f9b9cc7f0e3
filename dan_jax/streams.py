"""The three methods behind `Tracker`, each following one live stream through the same few calls."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

import sort_jax
from dan_jax.errors import InputError
from dan_jax.flow import stepping
from dan_jax.flow.cues import Ranges
from dan_jax.flow.networks import Thresholds, Weights
from dan_jax.flow.state import RATES, State, init, lost
from dan_jax.threads import CORES, lasting_pool

Arrays = dict[str, Any]
_GROUP = 4  # The fewest streams that are worth a core of their own.


class Arrival(NamedTuple):
    """The sound boxes of one frame from each of several streams."""

    table: np.ndarray  # Rows of x1, y1, x2, y2, score, class.
    counts: np.ndarray  # (streams,)
    images: tuple[Any, ...]
    seconds: tuple[float, ...]  # Since the previous update.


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
    return FlowStream(dataclasses.replace(weights, thresholds=weights.thresholds._replace(**settings)), rate)


def _check_names(method: str, settings: dict[str, float], known: tuple[str, ...]) -> None:
    for name in settings.keys() - known:
        hint = ' (iou_threshold, from 0 to 1, is for method="sort")' if name == "iou_threshold" else ""
        raise InputError(f"{method} has no setting {name!r}{hint}; it has {', '.join(known)}")


class FlowStream:
    def __init__(self, weights: Weights, rate: float) -> None:
        self.weights, self.memory = weights, stepping.Memory()
        self._clock = rate / float(np.clip(rate, *RATES))  # The tracker's seconds in a real one.
        self._waited = 0.0  # Frames with no boxes only let time pass.
        self._viewer: Any = None

    @property
    def state(self) -> Arrays:
        tracks = self.memory.state
        fields = tracks._asdict() | {"ranges": tracks.ranges._asdict(), "waited": self._waited}
        return fields | ({"viewer": self._viewer.state} if self._viewer else {})

    @state.setter
    def state(self, arrays: Arrays) -> None:
        self._viewer, self._waited = None, float(arrays["waited"])
        if "viewer" in arrays:
            self._open_eyes()
            self._viewer.state = arrays["viewer"]
        fields = {name: arrays[name] for name in State._fields}
        self.memory.state = State(**fields | {"ranges": Ranges(**arrays["ranges"])})

    def update(self, arrival: Arrival) -> tuple[np.ndarray, np.ndarray]:
        return update_together([self], arrival)

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        return lost(self.memory.state, self._waited + seconds * self._clock)

    def _elapsed(self, seconds: float, boxes: int) -> float:
        self._waited += seconds * self._clock
        elapsed, self._waited = (self._waited, 0.0) if boxes else (0.0, self._waited)
        return elapsed

    def _view(self, image: Any, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._open_eyes()
        if image is None or not len(table):
            return np.zeros((len(table), self.memory.look_size)), np.zeros(2)
        return self._viewer.view(image, table[:, :4], table[:, 4])

    def _open_eyes(self) -> None:
        if not self._viewer:
            from dan_jax.flow.pictures import Viewer

            self._viewer = Viewer()
            looks = init(self.memory.slots, self._viewer.embedder.width).looks
            self.memory.state = self.memory.state._replace(looks=looks)


def update_together(streams: list[FlowStream], arrival: Arrival) -> tuple[np.ndarray, np.ndarray]:
    """Steps any number of streams with the first one's weights: one compiled call, or on a CPU one a core."""
    table, motion = arrival.table, np.zeros((len(streams), 1, 3))
    if any(
        stream._viewer or image is not None for stream, image in zip(streams, arrival.images, strict=True)
    ):
        parts = np.split(table, arrival.counts.cumsum()[:-1])
        looks, motion[:, 0, 1:] = zip(*map(FlowStream._view, streams, arrival.images, parts), strict=True)
        table = np.hstack([table, np.concatenate(looks)])
    motion[:, 0, 0] = list(map(FlowStream._elapsed, streams, arrival.seconds, arrival.counts.tolist()))
    if not len(table):
        return np.zeros(0, int), table[:, :4]
    weights, counts = streams[0].weights, arrival.counts[:, None]
    memories, cores = [stream.memory for stream in streams], min(CORES, len(streams) // _GROUP)
    if cores < 2 or jax.default_backend() != "cpu":
        return stepping.advance(weights, memories, table, counts, motion)[0][:2]
    starts = np.append(0, counts.cumsum())

    def advance(group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, rows = [memories[index] for index in group], table[starts[group[0]] : starts[group[-1] + 1]]
        return stepping.advance(weights, own, rows, counts[group], motion[group])[0][:2]

    found = lasting_pool().map(advance, np.array_split(np.arange(len(streams)), cores))
    ids, corners = map(np.concatenate, zip(*found, strict=True))
    return ids, corners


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
        boxes, ids, rows = self._sort.step(arrival.table)
        shown, row_ids, corners = ids > 0, np.full(len(arrival.table), -1), arrival.table[:, :4].copy()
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
        table, _, (image,), (seconds,) = arrival
        if image is None and len(table):
            raise InputError("dan needs the frame; pass image= to update")
        corners, frames = table[:, :4], seconds * self._associator.frame_rate
        return self._associator.update(image, corners, table[:, 4], table[:, 5].astype(int), frames), corners

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        return self._associator.lost()
