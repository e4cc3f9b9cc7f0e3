"""The default tracker's causal step, as pure functions over fixed slots.

Learned networks price each match, and say when a track is born, reported and dead.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit

from dan_jax.data.scores import top_score
from dan_jax.flow import ends, looks, matching, nearby
from dan_jax.flow.cues import LEVEL, Ranges, crowding, detection_cues, insistent, squash, with_doubt
from dan_jax.flow.ends import End, Sighting
from dan_jax.flow.networks import Thresholds, blend, run
from dan_jax.flow.state import LONGEST_ABSENCE, Frame, State
from sort_jax.boxes import to_centres, to_corners
from sort_jax.slots import allocate, rank

_ESTABLISHED = 15  # Boxes. Such a track always waits the longest absence, wherever it vanished.
_SCORE_MEMORY = 5000  # Detections.


class Tracks(NamedTuple):
    ids: Any  # (n,) One for each row of the frame, -1 for none.
    corners: Any  # (n, 4) Its filtered box.


class Links(NamedTuple):
    """Each row's match. Detections are numbered from 0 as they arrive."""

    previous: Any  # (n,) The last detection of the track that it joined, or -1.
    chances: Any  # (n,) That this is right.


class Trace(NamedTuple):
    """What a step saw and chose, for the offline tracker and for training."""

    links: Links
    candidates: Any  # (MOST, n) The last detection of each, or -1.
    link_features: Any  # (MOST, n, features) Those of the real candidates come first, in their order.
    box_features: Any  # (n, features)
    boxes: Any  # (n, 4 candidates, 4)


def step(params: dict[str, Any], thresholds: Thresholds, state: State, frame: Frame) -> tuple[State, Tracks]:
    """Tracks one frame. `params` and `thresholds` are those of a `Weights`."""
    return traced_step(params, thresholds, state, frame)[:2]


def traced_step(
    params: dict[str, Any], thresholds: Thresholds, state: State, frame: Frame, follow_camera: bool = True
) -> tuple[State, Tracks, Trace]:
    state = jax.tree.map(jnp.asarray, state)
    valid, seen, ranges, peaks = _observe(state, frame)
    alive, interval = state.alive(frame.elapsed), jnp.maximum(frame.elapsed, 1e-3)
    state = state._replace(
        patience=state.patience * alive,
        absence=state.absence + frame.elapsed,
        drift=state.drift + frame.shift,
    )
    ids, classes, latest = state.life.T
    allowed = alive[:, None] & valid & (classes[:, None] == frame.classes)
    near, shift = nearby.candidates(state, seen.box, allowed, frame.elapsed, follow_camera)
    state = state._replace(drift=state.drift + shift)
    scene = ends.scene(state.traits[:, : ends.MOTION_FEATURES].T, alive * state.end().boxes)
    scene = jnp.append(scene, squash(interval, 0.03))

    logits, link_features = matching.price(params, state, frame, seen, near, scene)
    slots, chances = matching.choose(logits, near.slots, len(alive), thresholds.match)
    matched, newcomers = slots >= 0, valid & (slots < 0)
    links = Links(jnp.where(matched, latest[slots], -1), chances)
    slots = jnp.where(matched, slots, allocate(~alive, newcomers))

    seen = seen._replace(cues=with_doubt(seen.cues, (1 - chances) * matched))
    gap = matched * state.absence[slots]
    before, seen = jax.lax.optimization_barrier((state.end(slots), seen))
    end = End.of(jnp.where(matched, ends.extend(before, seen, gap).stacked(), ends.start(seen).stacked()))
    description = ends.description(end, interval)
    history = jnp.stack([squash(gap / interval, 1), squash(gap, 0.1), squash(matched * logits.max(0), 2)])
    box_features, boxes = _appraise(end, history, description, scene)
    outputs = run("online_box", params, box_features)
    returns, quality = outputs[:, :2].T

    ids, shown = _identify(end, quality, valid, matched * ids[slots], state.counts[1], thresholds)
    established = (ids > 0) & (end.boxes >= _ESTABLISHED)
    # The odds that a missing object returns fall in proportion to the frames that it has missed.
    patience = interval * jnp.exp(jnp.clip(returns - logit(thresholds.survive), -1, 20))
    look = jnp.c_[frame.looks, frame.looks.any(1)] * looks.clarity(seen.cues)[:, None]
    records = (
        end.stacked().T,
        jnp.c_[description.T, jnp.tanh(quality / 2)],
        look + looks.FADING * state.looks[slots] * matched[:, None],
        jnp.c_[ids, frame.classes, state.counts[0] + rank(valid) - 1],
        jnp.where(established, LONGEST_ABSENCE, patience),
        0,
        0,
    )
    written = (
        table.at[slots].set(record, mode="drop", wrap_negative_indices=False)
        for table, record in zip(state, records, strict=False)
    )
    added = jnp.stack([valid, ids > state.counts[1], newcomers & (slots < 0)]).sum(1, dtype=jnp.int32)
    return (
        State(*written, ranges, peaks, state.counts + added),  # type: ignore[call-arg]
        Tracks(shown, to_corners(blend(outputs, boxes).T).T),
        Trace(links, jnp.where(near.real, latest[near.slots], -1), link_features, box_features, boxes),
    )


def _observe(state: State, frame: Frame) -> tuple[jax.Array, Sighting, Ranges, jax.Array]:
    """Which rows are boxes, their sightings, and the ranges and peaks with this frame taken in."""
    table = jnp.vstack([frame.scores, frame.corners.T])
    valid = jnp.vstack([table[3:] > table[1:3], jnp.isfinite(table)]).all(0)
    table = jnp.where(valid, table, np.array([[0], [0], [0], [1], [1]], np.float32))
    extremes = jnp.where(valid, jnp.vstack([-table[:3], table[:1], table[3:]]), -jnp.inf).max(1)
    peaks = jnp.maximum(state.peaks, jnp.minimum(extremes[3], jnp.append(jnp.inf, state.peaks[0])))
    top = top_score(*peaks)
    scores, corners = jnp.where(valid, jnp.minimum(table[0], top), 0), table[1:].T

    old, added = state.ranges, valid.sum(dtype=jnp.int32)
    remembered = jnp.minimum(state.counts[0].astype(jnp.uint32), _SCORE_MEMORY).astype(jnp.int32)
    count = added + remembered * (top >= old.high[0])  # What a wild score spoiled is forgotten.
    share = valid / jnp.maximum(count, 1)
    mean = old.mean + share @ (scores - old.mean)
    ranges = Ranges(
        jnp.minimum(old.low, -extremes[:3]),
        jnp.append(top, jnp.maximum(old.high[1:], extremes[4:])),
        mean,
        jnp.maximum(old.variance + share @ ((scores - old.mean) * (scores - mean) - old.variance), 0),
    )
    others = valid[:, None] & (frame.classes[:, None] == frame.classes) & ~jnp.eye(len(valid), dtype=bool)
    pairs = crowding(corners[None], corners[:, None], scores[:, None] > scores)
    crowd = jnp.stack([jnp.where(others, part, 0).max(0) for part in pairs])
    centres = to_centres(table[1:])
    cues = jnp.where(valid, detection_cues(centres, scores, crowd, ranges), 0)
    return valid, Sighting(centres, cues, jnp.zeros_like(centres[:2])), ranges, peaks


def _appraise(
    end: End, history: jax.Array, description: jax.Array, scene: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The box network's features for each row, and the boxes that it may mix."""
    count = len(end.boxes)
    boxes = jnp.concatenate([end.box[None], end.expected(0.0)])
    deviations = squash(jnp.abs(boxes[1:] - end.box) / jnp.tile(end.box[2:], (2, 1)), 0.02).reshape(-1, count)
    prior = (jnp.log(end.boxes) - 3) / 4
    features = jnp.vstack([prior, history, deviations, description, jnp.tile(scene[:, None], count)])
    return features.T, boxes.transpose(2, 0, 1)


def _identify(
    end: End, quality: jax.Array, valid: jax.Array, ids: jax.Array, given: jax.Array, thresholds: Thresholds
) -> tuple[jax.Array, jax.Array]:
    """Each row's id with the newly confirmed ones, and the id to report or -1. `quality` is a logit."""
    insisted = insistent(end.cues, end.boxes, thresholds.insist)
    credible = (end.boxes > 1) | (end.cues[LEVEL] >= 0.5)  # A weak box must come twice.
    confirmed = valid & (ids == 0) & (insisted | (credible & (quality > logit(thresholds.confirm))))
    ids = jnp.where(confirmed, given + rank(confirmed), ids)
    return ids, jnp.where((ids > 0) & (insisted | (quality > logit(thresholds.report))), ids, -1)
