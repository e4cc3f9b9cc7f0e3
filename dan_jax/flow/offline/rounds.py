"""Network flow in rounds over tracklets.

The first round is the online tracker. Each later one cuts the tracks at their doubtful links, judges the
links between the pieces from both sides, and solves the flow exactly. Its paths are the next tracks.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, logit

from dan_jax.data.batches import for_batches, pad
from dan_jax.flow.features import appearance, camera, link, tracklet, votes
from dan_jax.flow.features.adaptation import Separation
from dan_jax.flow.features.appearance import Likeness
from dan_jax.flow.features.camera import Path
from dan_jax.flow.features.detection import Ranges
from dan_jax.flow.features.named import Features, squash
from dan_jax.flow.features.scene import CLASSES, scene_features
from dan_jax.flow.features.tracklet import FILTERS, MIDDLE
from dan_jax.flow.networks import Networks, Weights
from dan_jax.flow.offline import gating, summaries
from dan_jax.flow.offline.clip import Clip
from dan_jax.flow.offline.recognising import Looks, swaps
from dan_jax.flow.offline.summaries import Spans, as_tracklets
from dan_jax.flow.online.tracker import Links
from dan_jax.flow.rivals import among_rivals
from dan_jax.flow.solver import match, paths
from sort_jax.arrays import Array
from sort_jax.runtime.programs import program, resident
from sort_jax.slots import capacity, take


class Round(NamedTuple):
    sure: float  # Links under this chance are opened,
    shortest: int  # in the tracks of at least this many boxes.


ROUNDS = (Round(0.8, 3), Round(0.25, 2))
_LOYALTY = 0.6  # Added to a standing link's logit: a needless swap spoils two whole tracks.
_SHORT_GAP = 5  # Frames. Any two tracklets may bridge this,
_LONG_LIVED = 4  # and more if their tracks have this many boxes,
_OPEN = 0.5  # and their links are under this chance.
_SWAPPED = 0.45  # The most chance that a link keeps where its track's appearance changes.
_LINKS_AT_ONCE = 1024


class Linked(NamedTuple):
    numbers: Int[np.ndarray, " n"]  # The track of each detection, from 0.
    doubt: Float[np.ndarray, " n"]  # The chance that the link into each detection is wrong.
    camera: Path


class RoundGraph(NamedTuple):
    """The graph that a round solved, for training."""

    previous: Int[np.ndarray, " n"]  # The detection before each in its track, as the round began.
    sources: Int[np.ndarray, " links"]  # The detections that each link would join.
    targets: Int[np.ndarray, " links"]
    features: Features


class _Context(NamedTuple):
    interval: Float[Array, ""]  # The detector's usual step, in seconds.
    scene: Features
    kinds: Features
    ranges: Ranges
    separation: Separation | None


class _Pairs(NamedTuple):
    """Candidate links between tracklets."""

    seconds: Float[Array, " links"]
    distance: Float[Array, " links"]
    chance: Float[Array, " links"]  # Of the link, if it stands already.
    rival_onward: Float[Array, " links"]  # Of another link that stands out of its source,
    rival_inward: Float[Array, " links"]  # or into its target.
    cuts: Float[Array, " links"]
    other_class: Float[Array, " links"]
    dissent: Float[Array, " links"]  # In the votes on the two tracks' classes.
    kinds: Int[Array, " links"]  # The column of the source's class.
    tails: Float[Array, "links width"]  # Packed tracklets.
    heads: Float[Array, "links width"]
    likeness: Likeness | None


def improve(
    clip: Clip,
    weights: Weights,
    links: Links,
    rounds: tuple[Round, ...] = ROUNDS,
    follow_camera: bool = True,
    record: Callable[[RoundGraph], None] | None = None,
) -> Linked:
    """Runs the `rounds` after the first, which gave `links`."""
    numbers = paths(links.previous)
    path = clip.camera.plus(_camera_path(clip, numbers)) if follow_camera else clip.camera
    if clip.adaptation and rounds:
        chances = links.chances.copy()
        np.minimum.at(chances, swaps(clip.doubting(_doubt(links)), numbers, chances), _SWAPPED)
        links = links._replace(chances=chances)
    for sure, shortest in rounds:
        taking_part = np.where(np.bincount(numbers)[numbers] >= shortest, numbers, -1)
        if taking_part.max() >= 0:
            links = _relink(clip.doubting(_doubt(links)), path, weights, links, taking_part, sure, record)
            numbers = paths(links.previous)
    return Linked(numbers, _doubt(links), path)


def _doubt(links: Links) -> np.ndarray:
    return (1 - links.chances) * (links.previous >= 0)


def _camera_path(clip: Clip, numbers: np.ndarray) -> np.ndarray:
    order = np.argsort(numbers, kind="stable")
    steps = clip.boxes.frames // clip.stride
    boxes = clip.steadied(clip.camera).take(order, 1)
    path = camera.path_from_tracklets(steps[order], boxes, numbers[order], steps[-1] + 1)
    return path.repeat(clip.stride, 1)[:, : len(clip.shots)]


def _cut(tracks: np.ndarray, opened: np.ndarray) -> tuple[np.ndarray, Spans, Spans]:
    """The detections by track and frame, and each tracklet's span up to its end and back to its start.

    Spans reach along the whole track, so that even a single box has a velocity on both sides.
    """
    [left_out], counts = np.split(np.bincount(tracks + 1), [1])
    order = np.argsort(tracks, kind="stable")[left_out:]
    starts = np.flatnonzero(opened[order])
    stops = np.append(starts[1:], len(order))
    owners = tracks[order[starts]]
    track_stops = counts.cumsum()[owners]
    return order, Spans(stops - 1, stops - track_stops + counts[owners], 1), Spans(starts, track_stops - starts, -1)


def _relink(
    clip: Clip,
    path: Path,
    weights: Weights,
    links: Links,
    tracks: np.ndarray,
    sure: float,
    record: Callable[[RoundGraph], None] | None,
) -> Links:
    """One round, on the detections whose `tracks` are not -1."""
    frames = clip.boxes.frames
    order, behind, ahead = _cut(tracks, links.chances < sure)
    first = order[ahead.last]
    last = order[behind.last]
    table = summaries.observations(clip, path, order)
    tails = summaries.summarise(table, behind)
    heads = summaries.summarise(table, ahead)
    tail = as_tracklets(tails)
    head = as_tracklets(heads)

    classes, dissent = votes.count(tracks[order], clip.kind_of[order], clip.features["probability"][order])
    classes = classes[ahead.last]
    dissent = dissent[ahead.last]
    cuts = np.zeros(frames[-1] + 1)
    cuts[frames] = links.cuts
    cuts = cuts.cumsum()

    standing = np.where(links.previous[first] >= 0, np.arange(len(first)) - 1, -1)
    inward = links.chances[first]
    onward = np.pad(inward[1:], (0, 1))
    sources, targets, distance = gating.candidates(
        gating.Tips(frames[last], tail.last.box.copy(), (tail.hits >= _LONG_LIVED) & (onward < _OPEN)),
        gating.Tips(frames[first], head.last.box.copy(), (head.hits >= _LONG_LIVED) & (inward < _OPEN)),
        tail.belief.velocity[MIDDLE, :2].copy(),
        classes,
        (_SHORT_GAP * clip.stride, round(weights.thresholds.max_lost_seconds * clip.rate)),
        clip.rate,
        standing,
    )
    same_shot = clip.shots[frames[last[sources]]] == clip.shots[frames[first[targets]]]
    sources, targets, distance = (column[same_shot] for column in (sources, targets, distance))
    chance = np.where(standing[targets] == sources, inward[targets], 0)
    seconds = ((frames[first][targets] - frames[last][sources]) / clip.rate).astype(np.float32)
    if clip.adaptation:
        before = Looks.of(clip, order, behind)
        after = Looks.of(clip, order, ahead)

    def pairs(rows: slice) -> tuple[_Pairs]:
        source, target = sources[rows], targets[rows]
        batch = _Pairs(
            seconds=seconds[rows],
            distance=distance[rows],
            chance=chance[rows],
            rival_onward=onward[source] - chance[rows],
            rival_inward=inward[target] - chance[rows],
            cuts=cuts[frames[first[target]]] - cuts[frames[last[source]]],
            other_class=classes[source] != classes[target],
            dissent=dissent[source] + dissent[target],
            kinds=classes[source],
            tails=tails.take(source, 0),
            heads=heads.take(target, 0),
            likeness=before.likeness(source, after, target) if clip.adaptation else None,
        )
        return (batch,)

    both = as_tracklets(np.vstack([tails, heads]))
    scene = Features.of(sure=np.array(sure), scene=scene_features(tracklet.motion(both), both.hits))
    kinds = clip.kinds.holding(pad(clip.kinds.values.T, capacity(max(clip.kinds.values.shape[1], CLASSES))).T)
    separation = clip.adaptation.separation if clip.adaptation else None
    context = resident(_Context(np.float32(clip.stride / clip.rate), scene, kinds, clip.ranges, separation))
    judge = functools.partial(program(_judge_with_features if record else _judge), weights.on_device, context)
    if record:
        logits, columns = for_batches(judge, pairs, len(sources), _LINKS_AT_ONCE)
        record(RoundGraph(links.previous, last[sources], first[targets], columns.holding(columns.values.T)))
    else:
        logits = for_batches(judge, pairs, len(sources), _LINKS_AT_ONCE)

    found = expit(among_rivals(logits.astype(float), sources, targets, len(first)))
    gains = logits + _LOYALTY * (chance > 0) - logit(weights.thresholds.link)
    ends_used, starts_used = match(sources, targets, gains)
    previous = links.previous.copy()
    previous[first] = -1
    previous[first[starts_used]] = last[ends_used]
    chosen = previous[first[targets]] == last[sources]
    chances = links.chances.copy()
    chances[first] = 0
    chances[first[targets[chosen]]] = found[chosen]
    return Links(previous, chances, links.cuts)


def _judge(params: Networks, context: _Context, pairs: _Pairs) -> jax.Array:
    logits, _ = _judge_with_features(params, context, pairs)
    return logits


def _judge_with_features(params: Networks, context: _Context, pairs: _Pairs) -> tuple[jax.Array, Features]:
    """The links' logits, and the last network's features with a row for each link."""
    interval, scene, kinds, ranges, separation = context
    tail = as_tracklets(pairs.tails)
    head = as_tracklets(pairs.heads)
    # A head's time runs backwards, so velocities that agree cancel.
    turn = tail.belief.velocity[:, :2] / tail.size + head.belief.velocity[:, :2] / head.size
    odds = (pairs.chance + 0.05) / (1.05 - pairs.chance)
    features = Features.of(
        scene,
        prior=jnp.where(pairs.chance > 0, jnp.log(odds), -3 - jnp.log1p(pairs.distance)) / 4,
        standing=pairs.chance > 0,
        rival=Features.of(onward=pairs.rival_onward, inward=pairs.rival_inward),
        distance=jnp.log(pairs.distance + 0.01) / 2,
        timing=link.timing(pairs.seconds, interval, pairs.cuts),
        classes=Features.of(other=pairs.other_class, dissent=pairs.dissent),
        kind=take(kinds, pairs.kinds),
        interval=jnp.sqrt(interval),
        turn=Features.labelled(squash(jnp.abs(turn), 0.2), FILTERS, "xy"),
        forward=link.link_features(tail, head.last, pairs.seconds, ranges),
        tail=tracklet.description(tail, interval),
        backward=link.link_features(head, tail.last, pairs.seconds, ranges),
        head=tracklet.description(head, interval),
    )
    logits = params["offline_link"](features)["logit"]
    if pairs.likeness and separation:
        features = appearance.appearance_features(
            logits, pairs.likeness.features(separation), tail, head, pairs.seconds
        )
        logits = jnp.where(pairs.likeness.known, params["offline_appearance"](features)["logit"], logits)
    return logits, features.holding(features.values.T)
