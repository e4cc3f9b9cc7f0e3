"""Training data for the default tracker: run it on a labelled scene, and mark the choices that it met."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from scipy.special import expit

from dan_jax.data.overlaps import overlapping
from dan_jax.data.sequence import Boxes
from dan_jax.flow import glances, online, smoothing, tracklets
from dan_jax.flow.clip import Clip
from dan_jax.flow.graph import pad
from dan_jax.flow.networks import Weights, among_rivals, in_batches, run
from dan_jax.flow.replay import Replay
from dan_jax.flow.solver import match
from dan_jax.training.scenes import EXCUSED, Scene
from sort_jax.boxes import to_centres, to_corners

GROUP = 128  # Links that are trained on together, with their rivals among them.
_EASY_SHARE = 0.1  # Of the links that the tracker already gets right, this share is kept, with more weight.
_BOXES_KEPT, _GROUPS_KEPT = 1000, 100  # From one scene, so that no crowd drowns the others.


_SENIORITY = 5  # Boxes. A younger track should yield to an older one of the same object.


class Links(NamedTuple):
    features: Any
    sources: Any
    targets: Any
    labels: Any
    weights: Any


class Verdicts(NamedTuple):
    features: Any
    boxes: Any  # (n, candidates, 4)
    truth: Any  # (n, 4) Zeros where there is no object.
    worth: Any  # What a perfect box would be worth, from 0 to 1.
    judged: Any  # Whether the box counts at all.
    lives: Any  # Whether a track that is missed next will be seen again, or -1 where that is not asked.


Lessons = dict[str, Any]  # `Links` or `Verdicts` by the name of the network that they train.


def study(scene: Scene, weights: Weights, rng: np.random.Generator) -> Lessons:
    """With looks, the lessons are for the two appearance networks. Without, for the other four."""
    looks = None if scene.looks is None else scene.looks * glances.chosen(scene.detections)[:, None]
    clip = Clip.of(scene.detections, scene.rate, looks)
    traces: list[tuple[np.ndarray, online.Trace]] = []
    _, seeds = Replay(weights, scene.rate).track(clip.boxes, looks, witness=lambda *seen: traces.append(seen))
    objects, lengths = _followed(clip.boxes.ids, seeds.previous)
    rounds: list[tracklets.Round] = []
    linked = tracklets.link(clip, weights, seeds, witness=rounds.append)
    links = {
        "online": [_step_links(clip.boxes, objects, lengths, *seen) for seen in traces],
        "offline": [
            _round_links(clip.boxes, graph, index * len(clip.boxes)) for index, graph in enumerate(rounds)
        ],
    }
    names = {mode: mode + ("_link" if scene.looks is None else "_look") for mode in links}
    lessons: Lessons = {
        name: _grouped(name, joined(links[mode]), weights, rng) for mode, name in names.items() if links[mode]
    }
    if scene.looks is None:
        lessons["online_box"] = _sample(_step_verdicts(scene, objects, seeds.previous, traces), rng)
        lessons["offline_box"] = _sample(_draft_verdicts(scene, smoothing.draft(clip, linked)), rng)
    return lessons


def joined(parts: list[Any]) -> Any:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def _link_weights(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Nothing is known of a link between two false boxes, or to one that is not judged."""
    return ((np.maximum(before, after) >= 0) & (np.minimum(before, after) != EXCUSED)).astype(np.float32)


def _round_links(boxes: Boxes, graph: tracklets.Round, offset: int) -> Links:
    """A track should go on to the earliest candidate that follows the same object."""
    count, linked = len(boxes), np.flatnonzero(graph.previous >= 0)
    following = np.full(count, -1)  # With the rows in reverse.
    following[count - 1 - graph.previous[linked]] = count - 1 - linked
    before = _followed(boxes.ids, graph.previous)[0][graph.sources]
    after = _followed(boxes.ids[::-1], following)[0][::-1][graph.targets]
    nearness = boxes.frames[graph.sources] - boxes.frames[graph.targets]
    labels = _best(_best((before == after) & (before >= 0), graph.sources, nearness), graph.targets, nearness)
    return Links(
        graph.features, graph.sources + offset, graph.targets + offset, labels, _link_weights(before, after)
    )


def _best(chosen: np.ndarray, owners: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Of each owner's `chosen` links, the one of most merit."""
    order = np.flatnonzero(chosen)[np.argsort(-merit[chosen], kind="stable")]
    return np.isin(np.arange(len(chosen)), order[np.unique(owners[order], return_index=True)[1]])


def _draft_verdicts(scene: Scene, draft: smoothing.Draft) -> Verdicts:
    """Boxes take the true boxes that HOTA would give them: by overlap, and by how well their tracks agree."""
    by_frame, truth = np.argsort(draft.frames, kind="stable"), scene.truth
    pairs = overlapping(Boxes.of(draft.frames, to_corners(draft.boxes[:, 2].T).T), truth)
    labels, overlaps = pairs.columns, pairs.overlaps
    rows, objects = by_frame[pairs.rows], truth.ids.max(initial=0) + 1
    shared = np.zeros((draft.numbers.max() + 1, objects))
    np.add.at(shared, (draft.numbers[rows], truth.ids[labels]), overlaps**2)
    agreement = shared / np.maximum(np.bincount(draft.numbers)[:, None], np.bincount(truth.ids, minlength=1))
    rows, labels = match(
        rows, labels, overlaps**2 * (agreement[draft.numbers[rows], truth.ids[labels]] + 0.05)
    )
    targets, worth = np.zeros((len(by_frame), 4)), np.zeros(len(by_frame))
    targets[rows] = to_centres(truth.corners[labels].T).T
    worth[rows] = 0.6 + 0.4 * np.minimum(4 * agreement[draft.numbers[rows], truth.ids[labels]], 1)
    judged = scene.detections.ids[draft.rows] != EXCUSED
    return Verdicts(draft.features, draft.boxes, targets, worth, judged, np.full(len(worth), -1))


def _followed(ids: np.ndarray, previous: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """After each detection: the object that its track has mostly been on of late, and the track's length."""
    tracks: list[tuple[int, int, int]] = []
    for seen, before in zip(ids.tolist(), previous.tolist(), strict=True):
        held, evidence, length = tracks[before] if before >= 0 else (seen, 0, 0)
        evidence += (1 if seen == held else -1) * (3 if seen >= 0 else 1)
        tracks.append((seen if evidence < 0 else held, min(abs(evidence), 24), length + 1))
    objects, _, lengths = np.array(tracks).T
    return objects, lengths


def _step_links(
    boxes: Boxes, objects: np.ndarray, lengths: np.ndarray, rows: np.ndarray, trace: online.Trace
) -> Links:
    """A detection should join a track of its object: the established one, where there are two."""
    real = trace.candidates >= 0
    step, _, place = np.nonzero(real)
    sources, targets = trace.candidates[real], rows[step, place]
    before, after = objects[sources], boxes.ids[targets]
    merit = np.minimum(lengths[sources], _SENIORITY) + (trace.links.previous[step, place] == sources) / 2
    labels = _best((before == after) & (before >= 0), targets, merit)
    queued = np.arange(real[0].size) < real.sum((1, 2))[:, None]
    features = trace.link_features[queued.reshape(real.shape)]
    owners = boxes.frames[targets] * len(boxes) + sources
    return Links(features, owners, targets, labels, _link_weights(before, after))


def _step_verdicts(
    scene: Scene, objects: np.ndarray, previous: np.ndarray, traces: list[tuple[np.ndarray, online.Trace]]
) -> Verdicts:
    """A track should give its object's box. If it is then missed, it should wait if its object returns."""
    boxes, truth = scene.detections, scene.truth
    steps, count = np.unique(boxes.frames, return_inverse=True)[1], len(boxes)

    def keys(table: Boxes) -> Iterator[tuple[int, int]]:
        return zip(table.frames.tolist(), table.ids.tolist(), strict=True)

    label_of = {key: row for row, key in enumerate(keys(truth))}
    labels = np.array([label_of.get(key, -1) for key in keys(boxes)], int)
    centres = to_centres(np.vstack([truth.corners, np.zeros(4)])[labels].T).T
    worth = (labels >= 0) * np.where(objects == boxes.ids, 1, 0.5)

    present = np.zeros((steps[-1] + 2, boxes.ids.max() - EXCUSED + 1), bool)
    present[steps, boxes.ids] = True
    to_come = np.logical_or.accumulate(present[::-1])[::-1]
    returns = (objects >= 0) & (to_come & ~present)[steps + 1, objects]
    goes_on = np.isin(np.arange(count), previous[steps[previous] == steps - 1]) | (steps == steps[-1])
    features, candidates = (
        np.concatenate([getattr(trace, name)[rows >= 0] for rows, trace in traces])
        for name in ("box_features", "boxes")
    )
    return Verdicts(
        features, candidates, centres, worth, boxes.ids != EXCUSED, np.where(goes_on, -1, returns)
    )


def _sample(verdicts: Verdicts, rng: np.random.Generator) -> Verdicts:
    rows = rng.permutation(len(verdicts.worth))[:_BOXES_KEPT]
    return Verdicts(*(field[rows].astype(np.float32) for field in verdicts))


def _grouped(name: str, links: Links, weights: Weights, rng: np.random.Generator) -> Links:
    """Drops most easy links, and cuts the others into groups that keep rivals together."""
    (logits,) = in_batches(functools.partial(_logits, name, weights.on_device), links.features)
    hopeless = (logits < -7) & ~links.labels
    rows = np.flatnonzero(~hopeless | (rng.random(len(logits)) < _EASY_SHARE))
    sources, targets = (
        np.unique(side[rows], return_inverse=True)[1] for side in (links.sources, links.targets)
    )
    count = len(rows)
    errors = np.abs(
        expit(among_rivals(logits[rows].astype(float), sources, targets, count)) - links.labels[rows]
    )
    graph = scipy.sparse.coo_array((np.ones(count), (sources, targets + count)), shape=(2 * count, 2 * count))
    parts = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][sources]
    easy = np.bincount(parts, errors * links.weights[rows]) < 0.02
    kept = (~easy | (rng.random(len(easy)) < _EASY_SHARE)) & (np.bincount(parts, links.weights[rows]) > 0)
    boost = np.where(hopeless[rows] | easy[parts], 1 / _EASY_SHARE, 1)
    order = np.lexsort((sources, parts))
    order = order[kept[parts[order]]]
    groups = np.split(order, _cuts(parts[order]))
    groups = [groups[index] for index in rng.permutation(len(groups))[:_GROUPS_KEPT]]

    def table(values: Callable[[np.ndarray], np.ndarray], dtype: type) -> np.ndarray:
        return np.stack([pad(values(group).astype(dtype), GROUP) for group in groups])

    return Links(
        table(lambda group: links.features[rows[group]], np.float16),
        table(lambda group: np.unique(sources[group], return_inverse=True)[1], np.int32),
        table(lambda group: np.unique(targets[group], return_inverse=True)[1], np.int32),
        table(lambda group: links.labels[rows[group]], np.float32),
        table(lambda group: links.weights[rows[group]] * boost[group], np.float32),
    )


def _cuts(parts: np.ndarray) -> list[int]:
    """Where to cut into groups: between parts, unless that would leave a group more than half empty."""
    cuts = [0]
    while (limit := cuts[-1] + GROUP) < len(parts):
        boundary = int(parts.searchsorted(parts[limit]))
        cuts.append(boundary if boundary >= limit - GROUP // 2 else limit)
    return cuts[1:]


@functools.partial(jax.jit, static_argnames="name")
def _logits(name: str, params: dict[str, Any], features: jax.Array) -> tuple[jax.Array]:
    return (run(name, params, features)[:, 0],)
