"""Tracks drawn over their video: one panel for each tracker, with or without its errors."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.video import write_video
from dan_jax.errors import InputError
from dan_jax.evaluation.counts import Shapes, events
from dan_jax.evaluation.scoring import comparisons
from dan_jax.progress import progress
from dan_jax.report.drawing import BACKGROUND, RED, WHITE, YELLOW, Canvas, colour_of, extent

_TRAIL_SECONDS = 1.0
_MAX_BLANK_FRAMES = 200_000


def write_film(
    path: str | os.PathLike[str],
    sequence: Sequence,
    tracks: Mapping[str, Boxes],
    truth: bool = False,
    width: int | None = None,
    shapes: Shapes | None = None,
) -> None:
    """Writes `pictures` as an mp4."""
    write_video(path, pictures(sequence, tracks, truth, width, shapes), sequence.rate)


def pictures(
    sequence: Sequence,
    tracks: Mapping[str, Boxes],
    truth: bool = False,
    width: int | None = None,
    shapes: Shapes | None = None,
) -> Iterator[np.ndarray]:
    """Yields each frame with the labelled trackers side by side. Without images, the background is plain.

    Args:
      sequence: Gives the frames to draw, their images and the truth.
      tracks: Each tracker's boxes.
      truth: Also draw the true boxes in white, and misses and false alarms in red.
      width: Of one panel. The default is the video's, but at least 480, and at most 1280 (960 side by side).
      shapes: Lines and zones, to draw with their running totals.
    """
    panels = [_Panel.of(label, boxes, sequence, truth, shapes) for label, boxes in tracks.items()]
    tables = [table for panel in panels for table in (panel.tracks, panel.truth)]
    units = extent(sequence, tables)
    full_width, full_height = sequence.size or units
    width = width or int(np.clip(full_width, 480, 1280 if len(panels) == 1 else 960))
    size = width // 2 * 2, max(round(width * full_height / full_width / 2), 1) * 2
    scale = np.tile(np.divide(size, units), 2)
    frames = sequence.frames if sequence.images else _frames_with_boxes(tables)
    blank = itertools.repeat(np.full((size[1], size[0], 3), BACKGROUND, np.uint8), len(frames))
    backgrounds = sequence.images.read(frames, size) if sequence.images else blank
    trail = max(round(_TRAIL_SECONDS * (sequence.rate)), 2)
    for frame, background in zip(progress(frames, "Rendering"), backgrounds, strict=True):
        yield np.hstack([panel.draw(background, frame, scale, trail) for panel in panels])


def _frames_with_boxes(tables: list[Boxes]) -> range:
    numbers = Boxes.join(tables).frames
    if not len(numbers) or np.ptp(numbers) >= _MAX_BLANK_FRAMES:
        raise InputError(f"without --video, the results must span from 1 to {_MAX_BLANK_FRAMES:,} frames")
    return range(numbers[0], numbers[-1] + 1)


@dataclasses.dataclass(frozen=True)
class _Tally:
    """A line or a zone, with the frames of its events."""

    name: str
    points: np.ndarray
    inward: np.ndarray
    outward: np.ndarray

    @classmethod
    def each(cls, tracks: Boxes, shapes: Shapes) -> Iterator[_Tally]:
        table = events(tracks, shapes)
        for name, points in (shapes.lines | shapes.zones).items():
            own = table[table["name"] == name]
            yield cls(name, points, *(own["frame"][own["direction"] == way].to_numpy() for way in ("in", "out")))

    def draw(self, canvas: Canvas, frame: int, scale: np.ndarray) -> None:
        points = self.points * scale
        canvas.line(np.vstack([points, points[0]]).ravel(), YELLOW)
        middle = points.mean(0)
        if len(points) == 2:  # An arrow shows which way is in.
            along = (points[1] - points[0]) / np.hypot(*(points[1] - points[0])) * canvas.text_height / 2
            right = along[::-1] * (-1, 1)
            canvas.line(np.ravel([middle - along, middle + 2 * right, middle + along]), YELLOW)
        inward, outward = (frames.searchsorted(frame, "right") for frames in (self.inward, self.outward))
        left, bottom = np.clip(middle + canvas.text_height * np.array([1, -1]), 0, canvas.image.size)
        canvas.tag(left, bottom, f"{self.name}: {inward} in, {outward} out", YELLOW)


@dataclasses.dataclass(frozen=True)
class _Panel:
    label: str
    tracks: Boxes
    class_names: dict[int, str]
    truth: Boxes
    misses: Boxes
    false_alarms: Boxes
    switches: Boxes
    tallies: list[_Tally]

    @classmethod
    def of(cls, label: str, tracks: Boxes, sequence: Sequence, truth: bool, shapes: Shapes | None) -> _Panel:
        compared = comparisons(sequence, tracks).values() if truth else ()
        return cls(
            label,
            tracks,
            dict(enumerate(sequence.class_names)) if len(np.unique(tracks.classes)) > 1 else {},
            Boxes.join(part.truth for part in compared),
            Boxes.join(part.misses for part in compared),
            Boxes.join(part.false_alarms for part in compared),
            Boxes.join(part.tracks[part.matches.track_rows[part.matches.switched]] for part in compared),
            list(_Tally.each(tracks.replace(times=sequence.times(tracks.frames)), shapes)) if shapes else [],
        )

    def draw(self, background: np.ndarray, frame: int, scale: np.ndarray, trail: int) -> np.ndarray:
        canvas = Canvas(Image.fromarray(background), max(sum(background.shape[:2]) // 120, 11))

        def now(table: Boxes) -> np.ndarray:
            return table.corners[table.rows(frame)] * scale

        for corners in now(self.truth):
            canvas.box(corners, (*WHITE, 200))
        for corners in now(self.misses):
            canvas.box(corners, RED, fill=(*RED, 70))
        recent = self.tracks[self.tracks.rows(frame - trail, frame + 1)]
        left, _, right, bottom = (recent.corners * scale).T
        feet = np.stack([(left + right) / 2, bottom], axis=1)
        for row in range(recent.rows(frame).start, len(recent)):
            identity, kind = int(recent.ids[row]), int(recent.classes[row])
            canvas.line(feet[recent.ids == identity].ravel(), colour_of(identity))
            label = f"{self.class_names.get(kind, '')} {identity}".strip()
            if len(label) * canvas.text_height / 2 > right[row] - left[row]:  # It would hide the neighbours.
                label = str(identity)
            canvas.box(recent.corners[row] * scale, colour_of(identity), label)
        for corners in now(self.false_alarms):
            canvas.line(corners, RED)
            canvas.line(corners[[0, 3, 2, 1]], RED)
        for tally in self.tallies:
            tally.draw(canvas, frame, scale[:2])
        caption = f"{self.label}   frame {frame}"
        if self.truth:
            for corners in self.switches.corners[self.switches.rows(frame - trail // 4, frame + 1)] * scale:
                canvas.tag(corners[0], corners[3], "switch", RED)
            caption += f"   missed (red) {len(now(self.misses))}   false (crossed) {len(now(self.false_alarms))}"
            caption += f"   switches so far {self.switches.rows(frame).stop}"
        canvas.tag(0, 0, caption, BACKGROUND)
        return np.asarray(canvas.image)
