"""DAN's online tracker. Each frame is embedded once and compared with every track's recent features."""

import dataclasses
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.head import UNMATCHED
from dan_jax.affinity.views import frames_with
from dan_jax.data.scores import top_score
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from sort_jax.boxes import intersection, iou, to_centres

State = dict[str, np.ndarray]
_TRACK_FIELDS = ("ids", "corners", "velocity", "idle", "followed", "classes")  # A row a track, by id.
_MEMORY_FIELDS = ("features", "owners", "ages")  # A row for each remembered sighting, oldest first.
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


def init(width: int) -> State:
    """The state before the first frame, for `width` features an object."""
    return {
        "ids": np.zeros(0, int),
        "corners": np.zeros((0, 4)),  # As last seen,
        "velocity": np.zeros((0, 2)),  # in pixels a second,
        "idle": np.zeros(0),  # this long ago.
        "followed": np.zeros(0),  # The time from its first sighting to its last.
        "classes": np.zeros(0, int),
        "features": np.zeros((0, width), np.float32),
        "owners": np.zeros(0, int),
        "ages": np.zeros(0),
        "last_id": np.array(0),
        "peaks": np.zeros(2),  # The two highest of the frames' best scores.
    }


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
    state = state | {"idle": state["idle"] + elapsed, "ages": state["ages"] + elapsed}
    state = _forget(state, state["idle"] <= rules.lifetime, rules)
    strengths, state["peaks"] = _strengths(boxes.scores, state["peaks"])

    gains = _gains(state, logits(state["features"], features), _prior(state, boxes, strengths, rules))
    tracks, rows = linear_sum_assignment(np.maximum(gains, 0), maximize=True)
    tracks, rows = tracks[gains[tracks, rows] > 0], rows[gains[tracks, rows] > 0]
    ids = np.full(len(boxes), -1)
    ids[rows] = state["ids"][tracks]
    born = (ids < 0) & _may_start(boxes.corners, strengths, ids > 0, size, rules)
    ids[born] = state["last_id"] + 1 + np.arange(born.sum())

    state = _moved(state, tracks, boxes.corners[rows], rules)
    state = _appended(
        state, _TRACK_FIELDS, ids=ids[born], corners=boxes.corners[born], classes=boxes.classes[born]
    )
    state = _appended(state, _MEMORY_FIELDS, owners=ids[ids > 0], features=features[ids > 0])
    state["last_id"] = np.array(state["last_id"] + born.sum())

    # Whoever has walked out must not hand their identity to the next person at that border.
    now, before = (intersection(box, np.array([0, 0, *size])) for box in (expected(state), state["corners"]))
    return _forget(state, now >= rules.least_inside * before, rules), ids


def expected(state: State) -> np.ndarray:
    """Where each track should be now."""
    return state["corners"] + np.tile(state["velocity"] * state["idle"][:, None], 2)


def usable(boxes: Boxes, peaks: np.ndarray, rules: Rules) -> np.ndarray:
    """Which boxes are well formed and score enough to be worth embedding."""
    sound = np.isfinite(boxes.corners).all(1) & (boxes.corners[:, 2:] > boxes.corners[:, :2]).all(1)
    scores = np.where(sound & np.isfinite(boxes.scores), boxes.scores, 0)
    return _strengths(scores, peaks)[0] > rules.least_score


def _strengths(scores: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores up to 1, and the new peaks. Timid detectors and percentages are scaled; margins are cut."""
    peaks = np.sort(np.append(peaks, scores.max(initial=0)))[:0:-1]
    top = top_score(*peaks)
    return np.minimum(scores / (top if 0 < top < 1 or top > 10 else 1), 1), peaks


def _may_start(
    corners: np.ndarray, strengths: np.ndarray, tracked: np.ndarray, size: tuple[float, ...], rules: Rules
) -> np.ndarray:
    """A middling box beside a better one, or at the border, is most often part of someone already tracked."""
    strong = strengths >= rules.birth_score
    inside = ((corners[:, :2] > 1) & (corners[:, 2:] < np.subtract(size, 1))).all(1)
    alone = inside & ~iou(corners[:, None], corners[tracked | strong]).any(1)
    return strong | (alone & (strengths >= rules.lone_score))


def _moved(state: State, tracks: np.ndarray, corners: np.ndarray, rules: Rules) -> State:
    """The state after `tracks` were seen at `corners`."""
    state = state | {name: state[name].copy() for name in _TRACK_FIELDS}
    surprise, idle = to_centres((corners - expected(state)[tracks]).T)[:2].T, state["idle"][tracks]
    span = idle + np.minimum(state["followed"][tracks], rules.inertia)
    state["velocity"][tracks] += surprise / np.maximum(span, 1e-3)[:, None]
    state["followed"][tracks] += idle
    state["corners"][tracks], state["idle"][tracks] = corners, 0
    return state


def _appended(state: State, fields: tuple[str, ...], **columns: np.ndarray) -> State:
    """Adds tracks or sightings. Their other fields start at zero."""
    count = len(columns[fields[0]])
    added = {name: np.zeros((count, *state[name].shape[1:])) for name in fields} | columns
    return state | {name: np.concatenate([state[name], added[name]]) for name in fields}


def _forget(state: State, alive: np.ndarray, rules: Rules) -> State:
    """Drops the other tracks, and sightings from more than `history` before their track's last."""
    owner = np.searchsorted(state["ids"], state["owners"])
    recent = alive[owner] & (state["ages"] - state["idle"][owner] < rules.history - 1e-6)
    tracks = {name: state[name][alive] for name in _TRACK_FIELDS}
    return state | tracks | {name: state[name][recent] for name in _MEMORY_FIELDS}


def _prior(state: State, boxes: Boxes, strengths: np.ndarray, rules: Rules) -> np.ndarray:
    """What place, score and class add to the logits of each track with each box."""
    tracks = expected(state)[:, None]
    heights = (rules.reach + rules.drift * state["idle"]) * np.where(state["followed"], 1, _NEWCOMER_REACH)
    reach = (tracks[..., 3] - tracks[..., 1]) * heights[:, None]
    distance = np.square(tracks - boxes.corners).sum(-1) / 2 / reach**2
    prior = rules.overlap_weight * iou(tracks, boxes.corners) - rules.distance_weight * np.log1p(distance)
    prior += rules.score_weight * np.log(strengths)
    return np.where(state["classes"][:, None] == boxes.classes, prior, -np.inf)


def _gains(state: State, logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Each track's affinity with each box, less that with its unmatched column, summed over its past."""
    owner = np.searchsorted(state["ids"], state["owners"])
    _, frame = np.unique(state["ages"], return_inverse=True)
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
        rows = usable(boxes, self.state["peaks"], self.rules)
        features, size = self.state["features"][:0], (np.inf, np.inf)
        if image is not None or len(boxes):
            features, size = self.embedder.embed(image, boxes.corners[rows]), np.shape(image)[1::-1]
        elapsed, ids = frames_elapsed / self.frame_rate, np.full(len(boxes), -1)
        self.state, ids[rows] = step(
            self.state, boxes[rows], features, elapsed, size, self.embedder.logits, self.rules
        )
        return ids

    def lost(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids and expected corners of the tracks that wait unseen."""
        unseen = self.state["idle"] > 0
        return self.state["ids"][unseen], expected(self.state)[unseen]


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
