"""The default tracker on a recorded sequence of any length, taken in blocks so that memory stays bounded."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.flow.networks import Weights
from dan_jax.flow.offline import recognising, rounds, smoothing
from dan_jax.flow.offline.clip import Clip
from dan_jax.flow.offline.rounds import ROUNDS, Round
from dan_jax.flow.online.replay import Replay
from dan_jax.flow.online.tracker import Links
from dan_jax.flow.pictures.view import View
from dan_jax.flow.solver import match
from dan_jax.flow.state import RATES
from dan_jax.threads import one_blas_thread

_BLOCK_ROWS = 120_000
_BLOCK_FRAMES = 40_000
_MARGIN = 1  # Seconds that a block sees past its border with the next, beyond the longest link.

Viewing = Callable[[Boxes], View]  # It is given consecutive parts of the detections.


@dataclasses.dataclass(frozen=True)
class Options:
    keep_boxes: bool = False  # Return the given boxes, with no smoothing and no filling.
    follow_camera: bool = True  # Estimate the camera's motion from the boxes.
    rounds: tuple[Round, ...] = ROUNDS


class Solved(NamedTuple):
    """A clip's tracks. Their ids are numbers from 0, not all of which are used."""

    tracks: Boxes
    rows: np.ndarray  # For each box: its detection, or the last one before it.
    numbers: np.ndarray  # For each detection: its track's id, whether or not it is reported.


class _Block(NamedTuple):
    rows: slice
    reported: range  # The times for which it gives the result.
    next_start: int  # The first row of the next block, which overlaps this one.


def track_online(boxes: Boxes, rate: float, weights: Weights, options: Options, view: Viewing | None = None) -> Boxes:
    replay = Replay(weights, np.clip(rate, *RATES), options.follow_camera)
    found = []
    start = 0
    while start < len(boxes):
        stop = boxes.rows(boxes.frames[min(start + _BLOCK_ROWS, len(boxes)) - 1]).stop
        part = boxes[start:stop]
        tracks, links = replay.track(part, view(part) if view else None)
        corners = part.corners if options.keep_boxes else tracks.corners
        chances = np.where(links.previous >= 0, links.chances.astype(float), np.nan)
        part = part.replace(ids=tracks.ids, corners=corners, classes=tracks.classes, link_chances=chances)
        found.append(part[tracks.ids > 0])
        start = stop
    return Boxes.join(found)


def solve(clip: Clip, weights: Weights, links: Links, options: Options) -> Solved:
    """Everything after the online tracker, which gave `links`."""
    with one_blas_thread() if clip.adaptation else contextlib.nullcontext():
        linked = rounds.improve(clip, weights, links, options.rounds, options.follow_camera)
        draft = smoothing.draft(clip, linked)
        shown, corners = smoothing.finish(draft, weights)
        identity, chances = recognising.identities(clip, linked.numbers, np.bincount(draft.numbers, shown) > 0, weights)
    source = clip.boxes[draft.rows]
    tracks = source.replace(
        frames=draft.frames,
        corners=source.corners if options.keep_boxes else corners,
        ids=identity[draft.numbers],
        classes=draft.classes,
        link_chances=np.where(np.isnan(draft.chances), chances[draft.numbers], draft.chances),
        source_rows=np.where(draft.seen, draft.rows if source.source_rows is None else source.source_rows, -1),
    )
    if options.keep_boxes:
        shown &= draft.seen
    return Solved(tracks[shown], draft.rows[shown], identity[linked.numbers])


def track_offline(boxes: Boxes, rate: float, weights: Weights, options: Options, view: Viewing | None = None) -> Boxes:
    if not len(boxes):
        return boxes
    rate = np.clip(rate, *RATES)
    margin = round((weights.thresholds.max_lost_seconds + _MARGIN) * rate)
    steps = np.diff(boxes.frames, prepend=boxes.frames[0])
    times = np.minimum(steps, 10 * margin).cumsum()  # Silences shrink.
    found = []
    known = np.zeros(0, int)  # The ids of the rows shared with the last block.
    issued = 0
    seen: View | None = None
    for rows, reported, next_start in _blocks(times, margin):
        block = boxes[rows].replace(frames=times[rows] - times[rows.start])
        if view:
            new = view(boxes[rows][len(known) :])
            seen = View.join([seen, new] if seen else [new]).last(len(block), len(np.unique(block.frames)))
        first_pass = Replay(weights, rate, options.follow_camera)
        _, links = first_pass.track(block, seen)
        clip = Clip.of(block, rate, first_pass.state, first_pass.numbered(block.classes), seen)
        tracks, sources, numbers = solve(clip, weights, links, options)
        ids = _inherited(numbers, known, issued)
        known = ids[numbers[next_start - rows.start :]]
        issued += len(ids)

        when = tracks.frames + times[rows.start]
        frames = tracks.frames + (boxes.frames[rows] - block.frames)[sources]
        found.append(
            tracks.replace(frames=frames, ids=ids[tracks.ids])[(reported.start <= when) & (when < reported.stop)]
        )
    tracks = Boxes.join(found)
    _, first_rows, numbers = np.unique(tracks.ids, return_index=True, return_inverse=True)
    return tracks.replace(ids=first_rows.argsort().argsort()[numbers] + 1)


def _blocks(times: np.ndarray, margin: int) -> Iterator[_Block]:
    start = 0
    reported = 0
    while True:
        end = min(times[min(start + _BLOCK_ROWS, len(times) - 1)], times[start] + _BLOCK_FRAMES)
        stop = int(times.searchsorted(end, "right"))
        if stop == len(times):
            yield _Block(slice(start, stop), range(reported, times[-1] + 1), stop)
            return
        overlap = min(2 * margin, (end - max(times[start], reported)) // 2)
        next_start = int(times.searchsorted(end - overlap, "right"))
        border = end - overlap // 2 + 1
        yield _Block(slice(start, stop), range(reported, border), next_start)
        start = next_start
        reported = border


def _inherited(numbers: np.ndarray, known: np.ndarray, issued: int) -> np.ndarray:
    """Each track's id: that of the earlier track with which it shares the most boxes, or a new one."""
    ids = issued + 1 + np.arange(numbers.max() + 1)
    pairs, shared = np.unique(np.c_[numbers[: len(known)], known], axis=0, return_counts=True)
    new, old = match(pairs[:, 0], pairs[:, 1], shared)
    ids[new] = old
    return ids
