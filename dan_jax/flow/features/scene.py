"""What kind of stream this is, from its own statistics: those of its live tracks, and those of each class.

Online, a class's statistics are running sums. Offline they are the sums with which the first pass ended.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dan_jax.flow.features.detection import log_odds
from dan_jax.flow.features.named import Features
from dan_jax.flow.features.tracklet import Tracklet
from sort_jax.arrays import Array

CLASSES = 64  # Classes are numbered as they first appear. Later ones share these places.
_MEMORY = 10_000  # Boxes of one class.
_SCORE_BANDS = np.array([-1, 0.2, 0.4, 0.6, 0.8, 0.92, 0.98, 2], np.float32)[:, None]


class Statistics(NamedTuple):
    """Weighted sums with a column for each class, or the terms that detections add to them."""

    every: Features  # Of all boxes.
    steady: Features  # Of the boxes of long, strong tracks.
    band_boxes: Float[Array, "bands n"]  # For each band of scores: the number of boxes,
    band_length: Float[Array, "bands n"]  # and the sum of their tracks' log lengths.

    @classmethod
    def terms(cls, tracklet: Tracklet, motion: Features, missed: Array, cut: Array) -> Statistics:
        """What each tracklet's last box adds. `missed` is whether it came after a gap."""
        xp = tracklet.hits.__array_namespace__()
        seen = tracklet.last.features
        one = xp.ones_like(tracklet.hits)
        score = Features.of(weight=one, odds=seen["odds"], square=seen["odds"] ** 2)
        every = Features.of(
            score, new=tracklet.hits == 1, shadowed=seen["shadowed"], part=seen["part"], doubt=seen["doubt"], cut=cut
        )
        steady = Features.of(score, _proportions(tracklet.last.box), motion, missed=missed)
        weight = xp.minimum(tracklet.hits - 1, 20) / 20 * (seen["probability"] + 0.05) ** 2
        bands = _bands(seen["probability"])
        return cls(every, steady.holding(steady.values * weight), bands, bands * xp.log(tracklet.hits))

    def adding(self, terms: Statistics, members: Float[Array, "n classes"]) -> Statistics:
        """The sums after a frame, whose boxes are marked in their classes' columns."""
        xp = members.__array_namespace__()
        fading = xp.minimum(_MEMORY / (self.every["weight"] + 1), 1)
        parts = [terms.every.values, terms.steady.values, terms.band_boxes, terms.band_length]
        every, steady, boxes, length = xp.split(xp.concat(parts) @ members, np.cumsum(list(map(len, parts)))[:-1])
        return Statistics(
            self.every.holding(self.every.values * fading + every),
            self.steady.holding(self.steady.values * fading + steady),
            self.band_boxes * fading + boxes,
            self.band_length * fading + length,
        )

    def kind(self) -> Features:
        """How each class's detector and objects behave, and how much evidence there is for that."""
        xp = self.band_boxes.__array_namespace__()
        every = _means(self.every, 1e-3)
        steady = _means(self.steady, 1e-5)
        unitless = [name for name in steady.names if name not in ("size", "aspect")]
        evidence = xp.log1p(xp.stack([self.every["weight"], self.steady["weight"]])) / 4
        return Features.of(
            every=every, steady=steady.select(unitless), evidence=Features.labelled(evidence, ("every", "steady"))
        )

    def standing(self, boxes: Array, probabilities: Array, frame_best: Array) -> Features:
        """How boxes compare with their class. Here the sums have a column for each box."""
        xp = boxes.__array_namespace__()
        steady = _means(self.steady, 1e-5)
        known = self.steady["weight"] > 0
        odds = log_odds(probabilities)
        above_steady = known * (odds - steady["odds"])
        own = _proportions(boxes)
        bands = _bands(probabilities)
        stronger = (self.band_boxes * (probabilities < _SCORE_BANDS[:-1])).sum(0)
        return Features.of(
            below_best=log_odds(frame_best) - odds,
            above_steady=above_steady,
            deviations=xp.clip(above_steady / (steady["deviation"] + 0.05), -6, 6) / 3,
            stronger=stronger / (self.every["weight"] + 1),
            lasting=(self.band_length * bands).sum(0) / ((self.band_boxes * bands).sum(0) + 3) / 3,
            size=known * xp.clip(own["size"] - steady["size"], -3, 3),
            aspect=known * xp.clip(own["aspect"] - steady["aspect"], -3, 3),
        )


def scene_features(motion: Features, hits: Array) -> Features:
    """The tracklets' mean motion, trusting longer ones more, and how long they are."""
    xp = hits.__array_namespace__()
    weights = xp.clip(hits - 1, 0, 20)
    total = weights.sum() + 1e-3
    mean = motion.holding((motion.values @ weights / total)[:, None])
    return Features.of(mean, length=xp.log(1 + weights @ weights / total) / 2)


def _bands(probabilities: Array) -> Array:
    return ((probabilities >= _SCORE_BANDS[:-1]) & (probabilities < _SCORE_BANDS[1:])).astype(np.float32)


def _proportions(boxes: Array) -> Features:
    width, height = boxes.__array_namespace__().log(boxes[2:])
    return Features.of(size=(width + height) / 2, aspect=height - width)


def _means(sums: Features, least_weight: float) -> Features:
    xp = sums.values.__array_namespace__()
    means = sums.holding(sums.values / xp.maximum(sums["weight"], least_weight))
    deviation = xp.sqrt(xp.maximum(means["square"] - means["odds"] ** 2, 0))
    return Features.of(
        means.select([name for name in sums.names if name not in ("weight", "square")]), deviation=deviation
    )
