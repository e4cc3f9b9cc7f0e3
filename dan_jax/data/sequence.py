"""The one sequence type. Boxes are corners in pixels; frames keep the numbers that their file gave them."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from dan_jax.errors import InputError
from sort_jax.boxes import is_valid

if TYPE_CHECKING:
    import pandas

USUAL_RATE = 30  # Frames a second, where nothing states it.


@dataclasses.dataclass(frozen=True)
class Boxes:
    """A table of boxes, in frame order: detections, labels or tracks."""

    frames: np.ndarray  # (n,) int64
    corners: np.ndarray  # (n, 4) float64: x1, y1, x2, y2
    scores: np.ndarray  # (n,) float64, 1 where unknown
    ids: np.ndarray  # (n,) int64, -1 where unknown
    classes: np.ndarray  # (n,) int64, -1 where unknown
    visibility: np.ndarray  # (n,) float64 from 0 to 1, 1 where unknown
    # Tracks have these too.
    source_rows: np.ndarray | None = None  # (n,) int64: the input's row, from 0, or -1 for a box that fills a gap
    link_chances: np.ndarray | None = None  # (n,) float64: that a box belongs with its track's last, or NaN
    times: np.ndarray | None = None  # (n,) float64, in seconds

    @classmethod
    def of(
        cls,
        frames: ArrayLike,
        corners: ArrayLike,
        scores: ArrayLike = 1.0,
        ids: ArrayLike = -1,
        classes: ArrayLike = -1,
        visibility: ArrayLike = 1.0,
        **optional: np.ndarray,
    ) -> Self:
        """Builds a table from columns in any row order. A single value fills its column."""
        corners = np.asarray(corners, np.float64).reshape(-1, 4)

        def column(values: ArrayLike, dtype: type) -> np.ndarray:
            return np.broadcast_to(np.asarray(values, dtype), len(corners))

        table = cls(
            column(frames, np.int64),
            corners,
            column(scores, np.float64),
            column(ids, np.int64),
            column(classes, np.int64),
            column(visibility, np.float64),
            **optional,
        )
        return table[np.argsort(table.frames, kind="stable")]

    @classmethod
    def join(cls, tables: Iterable[Boxes]) -> Self:
        """All the rows of several tables, with the columns that they all have."""
        every = [table.columns() for table in tables]
        filled = [columns for columns in every if len(columns["frames"])] or every[-1:] or [cls.of([], []).columns()]
        names = [name for name in filled[0] if all(name in columns for columns in filled)]
        return cls.of(**{name: np.concatenate([columns[name] for columns in filled]) for name in names})

    def columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.columns().items()})

    def replace(self, **columns: np.ndarray) -> Self:
        return dataclasses.replace(self, **columns)

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each box. What is not known of it is NaN, or for `source_row` -1."""
        import pandas

        return pandas.DataFrame(self.named_columns())

    def named_columns(self) -> dict[str, np.ndarray]:
        """The columns of `to_pandas`."""
        unknown = np.full(len(self), np.nan)
        return {
            "frame": self.frames,
            "time": unknown if self.times is None else self.times,
            "id": self.ids,
            **dict(zip(("x1", "y1", "x2", "y2"), self.corners.T, strict=True)),
            "score": self.scores,
            "class": self.classes,
            "source_row": np.full(len(self), -1) if self.source_rows is None else self.source_rows,
            "filled": np.zeros(len(self), bool) if self.source_rows is None else self.source_rows < 0,
            "link_chance": unknown if self.link_chances is None else self.link_chances,
        }

    def valid(self) -> Self:
        """The rows that can be tracked."""
        return self[is_valid(self.corners, self.scores)]

    def rows(self, start: int, stop: int | None = None) -> slice:
        """The rows of frame `start`, or of the frames from `start` up to `stop`."""
        return slice(*np.searchsorted(self.frames, [start, start + 1 if stop is None else stop]).tolist())

    def by_frame(self) -> Iterator[tuple[int, slice]]:
        """Each frame that has boxes, with its rows."""
        frames, starts, counts = np.unique(self.frames, return_index=True, return_counts=True)
        for frame, start, count in zip(frames.tolist(), starts.tolist(), counts.tolist(), strict=True):
            yield frame, slice(start, start + count)


class Images(Protocol):
    """A sequence's pictures by frame number, as (height, width, 3) RGB bytes."""

    def read(self, frames: Iterable[int], size: tuple[int, int] | None = None) -> Iterator[np.ndarray]:
        """Yields the pictures of ascending `frames`, resized to (width, height) if `size` is given."""
        ...


@dataclasses.dataclass(frozen=True)
class Sequence:
    """One video's detections, with whatever else is known of it."""

    name: str
    frames: range
    detections: Boxes
    truth: Boxes | None = None  # The objects to track.
    ignored: Boxes | None = None  # Labels that are not to be tracked: distractors and unlabelled regions.
    frame_rate: float | None = None
    size: tuple[int, int] | None = None  # Width and height. Known whenever there are images.
    images: Images | None = None
    rules: Literal["MOT17", "MOT20", "KITTI"] = "MOT17"  # Whose file format and scoring rules apply.
    class_names: tuple[str, ...] = ()  # By class number, where the files name their classes.
    open_ended: bool = False  # Nothing stated the length, so the video may go on past `frames`.
    normalised: bool = False  # Boxes are shares of a picture whose size is not known yet.
    given_frames: np.ndarray | None = None  # The frame of each row of detections as given, valid or not.
    embeddings: np.ndarray | None = None  # The user's own, for each of those.
    timestamps: np.ndarray | None = None  # Each frame's seconds, where a video's frames come unevenly.

    def replace(self, **fields: Any) -> Self:
        return dataclasses.replace(self, **fields)

    @property
    def rate(self) -> float:
        """The frame rate to go by, whether or not one is stated."""
        return self.frame_rate or USUAL_RATE

    def times(self, frames: np.ndarray) -> np.ndarray:
        """The seconds from the first frame to each of these."""
        index = frames - self.frames.start
        return index / self.rate if self.timestamps is None else self.timestamps.take(index, mode="clip")

    def clip(self, frames: range) -> Self:
        """The part of the sequence in `frames`, with frame numbers unchanged."""
        tables = {name: table for name, table in vars(self).items() if isinstance(table, Boxes)}
        parts = {name: table[table.rows(frames.start, frames.stop)] for name, table in tables.items()}
        timestamps = None if self.timestamps is None else self.times(np.array(frames))
        return self.replace(frames=frames, timestamps=timestamps, **parts)

    def halves(self) -> tuple[Self, Self]:
        """The usual split: the first N // 2 + 1 frames to train on, and the rest to score."""
        middle = len(self.frames) // 2 + 1
        return self.clip(self.frames[:middle]), self.clip(self.frames[middle:])


def checked_rate(frame_rate: float) -> float:
    if not 0.01 <= frame_rate <= 10_000:
        raise InputError(f"frame_rate is {frame_rate}; it must be from 0.01 to 10,000 frames a second")
    return float(frame_rate)
