"""From linked detections to finished tracks: gaps filled, boxes smoothed and false boxes removed.

Every track is smoothed at several strengths. A network mixes them box by box and says which boxes to keep, so
the strength follows the motion.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.linalg
from scipy.special import logit

from dan_jax.data.sequence import Boxes
from dan_jax.flow import programs
from dan_jax.flow.clip import Clip, crowd
from dan_jax.flow.cues import COVERED, DOUBT, LEVEL, SHADOWED, insistent, squash
from dan_jax.flow.networks import Weights, blend, in_batches, run
from dan_jax.flow.tracklets import Tracks
from sort_jax.boxes import to_corners

_SPANS = (0.03, 0.08, 0.2, 0.5)  # Seconds: the smoothers' time scales.


class Draft(NamedTuple):
    """A box for every frame of every track, in order of track and frame."""

    frames: np.ndarray
    numbers: np.ndarray
    rows: np.ndarray  # The detection at that frame, or the last one before it.
    seen: np.ndarray  # Whether it is at that frame.
    sightings: np.ndarray  # Of its whole track.
    cues: np.ndarray
    boxes: np.ndarray  # (n, candidates, 4) centres and sizes
    features: np.ndarray


def finish(draft: Draft, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Whether to report each box of the draft, and its corners."""
    logits, centres = in_batches(
        functools.partial(programs.jit(_judge), weights.on_device), draft.features, draft.boxes
    )
    insisted = draft.seen & insistent(draft.cues, draft.sightings, weights.thresholds.insist)
    return insisted | (logits > logit(weights.thresholds.keep)), to_corners(centres.T).T


def draft(clip: Clip, tracks: Tracks) -> Draft:
    order = np.argsort(tracks.numbers, kind="stable")
    numbers, frames = tracks.numbers[order], clip.boxes.frames[order]
    gaps = np.append(np.where(np.diff(numbers) == 0, np.diff(frames), 1), 1)
    before = np.arange(len(order)).repeat(gaps)
    since = np.arange(len(before)) - (gaps.cumsum() - gaps)[before]
    seen, gaps, frames, numbers = since == 0, gaps[before], frames[before] + since, numbers[before]
    earlier, later = order[before], order[before + ~seen]

    def interpolated(values: np.ndarray) -> np.ndarray:
        start = values.take(earlier, 1)
        return start + (values.take(later, 1) - start) * (since / gaps).astype(values.dtype)

    path = np.pad(tracks.camera, ((0, 2), (0, 0)))
    straight, cues = (
        interpolated(clip.steadied(tracks.camera)),
        interpolated(clip.doubting(tracks.doubt).cues),
    )
    trust = seen * (0.3 + cues[LEVEL]) * (1 - cues[COVERED] / 2) * (1 - 0.7 * cues[DOUBT]) * clip.stride
    smooth = [_smoothed(straight, trust, numbers, span * clip.rate) for span in _SPANS]
    boxes = np.stack([straight, *smooth])
    boxes[:, 2:] = np.clip(boxes[:, 2:], straight[2:] / 2, straight[2:] * 2)
    deviations = (np.abs(boxes[1:] - straight) / np.tile(straight[2:], (2, 1))).astype(np.float32)
    boxes += path.take(frames, 1)

    lengths = np.bincount(numbers)
    stops = lengths.cumsum()[numbers]
    starts, index = stops - lengths[numbers], np.arange(len(numbers))
    sightings = np.bincount(numbers, seen)[numbers]
    by_frame = np.argsort(frames, kind="stable")
    rivals = np.empty((3, len(frames)), np.float32)
    strength = sightings * (0.2 + seen)
    table = Boxes.of(frames, to_corners(boxes[2]).T, strength, classes=clip.boxes.classes[earlier])
    rivals[:, by_frame] = crowd(table)

    roughness = squash((deviations[:, ::2] + deviations[:, 1::2]).reshape(-1, len(frames)), 0.02)
    shape = np.log(straight[3] / straight[2])
    traits = np.vstack(
        [roughness, cues[:3], cues[SHADOWED], cues[DOUBT], rivals[1], seen * clip.stride], dtype=np.float32
    )
    sums = np.pad(traits, ((0, 0), (1, 0))).cumsum(1, dtype=np.float64)

    def around(seconds: float) -> np.ndarray:
        radius = max(round(seconds * clip.rate), clip.stride)
        low, high = np.maximum(index - radius, starts), np.minimum(index + radius + 1, stops)
        return (sums.take(high, 1) - sums.take(low, 1)) / (high - low)

    durations = [
        gaps - clip.stride,
        np.minimum(since, gaps - since),
        stops - starts,
        index - starts,
        stops - index,
    ]
    shake = np.abs(np.diff(tracks.camera, prepend=0)).sum(0)[frames] * clip.rate / straight[3]
    scene = np.append(traits.mean(1), squash(np.array(clip.stride / clip.rate), 0.03))
    columns = [
        np.zeros(len(frames)),  # No prior.
        seen,
        squash(np.array([*durations, sightings * clip.stride], np.float32) / np.float32(clip.rate), 0.05),
        np.log(sightings) / 2,
        squash(tracks.doubt[later]),
        squash(shake, 0.2),
        shape,
        squash(np.abs(shape - np.median(shape)), 0.2),
        cues,
        rivals,
        roughness,
        around(0.25),
        around(3),
        np.broadcast_to(scene[:, None], (len(scene), len(frames))),
    ]
    return Draft(
        frames,
        numbers,
        earlier,
        seen,
        sightings,
        cues,
        boxes.transpose(2, 0, 1),
        np.vstack(columns, dtype=np.float32).T,
    )


def _smoothed(values: np.ndarray, trust: np.ndarray, numbers: np.ndarray, span: float) -> np.ndarray:
    """Minimises sum trust (x - values)^2 + span^4 (x'')^2 within each track: a Whittaker smoother."""
    bends = np.pad((numbers[2:] == numbers[:-2]) * span**4, 2)[: len(numbers) + 2]
    trust = trust + 1e-3  # Straight lines hold long gaps in check.
    diagonal = trust + bends[2:] + 4 * bends[1:-1] + bends[:-2]
    bands = np.stack([diagonal, -2 * (bends[2:] + bends[1:-1]), bends[2:]])
    return scipy.linalg.solveh_banded(bands, (values * trust).T, lower=True, check_finite=False).T


def _judge(params: dict[str, Any], features: jax.Array, boxes: jax.Array) -> tuple[jax.Array, jax.Array]:
    outputs = run("offline_box", params, features)
    return outputs[:, 1], blend(outputs, boxes)
