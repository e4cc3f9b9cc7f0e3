"""The default tracker's causal step, as pure functions over fixed slots.

Learned networks give each match a logit, and say when a track is born, reported and dead.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Bool, Float, Int

from dan_jax.flow.features import detection, tracklet
from dan_jax.flow.features.camera import Motion
from dan_jax.flow.features.link import TRAINED_GAP
from dan_jax.flow.features.named import Features, squash
from dan_jax.flow.features.scene import CLASSES, Statistics, scene_features
from dan_jax.flow.features.tracklet import COORDINATES, FILTERS, Tracklet
from dan_jax.flow.networks import Networks, Thresholds, blend
from dan_jax.flow.online import matching, recognising
from dan_jax.flow.online.candidates import survey
from dan_jax.flow.online.observing import observe
from dan_jax.flow.online.recognising import Returned
from dan_jax.flow.online.tables import scatter, select
from dan_jax.flow.state import Counts, Frame, State, Track, Wait
from sort_jax.arrays import Array
from sort_jax.boxes import to_corners
from sort_jax.runtime.numerics import narrowed, usual_numerics
from sort_jax.slots import allocate, rank, take

CANDIDATES = ("seen", *FILTERS)  # The boxes that the box network mixes.


class Tracks(NamedTuple):
    ids: Int[Array, " n"]  # One for each row of the frame, -1 for none.
    corners: Float[Array, "n 4"]  # Its filtered box.
    classes: Int[Array, " n"]  # Its track's, by vote.


class Links(NamedTuple):
    """Each row's match. Detections are numbered from 0 as they arrive."""

    previous: Int[Array, " n"]  # The last detection of the track that it joined, or -1.
    chances: Float[Array, " n"]  # That this is right.
    cuts: Float[Array, " n"]  # The evidence that its frame begins a new shot.


class Trace(NamedTuple):
    """What a step saw and chose, for the offline tracker and for training."""

    links: Links
    candidates: Int[Array, "most n"]  # The last detection of each, or -1.
    candidate_ids: Int[Array, "most n"]
    had_id: Bool[Array, " n"]  # Whether the track that a row joined was confirmed.
    link_features: Features  # Of the real candidates in their order, and then of padding.
    box_features: Features
    boxes: Float[Array, "candidates 4 n"]  # Those that the box network mixes.
    returned: Returned | None


def step(params: Networks, thresholds: Thresholds, state: State, frame: Frame) -> tuple[State, Tracks]:
    """Tracks one frame. `params` and `thresholds` are those of a `Weights`."""
    arguments = jax.tree.map(narrowed, (params, thresholds, state, frame))
    with usual_numerics():
        state, tracks, _ = traced_step(*arguments)
    return state, tracks


def traced_step(
    params: Networks, thresholds: Thresholds, state: State, frame: Frame, follow_camera: bool = True
) -> tuple[State, Tracks, Trace]:
    state, frame = jax.tree.map(jnp.asarray, (state, frame))
    valid, seen, kind, ranges = observe(state, frame)
    state = state._replace(ranges=ranges, max_lost_seconds=jnp.float32(thresholds.max_lost_seconds))
    alive = state.alive(frame.elapsed) & (frame.cut == 0)
    waits = state.waits._replace(
        time_since_update=state.waits.time_since_update + frame.elapsed,
        max_lost_time=state.waits.max_lost_time * alive,
        camera=state.waits.camera.then(_seen_motion(state, frame)),
    )
    near, motion, cut = survey(state._replace(waits=waits), frame, seen.box, valid, follow_camera)
    cut = jnp.maximum(cut, frame.cut)
    waits = waits._replace(camera=waits.camera.then(motion), cuts=waits.cuts + cut)
    state = state._replace(waits=waits)
    interval = jnp.maximum(frame.elapsed, 1e-3)
    scene = scene_features(state.tracks.description.group("motion"), alive * state.tracks.tracklet.hits)
    scene = Features.of(scene, interval=squash(interval, 0.03), zoom=squash(jnp.abs(motion.zoom - 1), 0.02))
    context = Features.of(scene=scene, kind=kind)

    comparison = recognising.compare(state, frame, seen) if state.appearance else None
    logits, link_features = matching.link_logits(params, state, frame, seen, near, context, comparison)
    slots, chances = matching.choose(logits, near.slots, len(alive), thresholds.match)
    matched = slots >= 0
    before = take(state.tracks, slots)
    wait = take(waits, slots)
    gap = matched * wait.time_since_update
    seen = seen._replace(features=detection.with_doubt(seen.features, (1 - chances) * matched))
    after = select(matched, tracklet.extend(before.tracklet.moved(wait.camera), seen, gap), tracklet.start(seen))
    votes = before.votes.adding(frame.classes, seen.features["probability"], matched)

    candidate_ids = state.tracks.ids[near.slots]
    link = Features.of(
        missed=squash(gap / interval, 1),
        gap=squash(gap, 0.1),
        logit=squash(matched * logits.max(0), 2),
        # A confirmed track that nearly took this box may yet take the object back.
        claim=jnp.where((candidate_ids > 0) & (near.slots != slots), logits, -12).max(0).clip(-12, 12) / 6,
    )
    description = tracklet.description(after, interval)
    box_features, boxes = _box_features(
        after, Features.of(context, link=link, track=description, dissent=votes.dissent)
    )
    outputs = params["online_box"](box_features)

    old_ids = valid * matched * before.ids
    confirmed = valid & (old_ids == 0) & (outputs["lasts"] > logit(thresholds.confirm))
    shown = confirmed | ((old_ids > 0) & (outputs["quality"] > logit(thresholds.report)))
    tracks = Track(
        tracklet=after,
        description=Features.of(description, quality=jnp.tanh(outputs["quality"] / 2)),
        embeddings=before.embeddings and before.embeddings.then(recognising.embeddings_of(frame, seen), matched),
        ids=old_ids,
        votes=votes,
        last_detection=state.counts.detections + rank(valid) - 1,
    )
    memory = state.appearance
    returned = None
    ids = old_ids
    if memory and comparison:
        memory = memory._replace(ages=memory.ages + frame.elapsed)
        returned = recognising.returned(params["return"], thresholds, memory, tracks, shown)
        confirmed &= returned.ids == 0
        ids = jnp.where(returned.ids > 0, returned.ids, old_ids)
        superseded = (state.tracks.ids > 0) & jnp.isin(state.tracks.ids, returned.ids)
        waits = waits._replace(max_lost_time=waits.max_lost_time * ~superseded)
    ids = jnp.where(confirmed, state.counts.ids + rank(confirmed), ids)
    tracks = tracks._replace(ids=ids)
    if memory and comparison:
        memory = memory._replace(adaptation=recognising.learned(state, frame, comparison, slots, chances))
        memory = recognising.remembering(memory, tracks, old_ids * (ids != old_ids))
    trace = Trace(
        links=Links(jnp.where(matched, before.last_detection, -1), chances, jnp.broadcast_to(cut, chances.shape)),
        candidates=jnp.where(near.real, state.tracks.last_detection[near.slots], -1),
        candidate_ids=candidate_ids,
        had_id=old_ids > 0,
        link_features=link_features,
        box_features=box_features,
        boxes=boxes,
        returned=returned,
    )

    newcomers = valid & ~matched
    slots = jnp.where(matched, slots, allocate(~alive, newcomers))
    new_waits = Wait.begun(_max_lost_time(outputs["logit"], after.hits, interval, thresholds))
    tracks, waits = scatter((state.tracks, waits), slots, (tracks, jax.tree.map(jnp.asarray, new_waits)))
    terms = Statistics.terms(after, description.group("motion"), gap > interval, cut)
    members = valid[:, None] & (frame.classes[:, None] % CLASSES == jnp.arange(CLASSES))
    added = jnp.stack([valid, confirmed, newcomers & (slots < 0)]).sum(1, dtype=jnp.int32)
    state = state._replace(
        tracks=tracks,
        waits=waits,
        statistics=state.statistics.adding(terms, members.astype(jnp.float32)),
        counts=Counts(*(jnp.stack(state.counts) + added)),
        appearance=memory,
    )
    return state, Tracks(jnp.where(shown, ids, -1), to_corners(blend(outputs, boxes)).T, votes.leader), trace


def _seen_motion(state: State, frame: Frame) -> Motion:
    """The motion that the pictures show. Boxes stay upright, so a roll only shifts each by its own amount."""
    x, y = state.waits.camera.of(state.tracks.tracklet.last.box)[:2]
    return Motion(frame.shift[:, None] + frame.roll * jnp.stack([-y, x]), 1 + jnp.reshape(frame.growth, 1))


def _box_features(after: Tracklet, others: Features) -> tuple[Features, jax.Array]:
    """The box network's features for each row, and the boxes that it may mix."""
    seen = after.last.box
    filtered = after.expected(0.0)
    deviations = squash(jnp.abs(filtered - seen) / jnp.tile(seen[2:], (2, 1)), 0.02)
    deviation = Features.labelled(deviations, FILTERS, COORDINATES)
    features = Features.of(others, prior=(jnp.log(after.hits) - 3) / 4, deviation=deviation)
    return features, jnp.concatenate([seen[None], filtered])


def _max_lost_time(returns: Array, hits: Array, interval: Array, thresholds: Thresholds) -> jax.Array:
    """The odds that a missing object `returns` fall in proportion to the frames that it has missed.

    Forgetting a short track loses little, and spares every later frame its slot.
    """
    worth = jnp.log(jnp.minimum(hits / 16, 2))
    frames = jnp.exp(jnp.clip(returns + worth - logit(thresholds.survive), -1, 20))
    return interval * frames * jnp.maximum(thresholds.max_lost_seconds / TRAINED_GAP, 1)
