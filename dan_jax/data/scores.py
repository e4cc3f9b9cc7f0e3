"""Reading a detector's scores, whatever their scale."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dan_jax.data.sequence import Boxes
from sort_jax.arrays import Array

_LARGEST_LOGIT = 16  # Float32 cannot tell the probability of a larger one from 1.
_WILD = 2  # Times the best score of any other frame.


class ScoreScale(NamedTuple):
    """How many of a stream's frames have had scores that look like percentages, or like logits."""

    frames: Float[Array, ""]
    percent: Float[Array, ""]
    logits: Float[Array, ""]

    @classmethod
    def of(cls, low: Array, best: Array) -> ScoreScale:
        """From the lowest and the best score of each of some frames."""
        xp = best.__array_namespace__()
        percent = (low >= 0) & (best > _LARGEST_LOGIT)
        logits = ~percent & ((low < 0) | (best > 1))
        votes = xp.stack([xp.ones_like(percent), percent, logits]) & (low <= best)
        return cls(*votes.astype(xp.float32).sum(1))

    def probabilities(self, scores: Array, low: Array, best: Array) -> Array:
        """Scores from 0 to 1. `low` and `best` are those of each score's frame."""
        xp = scores.__array_namespace__()
        percent = (self.percent > self.frames / 2) | ((low > 1) & (best > _LARGEST_LOGIT))
        squashed = (1 + xp.tanh(scores / 2)) / 2
        return xp.clip(xp.where(percent, scores / 100, xp.where(self.logits > self.frames / 3, squashed, scores)), 0, 1)


def probabilities(boxes: Boxes) -> np.ndarray:
    """A whole table's scores, from 0 to 1."""
    _, starts, frame_of = np.unique(boxes.frames, return_index=True, return_inverse=True)
    low = np.minimum.reduceat(boxes.scores, starts)
    best = np.maximum.reduceat(boxes.scores, starts)
    return ScoreScale.of(low, best).probabilities(boxes.scores, low[frame_of], best[frame_of])


class ScoreRange(NamedTuple):
    """The span of a stream's scores so far."""

    low: Float[Array, ""]
    best: Float[Array, ""]  # The highest of the frames' best scores,
    runner_up: Float[Array, ""]  # and the next.

    @classmethod
    def empty(cls) -> ScoreRange:
        far = np.array(np.inf, np.float32)
        return cls(far, np.asarray(-far), np.asarray(-far))

    @classmethod
    def of(cls, boxes: Boxes) -> ScoreRange:
        """The range of a whole table, which must have a row."""
        starts = np.unique(boxes.frames, return_index=True)[1]
        *_, runner_up, best = np.sort(np.append(np.maximum.reduceat(boxes.scores, starts), -np.inf))
        return cls(boxes.scores.min(), best, runner_up)

    def including(self, low: Array, best: Array) -> ScoreRange:
        """The range after a frame with these extremes."""
        xp = self.best.__array_namespace__()
        runner_up = xp.maximum(self.runner_up, xp.minimum(best, self.best))
        return ScoreRange(xp.minimum(self.low, low), xp.maximum(self.best, best), runner_up)

    @property
    def top(self) -> Array:
        """The top of the scale. One frame's wild score does not set it."""
        wild = (self.runner_up > 0) & (self.best > _WILD * self.runner_up)
        return self.best.__array_namespace__().where(wild, self.runner_up, self.best)

    @property
    def span(self) -> Array:
        """From 0, or from below the lowest negative score, to the top."""
        xp = self.best.__array_namespace__()
        return self.top - (xp.minimum(self.low, 0) + xp.minimum(self.top, 0)) + 1e-20

    def shortfall(self, scores: Array) -> Array:
        """How far scores are below the top, from 0 to 1."""
        return scores.__array_namespace__().clip((self.top - scores) / self.span, 0, 1)
