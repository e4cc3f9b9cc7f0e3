"""Embeddings as some model might give them: from perfect to useless, with look-alikes, drift and occlusion."""

import numpy as np

from dan_jax.data.overlaps import overlapping
from dan_jax.data.sequence import Boxes
from dan_jax.data.simulation.scene import Scene, lasting_noise, log_uniform
from sort_jax.boxes import area, intersection, to_centres


def embedded(scene: Scene, rng: np.random.Generator, width: int) -> Scene:
    """Gives every detection a unit vector."""
    boxes = scene.detections
    count = scene.objects
    rank = int(log_uniform(rng, 6, width))

    def directions(dimensions: int) -> np.ndarray:
        """A map into a subspace, which takes unit noise to about unit length."""
        scales = np.arange(1, dimensions + 1) ** -rng.uniform(0, 0.7)
        return rng.normal(size=(dimensions, width)) * (scales / np.linalg.norm(scales))[:, None] / width**0.5

    identity_space = directions(rank)
    teams = rng.normal(size=(rng.integers(1, 5), rank))
    individuality = rng.choice([0, log_uniform(rng, 0.05, 0.6), 1], p=[0.1, 0.3, 0.6])
    traits = individuality * rng.normal(size=(count, rank)) + (1 - individuality) * rng.choice(teams, count)
    looks = np.vstack([traits @ identity_space, np.zeros(width)])
    vectors = looks[np.maximum(boxes.ids, -1)]

    rows, others, shares = _intruders(boxes)
    shares = (shares * rng.choice([0, rng.uniform(0.3, 1)], p=[0.15, 0.85]))[:, None]
    vectors[rows] += shares * (looks[boxes.ids[others]] - vectors[rows])

    trouble = log_uniform(rng, 0.03, 1.3) * (rng.random() > (0.03 if individuality else 0.4))
    for seconds in (log_uniform(rng, 0.1, 0.6), log_uniform(rng, 0.7, 5)):  # Poses change, and then the light.
        parts = rng.integers(3, 17)
        space = (
            directions(parts) if rng.random() < 0.5 else rng.normal(size=(parts, rank)) @ identity_space / parts**0.5
        )
        vectors += trouble * rng.random() * lasting_noise(rng, boxes.ids, seconds * scene.rate, parts).T @ space
    places = to_centres(boxes.corners.T)[:2].T / np.median(area(boxes.corners)) ** 0.5
    background = np.sin(places @ rng.normal(0, log_uniform(rng, 0.1, 1.5), (2, 12)) + rng.uniform(0, 7, 12))
    vectors += (trouble * rng.random() + (boxes.ids < 0))[:, None] * background @ directions(12)
    blur = trouble * rng.random() * (2 - boxes.visibility) * np.exp(rng.normal(0, rng.uniform(0, 0.4), len(boxes)))
    vectors += (blur * (rng.random() > 0.05))[:, None] * rng.normal(size=vectors.shape) / width**0.5
    vectors += rng.choice([0, log_uniform(rng, 0.3, 5)]) * directions(1)
    return scene.replace(embeddings=(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32))


def revisited(scene: Scene, rng: np.random.Generator) -> Scene:
    """Some objects that arrive are ones that have left. Use it before `embedded`."""
    truth = scene.truth
    present, first = np.unique(truth.ids, return_index=True)
    last = len(truth) - 1 - np.unique(truth.ids[::-1], return_index=True)[1]
    ids = np.arange(scene.objects)
    gone: dict[int, int] = {}  # The last frame of each.
    chance = rng.uniform(0.2, 1)
    for index in first.argsort():
        free = [number for number, frame in gone.items() if frame < truth.frames[first[index]]]
        if free and rng.random() < chance:
            ids[present[index]] = rng.choice(free)
        gone[ids[present[index]]] = truth.frames[last[index]]

    def renumbered(boxes: Boxes) -> Boxes:
        return boxes.replace(ids=np.where(boxes.ids < 0, boxes.ids, ids[np.maximum(boxes.ids, 0)]))

    return scene.replace(detections=renumbered(scene.detections), truth=renumbered(truth))


def _intruders(boxes: Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes that show another object, in front or under a false box: their rows, its row, and its share."""
    pairs = overlapping(boxes, boxes, intersection)
    in_front = boxes.corners[pairs.columns, 3] > boxes.corners[pairs.rows, 3]
    pairs = pairs[(boxes.ids[pairs.columns] >= 0) & (in_front | (boxes.ids[pairs.rows] < 0))]
    pairs = pairs[np.argsort(pairs.overlaps)]  # The largest is written last.
    return pairs.rows, pairs.columns, pairs.overlaps / area(boxes.corners)[pairs.rows]
