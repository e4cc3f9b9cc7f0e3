"""What tells objects apart in this video, learned with no labels from the tracker's own sure links.

With W the scatter of embeddings around their tracks' means, and B that of the means, embeddings are compared in
the metric W^-1 - (W + B)^-1: a linear discriminant, with each direction of strength l scaled by sqrt(l / (1 + l)).
Arrays are NumPy or JAX, with tracks along the last axis.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dan_jax.flow.features.named import Features, squash
from sort_jax.arrays import Array

# Each pair is compared as given, in the adapted metric, and in that metric by the latest embeddings.
MEASURES = ("plain", "adapted", "recent")
PLAIN, ADAPTED, RECENT = range(len(MEASURES))
# A detection's similarity with its own track, with every other, and with the most similar other.
PAIRINGS = ("same", "other", "rival")
SAME, OTHER, RIVAL = range(len(PAIRINGS))
REFIT_FRAMES = 16

_FADING = 0.985  # What an embedding's weight is multiplied by at each later one,
_RECENT_FADING = 0.6  # and in the mean of the latest.
_MEMORY = 3000  # Embeddings.
_SHRINKAGE = 0.15  # Each scatter gets this share of its mean variance in every direction,
_PRIOR_WEIGHT = 40  # and more while it has seen fewer embeddings than this.


class Embeddings(NamedTuple):
    """Fading sums of a track's embeddings."""

    lasting: Float[Array, "width n"]
    recent: Float[Array, "width n"]
    weight: Float[Array, " n"]  # Of the first sum. It is 0 for a track that was never embedded.

    @classmethod
    def of(cls, embeddings: Float[Array, "width n"], weights: Array) -> Embeddings:
        return cls(embeddings * weights, embeddings * weights, weights)

    def then(self, later: Embeddings, matched: Array) -> Embeddings:
        """The sums with `later` added. Where it was not `matched`, they begin with it."""
        fading, recent_fading = (matched * rate ** (later.weight > 0) for rate in (_FADING, _RECENT_FADING))
        return Embeddings(
            fading * self.lasting + later.lasting,
            recent_fading * self.recent + later.recent,
            fading * self.weight + later.weight,
        )


class Separation(NamedTuple):
    """How similar embeddings have lately been: weighted sums for each of `PAIRINGS` and `MEASURES`."""

    weight: Float[Array, "pairings 1"]
    total: Float[Array, "pairings measures"]
    squares: Float[Array, "pairings measures"]

    @classmethod
    def of(cls, similarities: Float[Array, "measures tracks n"], own: Array, others: Array) -> Separation:
        """`own` and `others` weigh the (tracks, n) pairs of each detection with its track, and with another."""
        xp = similarities.__array_namespace__()
        nearest = xp.where(others > 0, similarities, -1).max(1, keepdims=True)
        weights = own, others / xp.maximum((others > 0).sum(0), 1), others.max(0, keepdims=True)
        values = similarities, similarities, nearest
        sums = [
            xp.stack([(weight * value**power).sum((1, 2)) for weight, value in zip(weights, values, strict=True)])
            for power in range(3)
        ]
        return cls(sums[0][:, :1], *sums[1:])

    @property
    def mean(self) -> Array:
        return self.total / (self.weight + 1e-6)

    def features(self, similarities: Float[Array, "measures n"]) -> Features:
        """Where similarities stand among those of this video, and how far apart those lie."""
        xp = similarities.__array_namespace__()
        mean = self.mean[..., None]
        deviation = xp.sqrt(xp.maximum(self.squares / (self.weight + 1e-6) - self.mean**2, 0))[..., None] + 0.02
        known = xp.tanh(self.weight)[..., None]
        above = known * (similarities - mean)
        lead = known[SAME] * known[OTHER:] * (mean[SAME] - mean[OTHER:])
        return Features.of(
            similarity=Features.labelled(squash(similarities, 0.3), MEASURES),
            above=Features.labelled(squash(above, 0.15), PAIRINGS, MEASURES),
            deviations=Features.labelled(squash(above / deviation, 1), PAIRINGS, MEASURES),
            share=Features.labelled(xp.clip(above[OTHER] / (xp.abs(lead[0]) + 0.05), -1, 2), MEASURES),
            separation=Features.labelled(
                squash(lead / (deviation[SAME] + deviation[OTHER:]), 0.5), PAIRINGS[OTHER:], MEASURES
            ),
            evidence=Features.labelled(xp.log1p(self.weight[:RIVAL]) / 4, PAIRINGS[:RIVAL]),
        )


class Adaptation(NamedTuple):
    weight: Float[Array, ""]  # Running sums: of the embeddings' weights,
    means: Float[Array, " width"]  # of their tracks' means,
    moments: Float[Array, "width width"]  # of the outer products of those,
    within: Float[Array, "width width"]  # and of the outer products of the differences.
    separation: Separation
    centre: Float[Array, " width"]  # The metric, as `refitted` last left it,
    transform: Float[Array, "width width"]
    unfitted: Float[Array, ""]  # and the frames since.

    @classmethod
    def blank(cls, width: int) -> Adaptation:
        def zeros(*shape: int) -> np.ndarray:
            return np.zeros(shape, np.float32)

        sums = zeros(len(PAIRINGS), len(MEASURES))
        return cls(
            weight=zeros(),
            means=zeros(width),
            moments=zeros(width, width),
            within=zeros(width, width),
            separation=Separation(sums[:, :1], sums, sums),
            centre=zeros(width),
            transform=np.eye(width, dtype=np.float32),
            unfitted=zeros(),
        )

    def project(self, sums: Float[Array, "width n"]) -> Array:
        """Unit vectors in the adapted metric."""
        return unit(self.transform @ (unit(sums) - self.centre[:, None]))

    def directions(self, embeddings: Embeddings) -> Float[Array, "measures width n"]:
        """Unit vectors whose products are the cosines of `MEASURES`."""
        parts = [unit(embeddings.lasting), self.project(embeddings.lasting), self.project(embeddings.recent)]
        return parts[0].__array_namespace__().stack(parts)

    def adding(self, before: Array, seen: Array, weights: Array, separation: Separation) -> Adaptation:
        """The sums after a frame whose (width, n) embeddings `seen` joined tracks with the sums `before`."""
        xp = weights.__array_namespace__()
        means = unit(before)
        differences = seen - means
        fading = xp.minimum(_MEMORY / (self.weight + 1), 1)
        weight = fading * self.weight + weights.sum()
        # Similarities go stale as the metric changes, so they are kept for only the last third of that time.
        staleness = xp.exp(-3 * weights.sum() / (weight + 10))
        return self._replace(
            weight=weight,
            means=fading * self.means + means @ weights,
            moments=fading * self.moments + (means * weights) @ means.T,
            within=fading * self.within + (differences * weights) @ differences.T,
            separation=Separation(
                *(staleness * old + new for old, new in zip(self.separation, separation, strict=True))
            ),
        )

    def refitted(self) -> Adaptation:
        """The same with the metric of its sums. Steps never call this: do so every `REFIT_FRAMES`, outside `jit`."""
        import scipy.linalg  # A stream of boxes alone never needs it, and it is slow to load.

        weight = float(self.weight)
        centre, moments, within = (
            np.asarray(sums, float) / (weight + 1e-9) for sums in (self.means, self.moments, self.within)
        )
        between = moments - np.outer(centre, centre)
        everywhere = np.eye(len(centre)) * (_SHRINKAGE + _PRIOR_WEIGHT / (weight + 1)) / len(centre)
        spread = max(np.trace(between), 0) + np.trace(within) + 1e-4  # Not 0, even if every embedding is the same.
        within += everywhere * (np.trace(within) + 0.01 * spread)
        strengths, directions = scipy.linalg.eigh(between + everywhere * spread, within)
        strengths = strengths.clip(0)  # The sums' rounding can leave them just under.
        transform = (directions * np.sqrt(spread * strengths / (1 + strengths))).T
        return self._replace(
            centre=centre.astype(np.float32), transform=transform.astype(np.float32), unfitted=np.zeros((), np.float32)
        )


def unit(vectors: Float[Array, "width n"]) -> Array:
    return vectors / vectors.__array_namespace__().sqrt((vectors**2).sum(0) + 1e-20)


def similarity(cosines: Array) -> Array:
    """A scale on which the cosines of any model differ about as much, however near to 1 they all are."""
    xp = cosines.__array_namespace__()
    return -xp.log(xp.maximum(1 - cosines, 0) + 1e-4) / 2
