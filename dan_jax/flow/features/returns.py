"""Ids that come back: a new track may be an object that was lost, wherever that was, if it looks the same."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from dan_jax.flow.features.adaptation import ADAPTED, Adaptation, similarity, unit
from dan_jax.flow.features.appearance import Likeness
from dan_jax.flow.features.link import TRAINED_GAP
from dan_jax.flow.features.named import Features, squash
from sort_jax.arrays import Array
from sort_jax.slots import take

GALLERY = 256  # The identities that are remembered.


class Identity(NamedTuple):
    """An object as it was last seen, or as it first shows."""

    ids: Int[Array, " n"]  # 0 for none.
    embeddings: Float[Array, "width n"]  # Their weighted sum,
    weight: Float[Array, " n"]  # and that of their weights.
    box: Float[Array, "4 n"]
    margin: Float[Array, " n"]  # From the border.
    classes: Int[Array, " n"]
    detection: Int[Array, " n"]  # Its number.


class Return(NamedTuple):
    """The lost identity that each arrival is most like."""

    entries: Int[Array, " n"]
    possible: Bool[Array, " n"]
    features: Features


def margin(features: Features) -> Array:
    return features.group("margin").values.min(0)


def likeliest(adaptation: Adaptation, lost: Identity, ages: Array, arrivals: Identity, allowed: Array) -> Return:
    """`ages` are the seconds since each of `lost` was seen, and `allowed` is (lost, arrivals)."""
    plain = unit(lost.embeddings).T @ unit(arrivals.embeddings)
    adapted = adaptation.project(lost.embeddings).T @ adaptation.project(arrivals.embeddings)
    table = similarity(jnp.stack([plain, adapted, adapted]))
    merit = jnp.where(allowed, table.mean(0), -1)
    entries = merit.argmax(0)
    chosen = jax.nn.one_hot(entries, len(merit), axis=0, dtype=bool)
    similarities = (table * chosen).sum(1)
    runner_up = jnp.where(allowed & ~chosen, table[ADAPTED], 0).max(0)

    before = take(lost, entries)
    size = jnp.sqrt(before.box[2] * before.box[3]) + 1e-20
    features = Features.of(
        Likeness(similarities.T, before.weight, arrivals.weight).features(adaptation.separation),
        prior=jnp.array(-0.5),
        lead=squash(similarities[ADAPTED] - runner_up, 0.15),
        choices=jnp.log1p(allowed.sum(0).clip(max=30)) / 2,
        gap=squash(jnp.minimum(ages[entries], TRAINED_GAP), 0.1),
        distance=squash(jnp.minimum(jnp.hypot(*(arrivals.box[:2] - before.box[:2])) / size, 20), 1),
        growth=Features.labelled(
            squash(jnp.abs(jnp.log(arrivals.box[2:] / (before.box[2:] + 1e-20))).clip(max=3), 0.2), "xy"
        ),
        margin=Features.of(before=before.margin, after=arrivals.margin),
        other_class=before.classes != arrivals.classes,
    )
    return Return(entries, allowed.any(0), features)
