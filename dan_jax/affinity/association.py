"""DAN's online tracker. Each frame is embedded once and compared with every track's recent features."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.layers.head import UNMATCHED
from dan_jax.affinity.views import frames_with
from dan_jax.data.scores import ScoreRange
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from sort_jax.boxes import intersection, iou, is_valid, to_centres

_NEWCOMER_REACH = 3  # A track seen once has no velocity yet, so it reaches this much farther.


@dataclasses.dataclass(frozen=True)
class Rules:
    """Times are in seconds. Scores are on a scale of 0 to 1, as `_strengths` puts them."""

    history: float = 1.0  # How much of its past a track is compared by.
    lifetime: float = 3.2  # How long an unseen track waits.
    least_score: float = 0.25  # Boxes that score this or less are left out.
    birth_score: float = 0.7  # Weaker boxes only continue tracks,
    lone_score: float = 0.4  # unless they score this and touch neither a tracked box nor the border.
    score_weight: float = 5.0  # The logit lost for each factor of e by which a box's score is under 1.
    overlap_weight: float = 1.0  # The logit gained by a box exactly where its track is expected.
    distance_weight: float = 3.5  # The logit lost for each factor of e in squared distance beyond reach.
    reach: float = 0.2  # In box heights,
    drift: float = 0.7  # and what it grows by in each second unseen.
    inertia: float = 0.2  # The time over which a track's velocity is averaged.
    least_inside: float = 0.9  # An unseen track ends once the picture holds less of what it last held.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not value >= 0 or (value == 0 and name in ("history", "reach")):
                raise InputError(f"tracking.{name} is {value}; it must be positive")


class Tracks(NamedTuple):
    """A row for each track, by id."""

    ids: Int[np.ndarray, " tracks"]
    classes: Int[np.ndarray, " tracks"]
    corners: Float[np.ndarray, "tracks 4"]  # As last seen.
    velocity: Float[np.ndarray, "tracks 2"]  # In pixels a second.
    time_since_update: Float[np.ndarray, " tracks"]
    duration: Float[np.ndarray, " tracks"]  # From its first observation to its last.

    @classmethod
    def born(cls, ids: np.ndarray, boxes: Boxes) -> Tracks:
        zeros = np.zeros(len(ids))
        return cls(ids, boxes.classes, boxes.corners, np.zeros((len(ids), 2)), zeros, zeros)

    @property
    def expected(self) -> np.ndarray:
        """Where each track should be now."""
        return self.corners + np.tile(self.velocity * self.time_since_update[:, None], 2)


class Gallery(NamedTuple):
    """A row for each remembered observation, oldest first."""

    features: Float[np.ndarray, "n width"]
    owners: Int[np.ndarray, " n"]
    ages: Float[np.ndarray, " n"]


class State(NamedTuple):
    tracks: Tracks
    gallery: Gallery
    last_id: int
    scores: ScoreRange


def init(width: int) -> State:
    """The state before the first frame, for `width` features an object."""
    no_ids = np.zeros(0, int)
    gallery = Gallery(np.zeros((0, width), np.float32), no_ids, np.zeros(0))
    zero = np.zeros(())
    return State(Tracks.born(no_ids, Boxes.of([], [])), gallery, 0, ScoreRange(zero, zero, zero))


def step(
    state: State,
    boxes: Boxes,
    features: np.ndarray,
    elapsed: float,
    size: tuple[float, ...],
    logits: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rules: Rules,
) -> tuple[State, np.ndarray]:
    """Takes in one frame's `usable` boxes. Returns the new state, and each box's id or -1."""
    tracks = state.tracks._replace(time_since_update=state.tracks.time_since_update + elapsed)
    gallery = state.gallery._replace(ages=state.gallery.ages + elapsed)
    tracks, gallery = _forget(tracks, gallery, tracks.time_since_update <= rules.lifetime, rules)
    strengths, scores = _strengths(boxes.scores, state.scores)

    gains = _gains(tracks, gallery, logits(gallery.features, features), _prior(tracks, boxes, strengths, rules))
    matched, rows = linear_sum_assignment(np.maximum(gains, 0), maximize=True)
    gaining = gains[matched, rows] > 0
    ids = np.full(len(boxes), -1)
    ids[rows[gaining]] = tracks.ids[matched[gaining]]
    born = (ids < 0) & _may_start(boxes.corners, strengths, ids > 0, size, rules)
    ids[born] = state.last_id + 1 + np.arange(born.sum())

    tracks = _moved(tracks, matched[gaining], boxes.corners[rows[gaining]], rules)
    tracks = _joined(tracks, Tracks.born(ids[born], boxes[born]))
    gallery = _joined(gallery, Gallery(features[ids > 0], ids[ids > 0], np.zeros(np.sum(ids > 0))))

    # Whoever has walked out must not hand their identity to the next person at that border.
    picture = np.array([0, 0, *size])
    inside = intersection(tracks.expected, picture) >= rules.least_inside * intersection(tracks.corners, picture)
    return State(*_forget(tracks, gallery, inside, rules), state.last_id + born.sum(), scores), ids


def usable(boxes: Boxes, seen: ScoreRange, rules: Rules) -> np.ndarray:
    """Which boxes are valid and score enough to be worth embedding."""
    strengths, _ = _strengths(np.where(is_valid(boxes.corners, boxes.scores), boxes.scores, 0), seen)
    return strengths > rules.least_score


def _strengths(scores: np.ndarray, seen: ScoreRange) -> tuple[np.ndarray, ScoreRange]:
    """Scores up to 1, and the new range. Timid detectors and percentages are scaled; margins are cut."""
    seen = seen.including(seen.low, scores.max(initial=0))
    top = seen.top
    return np.minimum(scores / (top if 0 < top < 1 or top > 10 else 1), 1), seen


def _may_start(
    corners: np.ndarray, strengths: np.ndarray, tracked: np.ndarray, size: tuple[float, ...], rules: Rules
) -> np.ndarray:
    """A middling box beside a better one, or at the border, is most often part of someone already tracked."""
    strong = strengths >= rules.birth_score
    inside = ((corners[:, :2] > 1) & (corners[:, 2:] < np.subtract(size, 1))).all(1)
    alone = inside & ~iou(corners[:, None], corners[tracked | strong]).any(1)
    return strong | (alone & (strengths >= rules.lone_score))


def _moved(tracks: Tracks, matched: np.ndarray, corners: np.ndarray, rules: Rules) -> Tracks:
    """The tracks after the `matched` ones were seen at `corners`."""
    tracks = Tracks(*(column.copy() for column in tracks))
    surprise = to_centres((corners - tracks.expected[matched]).T)[:2].T
    unseen = tracks.time_since_update[matched]
    span = unseen + np.minimum(tracks.duration[matched], rules.inertia)
    tracks.velocity[matched] += surprise / np.maximum(span, 1e-3)[:, None]
    tracks.duration[matched] += unseen
    tracks.corners[matched] = corners
    tracks.time_since_update[matched] = 0
    return tracks


def _joined[Table: (Tracks, Gallery)](table: Table, added: Table) -> Table:
    return type(table)(*map(np.concatenate, zip(table, added, strict=True)))


def _forget(tracks: Tracks, gallery: Gallery, alive: np.ndarray, rules: Rules) -> tuple[Tracks, Gallery]:
    """Drops the other tracks, and observations from more than `history` before their track's last."""
    owner = np.searchsorted(tracks.ids, gallery.owners)
    recent = alive[owner] & (gallery.ages - tracks.time_since_update[owner] < rules.history - 1e-6)
    return Tracks(*(column[alive] for column in tracks)), Gallery(*(column[recent] for column in gallery))


def _prior(tracks: Tracks, boxes: Boxes, strengths: np.ndarray, rules: Rules) -> np.ndarray:
    """What place, score and class add to the logits of each track with each box."""
    expected = tracks.expected[:, None]
    heights = (rules.reach + rules.drift * tracks.time_since_update) * np.where(tracks.duration, 1, _NEWCOMER_REACH)
    reach = (expected[..., 3] - expected[..., 1]) * heights[:, None]
    distance = np.square(expected - boxes.corners).sum(-1) / 2 / reach**2
    prior = rules.overlap_weight * iou(expected, boxes.corners) - rules.distance_weight * np.log1p(distance)
    prior += rules.score_weight * np.log(strengths)
    return np.where(tracks.classes[:, None] == boxes.classes, prior, -np.inf)


def _gains(tracks: Tracks, gallery: Gallery, logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each track's affinity with each box, less that with its unmatched column, summed over its past."""
    owner = np.searchsorted(tracks.ids, gallery.owners)
    _, frame = np.unique(gallery.ages, return_inverse=True)
    odds = np.exp(np.minimum(logits + prior[owner] - UNMATCHED, 500))  # Against being unmatched.
    unmatched = 1 / (1 + odds.sum(1, keepdims=True))
    backward = odds / (1 + _sum_by(frame, odds)[frame])
    return _sum_by(owner, (odds * unmatched + backward) / 2 - unmatched)


def _sum_by(groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The sum of the rows of each group. Groups are numbered from 0 with none empty."""
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(rows[order], np.flatnonzero(np.diff(groups[order], prepend=-1)))


class Associator:
    """Gives ids to the boxes of one stream, a frame at a time."""

    def __init__(self, embedder: Embedder, frame_rate: float = 30, rules: Rules | None = None) -> None:
        self.embedder, self.frame_rate, self.rules = embedder, frame_rate, rules or Rules()
        self.state = init(embedder.width)

    def update(
        self,
        image: ArrayLike,
        corners: ArrayLike,
        scores: ArrayLike = 1.0,
        classes: ArrayLike = -1,
        frames_elapsed: float = 1,
    ) -> np.ndarray:
        """One id for each row of `corners`, or -1. `image` is RGB, and may be None if there are no boxes."""
        boxes = Boxes.of(0, corners, scores, classes=classes)
        rows = usable(boxes, self.state.scores, self.rules)
        features, size = self.state.gallery.features[:0], (np.inf, np.inf)
        if image is not None or len(boxes):
            features, size = self.embedder.embed(image, boxes.corners[rows]), np.shape(image)[1::-1]
        elapsed, ids = frames_elapsed / self.frame_rate, np.full(len(boxes), -1)
        self.state, ids[rows] = step(self.state, boxes[rows], features, elapsed, size, self.embedder.logits, self.rules)
        return ids

    def lost(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids and expected corners of the tracks that wait unseen."""
        tracks = self.state.tracks
        unseen = tracks.time_since_update > 0
        return tracks.ids[unseen], tracks.expected[unseen]


def track(sequence: Sequence, embedder: Embedder, rules: Rules | None = None) -> Boxes:
    """The sequence's detections that belong to a track, with their ids."""
    boxes, associator = sequence.detections, Associator(embedder, sequence.rate, rules)
    ids, previous = np.full(len(boxes), -1), sequence.frames.start - 1
    for frame, rows, image in frames_with(sequence, boxes):
        columns = boxes.corners[rows], boxes.scores[rows], boxes.classes[rows]
        ids[rows], previous = associator.update(image, *columns, frame - previous), frame
    if len(boxes) and ids.max() < 0:
        warnings.warn(f"{sequence.name}: no track, as DAN leaves out scores of 0 or less", stacklevel=2)
    return boxes.replace(ids=ids)[ids > 0]
