"""Labelled clips for the default tracker, varied the way users' cameras and detectors vary."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.ndimage

from dan_jax.data.overlaps import overlapping
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.evaluation.rules import scored_parts
from dan_jax.flow.solver import match
from dan_jax.tracking import trackable
from sort_jax.boxes import to_centres, to_corners

FALSE, EXCUSED = -1, -2  # The ids of detections that are no object, and that the benchmark does not judge.
_STEPS = 400  # The longest clip, in the detector's frames.


@dataclasses.dataclass(frozen=True)
class Scene:
    detections: Boxes  # With the id and visibility of the object behind each.
    truth: Boxes
    rate: float
    looks: np.ndarray | None = None

    def replace(self, **fields: object) -> "Scene":
        return dataclasses.replace(self, **fields)  # type: ignore[arg-type]

    def keeping(self, rows: np.ndarray) -> "Scene":
        return self.replace(
            detections=self.detections[rows], looks=None if self.looks is None else self.looks[rows]
        )


def labelled(sequence: Sequence, looks: np.ndarray | None = None) -> Scene:
    """Gives each detection its identity. Loose boxes count, because following them keeps a track alive.

    `looks` are those of the `trackable` detections.
    """
    boxes, truth = trackable(sequence.detections), sequence.truth
    assert truth is not None
    truth = truth.replace(ids=np.unique(np.c_[truth.ids, truth.classes], axis=0, return_inverse=True)[1])
    judged = scored_parts(sequence, boxes.replace(ids=np.arange(len(boxes))), sequence.rules == "KITTI", True)
    ids, visibility = np.full(len(boxes), EXCUSED), np.ones(len(boxes))
    ids[np.concatenate([part.ids for _, part in judged.values()])] = FALSE
    pairs = overlapping(boxes, truth)
    rows, labels, overlaps = pairs.rows, pairs.columns, pairs.overlaps
    seen, wanted = boxes.classes[rows], truth.classes[labels]
    fits = (overlaps > 0.3) & ((seen == wanted) | (seen < 0) | (wanted < 0)) & (ids[rows] == FALSE)
    level = (boxes.scores[rows] - boxes.scores.min(initial=0)) / (np.ptp(np.append(boxes.scores, 0)) + 1e-9)
    rows, labels = match(rows, labels, fits * overlaps**2 * (0.5 + level))
    ids[rows], visibility[rows] = truth.ids[labels], truth.visibility[labels].clip(0, 1)
    return Scene(boxes.replace(ids=ids, visibility=visibility), truth, sequence.rate, looks)


def drawing(scenes: list[Scene], strength: float = 1) -> Callable[[np.random.Generator], Scene]:
    """A source of `varied` clips from `scenes`."""
    return lambda rng: varied(scenes[rng.integers(len(scenes))], rng, strength)


def varied(scene: Scene, rng: np.random.Generator, strength: float = 1) -> Scene:
    """A random clip of `scene`. `strength` scales the chance of each change."""
    scene = _retimed(scene, rng, strength) if len(scene.detections) else scene
    for chance, change in _CHANGES:
        if rng.random() < chance * strength and len(scene.detections):
            scene = change(scene, rng)
    return scene


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], span: float) -> np.ndarray:
    """Noise of unit variance that changes over about `span` steps of the last axis."""
    margin = int(2 * span) + 1
    white = rng.normal(size=(*shape[:-1], shape[-1] + 2 * margin))
    smooth = scipy.ndimage.gaussian_filter1d(white, span, radius=margin)[..., margin:-margin]
    return smooth * max(2 * np.pi**0.5 * span, 1) ** 0.5


def _retimed(scene: Scene, rng: np.random.Generator, strength: float) -> Scene:
    stride = int(rng.choice([2, 2, 3, 3, 4, 6, 6, 10, 15])) if rng.random() < 0.4 * strength else 1
    stride = max(min(stride, int(scene.rate / 2)), 1)
    direction = -1 if rng.random() < 0.3 * strength else 1
    low, high = np.sort(scene.detections.frames[[0, -1]] * direction)
    start = max(rng.integers(low - _STEPS // 4, max(high - _STEPS * stride * 3 // 4, low) + 1), low)
    spacing = (
        stride if stride <= 6 and rng.random() < 0.15 else 1
    )  # The detector skips frames that still count.

    def cut(boxes: Boxes, every: int) -> tuple[np.ndarray, Boxes]:
        times = boxes.frames * direction - start
        rows = np.flatnonzero((times >= 0) & (times < _STEPS * stride // spacing) & (times % every == 0))[
            ::direction
        ]
        return rows, boxes[rows].replace(frames=times[rows] * spacing // stride)

    (rows, detections), (_, truth) = cut(scene.detections, stride), cut(scene.truth, stride // spacing)
    return scene.keeping(rows).replace(detections=detections, truth=truth, rate=scene.rate * spacing / stride)


def _misstated_rate(scene: Scene, rng: np.random.Generator) -> Scene:
    return scene.replace(rate=30 if rng.random() < 0.5 else scene.rate * np.exp(rng.uniform(-0.7, 1)))


def _stretched(scene: Scene, rng: np.random.Generator) -> Scene:
    stretch = np.tile([np.exp(rng.normal(0, 0.35)), 1], 2)
    detections, truth = (
        boxes.replace(corners=boxes.corners * stretch) for boxes in (scene.detections, scene.truth)
    )
    return scene.replace(detections=detections, truth=truth)


def _panned(scene: Scene, rng: np.random.Generator) -> Scene:
    length = max(scene.detections.frames[-1], scene.truth.frames.max(initial=0)) + 1
    speeds = smooth_noise(rng, (2, length), scene.rate * np.exp(rng.uniform(-3.5, -0.5))).T
    height = np.median(to_centres(scene.detections.corners.T)[3])
    path = np.tile(speeds.cumsum(0) * [1, 0.3] * height * np.exp(rng.uniform(-2, 0.7)) / scene.rate, 2)
    tables = (scene.detections, scene.truth)
    detections, truth = (boxes.replace(corners=boxes.corners + path[boxes.frames]) for boxes in tables)
    return scene.replace(detections=detections, truth=truth)


def _emptier(scene: Scene, rng: np.random.Generator) -> Scene:
    kept = rng.random(max(scene.detections.ids.max(), scene.truth.ids.max(initial=0)) + 1) < rng.uniform(
        0.1, 0.6
    )
    ids = scene.detections.ids
    rows = np.flatnonzero((ids >= 0) & kept[np.maximum(ids, 0)])
    return scene.keeping(rows).replace(truth=scene.truth[kept[scene.truth.ids]])


def noisier(scene: Scene, rng: np.random.Generator, most: float = 0.03) -> Scene:
    boxes = scene.detections
    centres = to_centres(boxes.corners.T)
    noise = rng.standard_t(5, centres.shape) * rng.uniform(0, most)
    lasting = smooth_noise(rng, centres.shape, rng.uniform(1, 6)) * rng.uniform(0, most)
    noise[:, np.argsort(boxes.ids, kind="stable")] += lasting  # A detector repeats its errors.
    noise *= (2 - 1.5 * boxes.visibility) * np.array([[1], [0.6], [1], [0.6]])
    noisy = np.vstack([centres[:2] + noise[:2] * centres[2:], centres[2:] * np.exp(1.5 * noise[2:])])
    return scene.replace(detections=boxes.replace(corners=to_corners(noisy).T))


def blinder(scene: Scene, rng: np.random.Generator) -> Scene:
    """A weaker detector: it doubts and misses hidden objects, and a few others."""
    boxes = scene.detections
    sight = (boxes.visibility + rng.normal(0, 0.08, len(boxes)) - rng.uniform(-0.1, 0.2)) / rng.uniform(
        0.1, 0.5
    )
    scores = boxes.scores * (0.2 + 0.8 * sight.clip(0, 1))
    rows = np.flatnonzero((sight > 0) & (rng.random(len(boxes)) > rng.uniform(0, 0.4) ** 2))
    return scene.replace(detections=boxes.replace(scores=scores)).keeping(rows)


def occluded(scene: Scene, rng: np.random.Generator) -> Scene:
    boxes = scene.detections
    count = boxes.ids.max() + 3
    start = boxes.frames[rng.integers(len(boxes), size=count)]
    stop = start + rng.uniform(0, 4.2, count) * scene.rate * (rng.random(count) < 0.6)
    hidden = (start[boxes.ids] <= boxes.frames) & (boxes.frames < stop[boxes.ids])
    return scene.keeping(np.flatnonzero(~hidden))


def _haunted(scene: Scene, rng: np.random.Generator) -> Scene:
    """Adds brief false alarms, near real boxes and far from them."""
    boxes = scene.detections
    seeds = rng.integers(len(boxes), size=int(len(boxes) * 0.3 * rng.random() ** 3) + 1)
    owners = np.arange(len(seeds)).repeat(rng.geometric(rng.uniform(0.5, 1), len(seeds)))
    centres = to_centres(boxes.corners[seeds].T)
    centres[:2] += centres[2:] * rng.normal(size=(2, len(seeds))) * rng.choice([0.3, 3, 10], len(seeds))
    centres[2:] *= np.exp(rng.normal(0, 0.2, (2, len(seeds))))
    corners = (
        to_corners(centres).T[owners]
        + rng.normal(0, 0.03, (len(owners), 4)) * centres[2:].min(0)[owners, None]
    )
    frames = np.unique(boxes.frames)
    places = (
        np.searchsorted(frames, boxes.frames[seeds])[owners]
        + np.arange(len(owners))
        - owners.searchsorted(owners)
    )
    scores = boxes.scores.min() + np.ptp(boxes.scores) * rng.beta(1, 4, len(owners))
    ghosts = Boxes.of(frames[places % len(frames)], corners, scores, FALSE, boxes.classes[seeds][owners])
    return scene if scene.looks is not None else scene.replace(detections=Boxes.join([boxes, ghosts]))


def _cut(scene: Scene, rng: np.random.Generator) -> Scene:
    scores = scene.detections.scores
    return scene.keeping(np.flatnonzero(scores >= np.quantile(scores, rng.uniform(0, 0.25))))


def _recalibrated(scene: Scene, rng: np.random.Generator) -> Scene:
    boxes = scene.detections
    floor = min(boxes.scores.min(), 0)
    level = ((boxes.scores - floor) / (boxes.scores.max() - floor + 1e-9)).clip(0.01, 0.99)
    margin = np.log(level / (1 - level)) + rng.normal(0, rng.uniform(0, 0.5), len(boxes))
    squeezed = 1 / (1 + np.exp(-margin * np.exp(rng.normal(0, 0.5)) - rng.normal(0, 1)))
    by_object = level * rng.uniform(0.45, 1, boxes.ids.max() + 3)[boxes.ids]
    options = [squeezed, squeezed, by_object, margin, np.ones(len(boxes))]
    return scene.replace(detections=boxes.replace(scores=options[rng.integers(len(options))]))


_CHANGES = (
    (0.1, _misstated_rate),
    (0.4, _stretched),
    (0.2, _panned),
    (0.08, _emptier),
    (0.3, noisier),
    (0.4, blinder),
    (0.25, occluded),
    (0.3, _haunted),
    (0.2, _cut),
    (0.35, _recalibrated),
)
