"""The online tracker's match: a network gives the candidates logits, and the best set of them is chosen."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Float, Int

from dan_jax.flow.features import appearance, link, tracklet
from dan_jax.flow.features.named import Features
from dan_jax.flow.features.tracklet import Observation
from dan_jax.flow.networks import Networks
from dan_jax.flow.online.candidates import MOST, Candidates
from dan_jax.flow.online.recognising import Comparison
from dan_jax.flow.rivals import among_rivals
from dan_jax.flow.state import Frame, State
from sort_jax.arrays import Array
from sort_jax.assignment import holders, match
from sort_jax.slots import rank, take

_NEVER = -30.0  # A logit.


class Match(NamedTuple):
    slots: Int[Array, " n"]  # The track that each detection joins, or -1.
    chances: Float[Array, " n"]  # That this is right.


def link_logits(
    params: Networks,
    state: State,
    frame: Frame,
    seen: Observation,
    near: Candidates,
    context: Features,
    comparison: Comparison | None,
) -> tuple[jax.Array, Features]:
    """Each candidate's logit, and for the real ones in order, the features that the last network saw.

    Most candidates are not real, so the real ones are queued and taken a frame's worth at a time.
    On MOT17-02 that spares three turns of six, and each turn is a tenth of the step.
    """
    count = len(frame.scores)
    interval = jnp.maximum(frame.elapsed, 1e-3)
    places = rank(near.real.ravel()) - 1
    queue = holders(places, len(places)).reshape(MOST, count)

    def judge(pairs: jax.Array) -> tuple[jax.Array, Features]:
        slots = near.slots.ravel()[pairs]
        rows = pairs % count
        track = take(state.tracks, slots)
        wait = take(state.waits, slots)
        before = track.tracklet.moved(wait.camera)
        after = take(seen, rows)
        seconds = wait.time_since_update
        features = Features.of(
            take(context, rows),
            prior=jnp.log(0.3 / near.distance.ravel()[pairs] + 1e-3) / 2,
            timing=link.timing(seconds, interval, wait.cuts),
            link=link.link_features(before, after, seconds, state.ranges),
            detection=after.features,
            track=track.description,
            confirmed=track.ids > 0,
            classes=track.votes.agreement(frame.classes[rows]),
        )
        logits = params["online_link"](features)["logit"]
        if comparison and track.embeddings:
            similarities = comparison.similarities[:, slots, rows].T
            likeness = appearance.Likeness(similarities, track.embeddings.weight, comparison.seen.weight[rows])
            evidence = likeness.features(comparison.separation)
            features = appearance.appearance_features(logits, evidence, before, tracklet.start(after), seconds)
            logits = jnp.where(likeness.known, params["online_appearance"](features)["logit"], logits)
        return logits, features

    def advance(turn: jax.Array, found: tuple[jax.Array, Features]) -> tuple[jax.Array, Features]:
        return jax.tree.map(lambda table, part: table.at[..., turn, :].set(part), found, judged(queue[turn]))

    judged = jax.jit(judge)  # So that finding its shapes and running it share one trace.
    shapes = jax.eval_shape(judged, queue[0])
    empty = jax.tree.map(lambda part: jnp.zeros((*part.shape[:-1], MOST, count), part.dtype), shapes)
    logits, features = jax.lax.fori_loop(0, -(-near.real.sum() // count), advance, empty)
    logits = jnp.where(near.real, logits.ravel()[places].reshape(MOST, count), _NEVER)
    return logits, features.holding(features.values.reshape(-1, MOST * count))


def choose(logits: jax.Array, candidates: jax.Array, slots: int, threshold: float) -> Match:
    """The one-to-one match with the greatest sum of (MOST, n) `logits` above the `threshold`'s."""
    rows = jnp.broadcast_to(jnp.arange(logits.shape[1]), logits.shape)
    gains = _uncontested(jnp.maximum(logits - logit(threshold), 0), candidates, slots)
    slot_of, _ = match(jnp.zeros((logits.shape[1], slots)).at[rows, candidates].max(gains))
    odds = among_rivals(logits.ravel(), candidates.ravel(), rows.ravel(), slots).reshape(logits.shape)
    return Match(slot_of, (jax.nn.sigmoid(odds) * (candidates == slot_of)).sum(0))


def _uncontested(gains: jax.Array, candidates: jax.Array, slots: int) -> jax.Array:
    """Zeroes the rivals of pairs that are in every best match, which spares the solver their searches."""

    def slot_best(values: jax.Array) -> jax.Array:
        return jnp.zeros(slots).at[candidates].max(values)[candidates]

    leads = (gains == gains.max(0)) & (gains == slot_best(gains))
    others = gains * ~leads
    sure = leads & (gains > others.max(0) + slot_best(others))
    return gains * (leads | (slot_best(sure.astype(gains.dtype)) == 0))
