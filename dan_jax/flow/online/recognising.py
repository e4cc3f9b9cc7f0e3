"""What the online tracker does with embeddings: compare them, learn from its sure links, and give ids back."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Float, Int

from dan_jax.flow.features import appearance, returns
from dan_jax.flow.features.adaptation import Adaptation, Embeddings, Separation, similarity
from dan_jax.flow.features.named import Features
from dan_jax.flow.features.returns import GALLERY, Identity
from dan_jax.flow.features.tracklet import Observation
from dan_jax.flow.networks import Network, Thresholds
from dan_jax.flow.online.tables import scatter
from dan_jax.flow.state import Appearance, Frame, State, Track
from sort_jax.arrays import Array
from sort_jax.assignment import holders

_SURE = 0.9  # The chance from which a link teaches.
_SETTLED = 4  # Boxes. A younger track may be a second one on the same object.
_YOUNG = 1.5  # Seconds. For so long a track may turn out to be a lost object.


class Comparison(NamedTuple):
    """A frame's embeddings beside every track's."""

    seen: Embeddings
    similarities: Float[Array, "measures slots n"]
    separation: Separation


class Returned(NamedTuple):
    ids: Int[Array, " n"]  # The lost id that each row takes, or 0.
    chances: Float[Array, " n"]
    sources: Int[Array, " n"]  # The last detection of the identity that was weighed, or -1.
    features: Features


def compare(state: State, frame: Frame, seen: Observation) -> Comparison:
    assert state.appearance and state.tracks.embeddings
    adaptation = state.appearance.adaptation
    own = embeddings_of(frame, seen)
    cosines = adaptation.directions(state.tracks.embeddings).mT @ adaptation.directions(own)
    return Comparison(own, similarity(cosines), adaptation.separation)


def embeddings_of(frame: Frame, seen: Observation) -> Embeddings:
    return Embeddings.of(frame.embeddings.T, appearance.clarity(seen.features) * frame.embeddings.any(1))


def learned(state: State, frame: Frame, comparison: Comparison, slots: Array, chances: Array) -> Adaptation:
    """The adaptation after a frame whose rows joined the tracks in `slots`."""
    tracks = state.tracks
    assert state.appearance and tracks.embeddings
    known = (state.waits.max_lost_time > 0) & (tracks.embeddings.weight > 0) & (tracks.tracklet.hits >= _SETTLED)
    weights = comparison.seen.weight * (slots >= 0) * (chances > _SURE) * known[slots]
    own = jnp.arange(len(known))[:, None] == slots
    others = ~own & (known & (tracks.ids > 0))[:, None]
    separation = Separation.of(comparison.similarities, own * weights, others * weights)
    before = tracks.embeddings.lasting[:, slots]
    adaptation = state.appearance.adaptation.adding(before, frame.embeddings.T, weights, separation)
    return adaptation._replace(unfitted=adaptation.unfitted + (frame.elapsed > 0))


def returned(network: Network, thresholds: Thresholds, memory: Appearance, tracks: Track, shown: Array) -> Returned:
    """Which of a frame's `tracks` are lost objects. Only those that would be `shown` ask."""
    gallery = memory.gallery
    arrivals = _identities(tracks)
    duration = tracks.tracklet.pace * (tracks.tracklet.hits - 1)
    lost = (gallery.ids > 0) & (memory.ages <= thresholds.max_lost_seconds) & ~jnp.isin(gallery.ids, tracks.ids)
    asking = shown & (arrivals.weight > 0) & (duration < _YOUNG)
    allowed = lost[:, None] & asking & (memory.ages[:, None] > duration)
    entries, possible, features = returns.likeliest(memory.adaptation, gallery, memory.ages, arrivals, allowed)
    logits = network(features)["logit"]
    wishes = jnp.where(possible & (logits > logit(thresholds.recognise)), entries, -1)
    granted = (wishes >= 0) & (holders(wishes, GALLERY)[entries] == jnp.arange(len(entries)))
    sources = jnp.where(possible, gallery.detection[entries], -1)
    return Returned(granted * gallery.ids[entries], 1 / (1 + jnp.exp(-logits)), sources, features)


def remembering(memory: Appearance, tracks: Track, given_up: Array) -> Appearance:
    """The gallery with a frame's `tracks` written in, and without the ids that they have `given_up`."""
    seen = _identities(tracks)
    gallery = memory.gallery._replace(ids=memory.gallery.ids * ~jnp.isin(memory.gallery.ids, given_up))
    entries = jnp.where((seen.ids > 0) & (seen.weight > 0), seen.ids % GALLERY, -1)
    gallery, ages = scatter((gallery, memory.ages), entries, (seen, 0 * seen.weight))
    return memory._replace(gallery=gallery, ages=ages)


def _identities(tracks: Track) -> Identity:
    assert tracks.embeddings
    last = tracks.tracklet.last
    return Identity(
        ids=tracks.ids,
        embeddings=tracks.embeddings.lasting,
        weight=tracks.embeddings.weight,
        box=last.box,
        margin=returns.margin(last.features),
        classes=tracks.votes.leader,
        detection=tracks.last_detection,
    )
