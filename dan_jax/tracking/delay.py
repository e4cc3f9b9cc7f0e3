"""A stream's frames waiting to be settled: their numbers and times beside the window that solves them."""

import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.data.storage.archive import Tree
from dan_jax.flow.networks import Weights
from dan_jax.flow.offline.tracker import Options
from dan_jax.flow.offline.window import Arrivals, Window
from dan_jax.flow.online.stepping import Memory
from dan_jax.flow.online.tracker import Links
from dan_jax.flow.pictures.view import View
from dan_jax.flow.state import RATES
from dan_jax.tracking.methods import Detections

_WINDOW_FIELDS = ("settled_ids", "aliases", "horizon", "issued")


class Delay:
    """The window counts ticks at a steady rate, and each frame takes the nearest that is free."""

    def __init__(self, weights: Weights, frame_rate: float, seconds: float, keep_boxes: bool = False) -> None:
        rate = float(np.clip(frame_rate, *RATES))
        self._frame_rate = frame_rate
        self._window = Window(weights, rate, seconds * frame_rate / rate, Options(keep_boxes))
        self._frames = np.zeros((0, 3))  # The tick, number and time of each that is not settled.
        self._latest = np.array([-1.0, 0.0, 0.0])
        self._rows = np.zeros(0, int)
        self._settled: list[Boxes] = []

    def advance(self, frames: int, seconds: float, time: float | None, rows: np.ndarray) -> None:
        """Notes an update, `frames` and `seconds` after the last, and which `rows` of its input are valid."""
        self._rows = rows
        tick, number, before = self._latest
        ticks = max(round(seconds * self._frame_rate), frames)
        time = (number + frames - 1) / self._frame_rate if time is None else time
        # No gap is filled for longer than this.
        behind = np.arange(min(frames, int(self._window.rate * 600)))[::-1]
        each = np.array([ticks / frames, 1, (time - before if number else seconds) / frames])
        self._latest = np.array([tick + ticks, number + frames, time])
        added = self._latest - behind[:, None] * each
        added[:, 0] = added[:, 0].round()
        self._frames = np.vstack([self._frames, added])

    def add(self, detections: Detections, found: np.ndarray, view: View, memory: Memory) -> None:
        """Takes the latest update's boxes, and the online step's `FOUND` for each."""
        count = len(found)
        boxes = Boxes.of(
            self._latest[0],
            detections.corners,
            detections.scores,
            found["ids"],
            detections.classes,
            source_rows=self._rows,
        )
        numbers = memory.state.counts.detections - np.arange(count, 0, -1, dtype=np.int32)  # They may wrap.
        links = Links(
            np.where(found["previous"] == -1, 0, numbers - found["previous"]),
            found["chances"].copy(),
            found["cuts"].copy(),
        )
        self._window.arrivals.append(Arrivals(boxes, links, view))

    def settle(self, memory: Memory, everything: bool = False) -> None:
        tick = int(self._latest[0])
        horizon = tick + 1 if everything else self._window.due(tick)
        if horizon is None:
            return
        tracks = self._window.settle(horizon, memory.state)
        ticks, numbers, times = self._frames.T
        tracks = tracks[np.isin(tracks.frames, ticks)]
        index = ticks.searchsorted(tracks.frames)
        if len(tracks):
            self._settled.append(tracks.replace(frames=numbers[index].astype(int), times=times[index]))
        self._frames = self._frames[ticks >= horizon]

    def take(self) -> Boxes:
        """What has been settled since the last call."""
        none = Boxes.of([], [], source_rows=np.zeros(0, int), link_chances=np.zeros(0), times=np.zeros(0))
        settled = Boxes.join([none, *self._settled])
        self._settled = []
        return settled

    def snapshot(self) -> Tree:
        self._settled = [self.take()]
        arrays: Tree = {name: getattr(self._window, name) for name in _WINDOW_FIELDS}
        arrays |= {"frames": self._frames, "latest": self._latest, "settled": self._settled[0].columns()}
        if self._window.arrivals:
            boxes, links, view = Arrivals.join(self._window.arrivals)
            arrays |= {"boxes": boxes.columns(), "links": links._asdict(), "view": view.as_arrays()}
        return arrays

    def restore(self, arrays: Tree) -> None:
        for name in _WINDOW_FIELDS:
            value = np.asarray(arrays[name])
            setattr(self._window, name, value if value.ndim else int(value))
        self._frames = arrays["frames"]
        self._latest = arrays["latest"]
        self._settled = [Boxes(**arrays["settled"])]
        self._window.arrivals = []
        if "boxes" in arrays:
            self._window.arrivals = [
                Arrivals(Boxes(**arrays["boxes"]), Links(**arrays["links"]), View.from_arrays(arrays["view"]))
            ]
