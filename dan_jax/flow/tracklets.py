"""Network flow in rounds over tracklets.

The first round is the online tracker. Each later one cuts the tracks at their doubtful links, prices
the links between the pieces from both sides, and solves the flow exactly. Its paths are the next tracks.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logit

from dan_jax.flow import camera, ends, gating, looks, programs, summaries
from dan_jax.flow.clip import Clip
from dan_jax.flow.cues import squash
from dan_jax.flow.ends import End, Sighting
from dan_jax.flow.networks import Weights, among_rivals, in_batches, run
from dan_jax.flow.online import Links
from dan_jax.flow.replay import Replay
from dan_jax.flow.solver import match, solve
from dan_jax.flow.state import LONGEST_ABSENCE

# Each round opens the links under this chance, in the tracks of at least this many boxes.
ROUNDS = ((0.8, 3), (0.25, 2))
_LOYALTY = 0.6  # Added to a standing link's logit: a needless swap spoils two whole tracks.
_SHORT_GAP = 5  # Frames. Any two tracklets may bridge this,
_PATIENT, _OPEN = 4, 0.5  # and more if their tracks have this many boxes and their links under this chance.


class Tracks(NamedTuple):
    numbers: np.ndarray  # (n,) The track of each detection, from 0.
    doubt: np.ndarray  # (n,) The chance that the link into each detection is wrong.
    camera: np.ndarray  # (2, frames)


class Round(NamedTuple):
    """The graph that a round solved, for training."""

    previous: np.ndarray  # (n,) The detection before each in its track, as the round began.
    sources: np.ndarray  # (links,) The detections that each link would join.
    targets: np.ndarray
    features: np.ndarray


def first_round(clip: Clip, weights: Weights, follow_camera: bool = True) -> Links:
    """The online tracker's links. Unlike links between bare detections, they are priced with a velocity."""
    shifts = np.diff(clip.camera[:, np.unique(clip.boxes.frames)], prepend=0).T
    return Replay(weights, clip.rate, follow_camera).track(clip.boxes, clip.looks, shifts)[1]


def link(
    clip: Clip,
    weights: Weights,
    links: Links,
    rounds: tuple[tuple[float, int], ...] = ROUNDS,
    follow_camera: bool = True,
    witness: Callable[[Round], None] | None = None,
) -> Tracks:
    """Improves on the first round's `links`."""
    numbers = _paths(links)
    path = clip.camera + (_camera_path(clip, numbers) if follow_camera else 0)
    for sure, shortest in rounds:
        taking_part = np.where(np.bincount(numbers)[numbers] >= shortest, numbers, -1)
        if taking_part.max() >= 0:
            links = _relink(clip.doubting(_doubt(links)), path, weights, links, taking_part, sure, witness)
            numbers = _paths(links)
    return Tracks(numbers, _doubt(links), path)


def _doubt(links: Links) -> np.ndarray:
    return (1 - links.chances) * (links.previous >= 0)


def _paths(links: Links) -> np.ndarray:
    rows = np.flatnonzero(links.previous >= 0)
    return solve(links.previous[rows], rows, -np.ones(len(rows)), np.zeros(len(links.previous)))


def _camera_path(clip: Clip, numbers: np.ndarray) -> np.ndarray:
    order, steps = np.argsort(numbers, kind="stable"), clip.boxes.frames // clip.stride
    boxes = clip.steadied(clip.camera).take(order, 1)
    path = camera.path_from_tracklets(steps[order], boxes, numbers[order], steps[-1] + 1)
    return path.repeat(clip.stride, 1)[:, : clip.camera.shape[1]]


def _relink(
    clip: Clip,
    path: np.ndarray,
    weights: Weights,
    links: Links,
    tracks: np.ndarray,
    sure: float,
    witness: Callable[[Round], None] | None,
) -> Links:
    """One round, on the detections whose `tracks` are not -1."""
    frames, (left_out, counts) = clip.boxes.frames, np.split(np.bincount(tracks + 1), [1])
    order = np.argsort(tracks, kind="stable")[left_out[0] :]
    starts = np.flatnonzero(links.chances[order] < sure)
    stops = np.append(starts[1:], len(order))
    first, last = order[starts], order[stops - 1]

    # A tracklet's ends see along its whole track, so that even a single box has a velocity on both sides.
    track_stops = counts.cumsum()[tracks[first]]
    behind, ahead = stops - track_stops + counts[tracks[first]], track_stops - starts
    tails, heads, scene = summaries.summarise(clip, path, order, stops - 1, behind, starts, ahead)
    tail, head = End.of(tails.T), End.of(heads.T)
    standing = np.where(links.previous[first] >= 0, np.arange(len(first)) - 1, -1)
    chances = links.chances[first]
    onward = np.pad(chances[1:], (0, 1))
    sources, targets, remoteness = gating.candidates(
        gating.Tips(frames[last], tail.box.copy(), (behind >= _PATIENT) & (onward < _OPEN)),
        gating.Tips(frames[first], head.box.copy(), (ahead >= _PATIENT) & (chances < _OPEN)),
        tail.belief[1, 1, :2].copy(),
        clip.boxes.classes[first],
        (_SHORT_GAP * clip.stride, round(LONGEST_ABSENCE * clip.rate)),
        clip.rate,
        standing,
    )

    own = np.where(standing[targets] == sources, chances[targets], 0)
    rivals = onward[sources] - own, chances[targets] - own
    seconds = (frames[first][targets] - frames[last][sources]) / clip.rate
    tables: list[Any] = [np.c_[seconds, remoteness, own, *rivals], (tails, sources), (heads, targets)]
    if clip.looks is not None:
        before = summaries.mean_looks(clip, order, stops - 1, behind, 1)
        after = summaries.mean_looks(clip, order, starts, ahead, -1)
        norms = np.vecdot(before, before)[sources], np.vecdot(after, after)[targets]
        tables.append(np.c_[np.vecdot(before[sources], after[targets]), *norms])
    context = np.r_[clip.stride / clip.rate, sure, scene].astype(np.float32)
    logits, *features = in_batches(
        functools.partial(programs.jit(_price, with_features=bool(witness)), weights.on_device, context),
        *tables,
    )
    if witness:
        witness(Round(links.previous, last[sources], first[targets], *features))

    found = expit(among_rivals(logits.astype(float), sources, targets, len(first)))
    gains = logits + _LOYALTY * (own > 0) - logit(weights.thresholds.link)
    ends_used, starts_used = match(sources, targets, gains)
    previous, chances = links.previous.copy(), links.chances.copy()
    previous[first], chances[first] = -1, 0
    previous[first[starts_used]] = last[ends_used]
    chosen = previous[first[targets]] == last[sources]
    chances[first[targets[chosen]]] = found[chosen]
    return Links(previous, chances)


def _price(
    params: dict[str, Any],
    context: jax.Array,
    pairs: jax.Array,
    tails: jax.Array,
    heads: jax.Array,
    products: jax.Array | None = None,
    *,
    with_features: bool,
) -> tuple[jax.Array, ...]:
    (seconds, remoteness, own, *rivals), interval = pairs.T, context[0]
    before, after = End.of(tails.T), End.of(heads.T)
    velocities = [end.belief[1, :, :2] / jnp.sqrt(end.box[2] * end.box[3]) for end in (before, after)]
    prior = jnp.where(own > 0, jnp.log((own + 0.05) / (1.05 - own)), -3 - jnp.log1p(remoteness))
    timing = [squash(seconds, 0.1), squash(seconds / interval - 1, 0.5)]
    columns = [
        jnp.stack([prior / 4, own > 0, *rivals, jnp.log(remoteness + 0.01) / 2, *timing]),
        jnp.tile(context.at[0].apply(jnp.sqrt)[:, None], len(seconds)),
        squash(jnp.abs(velocities[0] + velocities[1]), 0.2).reshape(-1, len(seconds)),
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
