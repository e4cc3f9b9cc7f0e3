"""What the online tracker takes in and remembers, in fixed slots."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from dan_jax.data.scores import ScoreRange, ScoreScale
from dan_jax.flow.features import detection, tracklet
from dan_jax.flow.features.adaptation import Adaptation, Embeddings
from dan_jax.flow.features.camera import Motion
from dan_jax.flow.features.detection import Ranges
from dan_jax.flow.features.named import Features
from dan_jax.flow.features.returns import GALLERY, Identity
from dan_jax.flow.features.scene import CLASSES, Statistics
from dan_jax.flow.features.tracklet import MIDDLE, Observation, Tracklet
from dan_jax.flow.features.votes import Votes
from sort_jax.arrays import Array
from sort_jax.boxes import to_corners
from sort_jax.slots import capacity, move, take

RATES = (1, 240)  # Frame rates outside this range are taken as its ends.


class Frame(NamedTuple):
    corners: Float[Array, "n 4"]  # Rows with no area, such as zeros, are padding.
    scores: Float[Array, " n"]
    classes: Int[Array, " n"]
    embeddings: Float[Array, "n width"]  # Unit vectors, zero where unknown. The width is 0 without any.
    elapsed: Float[Array, ""]  # Seconds since the previous step.
    shift: Float[Array, " 2"]  # The picture's motion since then, where it is known: a `camera.STEP`.
    growth: Float[Array, ""] | float = 0.0
    roll: Float[Array, ""] | float = 0.0
    cut: Float[Array, ""] | float = 0.0


class Track(NamedTuple):
    """What is written for a track when it is seen, so that a lost one costs almost nothing."""

    tracklet: Tracklet
    description: Features  # The tracklet's, and how true the track seemed.
    embeddings: Embeddings | None
    ids: Int[Array, " n"]  # 0 until it is confirmed.
    votes: Votes
    last_detection: Int[Array, " n"]  # Detections are numbered from 0 as they arrive.


class Wait(NamedTuple):
    """What has happened since a track was last seen."""

    time_since_update: Float[Array, " n"]
    max_lost_time: Float[Array, " n"]  # The seconds that it may stay unseen; 0 for a free slot.
    camera: Motion
    cuts: Float[Array, " n"]  # The sum of the frames' evidence of a cut.

    @classmethod
    def begun(cls, max_lost_time: Array) -> Wait:
        zeros = np.zeros(len(max_lost_time), np.float32)
        return cls(zeros, max_lost_time, Motion.none(len(zeros)), zeros)


class Counts(NamedTuple):
    detections: Int[Array, ""]  # It may wrap.
    ids: Int[Array, ""]
    overflow: Int[Array, ""]  # Detections that found no free slot.


class Appearance(NamedTuple):
    adaptation: Adaptation
    gallery: Identity  # Each id has one place, which a later id may take.
    ages: Float[Array, " gallery"]  # The seconds since each was seen.


class State(NamedTuple):
    tracks: Track  # These two have a column for each slot.
    waits: Wait
    max_lost_seconds: Float[Array, ""]  # As the last step's thresholds had it.
    ranges: Ranges
    statistics: Statistics
    counts: Counts
    appearance: Appearance | None  # None while there are no embeddings.

    @property
    def embedding_width(self) -> int:
        return len(self.appearance.adaptation.centre) if self.appearance else 0

    def alive(self, seconds: Array | float = 0) -> Array:
        """The slots whose tracks may take a detection `seconds` after the last step."""
        unseen = self.waits.time_since_update
        return (unseen < self.waits.max_lost_time) & (unseen + seconds <= self.max_lost_seconds)

    def tracklets(self) -> Tracklet:
        """Every slot's tracklet, where the picture has carried it."""
        return self.tracks.tracklet.moved(self.waits.camera)


def init(slots: int, embedding_width: int = 0) -> State:
    """A state with room for `slots` tracks, lost and unconfirmed ones included."""
    zero = np.zeros((), np.float32)
    far = np.full(2, np.inf, np.float32)
    state = State(
        tracks=_zeros_like(example_track(), slots),
        waits=Wait.begun(np.zeros(slots, np.float32)),
        max_lost_seconds=zero,
        ranges=Ranges(ScoreScale(zero, zero, zero), ScoreRange.empty(), zero, zero, far, -far),
        statistics=_zeros_like(_example_terms(), CLASSES),
        counts=Counts(*(np.zeros((), np.int32) for _ in Counts._fields)),
        appearance=None,
    )
    return with_embeddings(state, embedding_width) if embedding_width else state


def with_embeddings(state: State, width: int) -> State:
    """The same tracks, with room for embeddings and none seen so far."""
    vector = np.ones((width, 1), np.float32)
    gallery = _zeros_like(Identity(_NUMBER, vector, _ONE, _BOX, _ONE, _NUMBER, _NUMBER), GALLERY)
    tracks = state.tracks._replace(embeddings=_zeros_like(Embeddings.of(vector, _ONE), len(state.tracks.ids)))
    return state._replace(tracks=tracks, appearance=Appearance(Adaptation.blank(width), gallery, gallery.weight))


# The features' names and widths follow from the functions that compute them, run on any one box.
_ONE = np.ones(1, np.float32)
_NUMBER = np.ones(1, np.int32)
_BOX = np.ones((4, 1), np.float32)


def _example_tracklet(standing: Features) -> Tracklet:
    one = _ONE[0]
    ranges = Ranges(ScoreScale(one, one, one), ScoreRange(one, one, one), one, one, _BOX[:2, 0], _BOX[2:, 0])
    crowd = Features.of(**detection.crowding(_BOX.T, _BOX.T, _ONE > 0, _ONE > 0))
    features = detection.detection_features(_BOX, _ONE, _ONE, crowd, standing, ranges)
    return tracklet.start(Observation(_BOX, features, _BOX[:2]))


@functools.cache
def _example_terms() -> Statistics:
    first = _example_tracklet(Features((), _BOX[:0]))
    return Statistics.terms(first, tracklet.motion(first), _ONE, _ONE)


@functools.cache
def example_track() -> Track:
    first = _example_tracklet(_example_terms().standing(_BOX, _ONE, _ONE))
    description = Features.of(tracklet.description(first, _ONE), quality=_ONE)
    return Track(first, description, None, _NUMBER, Votes(_NUMBER, _NUMBER, _ONE, _ONE), _NUMBER)


def _zeros_like[Tree](example: Tree, columns: int) -> Tree:
    return jax.tree.map(lambda field: np.zeros((*field.shape[:-1], columns), field.dtype), example)


def rows_for(boxes: int) -> int:
    """What to pad a frame to: 16, 32, 64, 128, 256, 384, 512, 768... Each size compiles once."""
    return capacity(boxes) if boxes > 256 else max(16, 1 << (int(boxes) - 1).bit_length())


def slots_for(tracks: int, boxes: int) -> int:
    """Twice the padded rows of a frame, or more where the live tracks need it."""
    return 2 * rows_for(max(boxes, (tracks + boxes // 4 + 1) // 2))


def resize(state: State, slots: int) -> State:
    """The same tracks in another number of slots. Not for use under `jit`."""
    tracks, waits = move((state.tracks, state.waits), np.asarray(state.alive()), slots)
    return state._replace(tracks=tracks, waits=waits)


def lost(state: State, seconds: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """The ids and expected corners of the tracks that are unseen `seconds` after the last step."""
    unseen = state.waits.time_since_update + seconds
    slots = np.flatnonzero(state.alive(seconds) & (state.tracks.ids > 0) & (unseen > 0))
    expected = take(state.tracklets(), slots).expected(unseen[slots])[MIDDLE]
    return state.tracks.ids[slots], to_corners(expected).T
