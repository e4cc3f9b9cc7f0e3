"""Which track followed each true object when, and pictures of the worst switches."""

import dataclasses

import numpy as np

from dan_jax.data.sequence import Sequence
from dan_jax.evaluation.metrics import Comparison
from dan_jax.report.crops import crop

TIMELINE_WIDTH = 900
MAX_OBJECTS = 30


@dataclasses.dataclass(frozen=True)
class Lane:
    """One true object's row of a timeline, in columns from 0 to `TIMELINE_WIDTH`."""

    identity: int
    stretches: list[tuple[float, float, int]]  # Start, width and track id, which is -1 where it was missed.
    switches: list[tuple[float, int]]  # Column and frame.


@dataclasses.dataclass(frozen=True)
class Switch:
    """A true object's last match with one track and its first with the next."""

    sequence: Sequence
    comparison: Comparison
    match: int  # The later one's place in `comparison.matches`.
    frames_before: int
    frames_after: int

    @property
    def harm(self) -> int:
        """The frames that lose their identity, whichever of the two tracks is taken as the right one."""
        return min(self.frames_before, self.frames_after)

    @property
    def identity(self) -> int:
        return int(self.comparison.truth.ids[self.comparison.matches.truth_rows[self.match]])

    def sides(self) -> list[tuple[int, int, bytes]]:
        """The frame, the track id and a JPEG crop, before and after."""
        tracks, rows = (
            self.comparison.tracks,
            self.comparison.matches.track_rows[self.match - 1 : self.match + 1],
        )
        return [(int(tracks.frames[row]), int(tracks.ids[row]), crop(self.sequence, tracks, row)) for row in rows]


def worst_switches(sequence: Sequence, comparison: Comparison, count: int) -> list[Switch]:
    matches = comparison.matches
    objects = comparison.truth.ids[matches.truth_rows]
    starts = np.flatnonzero(matches.switched | (np.diff(objects, prepend=-1) != 0))
    lengths = np.diff(starts, append=len(objects))
    runs = np.flatnonzero(matches.switched[starts])
    runs = runs[np.argsort(-np.minimum(lengths[runs - 1], lengths[runs]), kind="stable")[:count]]
    return [Switch(sequence, comparison, starts[run], lengths[run - 1], lengths[run]) for run in runs]


def timelines(comparisons: list[Comparison], frames: range) -> list[list[Lane]]:
    """For each tracker of one truth, the lanes of the same objects: those with the most switches."""
    truth = comparisons[0].truth
    identities, first_rows, objects, lengths = np.unique(
        truth.ids, return_index=True, return_inverse=True, return_counts=True
    )
    switched = np.concatenate([part.matches.truth_rows[part.matches.switched] for part in comparisons])
    shown = np.lexsort((-lengths, -np.bincount(objects[switched], minlength=len(identities))))[:MAX_OBJECTS]
    rows = [np.flatnonzero(objects == place) for place in shown[np.argsort(first_rows[shown])]]
    return [_lanes(part, rows, frames) for part in comparisons]


def _lanes(comparison: Comparison, rows_by_object: list[np.ndarray], frames: range) -> list[Lane]:
    truth, matches = comparison.truth, comparison.matches
    partners, switched = np.full(len(truth), -1), np.zeros(len(truth), bool)
    partners[matches.truth_rows] = comparison.tracks.ids[matches.track_rows]
    switched[matches.truth_rows] = matches.switched
    # Frames share a column when there are many, which bounds the size of the page.
    count = min(len(frames), TIMELINE_WIDTH)
    columns, step = (truth.frames - frames.start) * count // len(frames), TIMELINE_WIDTH / count
    lanes = []
    for rows in rows_by_object:
        places, firsts = np.unique(columns[rows], return_index=True)
        ids = partners[rows[firsts]]
        starts = np.flatnonzero((np.diff(ids, prepend=-2) != 0) | (np.diff(places, prepend=-2) > 1))
        widths = np.diff(starts, append=len(ids))
        stretches = zip((places[starts] * step).round(1), (widths * step).round(1), ids[starts].tolist(), strict=True)
        marks = {round(columns[row] * step, 1): int(truth.frames[row]) for row in rows[switched[rows]]}
        lanes.append(Lane(int(truth.ids[rows[0]]), list(stretches), list(marks.items())))
    return lanes
