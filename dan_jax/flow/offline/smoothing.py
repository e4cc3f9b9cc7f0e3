"""From linked detections to finished tracks: gaps filled, boxes smoothed and false boxes removed.

Every track is smoothed at several strengths. A network mixes them box by box and says which boxes to keep, so
the strength follows the motion.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from dan_jax.data.batches import in_batches
from dan_jax.data.sequence import Boxes
from dan_jax.flow.features import votes
from dan_jax.flow.features.named import Features, squash
from dan_jax.flow.networks import Networks, Weights, blend
from dan_jax.flow.offline.clip import Clip, crowd
from dan_jax.flow.offline.rounds import Linked
from sort_jax.boxes import to_corners
from sort_jax.runtime.programs import program
from sort_jax.slots import take

SPANS = {"light": 0.03, "medium": 0.08, "strong": 0.2, "strongest": 0.5}  # The smoothers' seconds.
CANDIDATES = ("seen", *SPANS)
_ID_COST = 0.25  # Seconds of boxes that gain as much as they risk.
_BOXES_AT_ONCE = 1024


class Draft(NamedTuple):
    """A box for every frame of every track, in order of track and frame."""

    frames: Int[np.ndarray, " n"]
    numbers: Int[np.ndarray, " n"]
    rows: Int[np.ndarray, " n"]  # The detection at that frame, or the last one before it.
    seen: Bool[np.ndarray, " n"]  # Whether it is at that frame.
    classes: Int[np.ndarray, " n"]  # Its track's, by vote.
    chances: Float[np.ndarray, " n"]  # Of the link that leads to it or across it. NaN for a track's first box.
    rate: float
    boxes: Float[np.ndarray, "candidates 4 n"]  # Centres and sizes.
    features: Features


def finish(draft: Draft, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Whether to report each box of the draft, and its corners."""
    judge = functools.partial(program(_judge, names=draft.features.names), weights.on_device)
    boxes = draft.boxes.transpose(2, 0, 1).astype(np.float32)
    quality, centres = in_batches(judge, _BOXES_AT_ONCE, draft.features.values.T, boxes)
    chances = expit(quality)
    gains = (chances - weights.thresholds.keep) / (1.1 - chances)  # For each unit of risk.
    # A track must gain enough to pay for its id, as a path in the flow pays to enter and to leave.
    cost = min(_ID_COST * draft.rate, np.ptp(draft.frames) / 12)
    worth_an_id = np.bincount(draft.numbers, np.maximum(gains, 0)) > cost
    return (gains > 0) & worth_an_id[draft.numbers], to_corners(centres.T).T


def draft(clip: Clip, linked: Linked) -> Draft:
    order = np.argsort(linked.numbers, kind="stable")
    same_track = np.diff(linked.numbers[order]) == 0
    steps = np.append(np.where(same_track, np.diff(clip.boxes.frames[order]), 1), 1)
    before = np.arange(len(order)).repeat(steps)
    since = np.arange(len(before)) - (steps.cumsum() - steps)[before]
    gaps = steps[before]
    seen = since == 0
    earlier = order[before]
    later = order[before + ~seen]
    frames = clip.boxes.frames[earlier] + since
    numbers = linked.numbers[earlier]

    def interpolated(values: np.ndarray) -> np.ndarray:
        start = values.take(earlier, 1)
        return start + (values.take(later, 1) - start) * (since / gaps).astype(values.dtype)

    straight = interpolated(clip.steadied(linked.camera))
    own = clip.doubting(linked.doubt).features
    own = own.holding(interpolated(own.values))
    trust = seen * (0.3 + own["probability"]) * (1 - own["covered"] / 2) * (1 - 0.7 * own["doubt"]) * clip.stride
    boxes = np.stack([straight, *(smoothed(straight, trust, numbers, span * clip.rate) for span in SPANS.values())])
    boxes[:, 2:] = np.clip(boxes[:, 2:], straight[2:] / 2, straight[2:] * 2)
    deviations = (np.abs(boxes[1:] - straight) / np.tile(straight[2:], (2, 1))).astype(np.float32)
    roughness = Features.labelled(squash(deviations[:, ::2] + deviations[:, 1::2], 0.02), SPANS, ("place", "size"))
    boxes = np.stack([linked.camera.shown(candidate, frames) for candidate in boxes])

    lengths = np.bincount(numbers)
    stops = lengths.cumsum()[numbers]
    starts = stops - lengths[numbers]
    index = np.arange(len(numbers))
    hits = np.bincount(numbers, seen)[numbers]
    corners = to_corners(boxes[CANDIDATES.index("medium")]).T
    kinds, dissent = (part[earlier] for part in votes.count(linked.numbers, clip.kind_of, clip.features["probability"]))
    _, kind_rows = np.unique(clip.kind_of, return_index=True)
    weight = np.bincount(numbers, seen * (own["probability"] + 0.05))[numbers]
    rivals = crowd(Boxes.of(frames, corners, weight * (0.2 + seen), classes=kinds))
    rivals = rivals.holding(rivals.values[:, np.argsort(frames, kind="stable").argsort()])
    traits = Features.of(
        own.select(["level", "certainty", "rank", "shadowed", "doubt", "odds", "above_steady", "part", "twin"]),
        roughness=roughness,
        outranked=rivals["shadowed"],
        seen=seen * clip.stride,
    )
    sums = np.pad(traits.values, ((0, 0), (1, 0))).cumsum(1, dtype=np.float64)

    def around(seconds: float) -> Features:
        """The mean traits of each box's track, for so long before and after it."""
        radius = max(round(seconds * clip.rate), clip.stride)
        low = np.maximum(index - radius, starts)
        high = np.minimum(index + radius + 1, stops)
        return traits.holding((sums.take(high, 1) - sums.take(low, 1)) / (high - low))

    durations = Features.of(
        gap=gaps - clip.stride,
        to_detection=np.minimum(since, gaps - since),
        track=stops - starts,
        since_start=index - starts,
        to_end=stops - index,
        seen=hits * clip.stride,
    )
    shape = np.log(straight[3] / straight[2])
    drift = linked.camera.shown(straight, np.maximum(frames - 1, 0))[:2] - boxes[0, :2]
    shake = np.abs(drift).sum(0) * clip.rate / straight[3]
    features = Features.of(
        seen=seen,
        duration=durations.holding(squash(durations.values / np.float32(clip.rate), 0.05)),
        hits=np.log(hits) / 2,
        gap_doubt=squash(linked.doubt[later]),
        shake=squash(shake, 0.2),
        shape=shape,
        odd_shape=squash(np.abs(shape - np.median(shape)), 0.2),
        detection=own,
        rivals=rivals,
        roughness=roughness,
        near=around(0.25),
        far=around(3),
        track=around(1e6).select(["odds", "above_steady", "outranked", "part", "twin", "seen", "doubt"]),
        travel=squash(_travel(straight, numbers), 0.2),
        kind=take(clip.kinds, kinds),
        dissent=dissent,
        scene=traits.holding(traits.values.mean(1, keepdims=True)),
        interval=squash(np.array(clip.stride / clip.rate), 0.03),
    )
    chances = np.where(index == starts, np.nan, 1 - linked.doubt[later])
    classes = clip.boxes.classes[kind_rows[kinds]]
    return Draft(frames, numbers, earlier, seen, classes, chances, clip.rate, boxes, features)


def _travel(boxes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """How far each box's track ranges, in box sizes. Steady false boxes seldom move."""
    starts = np.flatnonzero(np.diff(numbers, prepend=-1))
    reach = np.maximum.reduceat(boxes[:2], starts, 1) - np.minimum.reduceat(boxes[:2], starts, 1)
    return (reach.take(numbers, 1) / boxes[2:]).max(0)


def smoothed(values: np.ndarray, trust: np.ndarray, numbers: np.ndarray, span: float) -> np.ndarray:
    """Minimises sum trust (x - values)^2 + span^4 (x'')^2 within each track: a Whittaker smoother."""
    bends = np.pad((numbers[2:] == numbers[:-2]) * span**4, 2)[: len(numbers) + 2]
    trust = trust + 1e-3  # Straight lines hold long gaps in check.
    diagonal = trust + bends[2:] + 4 * bends[1:-1] + bends[:-2]
    bands = np.stack([diagonal, -2 * (bends[2:] + bends[1:-1]), bends[2:]])
    return scipy.linalg.solveh_banded(bands, (values * trust).T, lower=True, check_finite=False).T


def _judge(
    params: Networks, rows: jax.Array, boxes: jax.Array, *, names: tuple[str, ...]
) -> tuple[jax.Array, jax.Array]:
    outputs = params["offline_box"](Features(names, rows.T))
    return outputs["quality"], blend(outputs, boxes.transpose(1, 2, 0)).T
