"""Appearance as a correction to a link's logit."""

from typing import NamedTuple

from jaxtyping import Float

from dan_jax.flow.features.adaptation import Separation
from dan_jax.flow.features.named import Features, squash
from dan_jax.flow.features.tracklet import Tracklet
from sort_jax.arrays import Array


class Likeness(NamedTuple):
    """How the embeddings on a link's two sides compare."""

    similarities: Float[Array, "links measures"]
    before: Float[Array, " links"]  # Their weights.
    after: Float[Array, " links"]

    @property
    def known(self) -> Array:
        return self.before * self.after > 0

    def features(self, separation: Separation) -> Features:
        weight = Features.of(before=self.before, after=self.after)
        weight = weight.holding(squash(weight.values.clip(max=60), 0.3))
        return Features.of(separation.features(self.similarities.T), weight=weight)


def clarity(features: Features) -> Array:
    """How much a detection's embedding counts in its tracklet's mean."""
    return (1.05 - features["covered"]) * (0.1 + features["probability"]) * (1.05 - features["doubt"])


def appearance_features(
    logits: Array, likeness: Features, before: Tracklet, after: Tracklet, seconds: Array
) -> Features:
    return Features.of(
        likeness,
        prior=logits / 4,
        gap=squash(seconds.clip(max=5), 0.1),
        growth=squash(abs(after.size - before.size) / (after.size + before.size), 0.1),
        before=_view(before),
        after=_view(after),
    )


def _view(tracklet: Tracklet) -> Features:
    """How well a tracklet has been seen."""
    return Features.of(
        tracklet.last.features.select(["covered", "overlap", "probability", "doubt", "margin.x"]),
        mean_covered=tracklet.mean["covered"],
        youth=1 / tracklet.hits,
    )
