"""Losses between a window's flow, or its costs, and the true flow."""

import jax
import jax.numpy as jnp
import numpy as np

from dan_jax.flow.graph import Flow


def loss_weights(
    sources: np.ndarray,
    targets: np.ndarray,
    ids: np.ndarray,
    truth: Flow,
    ambiguous: float = 0.1,
    positive: float = 1.0,
    link: float = 1.0,
) -> Flow:
    """The paper's three weights, multiplied. Pad the result with zeros.

    `ambiguous` is for links between two false nodes or past a nearer match, `positive` for variables
    that touch a true node, and `link` for all links.
    """
    identity = np.maximum(ids, -1)
    unclear = (identity[sources] == identity[targets]) & (truth.link == 0)
    node = np.where(ids >= 0, positive, 1).astype(np.float32)
    touches = (ids[sources] >= 0) | (ids[targets] >= 0)
    links = link * np.where(unclear, ambiguous, 1) * np.where(touches, positive, 1)
    return Flow(links.astype(np.float32), node, node, node)


def squared_loss(flow: Flow, truth: Flow, weights: Flow) -> jax.Array:
    """The weighted sum of squared errors of the layer's flow."""
    return jnp.sum(jnp.concatenate(weights) * (jnp.concatenate(flow) - jnp.concatenate(truth)) ** 2)


def logistic_loss(costs: Flow, truth: Flow, weights: Flow) -> jax.Array:
    """The weighted sum of cross-entropies, each cost being the log odds against its variable alone."""
    flat = jnp.concatenate(costs)
    return jnp.sum(jnp.concatenate(weights) * (jax.nn.softplus(-flat) + jnp.concatenate(truth) * flat))
