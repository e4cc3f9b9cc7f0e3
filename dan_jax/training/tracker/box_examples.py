"""The boxes that the tracker weighed in a rollout, and what it should have said of each."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Float
from scipy.special import expit

from dan_jax.data.overlaps import overlapping
from dan_jax.data.sequence import Boxes
from dan_jax.data.simulation.scene import FALSE, Scene
from dan_jax.flow.features.link import TRAINED_GAP
from dan_jax.flow.networks import Network
from dan_jax.flow.offline.smoothing import CANDIDATES, Draft
from dan_jax.flow.online.tracker import Trace
from dan_jax.flow.solver import match
from dan_jax.training.tracker.examples import inputs_of, outputs_of
from sort_jax.arrays import Array
from sort_jax.boxes import to_centres, to_corners

NOT_ASKED = -1
_BOXES_KEPT = 700  # From one scene, so that no crowd drowns the others.
_START_WEIGHT = 10.0  # Every stream has a first frame, with no statistics yet, and training meets few of them.
_LASTING = 1.0  # Seconds. A track that follows its object for this long was worth an id.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class BoxExamples:
    names: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    rows: Float[Array, "n features"]
    boxes: Float[Array, "n candidates 4"]
    truth: Float[Array, "n 4"]  # Zeros where there is no object.
    worth: Float[Array, " n"]  # What a perfect box would be worth, from 0 to 1.
    returns: Float[Array, " n"]  # For a track that is missed next: whether its object is seen again.
    lasts: Float[Array, " n"]  # For a track with no id: how far it deserves one.
    weights: Float[Array, " n"]

    def sampled(self, network: Network, rng: np.random.Generator) -> BoxExamples:
        """Draws boxes by how wrong the network is on them, and weighs them to make up for that."""
        inputs = inputs_of(network, self.names, self.rows)
        outputs = outputs_of(network, inputs)
        need = 0.15 + np.abs(expit(outputs["quality"]) - self.worth) + 0.5 * (self.returns != NOT_ASKED)
        if "lasts" in outputs.names:
            need += 3 * (self.lasts != NOT_ASKED) * np.abs(expit(outputs["lasts"]) - self.lasts)
        need *= self.weights
        chances = np.minimum(need * _BOXES_KEPT / (need.sum() + 1e-9), 1)
        rows = np.flatnonzero(rng.random(len(need)) < chances)
        kept = jax.tree.map(lambda field: field[rows].astype(np.float32), self)
        weights = self.weights[rows] / chances[rows]
        weights *= len(rows) / (weights.sum() + 1e-9)
        return dataclasses.replace(
            kept, names=network.inputs, rows=inputs[rows].astype(np.float16), weights=weights.astype(np.float32)
        )


def of_steps(
    scene: Scene, objects: np.ndarray, previous: np.ndarray, traces: list[tuple[np.ndarray, Trace]]
) -> BoxExamples:
    """`objects` holds the one that each detection's track has been following."""
    boxes, truth = scene.detections, scene.truth
    keys = np.append(truth.frames * scene.objects + truth.ids, -1)
    order = keys.argsort()
    wanted = np.where(boxes.ids >= 0, boxes.frames * scene.objects + boxes.ids, -1)
    labels = order[keys[order].searchsorted(wanted).clip(max=len(truth))]
    true = (boxes.ids >= 0) & (keys[labels] == wanted)
    centres = to_centres(np.vstack([truth.corners, np.zeros(4)])[labels].T).T * true[:, None]

    def recorded(fields: list[np.ndarray]) -> np.ndarray:
        """A row for each detection, from each scan's (frames, ..., places) field."""
        scans = zip(traces, fields, strict=True)
        return np.concatenate([np.moveaxis(field, -1, 1)[rows >= 0] for (rows, _), field in scans])

    had_id = recorded([trace.had_id for _, trace in traces])
    return BoxExamples(
        names=traces[0][1].box_features.names,
        rows=recorded([trace.box_features.values for _, trace in traces]),
        boxes=recorded([trace.boxes for _, trace in traces]),
        truth=centres,
        worth=true * np.where(objects == boxes.ids, 1, 0.5),
        returns=_returns(scene, objects, previous),
        lasts=np.where(had_id, NOT_ASKED, _lasts(scene, previous)),
        weights=(boxes.ids >= FALSE) * np.where(boxes.frames <= boxes.frames[0] + 1, _START_WEIGHT, 1.0),
    )


def of_draft(scene: Scene, draft: Draft) -> BoxExamples:
    """Boxes take the true boxes that HOTA would give them: by overlap, and by how well their tracks agree."""
    truth = scene.truth
    corners = to_corners(draft.boxes[CANDIDATES.index("medium")]).T
    pairs = overlapping(Boxes.of(draft.frames, corners), truth)
    rows = np.argsort(draft.frames, kind="stable")[pairs.rows]
    shared = np.zeros((draft.numbers.max() + 1, scene.objects))
    np.add.at(shared, (draft.numbers[rows], truth.ids[pairs.columns]), pairs.overlaps**2)
    agreement = shared / np.maximum(
        np.bincount(draft.numbers)[:, None], np.bincount(truth.ids, minlength=scene.objects)
    )
    gains = pairs.overlaps**2 * (agreement[draft.numbers[rows], truth.ids[pairs.columns]] + 0.05)
    rows, labels = match(rows, pairs.columns, gains)
    count = len(draft.frames)
    targets = np.zeros((count, 4))
    targets[rows] = to_centres(truth.corners[labels].T).T
    worth = np.zeros(count)
    worth[rows] = 0.4 + 0.6 * np.minimum(4 * agreement[draft.numbers[rows], truth.ids[labels]], 1)
    not_asked = np.full(count, NOT_ASKED)
    return BoxExamples(
        names=draft.features.names,
        rows=draft.features.values.T,
        boxes=draft.boxes.transpose(2, 0, 1),
        truth=targets,
        worth=worth,
        returns=not_asked,
        lasts=not_asked,
        weights=1.0 * (scene.detections.ids[draft.rows] >= FALSE),
    )


def _returns(scene: Scene, objects: np.ndarray, previous: np.ndarray) -> np.ndarray:
    boxes = scene.detections
    steps = np.unique(boxes.frames, return_inverse=True)[1]
    present = np.zeros((steps[-1] + 2, scene.objects + 1), bool)
    present[steps, np.maximum(boxes.ids, -1)] = True
    to_come = np.logical_or.accumulate(present[::-1])[::-1]
    returns = (objects >= 0) & (to_come & ~present)[steps + 1, np.maximum(objects, -1)]
    goes_on = np.zeros(len(boxes), bool)
    goes_on[previous[(previous >= 0) & (steps[previous] == steps - 1)]] = True
    # Near the clip's end, an object that does not return may only have lacked the time.
    cut_short = (objects >= 0) & ~returns & (boxes.frames[-1] - boxes.frames < TRAINED_GAP / 3 * scene.rate)
    return np.where(goes_on | cut_short | (steps == steps[-1]), NOT_ASKED, returns)


def _lasts(scene: Scene, previous: np.ndarray) -> np.ndarray:
    """The true boxes that each detection's track has yet to take, as a share of what could be expected."""
    ids = scene.detections.ids
    ahead = (ids >= 0).astype(int).tolist()
    for row, before in reversed(list(enumerate(previous.tolist()))):
        if before >= 0:
            ahead[before] += ahead[row]
    order = np.argsort(ids, kind="stable")
    remaining = np.empty(len(ids))
    remaining[order] = ids[order].searchsorted(ids[order], "right") - np.arange(len(ids))
    steps = np.unique(scene.detections.frames)
    enough = max(_LASTING * scene.rate * len(steps) / (np.ptp(steps) + 1), 3)
    return (ids >= 0) * np.minimum(ahead / np.minimum(np.maximum(remaining, 3), enough), 1)
