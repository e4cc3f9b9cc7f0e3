"""The default tracker's small networks, and the file that holds their weights."""

import dataclasses
import functools
import os
import pathlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from dan_jax.data import archive
from dan_jax.errors import InputError
from dan_jax.flow.graph import pad
from sort_jax.packing import pack

KIND = "default tracker weights"
_ROWS_AT_ONCE = 1024
SHIPPED = pathlib.Path(__file__).with_name("tracker.safetensors")


class Network(NamedTuple):
    inputs: int
    widths: tuple[int, ...]
    outputs: int = 1

    @property
    def module(self) -> Any:
        from dan_jax.flow.mlp import MLP  # Flax is slow to load, and a program that was kept needs none.

        return MLP(self.widths, self.outputs)


# The two networks that judge boxes give logits: returns if missed, is true, and a share of each candidate.
NETWORKS = {
    "offline_link": Network(177, (64, 32)),
    "offline_box": Network(80, (48, 32), outputs=2 + 5 * 4),
    "offline_look": Network(15, (16,)),
    "online_link": Network(100, (64, 48)),
    "online_box": Network(56, (48, 32), outputs=2 + 4 * 4),
    "online_look": Network(15, (16,)),
}


class Thresholds(NamedTuple):
    """The probabilities above which things happen."""

    link: float = 0.25  # Offline, two tracklets join.
    keep: float = 0.35  # Offline, a box is reported.
    match: float = 0.3  # Online, a track takes a detection.
    confirm: float = 0.55  # Online, a track gets its id.
    report: float = 0.35  # Online, a confirmed track's box is reported.
    survive: float = 0.06  # Online, a lost track is kept.
    insist: float = 0.75  # The share of the best score at which a box is reported in spite of the networks.


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    params: dict[str, Any]  # For each of `NETWORKS`.
    thresholds: Thresholds = dataclasses.field(default_factory=Thresholds)

    @staticmethod
    def load(path: str | os.PathLike[str] | None = None) -> "Weights":
        """The weights in a file or a training run's folder. By default, the shipped ones."""
        if path is None:
            return _shipped()
        params, settings = archive.load(path, KIND)
        if any(
            len(params[name]["Dense_0"]["kernel"]) != network.inputs for name, network in NETWORKS.items()
        ):
            raise InputError(f"{path}: was made for another version of the tracker; fit or train it again")
        return Weights(params, Thresholds(**settings))

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.save(path, KIND, self.params, self.thresholds._asdict())

    def taking(self, other: "Weights", word: str) -> "Weights":
        """These weights, with the `other`'s networks that have `word` in their names."""
        taken = {name: params for name, params in other.params.items() if word in name}
        return dataclasses.replace(self, params=self.params | taken)

    @functools.cached_property
    def on_device(self) -> dict[str, Any]:
        return jax.device_put(self.params)

    @property
    def online(self) -> tuple[dict[str, Any], Thresholds]:
        """What the online step needs, as float32 arrays."""
        params = {name: network for name, network in self.params.items() if name.startswith("online")}
        return jax.tree.map(lambda values: np.asarray(values, np.float32), (params, self.thresholds))

    @functools.cached_property
    def online_packed(self) -> jax.Array:
        return jax.device_put(pack(self.online))


@functools.cache
def _shipped() -> Weights:
    return Weights.load(SHIPPED)


def run(name: str, params: dict[str, Any], features: jax.Array) -> Any:
    """One of `NETWORKS` on (n, features)."""
    return NETWORKS[name].module.apply({"params": params[name]}, features)


def blend(outputs: jax.Array, candidates: jax.Array) -> jax.Array:
    """Mixes (n, candidates, 4) boxes, coordinate by coordinate, as a box network's `outputs` say."""
    return (jax.nn.softmax(outputs[:, 2:].reshape(candidates.shape), 1) * candidates).sum(1)


def among_rivals(logits: Any, sources: Any, targets: Any, nodes: int, passes: int = 3) -> Any:
    """Each link's log odds, given that an end and a start take one link at most.

    This is belief propagation for matchings (Williams and Lau, 2014), on NumPy or JAX arrays.
    """
    xp = logits.__array_namespace__()
    odds = xp.exp(xp.clip(logits, -30, 11))  # Larger odds would drown their rivals in float32 sums.

    def room(claims: Any, owners: Any) -> Any:
        totals = np.bincount(owners, claims) if xp is np else jax.ops.segment_sum(claims, owners, nodes)
        return 1 / (1 + xp.maximum(totals[owners] - claims, 0))

    def exchange(_: Any, rooms: tuple[Any, Any]) -> tuple[Any, Any]:
        at_source = room(odds * rooms[1], sources)
        return at_source, room(odds * at_source, targets)

    rooms = (xp.ones_like(odds),) * 2
    if xp is np:
        rooms = functools.reduce(lambda rooms, index: exchange(index, rooms), range(passes), rooms)
    else:
        rooms = jax.lax.fori_loop(0, passes, exchange, rooms)
    return xp.minimum(logits, 11) + xp.log(rooms[0] * rooms[1])


def in_batches(function: Callable[..., tuple[jax.Array, ...]], *tables: Any) -> list[np.ndarray]:
    """Calls a jitted function on batches of one size. A table is an array, or an array and its rows."""
    count = len(tables[0])

    def batch(table: Any, rows: slice) -> np.ndarray:
        part = table[0].take(table[1][rows], 0) if isinstance(table, tuple) else table[rows]
        part = part.astype(np.float32, copy=False)
        return part if len(part) == _ROWS_AT_ONCE else pad(part, _ROWS_AT_ONCE)

    batches = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, max(count, 1), _ROWS_AT_ONCE))
    results = [function(*(batch(table, rows) for table in tables)) for rows in batches]
    return [np.concatenate(parts)[:count] for parts in zip(*results, strict=True)]
