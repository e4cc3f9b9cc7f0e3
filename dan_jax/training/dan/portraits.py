"""Re-identification crops, such as Market-1501's, as sequences in which people stand in a row."""

import collections
import dataclasses
import pathlib
from collections.abc import Iterable, Iterator

import numpy as np

from dan_jax.data.images import decode
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError

_PEOPLE = 32  # In one row.
_WIDTH, _HEIGHT = 56, 128


@dataclasses.dataclass(frozen=True)
class _Row:
    people: list[list[pathlib.Path]]  # Frame k shows the kth crop of each.

    def read(self, frames: Iterable[int], size: tuple[int, int] | None = None) -> Iterator[np.ndarray]:
        for frame in frames:
            yield np.hstack([decode(crops[frame % len(crops)], (_WIDTH, _HEIGHT)) for crops in self.people])


def load_portraits(folder: pathlib.Path, max_gap: float) -> list[Sequence]:
    """From files named PERSON_ANYTHING.jpg. Each sequence lasts `max_gap` seconds, so any two frames can pair."""
    crops = collections.defaultdict(list)
    for path in sorted(folder.glob("*_*.jpg")):
        crops[path.name.partition("_")[0]].append(path)
    people = sorted((paths for paths in crops.values() if len(paths) > 1), key=len)
    if not people:
        raise InputError(f"{folder}: has no crops named PERSON_ANYTHING.jpg")
    sequences = []
    for first in range(0, len(people), _PEOPLE):
        row = people[first : first + _PEOPLE]
        length = len(row[-1])
        frames, places = (grid.ravel() for grid in np.mgrid[:length, : len(row)])
        corners = places[:, None] * [_WIDTH, 0, _WIDTH, 0] + [0, 0, _WIDTH, _HEIGHT]
        truth = Boxes.of(frames, corners, ids=first + places)
        name = f"{folder.name}-{first}"
        sequences.append(Sequence(name, range(length), truth, truth, frame_rate=length / max_gap, images=_Row(row)))
    return sequences
