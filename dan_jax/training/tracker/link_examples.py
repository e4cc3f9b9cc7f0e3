"""The links that the tracker weighed in a rollout, and which of them were right."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Float, Int
from scipy.special import expit

from dan_jax.data.batches import pad
from dan_jax.data.sequence import Boxes
from dan_jax.data.simulation.scene import EXCUSED
from dan_jax.flow.features import votes
from dan_jax.flow.features.named import Features
from dan_jax.flow.networks import Network
from dan_jax.flow.offline.rounds import RoundGraph
from dan_jax.flow.online.tracker import Trace
from dan_jax.flow.rivals import among_rivals
from dan_jax.training.tracker.examples import inputs_of, joined, outputs_of
from sort_jax.arrays import Array

GROUP = 128  # Links that are trained on together, with their rivals among them.
_GROUPS_KEPT = 24  # From one scene, so that no crowd drowns the others.
_EASY_SHARE = 0.1  # Of the links that the tracker already gets right, this share is kept, with more weight.
_ASKED_OFTEN = 0.25  # The weight of a question that a track asks in each of its first frames,
_ASKED_ONCE = 3.0  # and of one that a whole track asks.
_SENIORITY = 8  # Boxes. A younger track should yield to an older one of the same object.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LinkExamples:
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    rows: Float[Array, "*links features"]
    sources: Int[Array, " *links"]
    targets: Int[Array, " *links"]
    labels: Float[Array, " *links"]
    weights: Float[Array, " *links"]

    def sampled(self, network: Network, rng: np.random.Generator) -> LinkExamples:
        """Drops most easy links, and cuts the others into groups that keep rivals together."""
        inputs = inputs_of(network, self.names, self.rows)
        logits = outputs_of(network, inputs)["logit"].astype(float)
        hopeless = (logits < -7) & ~self.labels
        rows = np.flatnonzero(~hopeless | (rng.random(len(logits)) < _EASY_SHARE))
        sources, targets = (np.unique(side[rows], return_inverse=True)[1] for side in (self.sources, self.targets))
        count = len(rows)
        errors = np.abs(expit(among_rivals(logits[rows], sources, targets, count)) - self.labels[rows])
        graph = scipy.sparse.coo_array((np.ones(count), (sources, targets + count)), shape=(2 * count + 1,) * 2)
        parts = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][sources]
        easy = np.bincount(parts, errors * self.weights[rows]) < 0.02
        kept = (~easy | (rng.random(len(easy)) < _EASY_SHARE)) & (np.bincount(parts, self.weights[rows]) > 0)
        boost = np.where(hopeless[rows] | easy[parts], 1 / _EASY_SHARE, 1)
        order = np.lexsort((sources, parts))
        order = order[kept[parts[order]]]
        groups = np.split(order, _cuts(parts[order]))
        groups = [groups[index] for index in rng.permutation(len(groups))[:_GROUPS_KEPT]]

        def table(values: Callable[[np.ndarray], np.ndarray], dtype: type) -> np.ndarray:
            stacked = np.stack([pad(values(group).astype(dtype), GROUP) for group in groups])
            return stacked if len(order) else stacked[:0]

        return LinkExamples(
            names=network.inputs,
            rows=table(lambda group: inputs[rows[group]], np.float16),
            sources=table(lambda group: np.unique(sources[group], return_inverse=True)[1], np.int32),
            targets=table(lambda group: np.unique(targets[group], return_inverse=True)[1], np.int32),
            labels=table(lambda group: self.labels[rows[group]], np.float32),
            weights=table(lambda group: self.weights[rows[group]] * boost[group], np.float32),
        )


def followed(ids: np.ndarray, previous: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """After each detection: the object that its track has mostly been on of late, and the track's length."""
    tracks: list[tuple[int, int, int]] = []
    for seen, before in zip(ids.tolist(), previous.tolist(), strict=True):
        held, evidence, length = tracks[before] if before >= 0 else (seen, 0, 0)
        evidence += (1 if seen == held else -1) * (3 if seen >= 0 else 1)
        tracks.append((seen if evidence < 0 else held, min(abs(evidence), 24), length + 1))
    objects, _, lengths = np.array(tracks).T
    return objects, lengths


def of_steps(
    boxes: Boxes, objects: np.ndarray, lengths: np.ndarray, traces: list[tuple[np.ndarray, Trace]]
) -> LinkExamples:
    """A detection should join a track of its object: the established one, where there are two."""

    def of_scan(rows: np.ndarray, trace: Trace) -> LinkExamples:
        real = trace.candidates >= 0
        step, _, place = np.nonzero(real)
        sources = trace.candidates[real]
        targets = rows[step, place]
        before = objects[sources]
        after = boxes.ids[targets]
        chosen = trace.links.previous[step, place] == sources
        merit = np.minimum(lengths[sources], _SENIORITY) + _SENIORITY * (trace.candidate_ids[real] > 0) + chosen / 2
        labels = _best((before == after) & (before >= 0), targets, merit)
        queued = np.arange(real[0].size) < real.sum((1, 2))[:, None]
        features = trace.link_features.values.mT[queued]
        owners = boxes.frames[targets] * len(boxes) + sources
        return LinkExamples(trace.link_features.names, features, owners, targets, labels, _weights(before, after))

    return joined([of_scan(*scan) for scan in traces])


def of_rounds(boxes: Boxes, graphs: list[RoundGraph]) -> LinkExamples:
    """A track should go on to the earliest candidate that follows the same object."""
    count = len(boxes)

    def of_round(offset: int, graph: RoundGraph) -> LinkExamples:
        linked = np.flatnonzero(graph.previous >= 0)
        following = np.full(count, -1)  # With the rows in reverse.
        following[count - 1 - graph.previous[linked]] = count - 1 - linked
        before = followed(boxes.ids, graph.previous)[0][graph.sources]
        after = followed(boxes.ids[::-1], following)[0][::-1][graph.targets]
        nearness = boxes.frames[graph.sources] - boxes.frames[graph.targets]
        labels = _best(_best((before == after) & (before >= 0), graph.sources, nearness), graph.targets, nearness)
        names, features = graph.features.names, graph.features.values.T
        return LinkExamples(
            names, features, graph.sources + offset, graph.targets + offset, labels, _weights(before, after)
        )

    return joined([of_round(index * count, graph) for index, graph in enumerate(graphs)])


def of_arrivals(objects: np.ndarray, traces: list[tuple[np.ndarray, Trace]]) -> LinkExamples:
    """The lost identities that young tracks were weighed against, online."""
    parts = []
    for rows, trace in traces:
        assert trace.returned
        asked = trace.returned.sources >= 0
        features = trace.returned.features
        parts.append(
            (features.values.mT[asked], objects[trace.returned.sources[asked]], objects[rows[asked]], rows[asked])
        )
    values, before, after, targets = map(np.concatenate, zip(*parts, strict=True))
    return _unrivalled(features.names, values, before, after, targets, _ASKED_OFTEN)


def of_returns(boxes: Boxes, numbers: np.ndarray, weighed: list[tuple[int, int, Features]]) -> list[LinkExamples]:
    """The same offline, where a track's object is that of most of its boxes."""
    if not weighed:
        return []
    objects, _ = votes.count(numbers, boxes.ids, np.ones(len(boxes)))
    sources, targets, features = zip(*weighed, strict=True)
    rows = np.hstack([each.values for each in features]).T
    return [
        _unrivalled(
            features[0].names,
            rows,
            objects[list(sources)],
            objects[list(targets)],
            len(boxes) + np.array(targets),
            _ASKED_ONCE,
        )
    ]


def _unrivalled(
    names: tuple[str, ...],
    rows: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    targets: np.ndarray,
    weight: float,
) -> LinkExamples:
    return LinkExamples(
        names, rows, targets, targets, (before == after) & (before >= 0), weight * _weights(before, after)
    )


def _weights(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Nothing is known of a link between two boxes of no object, or to one that is not judged."""
    return ((np.maximum(before, after) >= 0) & (before != EXCUSED) & (after != EXCUSED)).astype(np.float32)


def _best(chosen: np.ndarray, owners: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Of each owner's `chosen` links, the one of most merit."""
    order = np.flatnonzero(chosen)[np.argsort(-merit[chosen], kind="stable")]
    best = np.zeros(len(chosen), bool)
    best[order[np.unique(owners[order], return_index=True)[1]]] = True
    return best


def _cuts(parts: np.ndarray) -> list[int]:
    """Where to cut into groups: between parts, unless that would leave a group more than half empty."""
    cuts = [0]
    while (limit := cuts[-1] + GROUP) < len(parts):
        boundary = int(parts.searchsorted(parts[limit]))
        cuts.append(boundary if boundary >= limit - GROUP // 2 else limit)
    return cuts[1:]
