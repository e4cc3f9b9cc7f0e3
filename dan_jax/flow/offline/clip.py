"""A recorded stretch of detections, with the features that the offline tracker reads from it."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from dan_jax.data.overlaps import neighbours
from dan_jax.data.scores import ScoreRange, ScoreScale, probabilities
from dan_jax.data.sequence import Boxes
from dan_jax.flow.features import appearance
from dan_jax.flow.features.adaptation import Adaptation
from dan_jax.flow.features.camera import STEP, Path
from dan_jax.flow.features.detection import Ranges, crowding, detection_features, with_doubt
from dan_jax.flow.features.named import Features
from dan_jax.flow.features.scene import CLASSES
from dan_jax.flow.pictures.view import View
from dan_jax.flow.state import State
from sort_jax.boxes import to_centres
from sort_jax.slots import take


@dataclasses.dataclass(frozen=True)
class Clip:
    """Detections, ready for linking."""

    boxes: Boxes  # With frames from 0.
    rate: float  # Frames a second.
    stride: int  # The detector's usual step, in frames.
    centres: Float[np.ndarray, "4 n"]
    features: Features
    kinds: Features  # With a column for each class,
    kind_of: Int[np.ndarray, " n"]  # and each detection's column.
    ranges: Ranges
    embeddings: Float[np.ndarray, "n width"]
    adaptation: Adaptation | None  # None without embeddings.
    camera: Path  # As the frames show it, or still.
    shots: Int[np.ndarray, " frames"]  # The number of cuts that they show, up to each.

    @classmethod
    def of(cls, boxes: Boxes, rate: float, state: State, class_numbers: np.ndarray, view: View | None = None) -> Clip:
        """`state` is the online tracker's after the boxes, whose classes it knows by `class_numbers`."""
        frames, starts, counts = np.unique(boxes.frames, return_index=True, return_counts=True)
        score_range = ScoreRange.of(boxes)
        scores = np.minimum(boxes.scores, score_range.top)
        chances = probabilities(boxes)
        scale = ScoreScale.of(np.minimum.reduceat(scores, starts), np.maximum.reduceat(scores, starts))
        extent = boxes.corners[:, :2].min(0), boxes.corners[:, 2:].max(0)
        ranges = Ranges(scale, score_range, scores.mean(), scores.var(), *extent)
        centres = to_centres(np.ascontiguousarray(boxes.corners.T))
        classes, kind_of = np.unique(class_numbers, return_inverse=True)
        statistics = take(state.statistics, classes % CLASSES)
        frame_best = np.maximum.reduceat(chances, starts).repeat(counts)
        standing = take(statistics, kind_of if len(classes) > 1 else kind_of[:1]).standing(centres, chances, frame_best)
        features = detection_features(centres, scores, chances, crowd(boxes.replace(scores=chances)), standing, ranges)
        stride = int(np.median(np.diff(frames))) if len(frames) > 3 else 1
        view = view or View.blind(len(boxes), len(frames))
        steps = np.zeros(frames[-1] + 1, STEP)
        steps[frames] = view.steps
        return cls(
            boxes=boxes,
            rate=max(rate, stride),
            stride=stride,
            centres=centres,
            features=features,
            kinds=statistics.kind(),
            kind_of=kind_of,
            ranges=ranges,
            embeddings=view.embeddings,
            adaptation=state.appearance.adaptation if state.appearance else None,
            camera=Path.of(steps),
            shots=steps["cut"].cumsum().astype(int),
        )

    def doubting(self, doubt: np.ndarray) -> Clip:
        return dataclasses.replace(self, features=with_doubt(self.features, doubt))

    def steadied(self, path: Path) -> np.ndarray:
        """The centres and sizes, with the camera's `path` taken out."""
        return path.steadied(self.centres, self.boxes.frames)

    @property
    def clarity(self) -> np.ndarray:
        """How much each detection's embedding counts."""
        return appearance.clarity(self.features) * self.embeddings.any(1)


def crowd(boxes: Boxes) -> Features:
    """Each box's largest `crowding` by another of its frame."""
    corners = np.asfortranarray(boxes.corners, np.float32).T
    largest: dict[str, np.ndarray] = {}
    for pair in neighbours(boxes):
        own = np.concatenate(pair)
        other = np.concatenate(pair[::-1])
        stronger = boxes.scores[other] > boxes.scores[own]
        same_class = boxes.classes[other] == boxes.classes[own]
        pairs = crowding(corners.take(own, 1).T, corners.take(other, 1).T, stronger, same_class)
        for name, values in pairs.items():
            np.maximum.at(largest.setdefault(name, np.zeros(len(boxes), np.float32)), own, values)
    return Features.of(**largest)
