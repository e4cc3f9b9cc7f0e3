"""A track's class is a vote of its boxes, weighted by their scores."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from dan_jax.flow.features.named import Features
from sort_jax.arrays import Array

_LEAST_WEIGHT = 0.05  # So that boxes that score 0 vote too.


class Votes(NamedTuple):
    """A running count for two classes. A third takes the runner-up's place."""

    leader: Int[Array, " n"]
    runner_up: Int[Array, " n"]
    lead: Float[Array, " n"]  # The weight of each.
    second: Float[Array, " n"]

    def adding(self, classes: Array, probabilities: Array, matched: Array) -> Votes:
        """The votes after one more box. Where that was not `matched`, it is the first."""
        weight = probabilities + _LEAST_WEIGHT
        leader = jnp.where(matched, self.leader, classes)
        agrees = classes == leader
        lead = matched * self.lead + agrees * weight
        second = matched * (agrees | (classes == self.runner_up)) * self.second + ~agrees * weight
        runner_up = jnp.where(agrees & matched, self.runner_up, classes)
        overtaken = second > lead
        return Votes(
            jnp.where(overtaken, runner_up, leader),
            jnp.where(overtaken, leader, runner_up),
            jnp.maximum(lead, second),
            jnp.minimum(lead, second),
        )

    @property
    def dissent(self) -> Array:
        return 2 * self.second / (self.lead + self.second + 1e-9)

    def agreement(self, classes: Array) -> Features:
        other = classes != self.leader
        return Features.of(other=other, runner_up=other & (classes == self.runner_up), dissent=self.dissent)


def count(tracks: np.ndarray, classes: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each box of recorded tracks: its track's class, and the share of the vote that others got."""
    if (classes == classes[0]).all():
        return classes, np.zeros(len(classes))
    import scipy.sparse  # A live tracker never needs it, and it is slow to load.

    kinds, kind_of = np.unique(classes, return_inverse=True)
    weights = probabilities + _LEAST_WEIGHT
    tally = scipy.sparse.coo_array((weights, (tracks, kind_of)))
    tally.sum_duplicates()
    order = np.argsort(tally.data, kind="stable")
    winners = np.zeros(tally.shape[0], int)
    winners[tally.row[order]] = tally.col[order]  # The largest is written last.
    against = np.bincount(tracks, weights * (kind_of != winners[tracks]))
    return kinds[winners[tracks]], against[tracks] / np.bincount(tracks, weights)[tracks]
