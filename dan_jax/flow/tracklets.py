"""Network flow in rounds: each round's paths are the next round's nodes, and may be linked over longer gaps."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from dan_jax.data.overlaps import overlapping
from dan_jax.data.sequence import Boxes
from dan_jax.flow import camera, ends, gating, looks
from dan_jax.flow.cues import CUES, Ranges, crowding, detection_cues, squash
from dan_jax.flow.ends import End, Sighting
from dan_jax.flow.graph import pad
from dan_jax.flow.networks import Weights, among_rivals, run
from dan_jax.flow.solver import solve
from sort_jax.boxes import to_centres

# Each round's longest gap in seconds, and how far its threshold has gone from strict to last.
ROUNDS = (
    (0, 0),
    (0, 0),
    (0.07, 0),
    (0.14, 0.1),
    (0.27, 0.2),
    (0.55, 0.3),
    (1.1, 0.4),
    (2.2, 0.5),
    (4.5, 0.7),
    (4.5, 1),
)
_HISTORY = 48  # The boxes at a tracklet's end that its filters see.
_ENDS_AT_ONCE, _ROWS_AT_ONCE = 256, 1024
_REACH = 16  # A tracklet may bridge this many frames for each of its boxes.


@dataclasses.dataclass(frozen=True)
class Clip:
    """Detections, ready for linking."""

    boxes: Boxes  # With frames from 0.
    rate: float  # Frames a second.
    stride: int  # The detector's usual step, in frames.
    centres: np.ndarray  # (4, n)
    cues: np.ndarray  # (len(CUES), n)
    looks: np.ndarray | None  # (n, d)
    camera: np.ndarray  # (2, frames) The picture's shift as the frames show it, or zeros.

    @classmethod
    def of(
        cls, boxes: Boxes, rate: float, looks: np.ndarray | None = None, path: np.ndarray | None = None
    ) -> "Clip":
        corners, scores = boxes.corners, boxes.scores
        low, high = (
            np.append(scores.min(), corners[:, :2].min(0)),
            np.append(scores.max(), corners[:, 2:].max(0)),
        )
        centres = to_centres(np.ascontiguousarray(corners.T))
        cues = detection_cues(centres, scores, crowd(boxes), Ranges(low, high, scores.mean(), scores.var()))
        steps = np.diff(np.unique(boxes.frames))
        stride = int(np.median(steps)) if len(steps) > 2 else 1
        path = np.zeros((2, boxes.frames[-1] + 1)) if path is None else path
        return cls(boxes, max(rate, stride), stride, centres, cues.astype(np.float32), looks, path)


class Tracklets(NamedTuple):
    numbers: np.ndarray  # (n,) The tracklet of each detection, from 0.
    doubt: np.ndarray  # (n,) The chance that the link into each detection is wrong.
    camera: np.ndarray  # (2, frames)


class Round(NamedTuple):
    """The graph that a round solved, for training."""

    numbers: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    features: np.ndarray


def crowd(boxes: Boxes) -> np.ndarray:
    """Each box's largest `crowding` by another of its frame and class."""
    near = overlapping(boxes, boxes)
    near = near[(near.rows != near.columns) & (boxes.classes[near.rows] == boxes.classes[near.columns])]
    own, other, corners = near.rows, near.columns, np.asfortranarray(boxes.corners, np.float32).T
    largest = np.zeros((3, len(boxes)), np.float32)
    pairs = crowding(
        corners.take(own, 1).T, corners.take(other, 1).T, boxes.scores[other] > boxes.scores[own]
    )
    for row, values in zip(largest, pairs, strict=True):
        np.maximum.at(row, own, values)
    return largest


def link(
    clip: Clip,
    weights: Weights,
    rounds: tuple[tuple[float, float], ...] = ROUNDS,
    follow_camera: bool = True,
    witness: Callable[[Round], None] | None = None,
) -> Tracklets:
    """Joins a clip's detections into tracks."""
    frames, limits = clip.boxes.frames, weights.thresholds
    numbers, doubt, path = np.arange(len(frames)), np.zeros(len(frames), np.float32), clip.camera
    for index, (seconds, leniency) in enumerate(rounds):
        order = np.argsort(numbers, kind="stable")
        if follow_camera and index in (1, 2, 4, 6):
            steadied = _steadied(clip, clip.camera).take(order, 1)
            steps = camera.path_from_tracklets(
                frames[order] // clip.stride, steadied, numbers[order], frames[-1] // clip.stride + 1
            )
            path = clip.camera + steps.repeat(clip.stride, 1)[:, : frames[-1] + 1]
        counts = np.bincount(numbers)
        first, last = order[counts.cumsum() - counts], order[counts.cumsum() - 1]
        tails, heads, scene = _summarise(clip, path, order, counts)
        max_gap = max(round(seconds * clip.rate), clip.stride * (1 + (seconds > 0)))
        tail, head = End.of(tails.T), End.of(heads.T)
        sources, targets, remoteness = gating.candidates(
            gating.Tips(frames[last], tail.box.copy()),
            gating.Tips(frames[first], head.box.copy()),
            tail.belief[1, 1, :2].copy(),
            clip.boxes.classes[first],
            np.minimum(max_gap, _REACH * clip.stride * counts),
            clip.rate,
        )
        gaps = (frames[first[targets]] - frames[last[sources]]) / clip.rate
        context = np.r_[clip.stride / clip.rate, max_gap / clip.rate, scene].astype(np.float32)
        pairs = [np.c_[gaps, remoteness], (tails, sources), (heads, targets)]
        if clip.looks is not None:
            pairs.append(_look_products(clip, order, counts, sources, targets))
        price = functools.partial(_price, weights.on_device, context, witness is not None)
        logits, *features = in_batches(price, *pairs)
        chances = scipy.special.expit(among_rivals(logits.astype(float), sources, targets, len(counts)))
        threshold = limits.strict_link + leniency * (limits.last_link - limits.strict_link)
        if witness:
            witness(Round(numbers, sources, targets, *features))
        paths = solve(sources, targets, threshold - chances, np.zeros(len(counts)))
        joined = (paths[sources] == paths[targets]) & (chances > threshold)
        doubt[first[targets[joined]]] = 1 - chances[joined]
        numbers = paths[numbers]
    return Tracklets(numbers, doubt, path)


def in_batches(function: Callable[..., tuple[jax.Array, ...]], *tables: Any) -> list[np.ndarray]:
    """Calls a jitted function on rows in batches of one size. A table is an array, or an array and its rows."""
    count = len(tables[0])

    def batch(table: Any, rows: slice) -> np.ndarray:
        part = table[0].take(table[1][rows], 0) if isinstance(table, tuple) else table[rows]
        part = part.astype(np.float32, copy=False)
        return part if len(part) == _ROWS_AT_ONCE else pad(part, _ROWS_AT_ONCE)

    batches = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, max(count, 1), _ROWS_AT_ONCE))
    results = [function(*(batch(table, rows) for table in tables)) for rows in batches]
    return [np.concatenate(parts)[:count] for parts in zip(*results, strict=True)]


def _steadied(clip: Clip, path: np.ndarray) -> np.ndarray:
    return np.vstack([clip.centres[:2] - path.take(clip.boxes.frames, 1), clip.centres[2:]])


def _summarise(clip: Clip, path: np.ndarray, order: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """The stacked `End` at each tracklet's end and at its start, one to a row, and the scene that they make."""
    frames = clip.boxes.frames
    columns = [frames[None] / clip.rate, _steadied(clip, path), clip.cues, path.take(frames, 1)]
    table = np.ascontiguousarray(np.vstack(columns, dtype=np.float32).T).take(order, 0)
    stops = counts.cumsum()
    final, direction = np.r_[stops - 1, stops - counts], np.repeat([1, -1], len(counts))
    lengths = np.tile(counts, 2)

    def batches() -> Iterator[tuple[np.ndarray, jax.Array]]:
        by_length = np.argsort(-lengths, kind="stable")
        for start in range(0, len(lengths), _ENDS_AT_ONCE):
            group = by_length[start : start + _ENDS_AT_ONCE]
            padded = np.resize(group, _ENDS_AT_ONCE)
            seen = np.minimum(lengths[padded], _HISTORY)
            back = np.maximum(seen - 1 - np.arange(seen[0])[:, None], 0)
            history = np.empty((_HISTORY, _ENDS_AT_ONCE, table.shape[1]), np.float32)
            table.take(final[padded] - direction[padded] * back, 0, history[: seen[0]], "clip")
            yield group, _filter(history, lengths[padded].astype(np.float32))

    summaries = np.empty((len(lengths), ends.END_SIZE + ends.MOTION_FEATURES), np.float32)
    for group, summary in batches():
        summaries[group] = np.asarray(summary)[: len(group)]
    return *np.split(summaries, 2), ends.scene(summaries[:, ends.END_SIZE :].T, lengths)


@jax.jit
def _filter(history: jax.Array, lengths: jax.Array) -> jax.Array:
    def sighting(index: Any) -> Sighting:
        return Sighting(*jnp.split(history[index].T[1:], [4, 4 + len(CUES)]))

    def advance(index: jax.Array, end: End) -> End:
        extended = ends.extend(end, sighting(index), jnp.abs(history[index, :, 0] - history[index - 1, :, 0]))
        return jax.tree.map(functools.partial(jnp.where, index < lengths), extended, end)

    steps = jnp.minimum(lengths.max(), _HISTORY).astype(int)
    end = jax.lax.fori_loop(1, steps, advance, ends.start(sighting(0)))._replace(boxes=lengths)
    return jnp.vstack([end.stacked(), ends.motion(end)]).T


def _look_products(
    clip: Clip, order: np.ndarray, counts: np.ndarray, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    assert clip.looks is not None
    features, starts = clip.looks[order], counts.cumsum() - counts
    clarity = looks.clarity(clip.cues)[order] * features.any(1)
    place = np.arange(len(order)) - starts.repeat(counts)

    def means(distance: np.ndarray) -> np.ndarray:
        weights = (clarity * looks.FADING**distance).astype(np.float32)[:, None]
        return np.add.reduceat(features * weights, starts) / (np.add.reduceat(weights, starts) + 1e-9)

    before, after = means(counts.repeat(counts) - 1 - place), means(place)
    shared = np.vecdot(before[sources], after[targets])
    return np.c_[shared, np.vecdot(before, before)[sources], np.vecdot(after, after)[targets]]


@functools.partial(jax.jit, static_argnames="with_features")
def _price(
    params: dict[str, Any],
    context: jax.Array,
    with_features: bool,
    pairs: jax.Array,
    tails: jax.Array,
    heads: jax.Array,
    products: jax.Array | None = None,
) -> tuple[jax.Array, ...]:
    (seconds, remoteness), interval = pairs.T, context[0]
    before, after = End.of(tails.T), End.of(heads.T)
    velocities = [end.belief[1, :, :2] / jnp.sqrt(end.box[2] * end.box[3]) for end in (before, after)]
    swerve = squash(jnp.abs(velocities[0] + velocities[1]), 0.2).reshape(-1, len(seconds))
    columns = [
        jnp.stack([3 * jnp.log(0.3 / remoteness), squash(seconds, 0.1), squash(seconds / interval - 1, 0.5)]),
        jnp.tile(jnp.append(squash(context[:2], 0.05), context[2:])[:, None], len(seconds)),
        swerve,
    ]
    for end, other in ((before, after), (after, before)):
        sighting = Sighting(other.box, other.cues, other.camera)
        columns += [ends.outlook(end, sighting, seconds), ends.description(end, interval)]
    features = jnp.vstack(columns).T
    logits = run("offline_link", params, features)[:, 0]
    if products is not None:
        features = looks.look_features(logits, products.T, before, after, seconds)
        logits = looks.corrected("offline_look", params, features)
    return (logits, features) if with_features else (logits,)
