"""The default tracker's small networks, and the file that holds their weights."""

import dataclasses
import functools
import os
import pathlib
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dan_jax.data.storage import archive
from dan_jax.errors import InputError
from dan_jax.flow import migrations
from dan_jax.flow.features.named import Features
from sort_jax.arrays import Array
from sort_jax.runtime.programs import resident

KIND = "default tracker weights"
SHIPPED = pathlib.Path(__file__).with_name("tracker.safetensors")
SIMULATED = "simulated"  # In place of a path, the weights that learned from simulated scenes alone.
PRIOR_GAIN = 4  # A network's "logit" output corrects this multiple of its "prior" feature.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Network:
    """An MLP that takes the features that it was trained on by name, whatever others there are."""

    inputs: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    outputs: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    layers: archive.Tree  # Flax's parameters.

    @classmethod
    def untrained(cls, key: jax.Array, inputs: Sequence[str], widths: Sequence[int], outputs: Sequence[str]) -> Network:
        """It gives its prior, so it tracks even so."""
        from dan_jax.flow.mlp import MLP

        variables = MLP((*widths, len(outputs))).init(key, jnp.zeros((len(inputs), 1)))
        return cls(tuple(inputs), tuple(outputs), jax.device_get(variables["params"]))

    def __call__(self, features: Features) -> Features:
        from dan_jax.flow.mlp import MLP

        if unknown := sorted(set(self.inputs) - set(features.names)):
            raise InputError(f"the weights need a feature that is unknown here, {unknown[0]}; upgrade dan_jax")
        widths = tuple(len(self.layers[f"bias{depth}"]) for depth in range(len(self.layers) // 2))
        outputs = jnp.asarray(MLP(widths).apply({"params": self.layers}, features.select(self.inputs).values))
        if "prior" in self.inputs:
            outputs += PRIOR_GAIN * features["prior"] * (np.array(self.outputs) == "logit")[:, None]
        return Features(self.outputs, outputs)

    def with_inputs(self, names: Sequence[str]) -> Network:
        """The same function, with weights of zero for those of `names` that are new to it."""
        new = [name for name in names if name not in self.inputs]
        kernel = np.pad(self.layers["kernel0"], ((0, 0), (0, len(new))))
        return Network((*self.inputs, *new), self.outputs, self.layers | {"kernel0": kernel})


Networks = dict[str, Network]  # For each mode: MODE_link, MODE_box and MODE_appearance. For both: return.
APPEARANCE = ("online_appearance", "offline_appearance", "return")  # Those that read embeddings.


class Thresholds(NamedTuple):
    """The probabilities above which things happen, and the longest wait."""

    link: float = 0.3  # Offline, two tracklets join.
    keep: float = 0.28  # Offline, a box is reported.
    match: float = 0.15  # Online, a track takes a detection.
    confirm: float = 0.7  # Online, a track gets its id.
    report: float = 0.3  # Online, a confirmed track's box is reported.
    survive: float = 0.02  # Online, a lost track is kept.
    max_lost_seconds: float = 5.0
    recognise: float = 0.7  # With embeddings, a new track takes a lost one's id.


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    params: Networks
    thresholds: Thresholds = dataclasses.field(default_factory=Thresholds)

    @staticmethod
    def load(path: str | os.PathLike[str] | None = None) -> Weights:
        """The weights in a file or a training run's folder. By default, the shipped ones."""
        if path is None:
            return _shipped()
        path = SHIPPED.with_stem(SIMULATED) if path == SIMULATED else path
        stored = archive.load(path, KIND)
        layers, settings, _ = migrations.weights(stored)
        params = {
            name: Network(tuple(names["inputs"]), tuple(names["outputs"]), layers[name])
            for name, names in settings["networks"].items()
        }
        weights = Weights(params, Thresholds(**settings["thresholds"]))
        # `fit` never trained these, so version 1 files hold copies of its shipped ones, for another DAN.
        return weights.taking(_shipped(), APPEARANCE) if stored.version == 1 else weights

    def save(self, path: str | os.PathLike[str]) -> None:
        layers = {name: network.layers for name, network in self.params.items()}
        names = {name: {"inputs": each.inputs, "outputs": each.outputs} for name, each in self.params.items()}
        archive.save(path, KIND, layers, {"networks": names, "thresholds": self.thresholds._asdict()})

    def taking(self, other: Weights, names: Sequence[str]) -> Weights:
        """These weights, with the `other`'s networks of these names."""
        taken = {name: other.params[name] for name in names}
        return dataclasses.replace(self, params=self.params | taken)

    @functools.cached_property
    def on_device(self) -> Networks:
        return resident(self.params)


@functools.cache
def _shipped() -> Weights:
    return Weights.load(SHIPPED)


def blend(outputs: Features, candidates: Array) -> jax.Array:
    """Mixes (candidates, 4, n) boxes, coordinate by coordinate, as a box network's `outputs` say."""
    shares = outputs.group("share").values.reshape(candidates.shape)
    return (jax.nn.softmax(shares, 0) * candidates).sum(0)
