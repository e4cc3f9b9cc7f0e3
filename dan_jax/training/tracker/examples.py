"""What the examples for links and for boxes have in common."""

import functools

import jax
import numpy as np

from dan_jax.data.batches import in_batches
from dan_jax.flow.features.named import Features
from dan_jax.flow.networks import Network
from sort_jax.runtime.programs import program

_ROWS_AT_ONCE = 1024


def joined[Examples](parts: list[Examples]) -> Examples:
    return jax.tree.map(lambda *fields: np.concatenate(fields), *parts)


def inputs_of(network: Network, names: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
    """The columns that a network reads."""
    return rows.take([names.index(name) for name in network.inputs], 1)


def outputs_of(network: Network, inputs: np.ndarray) -> Features:
    return Features(network.outputs, in_batches(functools.partial(program(_apply), network), _ROWS_AT_ONCE, inputs).T)


def _apply(network: Network, inputs: jax.Array) -> jax.Array:
    return network(Features(network.inputs, inputs.T)).values.T
