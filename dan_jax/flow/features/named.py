"""Features that know their names, so that no code counts columns and a weights file can list its inputs."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Sequence

import jax
import numpy as np
from jaxtyping import Float

from sort_jax.arrays import Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Features:
    """Named rows of one NumPy or JAX array, with a column for each detection, track or link.

    >>> box = Features.of(width=np.array([2.0, 4.0]), height=np.array([1.0, 1.0]))
    >>> Features.of(box=box, rate=np.array(30.0)).names
    ('box.width', 'box.height', 'rate')
    """

    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    values: Float[Array, "features n"]

    @classmethod
    def of(cls, *groups: Features, **named: Features | Array) -> Features:
        """Joins groups and single features. A keyword names a feature, or prefixes a group's names.

        What has one column, such as a feature of the whole scene, is repeated.
        """
        parts = [*groups, *itertools.starmap(_prefixed, named.items())]
        traced = [part.values for part in parts if isinstance(part.values, jax.Array)]
        xp = traced[0].__array_namespace__() if traced else np
        [count] = np.broadcast_shapes(*(part.values.shape[1:] for part in parts))
        rows = [xp.broadcast_to(part.values, (len(part.names), count)).astype(np.float32) for part in parts]
        return cls(tuple(name for part in parts for name in part.names), xp.concat(rows))

    @classmethod
    def labelled(cls, values: Array, *axes: Collection[str]) -> Features:
        """Names an array's rows by a label for each place along each of its leading axes."""
        names = tuple(map(".".join, itertools.product(*axes)))
        assert values.shape[:-1] == tuple(map(len, axes)), (values.shape, axes)
        return cls(names, values.reshape(math.prod(values.shape[:-1]), values.shape[-1]))

    def __getitem__(self, name: str) -> Array:
        return self.values[self.names.index(name)]

    def select(self, names: Sequence[str]) -> Features:
        """These features, in this order. Neighbours are sliced together, which compiles to little."""
        rows = [self.names.index(name) for name in names]
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        parts = [self.values[run[0] : run[-1] + 1] for run in runs]
        return Features(tuple(names), self.values.__array_namespace__().concat(parts))

    def group(self, prefix: str) -> Features:
        """The features that `of` was given under this keyword."""
        chosen = self.select([name for name in self.names if name.startswith(prefix + ".")])
        return Features(tuple(name.removeprefix(prefix + ".") for name in chosen.names), chosen.values)

    def holding(self, values: Array) -> Features:
        """Other values under the same names."""
        return Features(self.names, values)


def _prefixed(name: str, part: Features | Array) -> Features:
    if isinstance(part, Features):
        return Features(tuple(f"{name}.{own}" for own in part.names), part.values)
    return Features((name,), part.reshape(1, part.size))


def squash(values: Array, unit: float = 0.05) -> Array:
    """Linear up to `unit` and logarithmic past it, so that one network resolves small and large values."""
    xp = values.__array_namespace__()
    return xp.copysign(xp.log(1 + xp.abs(values) / unit), values) / 2
