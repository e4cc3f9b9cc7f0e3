"""Ids for a detector's boxes, one frame at a time."""

import dataclasses
import os
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple, Self, cast

import numpy as np

from dan_jax.data.inputs import ClassNames, Columns, as_array, read_columns, read_embeddings
from dan_jax.data.sequence import USUAL_RATE, Boxes, checked_rate
from dan_jax.data.storage import archive
from dan_jax.data.storage.archive import Archive
from dan_jax.errors import InputError
from dan_jax.flow.networks import SIMULATED
from dan_jax.tracking import flow, methods
from dan_jax.tracking.clock import Clock
from dan_jax.tracking.methods import Detections, Extras, Found
from dan_jax.tracking.rehearsal import rehearse
from sort_jax.boxes import all_valid, is_valid

_KIND = "tracker state"
_NO_EXTRAS = Extras()
_NAN = np.float64("nan")


@dataclasses.dataclass
class Result:
    """Each field has an entry for each input row, in order. It unpacks as `ids, boxes`."""

    ids: np.ndarray  # 1, 2, 3... or -1 for none.
    boxes: np.ndarray  # The filtered box of each row that has an id, and the given box of the others.
    classes: np.ndarray  # Its track's class, by vote. The given class of a row with no id, or -1 if none is given.
    link_chances: np.ndarray  # That a row belongs with its track's last box. NaN if it has no id, or no link.

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.ids, self.boxes))


class Lost(NamedTuple):
    ids: np.ndarray  # (n,) Tracks that are remembered but not seen now.
    predicted_boxes: np.ndarray  # (n, 4)


class Tracker:
    """Follows one camera. It never looks at future frames.

    >>> tracker = Tracker(frame_rate=30)
    >>> [tracker.update([[x, 10, x + 40, 90]], [0.9]).ids.tolist() for x in (10, 13, 16)][-1]
    [1]

    Args:
      method: "flow", "dan" (which needs `image=`), "sort" or "paper_flow".
      frame_rate: The video's frames a second.
      checkpoint: Weights from training or `fit`, in place of the shipped ones, or "simulated".
      ignore_classes: Track as if every box had the same class.
      delay: Seconds after which `settled` gives each frame's final tracks.
      device: Where to run the appearance network: a `jax.Device`, or a name such as "gpu". By default, the CPU.
      settings: The method's own, such as `max_lost_seconds`. docs/api.md lists them.
    """

    def __init__(
        self,
        method: str = "flow",
        *,
        frame_rate: float | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        ignore_classes: bool = False,
        delay: float | None = None,
        device: Any = None,
        **settings: float,
    ) -> None:
        self._rate = checked_rate(USUAL_RATE if frame_rate is None else frame_rate)
        settings = {name: float(value) for name, value in settings.items()}
        if checkpoint is not None and checkpoint != SIMULATED:
            checkpoint = os.path.abspath(checkpoint)  # noqa: PTH100 - resolving would follow a link.
        delay = None if delay is None else float(delay)
        options = methods.Options(checkpoint, settings, delay=delay, device=methods.device_named(device))
        self._stream = methods.load(method, options).open_stream(self._rate, options)
        self._blank = self._stream.snapshot()
        self._ignore_classes = bool(ignore_classes)
        self._options: dict[str, Any] = {
            "method": method,
            "frame_rate": self._rate,
            "checkpoint": checkpoint,
        } | settings
        self._options |= {"ignore_classes": self._ignore_classes, "delay": delay}
        self._device = device
        self._delay = cast(flow.FlowStream, self._stream).delay if delay is not None else None
        self.reset()

    def reset(self) -> None:
        """Forgets every track. Ids start from 1 again."""
        self._stream.restore(self._blank, archive.FORMAT_VERSION)
        self._clock = Clock(self._rate)
        self._classes = ClassNames([])
        self._warned = False

    def update(
        self,
        boxes: Any = None,
        scores: Any = None,
        classes: Any = None,
        image: Any = None,
        time: float | None = None,
        embeddings: Any = None,
    ) -> Result:
        """Takes the next frame's detections. Call it on frames where nothing was found, too.

        Args:
          boxes: Rows of x1, y1, x2, y2, optionally followed by score and class, as a list or a NumPy, JAX or
            PyTorch array; or the output of Ultralytics, supervision, transformers or torchvision as it is.
          scores: Probabilities, logits or percentages.
          classes: Numbers or names. A track's class is a vote of its boxes.
          image: The frame as (height, width, 3) RGB bytes. OpenCV's frames need `frame[..., ::-1]`.
          time: The frame's time in seconds, where frames come unevenly. It may be a little late, or repeated.
          embeddings: A vector for each box, from any model of appearance. Zeros or NaN mean unknown.
        """
        frame = self._read(boxes, scores, classes, image, time, embeddings)
        self._begin(frame)
        return self._result(frame, self._stream.update(frame.detections, frame.extras, frame.seconds))

    def settled(self) -> Boxes:
        """With a `delay`, the tracks that have become final since the last call. Updates count as frames from 1."""
        if not self._delay:
            raise InputError("this tracker has no delay, so the results of update are final; give it delay=SECONDS")
        tracks = self._delay.take()
        known = self._classes.as_list()
        return tracks.replace(classes=self._classes.names(tracks.classes) if known else tracks.classes * 0 - 1)

    def flush(self) -> Boxes:
        """Settles every frame so far, as at a stream's end, and returns what `settled` then would."""
        if self._delay:
            self._delay.settle(cast(flow.FlowStream, self._stream).memory, everything=True)
        return self.settled()

    def skip(self, frames: int = 1) -> None:
        """Lets frames pass on which the detector did not run."""
        if frames < 0:
            raise InputError(f"frames is {frames}; it must be 0 or more")
        self._clock = self._clock._replace(skipped=self._clock.skipped + int(frames))

    def lost(self) -> Lost:
        """Where unseen tracks should be now. After `skip`, the default method gives every track."""
        ids, corners = self._stream.lost(self._clock.skipped / self._rate)
        return Lost(ids.astype(int), corners.astype(float))

    def warm_up(self, max_boxes: int = 64, image: Any = None, embeddings: Any = None) -> None:
        """Compiles what frames of up to `max_boxes` need. Pass a sample of whatever else updates will have."""
        twin = Tracker(**self._options, device=self._device)
        rehearse(
            [twin], lambda boxes, vectors: twin.update(boxes, image=image, embeddings=vectors), max_boxes, embeddings
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the tracker's settings and state. A checkpoint is recorded by its path."""
        archive.save(path, _KIND, *self._stored()[:2])

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], checkpoint: str | os.PathLike[str] | None = None, device: Any = None
    ) -> Self:
        """A tracker that goes on as the saved one would. Give `checkpoint` if its weights have moved."""
        return cls._restored(archive.load(path, _KIND), checkpoint, device)

    def __reduce__(self) -> tuple:
        """A copy, or a pickle, holds what `save` writes, and no compiled code."""
        device = (
            f"{self._device.platform}:{self._device.local_hardware_id or 0}"
            if hasattr(self._device, "platform")
            else self._device
        )
        return self._restored, (self._stored(), None, device)

    def _stored(self) -> Archive:
        settings = self._clock._asdict() | {"classes": self._classes.as_list(), "options": self._options}
        return Archive(self._stream.snapshot(), settings, archive.FORMAT_VERSION)

    @classmethod
    def _restored(cls, stored: Archive, checkpoint: str | os.PathLike[str] | None, device: Any) -> Self:
        arrays, saved, version = stored
        options = saved["options"] | ({"checkpoint": checkpoint} if checkpoint else {})
        if version == 1:
            options.pop("insist", None)
            if options["method"] == "dan" and not options["checkpoint"]:
                from dan_jax.affinity.embedder import VERSION_1

                options["checkpoint"] = VERSION_1  # Its gallery holds that network's features.
        tracker = cls(**options, device=device)
        tracker._stream.restore(arrays, version)
        tracker._clock = tracker._clock._replace(**{name: saved[name] for name in Clock._fields if name in saved})
        tracker._classes = ClassNames(saved["classes"])
        return tracker

    def _read(self, boxes: Any, scores: Any, classes: Any, image: Any, time: float | None, embeddings: Any) -> _Frame:
        """Checks an update's arguments, before anything changes."""
        given = read_columns(boxes, scores, classes)
        clock, seconds = self._clock.tick(time)
        count = len(given.scores)
        numbers = (
            np.zeros(count, int)
            if given.classes is None or self._ignore_classes
            else self._classes.numbers(given.classes)
        )
        every = valid = Detections(given.corners, given.scores, numbers)
        rows: slice | np.ndarray = slice(None)
        if not all_valid(given.corners, given.scores):
            [rows] = is_valid(given.corners, given.scores).nonzero()
            valid = Detections(*(column[rows] for column in every))
            self._warn(given)
        extras = _NO_EXTRAS
        if image is not None or embeddings is not None:
            vectors = None if embeddings is None else read_embeddings(embeddings, count)[rows]
            extras = Extras(None if image is None else as_array(image), vectors)
            if vectors is not None:
                methods.check_is_default(str(self._options["method"]), "embeddings")
                cast(flow.FlowStream, self._stream).check(extras)
        return _Frame(given, numbers, rows, valid, extras, seconds, clock)

    def _begin(self, frame: _Frame) -> None:
        if self._delay:
            rows = np.arange(len(frame.numbers))[frame.rows]
            self._delay.advance(1 + self._clock.skipped, frame.seconds, frame.clock.time, rows)

    def _result(self, frame: _Frame, found: Found) -> Result:
        self._clock = frame.clock
        given = frame.given
        ids = found.ids.astype(int)
        shown = ids > 0
        columns = [
            ids,
            np.where(shown[:, None], found.corners, frame.detections.corners),
            np.where(shown, found.classes, frame.detections.classes),
            np.where(shown, np.nan if found.chances is None else found.chances, _NAN),
        ]
        if len(ids) < len(frame.numbers):
            blanks = [
                np.full(len(frame.numbers), -1),
                given.corners.copy(),
                frame.numbers.copy(),
                given.scores * np.nan,
            ]
            for blank, column in zip(blanks, columns, strict=True):
                blank[frame.rows] = column
            columns = blanks
        ids, corners, voted, chances = columns
        if given.classes is None:
            return Result(ids, corners, frame.numbers - 1, chances)
        return Result(
            ids, corners, given.classes.copy() if self._ignore_classes else self._classes.names(voted), chances
        )

    def _warn(self, given: Columns) -> None:
        valid = is_valid(given.corners, given.scores)
        if not self._warned and not valid.all():
            self._warned = True
            row = valid.argmin()
            box = f"row {row} ({given.corners[row].tolist()}, score {given.scores[row]})"
            warnings.warn(f"{box} is not a finite x1, y1, x2, y2 box with an area; such rows get no id", stacklevel=4)


class _Frame(NamedTuple):
    given: Columns
    numbers: np.ndarray  # Of the given classes.
    rows: slice | np.ndarray  # Those that are valid,
    detections: Detections  # and their boxes.
    extras: Extras
    seconds: float  # Since the previous update.
    clock: Clock  # After this one.
