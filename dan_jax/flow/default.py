"""The default tracker on a recorded sequence of any length, taken in blocks so that memory stays bounded."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.flow import smoothing, tracklets
from dan_jax.flow.clip import Clip
from dan_jax.flow.networks import Weights
from dan_jax.flow.replay import Replay
from dan_jax.flow.solver import match
from dan_jax.flow.state import RATES

_BLOCK_ROWS, _BLOCK_FRAMES = 120_000, 40_000
_MARGIN = 6  # Seconds that a block sees on each side of its border with the next. No link is as long.


# Gives consecutive parts of the detections a row of features each, and the picture's shift into each frame.
View = Callable[[Boxes], tuple[np.ndarray, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Options:
    keep_boxes: bool = False  # Return the given boxes, with no smoothing and no filling.
    follow_camera: bool = True  # Estimate the camera's motion from the boxes.
    rounds: tuple[tuple[float, int], ...] = tracklets.ROUNDS


def track_online(
    boxes: Boxes, rate: float, weights: Weights, options: Options, view: View | None = None
) -> Boxes:
    replay, found, start = Replay(weights, np.clip(rate, *RATES), options.follow_camera), [], 0
    while start < len(boxes):
        stop = boxes.rows(boxes.frames[min(start + _BLOCK_ROWS, len(boxes)) - 1]).stop
        part, start = boxes[start:stop], stop
        (ids, corners), _ = replay.track(part, *(view(part) if view else ()))
        found.append(part.replace(ids=ids, corners=part.corners if options.keep_boxes else corners)[ids > 0])
    return Boxes.join(found)


def track_offline(
    boxes: Boxes, rate: float, weights: Weights, options: Options, view: View | None = None
) -> Boxes:
    if not len(boxes):
        return boxes
    rate = np.clip(rate, *RATES)
    margin = round(_MARGIN * rate)
    times = np.minimum(
        np.diff(boxes.frames, prepend=boxes.frames[0]), 10 * margin
    ).cumsum()  # Silences shrink.
    found, known, issued = [], np.zeros(0, int), 0  # `known`: the ids of the rows shared with the last block.
    looks, shifts = None, np.zeros((0, 2))
    for rows, own, next_start in _blocks(times, margin):
        block = boxes[rows].replace(frames=times[rows] - times[rows.start])
        path = np.zeros((block.frames[-1] + 1, 2))
        if view:
            frames, (new_looks, new_shifts) = np.unique(block.frames), view(boxes[rows][len(known) :])
            looks = new_looks if looks is None else np.vstack([looks[len(looks) - len(known) :], new_looks])
            path[frames] = shifts = np.vstack([shifts, new_shifts])[-len(frames) :]
        clip = Clip.of(block, rate, looks, path.cumsum(0).T)
        seeds = tracklets.first_round(clip, weights, options.follow_camera)
        linked = tracklets.link(clip, weights, seeds, options.rounds, options.follow_camera)
        ids = _inherited(linked.numbers, known, issued)
        known, issued = ids[linked.numbers[next_start - rows.start :]], issued + len(ids)

        draft = smoothing.draft(clip, linked)
        kept, corners = smoothing.finish(draft, weights)
        if options.keep_boxes:
            kept, corners = kept & draft.seen, block.corners[draft.rows]
        kept &= (own.start <= draft.frames + times[rows.start]) & (
            draft.frames + times[rows.start] < own.stop
        )
        frames = draft.frames + (boxes.frames[rows] - block.frames)[draft.rows]
        found.append(block[draft.rows].replace(frames=frames, corners=corners, ids=ids[draft.numbers])[kept])
    tracks = Boxes.join(found)
    _, first_rows, numbers = np.unique(tracks.ids, return_index=True, return_inverse=True)
    return tracks.replace(ids=first_rows.argsort().argsort()[numbers] + 1)


def _blocks(times: np.ndarray, margin: int) -> Iterator[tuple[slice, range, int]]:
    """Each block's rows, the times that it reports, and the first row of the next block."""
    start, reported = 0, 0
    while True:
        end = min(times[min(start + _BLOCK_ROWS, len(times) - 1)], times[start] + _BLOCK_FRAMES)
        stop = int(times.searchsorted(end, "right"))
        if stop == len(times):
            yield slice(start, stop), range(reported, times[-1] + 1), stop
            return
        overlap = min(2 * margin, (end - max(times[start], reported)) // 2)
        next_start, border = int(times.searchsorted(end - overlap, "right")), end - overlap // 2 + 1
        yield slice(start, stop), range(reported, border), next_start
        start, reported = next_start, border


def _inherited(numbers: np.ndarray, known: np.ndarray, issued: int) -> np.ndarray:
    """Each track's id: that of the earlier track with which it shares the most boxes, or a new one."""
    ids = issued + 1 + np.arange(numbers.max() + 1)
    pairs, shared = np.unique(np.c_[numbers[: len(known)], known], axis=0, return_counts=True)
    new, old = match(pairs[:, 0], pairs[:, 1], shared)
    ids[new] = old
    return ids
