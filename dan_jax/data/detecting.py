"""Running a detector over a video, in a way that an interruption does not waste."""

import contextlib
import copy
import csv
import dataclasses
import itertools
import json
import os
import pathlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

import numpy as np

from dan_jax.data.detectors import HuggingFaceDetector
from dan_jax.data.formats import arrays
from dan_jax.data.inputs import Columns, read_columns
from dan_jax.data.load import Path, load_sequences, with_images
from dan_jax.data.selection import check_classes
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.progress import progress

Detector = Callable[[np.ndarray], Any]
_HEADER = "frame,x1,y1,x2,y2,score,class\n"


@dataclasses.dataclass(frozen=True)
class Journal:
    """A table of detections that grows a frame at a time. It can be tracked as it is, or gone on from."""

    path: pathlib.Path
    run: str  # What made it.

    @classmethod
    def beside(cls, output: Path, video: Path, detector: object, every: int) -> Journal:
        status = pathlib.Path(video).stat()
        run = {
            "detector": str(detector),
            "video": pathlib.Path(video).name,
            "stamp": [status.st_size, status.st_mtime],
            "every": every,
        }
        return cls(pathlib.Path(f"{os.fspath(output)}.partial.csv"), f"# {json.dumps(run)}\n")

    def kept(self) -> dict[int, Columns]:
        """An earlier run's frames, less the last, which may be cut short."""
        if not self.path.exists():
            return {}
        with self.path.open(encoding="utf-8", errors="replace", newline="") as file:
            if file.readline() != self.run:
                raise InputError(
                    f"{self.path}: holds an interrupted run of another detector or video; move or remove it"
                )
            lines = file.readlines()[1:-1]
        frames = {}
        try:
            for number, group in itertools.groupby(csv.reader(lines), lambda row: int(row[0])):
                table = np.array(list(group))
                frames[number] = read_columns(table[:, 1:6].astype(float), None, table[:, 6])
        except ValueError, IndexError, csv.Error:
            raise InputError(f"{self.path}: is damaged; remove it to detect from the start") from None
        return dict(list(frames.items())[:-1])

    @contextlib.contextmanager
    def writing(self, kept: dict[int, Columns]) -> Iterator[TextIO]:
        with self.path.open("w", encoding="utf-8", newline="") as file:
            file.write(self.run + _HEADER)
            for number, frame in kept.items():
                _append(file, number, frame)
            try:
                yield file
            except BaseException:
                warnings.warn(f"the detections so far are in {self.path}", stacklevel=2)
                raise


def detect(
    video: Path,
    detector: Path | Detector,
    every: int = 1,
    classes: Iterable[object] | None = None,
    output: Path | None = None,
) -> tuple[Sequence, Journal | None]:
    """Detects on every `every`th frame. A journal is kept beside `output`: remove it once the results are safe.

    A detector by name goes on from its journal, and is asked beforehand whether it knows the `classes`.
    """
    if not isinstance(every, int | np.integer) or every < 1:
        raise InputError(f"every is {every}; it must be a whole number from 1")
    blank = with_images(Sequence(pathlib.Path(video).stem, range(1, 1), Boxes.of([], []), open_ended=True), video)
    assert blank.images
    by_name = isinstance(detector, str | os.PathLike)
    journal = Journal.beside(output, video, detector if by_name else "a function", every) if output else None
    frames = journal.kept() if journal and by_name else {}
    if isinstance(detector, str | os.PathLike):
        detector = HuggingFaceDetector(os.fspath(detector))
        check_classes(classes or (), detector.class_names)
    remaining = range(max(frames, default=1 - every) + every, blank.frames.stop, every)
    with journal.writing(frames) if journal else contextlib.nullcontext() as file:
        images = progress(blank.images.read(remaining), "Detecting", len(remaining), unit="frame")
        for number, image in zip(remaining, images, strict=True):
            frames[number] = copy.deepcopy(read_columns(detector(image), None, None))  # It may reuse its arrays.
            if file:
                _append(file, number, frames[number])
    [found] = load_sequences(arrays.read(arrays.joined(frames), os.fspath(video)))
    return blank.replace(
        detections=found.detections, class_names=found.class_names, given_frames=found.given_frames
    ), journal


def _append(file: TextIO, number: int, frame: Columns) -> None:
    classes = itertools.repeat(-1) if frame.classes is None else frame.classes.tolist()
    rows = zip(frame.corners.tolist(), frame.scores.tolist(), classes, strict=False)
    csv.writer(file, lineterminator="\n").writerows([number, *corners, score, name] for corners, score, name in rows)
    file.flush()
