"""The paper's graph between single detections, its features, and the costs that are learned on them."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from dan_jax.data.overlaps import overlapping
from dan_jax.data.sequence import Boxes
from dan_jax.data.storage.archive import Tree
from dan_jax.flow.graph import Flow, candidate_pairs
from dan_jax.flow.paper import alfd
from sort_jax.arrays import Array
from sort_jax.boxes import area, intersection, iou, to_centres
from sort_jax.runtime.numerics import usual_promotion

LINK_FEATURES = ("iou", "skipped", "source_score", "target_score", *"xywh", *(f"|{side}|" for side in "xywh"))
_SKIPPED_UNIT = 4  # Frames. It keeps that feature on the scale of the others.


@dataclasses.dataclass(frozen=True)
class Gate:
    """Which detections may be linked. Distances are between centres, in units of the first box's size."""

    max_gap: int = 8  # Frames.
    reach: float = 0.4
    speed: float = 0.04  # What each frame of the gap adds to the reach.
    growth: float = 2.0  # The largest ratio of heights.

    def pairs(self, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
        centres, sides = np.hsplit(to_centres(boxes.corners.T).T, 2)
        sizes = np.sqrt(sides.prod(1))

        def span(sources: np.ndarray, gaps: np.ndarray, axis: int = 0) -> tuple[np.ndarray, np.ndarray]:
            radius = sizes[sources] * (self.reach + self.speed * gaps)
            return centres[sources, axis] - radius, centres[sources, axis] + radius

        sources, targets = candidate_pairs(boxes.frames, boxes.frames, self.max_gap, centres[:, 0], span)
        top, bottom = span(sources, boxes.frames[targets] - boxes.frames[sources], axis=1)
        near = (top <= centres[targets, 1]) & (centres[targets, 1] <= bottom)
        near &= np.abs(np.log(sides[targets, 1] / sides[sources, 1])) <= np.log(self.growth)
        near &= boxes.classes[sources] == boxes.classes[targets]
        return sources[near], targets[near]


class Features(NamedTuple):
    link: Float[Array, "links features"]  # LINK_FEATURES, both boxes' cover, then DAN's affinity and ALFD if used.
    node: Float[Array, "nodes features"]  # The score, then DAN's features if they are used.


def box_features(boxes: Boxes, sources: np.ndarray, targets: np.ndarray) -> Features:
    centres, sides = np.hsplit(to_centres(boxes.corners.T).T.astype(np.float32), 2)
    before, after = sides[sources], sides[targets]
    shift = (centres[targets] - centres[sources]) / (before + after) * 2
    # Walkers move by hundredths of their size and near cars by more than all of it: this scale shows both.
    difference = np.arcsinh(10 * np.hstack([shift, np.log(after / before)])) / 2
    overlap = iou(boxes.corners[sources], boxes.corners[targets])
    skipped = (boxes.frames[targets] - boxes.frames[sources] - 1) / _SKIPPED_UNIT
    ends = np.stack([sources, targets], 1)
    columns = [
        overlap[:, None],
        skipped[:, None],
        boxes.scores[ends],
        difference,
        np.abs(difference),
        _cover(boxes)[ends],
    ]
    return Features(np.hstack(columns, dtype=np.float32), boxes.scores[:, None].astype(np.float32))


class Costs(nn.Module):
    """In and out are constants, det is linear in the score, and link is an MLP on the pair's features."""

    hidden: tuple[int, ...] = (32, 32)  # () is the paper's "linear", (64,) its "MLP 1" and this its "MLP 2".
    cover: bool = False  # Tell the link cost how much of each box a stronger one covers. Not in the paper.
    appearance: bool = False  # Add a network on DAN's features to the det cost: the paper's "Au".
    affinity: bool = False  # Give DAN's affinity to the link cost.
    alfd: bool = False  # Add a network on the paper's motion feature to the link cost.

    @nn.compact
    def __call__(self, features: Features) -> Flow:
        used = [True] * len(LINK_FEATURES) + [self.cover] * 2 + [self.affinity]
        link = features.link[:, np.flatnonzero(used)]
        for width in self.hidden:
            link = nn.relu(nn.Dense(width)(link))
        det = _output("det", features.node[:, :1])
        if self.appearance:
            det += _output("appearance", nn.relu(nn.Dense(16, name="patch")(features.node[:, 1:])))
        enter, leave = (jnp.full_like(det, self.param(name, nn.initializers.ones, ())) for name in ("in", "out"))
        link = _output("link", link)
        if self.alfd:
            # A descriptor sums to 1 at most, over many bins.
            link += _output("alfd", nn.relu(nn.Dense(32, name="motion")(8 * features.link[:, -alfd.WIDTH :])))
        return Flow(link, det, enter, leave)

    @nn.nowrap
    @usual_promotion()
    def costs(self, variables: Tree, features: Features) -> Flow:
        return Flow(*self.apply(variables, features))


def hand_made(det: float, gap: float, ends: float) -> Tree:
    """Variables that give `Costs(hidden=())` the paper's baseline.

    det cost = det x score;  link cost = (1 - IoU) + gap x skipped frames;  in cost = out cost = ends.
    """
    kernel = np.zeros((len(LINK_FEATURES), 1), np.float32)
    kernel[:2, 0] = -1, gap * _SKIPPED_UNIT
    link = {"kernel": kernel, "bias": np.ones(1, np.float32)}
    score = {"kernel": np.full((1, 1), det, np.float32), "bias": np.zeros(1, np.float32)}
    return {"params": {"link": link, "det": score, "in": np.float32(ends), "out": np.float32(ends)}}


def _cover(boxes: Boxes) -> np.ndarray:
    """Each box's largest overlap with a higher-scoring one of its class, as a share of the smaller box."""
    pairs = overlapping(boxes, boxes, intersection)
    own, other = pairs.rows, pairs.columns
    rival = (boxes.scores[other] > boxes.scores[own]) & (boxes.classes[other] == boxes.classes[own])
    areas, cover = area(boxes.corners), np.zeros(len(boxes))
    np.maximum.at(cover, own, rival * pairs.overlaps / np.minimum(areas[own], areas[other]))
    return cover


def _output(name: str, inputs: jax.Array) -> jax.Array:
    # Costs that start at zero leave the flow fractional, where the layer's gradient is largest.
    return nn.Dense(1, name=name, kernel_init=nn.initializers.zeros)(inputs)[:, 0]
