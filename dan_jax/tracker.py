"""Ids for a detector's boxes, one frame at a time."""

import itertools
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dan_jax.data import archive
from dan_jax.data.limits import MAX_DETECTIONS_PER_FRAME
from dan_jax.data.scores import worth_tracking
from dan_jax.data.sequence import USUAL_RATE
from dan_jax.errors import InputError
from dan_jax.streams import Arrival, FlowStream, open_stream, update_together
from dan_jax.tracking import check_method, checked_rate, sound
from sort_jax.slots import capacity

_KIND = "tracker state"


class Result(NamedTuple):
    ids: np.ndarray  # (n,) One for each input row, in order: 1, 2, 3... or -1 for none.
    boxes: np.ndarray  # (n, 4) The filtered box of each row that has an id, and the given box of the others.


class Lost(NamedTuple):
    ids: np.ndarray  # (n,) Tracks that are remembered but not seen now.
    predicted_boxes: np.ndarray  # (n, 4)


class Tracker:
    """Follows one camera. It never looks at future frames.

    >>> tracker = Tracker(frame_rate=30)
    >>> [tracker.update([[x, 10, x + 40, 90]], [0.9]).ids.tolist() for x in (10, 13, 16)][-1]
    [1]

    Args:
      method: "flow", "dan" (which needs `image=`) or "sort".
      frame_rate: The video's frames a second.
      checkpoint: Weights from training or `fit`, in place of the shipped ones.
      ignore_classes: Let a track change its class, for detectors that confuse them.
      settings: The method's own, which docs/api.md lists.
    """

    def __init__(
        self,
        method: str = "flow",
        *,
        frame_rate: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        ignore_classes: bool = False,
        **settings: float,
    ) -> None:
        check_method(method, checkpoint)
        self._rate = checked_rate(USUAL_RATE if frame_rate is None else frame_rate)
        settings = {name: float(value) for name, value in settings.items()}
        checkpoint = None if checkpoint is None else os.path.abspath(checkpoint)  # noqa: PTH100
        self._stream = open_stream(method, self._rate, checkpoint, settings)
        self._ignore_classes, self._start = ignore_classes, self._stream.state
        self._options = {"method": method, "frame_rate": self._rate, "checkpoint": checkpoint} | settings
        self.reset()

    def reset(self) -> None:
        """Forgets every track. Ids start from 1 again."""
        self._stream.state = self._start
        self._time: float | None = None
        self._skipped, self._warned = 0, False
        self._class_numbers: dict[Any, int] = {}

    def update(
        self,
        boxes: Any = None,
        scores: Any = None,
        classes: Any = None,
        image: Any = None,
        time: float | None = None,
    ) -> Result:
        """Takes the next frame's detections. Call it on frames where nothing was found, too.

        Args:
          boxes: Rows of x1, y1, x2, y2, optionally followed by score and class, as a list or a NumPy, JAX or
            PyTorch array; or `supervision.Detections`.
          scores: On any scale, higher being surer.
          classes: Numbers or names. A track keeps to its class.
          image: The frame as (height, width, 3) RGB bytes. OpenCV's frames need `frame[..., ::-1]`.
          time: The frame's time in seconds, where frames come unevenly.
        """
        return _update([self], [self._read(boxes, scores, classes, image, time)])[0]

    def skip(self, frames: int = 1) -> None:
        """Lets frames pass on which the detector did not run."""
        if frames < 0:
            raise InputError(f"frames is {frames}; it must be 0 or more")
        self._skipped += int(frames)

    def lost(self) -> Lost:
        """Where unseen tracks should be now. After `skip`, the default method gives every track."""
        ids, corners = self._stream.lost(self._skipped / self._rate)
        return Lost(ids.astype(int), corners.astype(float))

    def warm_up(self, max_boxes: int = 64, image: Any = None) -> None:
        """Compiles what frames of up to `max_boxes` need. Pass a sample `image` if updates will have one."""
        state = self._stream.state
        for arrival in _rehearsal(max_boxes, image):
            self._stream.state = self._start
            self._stream.update(arrival)
        self._stream.state = state

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the tracker's settings and state. A checkpoint is recorded by its path."""
        options = self._options | {"ignore_classes": bool(self._ignore_classes)}
        clock = {"time": self._time, "skipped": self._skipped, "classes": list(self._class_numbers)}
        archive.save(path, _KIND, self._stream.state, clock | {"options": options})

    @classmethod
    def load(cls, path: str | os.PathLike[str], checkpoint: str | os.PathLike[str] | None = None) -> Self:
        """A tracker that goes on as the saved one would. Give `checkpoint` if its weights have moved."""
        arrays, saved = archive.load(path, _KIND)
        tracker = cls(**saved["options"] | ({"checkpoint": checkpoint} if checkpoint else {}))
        if tracker._start.keys() - arrays.keys():
            raise InputError(f"{path}: was saved by another version of the tracker; start a new one")
        tracker._stream.state, tracker._time, tracker._skipped = arrays, saved["time"], saved["skipped"]
        tracker._class_numbers = {name: number for number, name in enumerate(saved["classes"])}
        return tracker

    def _read(self, boxes: Any, scores: Any, classes: Any, image: Any, time: float | None) -> "_Frame":
        table, classes = _columns(boxes, scores, classes)
        seconds = (1 + self._skipped) / self._rate
        if time is None:
            time = None if self._time is None else self._time + seconds
        elif not math.isfinite(time) or (self._time is not None and time < self._time):
            raise InputError(
                f"time is {time} after {self._time}; it must not go back. Call reset() to start anew"
            )
        else:
            seconds, time = seconds if self._time is None else time - self._time, float(time)
        if classes is not None and not self._ignore_classes:
            known = self._class_numbers
            table[:, 5] = [
                known.setdefault(name if name == name else None, len(known)) for name in classes.tolist()
            ]
        return _Frame(table, None if image is None else _array(image), seconds, time)

    def _warn(self, frame: "_Frame") -> None:
        usable = sound(frame.table)
        if not self._warned and not usable.all():
            self._warned, row = True, usable.argmin()
            box = f"row {row} ({frame.table[row, :4].tolist()}, score {frame.table[row, 4]})"
            message = f"{box} is not a finite x1, y1, x2, y2 box with an area; such rows get no id"
            warnings.warn(message, stacklevel=4)


class Cameras:
    """Default trackers for several cameras, stepped together. The options are `Tracker`'s."""

    def __init__(self, count: int, **options: Any) -> None:
        if count < 1:
            raise InputError(f"count is {count}; it must be 1 or more")
        self.trackers = [Tracker("flow", **options) for _ in range(count)]

    def update(
        self,
        boxes: Sequence[Any],
        scores: Sequence[Any] | None = None,
        classes: Sequence[Any] | None = None,
        images: Sequence[Any] | None = None,
        times: Sequence[float | None] | None = None,
    ) -> list[Result]:
        """`Tracker.update`, with one entry for each camera in every argument."""
        count = len(self.trackers)
        columns = [
            [None] * count if column is None else column for column in (boxes, scores, classes, images, times)
        ]
        if any(len(column) != count for column in columns):
            raise InputError(f"there are {count} cameras; give each argument one entry for each")
        return _update(self.trackers, list(map(Tracker._read, self.trackers, *columns)))


class _Frame(NamedTuple):
    table: np.ndarray  # Rows of x1, y1, x2, y2, score, class.
    image: Any
    seconds: float  # Since the previous update.
    time: float | None


def _update(trackers: list[Tracker], frames: list[_Frame]) -> list[Result]:
    """Steps each tracker by its frame. The frames are joined first, so that NumPy's calls are shared."""
    tables, images, seconds, times = zip(*frames, strict=True)
    table, sizes = np.concatenate(tables), list(map(len, tables))
    (rows,) = sound(table).nonzero()
    if len(rows) < len(table):
        for tracker, frame in zip(trackers, frames, strict=True):
            tracker._warn(frame)
    streams: list[Any] = [tracker._stream for tracker in trackers]
    owners = np.arange(len(sizes)).repeat(sizes) if len(streams) > 1 else None
    if isinstance(streams[0], FlowStream):
        rows = rows[worth_tracking(table[:, 4][rows], None if owners is None else owners[rows])]
    counts = np.array([len(rows)]) if owners is None else np.bincount(owners[rows], minlength=len(sizes))
    arrival = Arrival(table.take(rows, 0), counts, images, seconds)
    found, filtered = streams[0].update(arrival) if owners is None else update_together(streams, arrival)
    ids, corners, (shown,) = np.zeros(len(table), int) - 1, table[:, :4].copy(), (found > 0).nonzero()
    ids[rows], corners[rows[shown]] = found, filtered.take(shown, 0)
    for tracker, time in zip(trackers, times, strict=True):
        tracker._time, tracker._skipped = time, 0
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [Result(ids[start:stop], corners[start:stop]) for start, stop in bounds]


def _array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # A PyTorch tensor, which may be on a GPU or of a type that NumPy lacks.
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def _columns(boxes: Any, scores: Any, classes: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """A new table of corners, scores and zeros, and the classes if there are any."""
    if hasattr(boxes, "xyxy") and hasattr(boxes, "class_id"):
        scores = boxes.confidence if scores is None else scores
        boxes, classes = boxes.xyxy, boxes.class_id if classes is None else classes
    try:
        table = _array(() if boxes is None else boxes).astype(float, copy=False)
        scores = None if scores is None else _array(scores).astype(float, copy=False).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"boxes and scores must be arrays of numbers: {error}") from None
    table = table if table.size else np.zeros((0, 4))
    if table.ndim != 2 or not 4 <= table.shape[1] <= 6:
        raise InputError(f"boxes have shape {table.shape}; give rows of x1, y1, x2, y2[, score[, class]]")
    if len(table) > MAX_DETECTIONS_PER_FRAME:
        raise InputError(f"a frame has {len(table):,} boxes; the limit is {MAX_DETECTIONS_PER_FRAME:,}")
    if scores is None and table.shape[1] > 4:
        scores = table[:, 4]
    classes = _array(classes).ravel() if classes is not None else table[:, 5] if table.shape[1] > 5 else None
    for name, column in (("scores", scores), ("classes", classes)):
        if column is not None and len(column) != len(table):
            raise InputError(f"there are {len(column)} {name} for {len(table)} boxes; give one for each")
    copy = np.zeros((len(table), 6))
    copy[:, :4], copy[:, 4] = table[:, :4], 1 if scores is None else scores
    return copy, classes


def _rehearsal(max_boxes: int, image: Any) -> Iterator[Arrival]:
    """A frame for each compiled size up to `max_boxes`."""
    sizes = {capacity(count) for count in range(1, min(max_boxes, MAX_DETECTIONS_PER_FRAME) + 1)}
    for count in sorted(sizes):
        table = np.arange(count)[:, None] * [2.0, 2, 2, 2, 0, 0] + [0, 0, 1, 1, 1, 0]
        yield Arrival(table, np.array([count]), (image,), (0.1,))
