"""A labelled clip of boxes, which objects, cameras and detectors each make or change."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.ndimage

from dan_jax.data.sequence import Boxes, Sequence

# The ids of detections that are on no labelled object.
FALSE = -1
EXCUSED = -2  # The benchmark does not judge it.
UNLABELLED = -3  # Its class has no labels, so it may well be right.


@dataclasses.dataclass(frozen=True)
class Scene:
    detections: Boxes  # With the id and visibility of the object behind each. Scores are from 0 to 1.
    truth: Boxes
    rate: float
    embeddings: np.ndarray | None = None

    @classmethod
    def exact(cls, truth: Boxes, rate: float) -> Scene:
        """Objects with their true boxes as detections."""
        return cls(truth, truth, rate)

    def replace(self, **fields: Boxes | float | np.ndarray | None) -> Scene:
        return dataclasses.replace(self, **fields)  # type: ignore[arg-type]

    def keeping(self, rows: np.ndarray) -> Scene:
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return self.replace(detections=self.detections[rows], embeddings=embeddings)

    def changing(self, change: Callable[[Boxes], np.ndarray]) -> Scene:
        """The scene with new corners for its detections and its truth alike."""
        detections, truth = (boxes.replace(corners=change(boxes)) for boxes in (self.detections, self.truth))
        return self.replace(detections=detections, truth=truth)

    def adding(self, detections: Boxes) -> Scene:
        """More detections. A scene with embeddings has none for them, and stays as it is."""
        if self.embeddings is not None:
            return self
        return self.replace(detections=Boxes.join([self.detections, detections]))

    @property
    def length(self) -> int:
        return max(self.detections.frames.max(initial=0), self.truth.frames.max(initial=0)) + 1

    @property
    def objects(self) -> int:
        """A number above every id."""
        return max(self.detections.ids.max(initial=0), self.truth.ids.max(initial=0)) + 1

    def as_sequence(self, name: str = "simulated") -> Sequence:
        detections = self.detections.replace(ids=np.full(len(self.detections), -1))
        return Sequence(name, range(self.length), detections, self.truth, frame_rate=self.rate)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], span: float) -> np.ndarray:
    """Noise of unit variance that changes over about `span` steps of the last axis."""
    coarseness = max(int(span / 4), 1)  # Slow noise is made at a lower rate, which is far quicker.
    span /= coarseness
    margin = int(2 * span) + 1
    white = rng.normal(size=(*shape[:-1], shape[-1] // coarseness + 2 + 2 * margin))
    smooth = scipy.ndimage.gaussian_filter1d(white, span, radius=margin)[..., margin:-margin]
    before, share = np.divmod(np.arange(shape[-1]), coarseness)
    smooth = smooth[..., before] + (smooth[..., before + 1] - smooth[..., before]) * share / coarseness
    return smooth * max(2 * np.pi**0.5 * span, 1) ** 0.5


def lasting_noise(rng: np.random.Generator, ids: np.ndarray, span: float, parts: int = 1) -> np.ndarray:
    """(parts, boxes) noise that changes smoothly along each object's boxes."""
    return smooth_noise(rng, (parts, len(ids)), span)[:, np.argsort(ids, kind="stable").argsort()]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return np.exp(rng.uniform(np.log(low), np.log(high)))
