"""A recorded stretch of detections, with the cues that the offline tracker reads from it."""

import dataclasses

import numpy as np

from dan_jax.data.overlaps import neighbours
from dan_jax.data.scores import top_score
from dan_jax.data.sequence import Boxes
from dan_jax.flow.cues import Ranges, crowding, detection_cues, with_doubt
from sort_jax.boxes import to_centres


@dataclasses.dataclass(frozen=True)
class Clip:
    """Detections, ready for linking."""

    boxes: Boxes  # With frames from 0.
    rate: float  # Frames a second.
    stride: int  # The detector's usual step, in frames.
    centres: np.ndarray  # (4, n)
    cues: np.ndarray  # (len(CUES), n)
    looks: np.ndarray | None  # (n, d)
    camera: np.ndarray  # (2, frames) The picture's shift as the frames show it, or zeros.

    @classmethod
    def of(
        cls, boxes: Boxes, rate: float, looks: np.ndarray | None = None, path: np.ndarray | None = None
    ) -> "Clip":
        frames, starts = np.unique(boxes.frames, return_index=True)
        runner_up, best = np.sort(np.append(np.maximum.reduceat(boxes.scores, starts), -np.inf))[-2:]
        corners, scores = boxes.corners, np.minimum(boxes.scores, top_score(best, runner_up))
        low, high = (
            np.append(scores.min(), corners[:, :2].min(0)),
            np.append(scores.max(), corners[:, 2:].max(0)),
        )
        centres = to_centres(np.ascontiguousarray(corners.T))
        cues = detection_cues(centres, scores, crowd(boxes), Ranges(low, high, scores.mean(), scores.var()))
        steps = np.diff(frames)
        stride = int(np.median(steps)) if len(steps) > 2 else 1
        path = np.zeros((2, boxes.frames[-1] + 1)) if path is None else path
        return cls(boxes, max(rate, stride), stride, centres, cues.astype(np.float32), looks, path)

    def doubting(self, doubt: np.ndarray) -> "Clip":
        return dataclasses.replace(self, cues=with_doubt(self.cues, doubt))

    def steadied(self, path: np.ndarray) -> np.ndarray:
        """The centres and sizes, with the camera's `path` taken out."""
        return np.vstack([self.centres[:2] - path.take(self.boxes.frames, 1), self.centres[2:]])


def crowd(boxes: Boxes) -> np.ndarray:
    """Each box's largest `crowding` by another of its frame and class."""
    corners = np.asfortranarray(boxes.corners, np.float32).T
    largest = np.zeros((3, len(boxes)), np.float32)
    for pair in neighbours(boxes):
        own, other = np.concatenate(pair), np.concatenate(pair[::-1])
        stronger, alike = boxes.scores[other] > boxes.scores[own], boxes.classes[other] == boxes.classes[own]
        for row, values in zip(
            largest, crowding(corners.take(own, 1).T, corners.take(other, 1).T, stronger), strict=True
        ):
            np.maximum.at(row, own, values * alike)
    return largest
