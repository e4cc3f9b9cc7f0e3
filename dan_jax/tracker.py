"""Ids for a detector's boxes, one frame at a time."""

import math
import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from dan_jax.data import archive
from dan_jax.data.limits import MAX_DETECTIONS_PER_FRAME
from dan_jax.errors import InputError
from dan_jax.flow.cues import worth_tracking
from dan_jax.streams import Arrival, FlowStream, open_stream, update_together
from dan_jax.tracking import USUAL_RATE, check_method, sound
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
        self._rate = float(USUAL_RATE if frame_rate is None else frame_rate)
        if not 0.01 <= self._rate <= 10_000:
            raise InputError(f"frame_rate is {frame_rate}; it must be from 0.01 to 10,000 frames a second")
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
        corners, rows, arrival = self._read(boxes, scores, classes, image, time)
        result = _result(corners, rows, *self._stream.update(arrival))
        self._advance(arrival, time)
        return result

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
        tracker._stream.state, tracker._time, tracker._skipped = arrays, saved["time"], saved["skipped"]
        tracker._class_numbers = {name: number for number, name in enumerate(saved["classes"])}
        return tracker

    def _read(
        self, boxes: Any, scores: Any, classes: Any, image: Any, time: float | None
    ) -> tuple[Any, Any, Arrival]:
        """All the corners, which of them are sound, and those as the stream takes them."""
        corners, scores, classes = _columns(boxes, scores, classes)
        seconds = (1 + self._skipped) / self._rate
        if time is not None:
            if not math.isfinite(time) or (self._time is not None and time < self._time):
                raise InputError(
                    f"time is {time} after {self._time}; it must not go back. Call reset() to start anew"
                )
            seconds = seconds if self._time is None else time - self._time
        rows = sound(corners, scores)
        if not self._warned and not rows.all():
            self._warned, row = True, rows.argmin()
            message = (
                f"row {row} ({corners[row].tolist()}, score {scores[row]}) is not a finite x1, y1, x2, y2 box"
            )
            warnings.warn(f"{message} with an area; such rows get no id", stacklevel=3)
        if isinstance(self._stream, FlowStream):
            rows[rows] = worth_tracking(scores[rows])
        numbers = np.zeros(len(corners), int)
        if classes is not None and not self._ignore_classes:
            known = self._class_numbers
            numbers[:] = [
                known.setdefault(name if name == name else None, len(known)) for name in classes.tolist()
            ]
        image = None if image is None else _array(image)
        return corners, rows, Arrival(corners[rows], scores[rows], numbers[rows], image, seconds)

    def _advance(self, arrival: Arrival, time: float | None) -> None:
        if time is not None:
            self._time = float(time)
        elif self._time is not None:
            self._time += arrival.seconds
        self._skipped = 0


class Cameras:
    """Default trackers for several cameras, stepped in one compiled call. The options are `Tracker`'s."""

    def __init__(self, count: int, **options: Any) -> None:
        if count < 1:
            raise InputError(f"count is {count}; it must be 1 or more")
        self.trackers = [Tracker("flow", **options) for _ in range(count)]
        self._streams: list[FlowStream] = [tracker._stream for tracker in self.trackers]  # type: ignore[misc]
        for stream in self._streams:
            stream.weights = self._streams[0].weights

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
        frames = [tracker._read(*frame) for tracker, *frame in zip(self.trackers, *columns, strict=True)]
        found = update_together(self._streams, [arrival for *_, arrival in frames])
        for tracker, (*_, arrival), time in zip(self.trackers, frames, columns[-1], strict=True):
            tracker._advance(arrival, time)
        return [_result(frame[0], frame[1], *tracks) for frame, tracks in zip(frames, found, strict=True)]


def _array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # A PyTorch tensor, which may be on a GPU or of a type that NumPy lacks.
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def _columns(boxes: Any, scores: Any, classes: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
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
    if scores is None:
        scores = table[:, 4] if table.shape[1] > 4 else np.ones(len(table))
    classes = _array(classes).ravel() if classes is not None else table[:, 5] if table.shape[1] > 5 else None
    for name, column in (("scores", scores), ("classes", classes)):
        if column is not None and len(column) != len(table):
            raise InputError(f"there are {len(column)} {name} for {len(table)} boxes; give one for each")
    return table[:, :4], scores, classes


def _result(corners: np.ndarray, rows: np.ndarray, found: np.ndarray, filtered: np.ndarray) -> Result:
    ids, boxes = np.full(len(corners), -1), corners.copy()
    ids[rows] = found
    boxes[ids > 0] = filtered[found > 0]
    return Result(ids, boxes)


def _rehearsal(max_boxes: int, image: Any) -> list[Arrival]:
    """A frame for each compiled size up to `max_boxes`."""
    counts = sorted({capacity(count) for count in range(1, min(max_boxes, MAX_DETECTIONS_PER_FRAME) + 1)})
    rows = [np.arange(count)[:, None] * 2.0 + [0, 0, 1, 1] for count in counts]
    return [
        Arrival(corners, np.ones(len(corners)), np.zeros(len(corners), int), image, 0.1) for corners in rows
    ]
