"""The default tracker's causal step, as pure functions over fixed slots.

Learned networks price each match, and say when a track is born, reported and dead.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit

from dan_jax.flow import camera, ends, looks
from dan_jax.flow.cues import LEVEL, SHADOWED, Ranges, crowding, detection_cues, squash, with_doubt
from dan_jax.flow.ends import End, Sighting
from dan_jax.flow.networks import Thresholds, among_rivals, blend, run
from dan_jax.flow.state import LONGEST_ABSENCE, Frame, State
from sort_jax.assignment import match
from sort_jax.boxes import to_centres, to_corners
from sort_jax.slots import allocate, rank

CANDIDATES = 6  # The tracks that are priced for each detection.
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
    candidates: Any  # (n, CANDIDATES) The last detection of each, or -1.
    link_features: Any  # (n x CANDIDATES, features)
    box_features: Any  # (slots, features)
    boxes: Any  # (slots, 4 candidates, 4)
    latest: Any  # (slots,) Each track's last detection,
    sighted: Any  # whether that is from this frame,
    used: Any  # and whether there was a track at all before this step's deaths.


def step(params: dict[str, Any], thresholds: Thresholds, state: State, frame: Frame) -> tuple[State, Tracks]:
    """Tracks one frame. `params` and `thresholds` are those of a `Weights`."""
    return traced_step(params, thresholds, state, frame)[:2]


def traced_step(
    params: dict[str, Any], thresholds: Thresholds, state: State, frame: Frame, follow_camera: bool = True
) -> tuple[State, Tracks, Trace]:
    valid, seen, ranges, detections_seen = _observe(state, frame)
    used, ids, classes, latest = state.life
    absence = state.absence + frame.elapsed
    used = (used > 0) & (absence <= LONGEST_ABSENCE)
    end = End.of(jnp.where(used, state.ends, 1)).shifted(frame.shift)
    interval = jnp.maximum(frame.elapsed, 1e-3)

    expected = end.expected(absence)[1]
    remoteness = ends.remoteness(end.box, expected, seen.box[..., None], absence)
    allowed = valid[:, None] & used & (frame.classes[:, None] == classes)
    closeness, candidates = jax.lax.top_k(jnp.where(allowed, 1 / remoteness, 0), CANDIDATES)
    if follow_camera:
        spreads = jnp.sqrt(end.box[2] * end.box[3]) * (0.02 + end.jitter.mean(0) + 0.1 / end.boxes)
        residuals = seen.box[:2, :, None] - expected[:2, candidates]
        recent = (closeness > 0) & (state.absence[candidates] == 0)
        end = end.shifted(camera.common_shift(residuals, spreads[candidates], recent))

    scene = jnp.append(ends.scene(ends.motion(end), used * end.boxes), squash(interval, 0.03))
    logits, link_features = _price(
        params, end, absence, state.looks, seen, frame, candidates, closeness, scene
    )
    real = closeness > 0
    logits = jnp.where(real, logits, -30)
    slot_of, matched_rows, chances = _choose(logits, candidates, len(used), thresholds.match)
    links = Links(jnp.where(slot_of < 0, -1, latest[slot_of]), chances)
    seen = seen._replace(cues=with_doubt(seen.cues, (1 - chances) * (slot_of >= 0)))

    newcomers = valid & (slot_of < 0)
    born_rows = allocate(newcomers, ~used)
    matched, born, rows = matched_rows >= 0, born_rows >= 0, jnp.maximum(matched_rows, born_rows)
    taken = Sighting(*(field[:, rows] for field in seen))
    extended = jnp.where(matched, ends.extend(end, taken, absence).stacked(), end.stacked())
    stacked = jnp.where(born, ends.start(taken).stacked(), extended)
    end, used, ids = End.of(stacked), used | born, jnp.where(used, ids, 0)
    gain = matched * logits.max(1)[rows]
    box_features, boxes = _appraise(end, absence * ~born, rows >= 0, gain, interval, scene)
    outputs = run("online_box", params, box_features)

    ids, shown = _identify(end, outputs[:, 1], rows >= 0, ids, state.counts[1], thresholds)
    slot_of = (
        jnp.zeros_like(slot_of).at[rows].set(jnp.arange(len(rows)), mode="drop", wrap_negative_indices=False)
    )
    tracks = Tracks(jnp.where(valid, shown[slot_of], -1), to_corners(blend(outputs, boxes)[slot_of].T).T)

    established = (ids > 0) & (end.boxes >= _ESTABLISHED)
    alive = (rows >= 0) | (used & (established | (outputs[:, 0] > logit(thresholds.survive))))
    look = jnp.vstack([frame.looks[rows].T, frame.looks[rows].any(1)]) * looks.clarity(taken.cues)
    classes = jnp.where(born, frame.classes[rows], classes)
    overflow = newcomers.sum(dtype=jnp.int32) - born.sum(dtype=jnp.int32)
    after = State(
        stacked,
        jnp.where(rows >= 0, look + looks.FADING * state.looks * matched, state.looks),
        jnp.where(rows >= 0, 0, absence),
        jnp.stack(
            [alive, ids, classes, jnp.where(rows >= 0, state.counts[0] + rank(valid)[rows] - 1, latest)]
        ),
        ranges,
        jnp.stack([detections_seen, jnp.maximum(state.counts[1], ids.max()), state.counts[2] + overflow]),
    )
    trace = Trace(
        links,
        jnp.where(real, latest[candidates], -1),
        link_features,
        box_features,
        boxes,
        after.life[3],
        rows >= 0,
        used,
    )
    # A frame with no boxes and no time is padding.
    return (
        jax.tree.map(functools.partial(jnp.where, valid.any() | (frame.elapsed > 0)), after, state),
        tracks,
        trace,
    )


def _observe(state: State, frame: Frame) -> tuple[jax.Array, Sighting, Ranges, jax.Array]:
    """Which rows are boxes, their sightings, and the ranges and count with this frame taken in."""
    table = jnp.vstack([frame.scores, frame.corners.T])
    valid = (table[3:] > table[1:3]).all(0) & jnp.isfinite(table).all(0)
    table = jnp.where(valid, table, np.array([[0], [0], [0], [1], [1]], np.float32))
    scores, corners = table[0], table[1:].T

    old, added = state.ranges, valid.sum(dtype=jnp.int32)
    count = jnp.minimum(state.counts[0].astype(jnp.uint32), _SCORE_MEMORY).astype(jnp.int32) + added
    share = valid / jnp.maximum(count, 1)
    mean = old.mean + share @ (scores - old.mean)
    ranges = Ranges(
        jnp.minimum(old.low, jnp.where(valid, table[:3], jnp.inf).min(1)),
        jnp.maximum(old.high, jnp.where(valid, table[np.array([0, 3, 4])], -jnp.inf).max(1)),
        mean,
        jnp.maximum(old.variance + share @ ((scores - old.mean) * (scores - mean) - old.variance), 0),
    )
    others = valid[:, None] & (frame.classes[:, None] == frame.classes) & ~jnp.eye(len(valid), dtype=bool)
    pairs = crowding(corners[None], corners[:, None], scores[:, None] > scores)
    crowd = jnp.stack([jnp.where(others, part, 0).max(0) for part in pairs])
    centres = to_centres(table[1:])
    cues = jnp.where(valid, detection_cues(centres, scores, crowd, ranges), 0)
    return valid, Sighting(centres, cues, jnp.zeros_like(centres[:2])), ranges, state.counts[0] + added


def _price(
    params: dict[str, Any],
    end: End,
    absence: jax.Array,
    look_sums: jax.Array,
    seen: Sighting,
    frame: Frame,
    candidates: jax.Array,
    closeness: jax.Array,
    scene: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """The logit of each detection's candidates, and the features that the last network saw."""
    slots, interval = candidates.ravel(), jnp.maximum(frame.elapsed, 1e-3)
    before, seconds = End.of(end.stacked()[:, slots]), absence[slots]
    after = Sighting(*(jnp.repeat(field, CANDIDATES, 1) for field in seen))
    prior = 2 * jnp.log(0.3 * closeness.ravel() + 1e-3)
    timing = jnp.stack([prior, squash(seconds, 0.1), squash(seconds / interval - 1, 0.5)])
    own = jnp.vstack([ends.description(end, interval), jnp.tile(scene[:, None], len(absence))]).T[slots]
    features = jnp.hstack([jnp.vstack([timing, ends.outlook(before, after, seconds), after.cues]).T, own])
    logits = run("online_link", params, features)[:, 0]
    if frame.looks.shape[1]:
        means = look_sums[:-1] / (look_sums[-1] + 1e-9)
        own_products = (means**2).sum(0)[slots], jnp.repeat((frame.looks**2).sum(1), CANDIDATES)
        shared = jnp.take_along_axis(frame.looks @ means, candidates, 1).ravel()
        features = looks.look_features(
            logits, jnp.stack([shared, *own_products]), before, ends.start(after), seconds
        )
        logits = looks.corrected("online_look", params, features)
    return logits.reshape(candidates.shape), features


def _choose(logits: jax.Array, candidates: jax.Array, slots: int, threshold: float) -> tuple[jax.Array, ...]:
    """The slot of each row and the row of each slot in the best match, and each row's chance."""
    rows = jnp.arange(len(logits))
    gains = _uncontested(jnp.maximum(logits - logit(threshold), 0), candidates, slots)
    gains = jnp.zeros((len(rows), slots)).at[rows[:, None], candidates].set(gains)
    slot_of, row_of = match(gains)
    odds = among_rivals(logits.ravel(), candidates.ravel(), rows.repeat(CANDIDATES), slots)
    return (
        slot_of,
        row_of,
        (jax.nn.sigmoid(odds).reshape(logits.shape) * (candidates == slot_of[:, None])).sum(1),
    )


def _uncontested(gains: jax.Array, candidates: jax.Array, slots: int) -> jax.Array:
    """Zeroes the rivals of pairs that are in every best match, which spares the solver their searches."""

    def slot_best(values: jax.Array) -> jax.Array:
        return jnp.zeros(slots).at[candidates].max(values)[candidates]

    leads = (gains == gains.max(1, keepdims=True)) & (gains == slot_best(gains))
    others = gains * ~leads
    sure = leads & (gains > others.max(1, keepdims=True) + slot_best(others))
    return gains * (leads | (slot_best(sure.astype(gains.dtype)) == 0))


def _identify(
    end: End, quality: jax.Array, sighted: jax.Array, ids: jax.Array, given: jax.Array, thresholds: Thresholds
) -> tuple[jax.Array, jax.Array]:
    """Each slot's id with the newly confirmed ones, and the id to report or -1. `quality` is a logit."""
    level = end.cues[LEVEL]
    # The network may not know this kind of object, so a sure detector that keeps seeing it overrules it.
    insisted = (end.boxes >= 3) & (level > 0.75) & (end.cues[SHADOWED] < 0.5)
    credible = (end.boxes > 1) | (level >= 0.5)  # A weak box must come twice.
    confirmed = sighted & (ids == 0) & (insisted | (credible & (quality > logit(thresholds.confirm))))
    ids = jnp.where(confirmed, given + rank(confirmed), ids)
    return ids, jnp.where((ids > 0) & (insisted | (quality > logit(thresholds.report))), ids, -1)


def _appraise(
    end: End, gap: jax.Array, sighted: jax.Array, gain: jax.Array, interval: jax.Array, scene: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The box network's features for each slot, and the boxes that it may mix."""
    boxes = jnp.concatenate([end.box[None], end.expected(jnp.zeros_like(gap))])
    deviations = jnp.abs(boxes[1:] - end.box) / jnp.tile(end.box[2:], (2, 1))
    missed = squash(gap / interval, 1)
    prior = jnp.log(end.boxes) - 4 * missed
    status = jnp.stack([prior, sighted, missed, squash(gap, 0.1), squash(gain, 2)])
    deviations = squash(deviations, 0.02).reshape(-1, len(gap))
    features = [status, deviations, ends.description(end, interval), jnp.tile(scene[:, None], len(gap))]
    return jnp.vstack(features).T, boxes.transpose(2, 0, 1)
