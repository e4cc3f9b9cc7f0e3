"""The online tracker's match: a network prices the candidates, and the best set of them is chosen."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import logit

from dan_jax.flow import ends, looks
from dan_jax.flow.cues import squash
from dan_jax.flow.ends import Sighting
from dan_jax.flow.nearby import MOST, Candidates
from dan_jax.flow.networks import NETWORKS, among_rivals, run
from dan_jax.flow.state import Frame, State
from sort_jax.assignment import holders, match
from sort_jax.slots import rank

_NEVER = -30.0  # A logit.


class Match(NamedTuple):
    slots: Any  # (n,) The track that each detection joins, or -1.
    chances: Any  # (n,) That this is right.


def price(
    params: dict[str, Any], state: State, frame: Frame, seen: Sighting, near: Candidates, scene: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each candidate's logit, and for the real ones in order, the features that the last network saw.

    Most candidates are not real, so the real ones are gathered to the front and priced a row at a time.
    """
    count, interval = len(frame.scores), jnp.maximum(frame.elapsed, 1e-3)
    places = rank(near.real.ravel()) - 1
    queue = holders(places, len(places))
    with_looks = frame.looks.shape[1] > 0

    def price_some(pairs: jax.Array) -> tuple[jax.Array, jax.Array]:
        slots, rows = near.slots.ravel()[pairs], pairs % count
        before, seconds = state.end(slots), state.absence[slots]
        after = Sighting(*(field[:, rows] for field in seen))
        before, after = jax.lax.optimization_barrier((before, after))
        prior = jnp.log(0.3 / near.remoteness.ravel()[pairs] + 1e-3) / 2
        timing = jnp.stack([prior, squash(seconds, 0.1), squash(seconds / interval - 1, 0.5)])
        columns = [timing, ends.outlook(before, after, seconds), after.cues, state.traits[slots].T]
        features = jnp.vstack([*columns, jnp.tile(scene[:, None], count)]).T
        logits = run("online_link", params, features)[:, 0]
        if with_looks:
            products = looks.products(state.looks[slots], frame.looks[rows])
            features = looks.look_features(logits, products, before, ends.start(after), seconds)
            logits = looks.corrected("online_look", params, features)
        return logits, features

    def advance(index: jax.Array, found: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        priced = price_some(queue.reshape(MOST, count)[index])
        return tuple(table.at[index].set(part) for table, part in zip(found, priced, strict=True))

    width = NETWORKS["online_look" if with_looks else "online_link"].inputs
    empty = jnp.zeros((MOST, count)), jnp.zeros((MOST, count, width))
    logits, features = jax.lax.fori_loop(0, -(-near.real.sum() // count), advance, empty)
    return jnp.where(near.real, logits.ravel()[places].reshape(MOST, count), _NEVER), features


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
