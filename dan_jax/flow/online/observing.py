"""From a frame's rows to observations with their features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from dan_jax.data.scores import ScoreScale
from dan_jax.flow.features import detection
from dan_jax.flow.features.detection import Ranges
from dan_jax.flow.features.named import Features
from dan_jax.flow.features.scene import CLASSES
from dan_jax.flow.features.tracklet import Observation
from dan_jax.flow.online.tables import in_halves
from dan_jax.flow.state import Frame, State
from sort_jax.arrays import Array
from sort_jax.boxes import is_valid, to_centres
from sort_jax.slots import take

_SCORE_MEMORY = 5000  # Detections.


class Observed(NamedTuple):
    valid: Bool[Array, " n"]
    seen: Observation
    kind: Features  # Of each row's class.
    ranges: Ranges  # With this frame taken in.


class _Rival(NamedTuple):
    corners: Float[Array, "4 n"]
    scores: Float[Array, " n"]
    classes: Int[Array, " n"]
    rows: Int[Array, " n"]  # -1 for padding.


def observe(state: State, frame: Frame) -> Observed:
    valid = is_valid(frame.corners, frame.scores)
    corners = jnp.where(valid, frame.corners.T, np.array([[0], [0], [1], [1]], np.float32))
    extremes = jnp.where(valid, jnp.vstack([-frame.scores, frame.scores, -corners[:2], corners[2:]]), -jnp.inf).max(1)
    negated_low, best, negated_top_left, bottom_right = jnp.split(extremes, [1, 2, 4])
    low = -negated_low

    old = state.ranges
    scale = ScoreScale(*(jnp.stack(old.scale) + jnp.stack(ScoreScale.of(low, best))))
    score_range = old.scores.including(low[0], best[0])
    scores = jnp.where(valid, jnp.minimum(frame.scores, score_range.top), 0)
    remembered = jnp.minimum(state.counts.detections.astype(jnp.uint32), _SCORE_MEMORY).astype(jnp.int32)
    remembered *= score_range.top >= old.scores.top  # What a wild score spoiled is forgotten.
    share = valid / jnp.maximum(valid.sum(dtype=jnp.int32) + remembered, 1)
    mean = old.score_mean + share @ (scores - old.score_mean)
    variance = old.score_variance + share @ ((scores - old.score_mean) * (scores - mean) - old.score_variance)
    ranges = Ranges(
        scale=scale,
        scores=score_range,
        score_mean=mean,
        score_variance=jnp.maximum(variance, 0),
        top_left=jnp.minimum(old.top_left, -negated_top_left),
        bottom_right=jnp.maximum(old.bottom_right, bottom_right),
    )

    probabilities = jnp.where(valid, scale.probabilities(frame.scores, low, best), 0)
    rivals = _Rival(corners, probabilities, frame.classes, jnp.where(valid, jnp.arange(len(valid)), -1))
    crowd = in_halves(_crowding, rivals, rivals)
    boxes = to_centres(corners)
    statistics = take(state.statistics, frame.classes % CLASSES)
    standing = statistics.standing(boxes, probabilities, scale.probabilities(best, low, best))
    features = detection.detection_features(
        boxes, scores, probabilities, crowd.holding(crowd.values.max(0)), standing, ranges
    )
    features = features.holding(jnp.where(valid, features.values, 0))
    return Observed(valid, Observation(boxes, features, jnp.zeros_like(boxes[:2])), statistics.kind(), ranges)


def _crowding(other: _Rival, own: _Rival) -> Features:
    """The largest `crowding` of each box by the others."""
    own_corners = jnp.moveaxis(own.corners, 0, -1)
    other_corners = jnp.moveaxis(other.corners, 0, -1)
    pairs = detection.crowding(own_corners, other_corners, other.scores > own.scores, other.classes == own.classes)
    counts = (other.rows >= 0) & (other.rows != own.rows)
    parts = tuple(jnp.where(counts, part, 0) for part in pairs.values())
    # One reduction for all of them computes each pair's intersection once.
    largest = jax.lax.reduce(
        parts, (np.float32(0),) * len(parts), lambda a, b: tuple(map(jnp.maximum, a, b, strict=True)), (0,)
    )
    return Features.of(**dict(zip(pairs, largest, strict=True)))
