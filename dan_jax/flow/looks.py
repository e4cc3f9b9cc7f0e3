"""Appearance as a correction to a link's logit."""

from typing import Any

import jax
import jax.numpy as jnp

from dan_jax.flow.cues import COVERED, LEVEL, squash
from dan_jax.flow.ends import End
from dan_jax.flow.networks import run

FADING = 0.92  # What a look's weight is multiplied by at each later sighting.


def clarity(cues: Any) -> Any:
    """How much a detection's appearance counts in its tracklet's mean."""
    return (1.05 - cues[COVERED]) * (0.1 + cues[LEVEL])


def products(first: Any, second: Any) -> Any:
    """a.b, a.a and b.b, for the mean look a of each of the `first` sums and each of the `second` looks b."""
    means = first[:, :-1] / (first[:, -1:] + 1e-9)
    return jnp.stack([jnp.vecdot(a, b) for a, b in ((means, second), (means, means), (second, second))])


def look_features(
    logits: jax.Array, products: jax.Array, before: End, after: End, seconds: jax.Array
) -> jax.Array:
    """`products` (3, links) holds a.b, a.a and b.b, for the mean looks a and b of a link's two sides."""
    shared, first, second = products
    cosine = shared / jnp.sqrt(first * second + 1e-12)
    views = [
        (end.cues[COVERED], end.mean_cues[COVERED], end.cues[LEVEL], 1 / end.boxes) for end in (before, after)
    ]
    columns = [logits / 4, first, second, 2 * cosine, squash(1 - cosine), 2 * shared, squash(seconds, 0.1)]
    return jnp.stack([*columns, *views[0], *views[1]], 1)


def corrected(name: str, params: dict[str, Any], features: jax.Array) -> jax.Array:
    """The logits with appearance taken in. A link with a side that was never seen keeps its own."""
    return jnp.where(
        features[:, 1] * features[:, 2] > 0, run(name, params, features)[:, 0], 4 * features[:, 0]
    )
