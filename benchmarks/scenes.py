"""The benchmarks' inputs. A scene is a list of frames, each with rows of corners and score."""

import numpy as np

from dan_jax.data.load import load_sequences
from dan_jax.data.sequence import Boxes, Sequence


def by_frame(sequence: Sequence) -> list[np.ndarray]:
    table = np.c_[sequence.detections.corners, sequence.detections.scores]
    return [table[sequence.detections.rows(frame)] for frame in sequence.frames]


def real(folder):
    return list(map(by_frame, load_sequences(folder, images=False)))


def crowd(people, frames=None):
    """Walkers at the density of a busy street, who turn back at its edges. One box in twenty is missed."""
    rng, side = np.random.default_rng(people), 150 * people**0.5
    start, speed = rng.uniform(0, 2 * side, (people, 2)), rng.normal(0, 1, (people, 2))

    def frame(number):
        corner = np.abs((start + speed * number) % (2 * side) - side) + rng.normal(0, 1, (people, 2))
        table = np.c_[corner, corner + np.array([40, 100]), rng.uniform(0.7, 1, people)]
        return table[rng.random(people) < 0.95]

    return [list(map(frame, range(frames or min(1000, 32_000 // people))))]


def thinned(sequence: Sequence, every: int) -> Sequence:
    """The sequence as a camera `every` times slower would have seen it."""
    first, tables = sequence.frames.start, {}
    for name, table in vars(sequence).items():
        if isinstance(table, Boxes):
            table = table[(table.frames - first) % every == 0]
            tables[name] = table.replace(frames=(table.frames - first) // every + first)
    frames = range(first, first + len(sequence.frames[::every]))
    return sequence.replace(frames=frames, frame_rate=sequence.frame_rate / every, **tables)
