"""The Deep Network Flow experiment: learn costs through the layer, and score them beside hand-made ones."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dan_jax.affinity.embedder import VERSION_1, Embedder
from dan_jax.data.formats import kitti
from dan_jax.data.load import load_part, load_sequences
from dan_jax.data.sequence import Sequence
from dan_jax.errors import InputError
from dan_jax.evaluation.scoring import Scores, score
from dan_jax.flow.layer import smooth_flow
from dan_jax.flow.loss import logistic_loss, squared_loss
from dan_jax.flow.paper import MODES, NetworkFlow, candidates
from dan_jax.flow.paper.costs import Costs, Features, Gate, hand_made
from dan_jax.progress import progress
from dan_jax.training import hosts, loop
from dan_jax.training.flow.windows import Labelled
from dan_jax.training.results import finish
from dan_jax.training.settings import loop_settings
from dan_jax.training.task import Batch, Metrics, Task, Variables

LOSSES = ("layer", "logistic")
_LEAST = {
    **dict.fromkeys(("window.frames", "window.nodes", "window.links", "hand_made.frames"), 1),
    **dict.fromkeys(("gate.max_gap", "gate.growth", "model.hidden"), 1),
    **dict.fromkeys(("gate.reach", "gate.speed", "window.core", "loss.temperature"), 0),
    **dict.fromkeys(("loss.weights.ambiguous", "loss.weights.positive", "loss.weights.link"), 0),
}


def default_config() -> ConfigDict:
    config = ConfigDict()
    config.experiment = "flow"
    config.mode = "whole"  # How held-out frames are tracked. Or "near_online", or "online".
    config.gate = ConfigDict(vars(Gate()))

    config.model = ConfigDict()
    config.model.hidden = (32, 32)  # The paper's "MLP 2". (64,) is its "MLP 1", and () its "linear".
    config.model.cover = False  # An extra feature, which exposes a detector's duplicate boxes.
    config.model.appearance = False  # The image terms. They need frames.
    config.model.affinity = False
    config.model.alfd = False  # The motion of points inside the boxes. It needs frames and OpenCV.
    config.dan_checkpoint = ""  # The DAN behind the image terms; by default the shipped one with a frozen backbone.

    config.window = ConfigDict()
    config.window.frames = 16  # In training and in sliding windows.
    config.window.nodes = 48  # A training window keeps the neighbours of one detection that fit in this room.
    config.window.links = 512
    config.window.core = 0.5  # The loss covers this central share of its frames and nodes. The paper's is 1.

    config.loss = ConfigDict()
    config.loss.kind = "layer"  # Or "logistic": each variable alone, with no solver.
    config.loss.temperature = 30.0  # 0 for the paper's: the number of variables divided by 0.1.
    config.loss.weights = ConfigDict({"ambiguous": 0.3, "positive": 1.0, "link": 0.3})

    config.hand_made = ConfigDict()  # The baseline's grid, and how much of each sequence it is searched on.
    config.hand_made.det = (-0.5, -1.0, -2.0, -4.0)
    config.hand_made.gap = (0.05, 0.2, 0.6, 2.0)
    config.hand_made.ends = (0.5, 1.0, 2.0, 4.0, 8.0)
    config.hand_made.frames = 200

    config.train = loop_settings()
    config.train.update(steps=800, batch_size=8, learning_rate=1e-2, schedule="cosine", clip_norm=1.0, threads=0)
    return config


def run(config: ConfigDict, data_dir: str | None, workdir: epath.Path) -> dict[str, Scores]:
    """Trains on the sequences outside KITTI's `val` list, or else on first halves, and scores the rest."""
    check(config)
    if not data_dir:
        raise InputError(
            "set --data_dir to MOT17 (https://motchallenge.net/data/MOT17/) or to KITTI's tracking folder "
            "(https://www.cvlibs.net/datasets/kitti/eval_tracking.php) with your detections in det_02"
        )
    training, held_out = _split(data_dir, uses_images(config) or config.model.alfd)
    embedder = load_embedder(config, training + held_out)
    labelled = [Labelled.of(sequence, Gate(**config.gate), embedder, config.model.alfd) for sequence in training]
    learned = learn(config, labelled, embedder, workdir)
    baseline = best_hand_made(config, hosts.share(functools.partial(grid_errors, config), labelled))
    trackers = {"hand-made": baseline, "flow": learned}
    tracking = {label: functools.partial(each.track, mode=config.mode) for label, each in trackers.items()}
    return finish(workdir, learned.save, held_out, tracking, "official")


def check(config: ConfigDict) -> None:
    for name, value, choices in (("mode", config.mode, MODES), ("loss.kind", config.loss.kind, LOSSES)):
        if value not in choices:
            raise InputError(f"config.{name} is {value!r}; choose from {', '.join(choices)}")
    for name, lowest in _LEAST.items():
        if not all(lowest <= number < math.inf for number in np.ravel(config[name])):
            raise InputError(f"config.{name} is {config[name]}; it must be {lowest} or more")
    if not _grid(config):
        raise InputError("config.hand_made needs at least one value for each of det, gap and ends")


def uses_images(config: ConfigDict) -> bool:
    return config.model.appearance or config.model.affinity


def load_embedder(config: ConfigDict, sequences: list[Sequence]) -> Embedder | None:
    if not uses_images(config):
        return None
    if blind := [sequence.name for sequence in sequences if sequence.images is None]:
        raise InputError(f"{blind[0]}: has no frames; add them, or turn off config.model.appearance and affinity")
    return Embedder.load(config.dan_checkpoint or VERSION_1)


def learn(
    config: ConfigDict,
    labelled: list[Labelled],
    embedder: Embedder | None = None,
    workdir: epath.Path | None = None,
) -> NetworkFlow:
    variables = loop.train(make_task(config, labelled), config, workdir)
    return NetworkFlow(Costs(**config.model), variables, Gate(**config.gate), config.window.frames, embedder)


def make_task(config: ConfigDict, labelled: list[Labelled]) -> Task:
    model, window, weights = Costs(**config.model), config.window.to_dict(), config.loss.weights.to_dict()
    anchors = [np.flatnonzero(each.judged) for each in labelled]
    bounds = np.cumsum([0, *map(len, anchors)])
    if not any((each.ids >= 0).any() for each in labelled):
        raise InputError("no detection in the training frames overlaps a label; check that both files are in pixels")

    def example(random: np.random.Generator) -> Batch:
        draw = random.integers(bounds[-1])
        index = np.searchsorted(bounds, draw, "right") - 1
        return labelled[index].window(anchors[index][draw - bounds[index]], weights=weights, **window)

    def loss(variables: Variables, batch: Batch, key: jax.Array) -> tuple[jax.Array, tuple[Metrics, Variables]]:
        value, metrics = _loss(variables, batch, model, config.loss.kind, config.loss.temperature or None)
        return value, (metrics, {})

    return Task(lambda key: _init(model, key, example(np.random.default_rng(0))["features"]), loss, example)


def grid_errors(config: ConfigDict, labelled: Labelled) -> list[int]:
    """MOTA's errors on a sequence's middle frames, under each hand-made setting."""
    frames, length = labelled.sequence.frames, config.hand_made.frames
    clip = labelled.sequence.clip(frames[max(len(frames) - length, 0) // 2 :][:length])
    graph = candidates(clip.detections, Gate(**config.gate))

    def errors(setting: tuple[float, ...]) -> int:
        scores = score([clip], [_hand_made(config, setting).link(clip.detections, graph)])
        parts = [part["pooled"] for part in scores.get("classes", {"all": scores}).values()]
        return sum(part["FP"] + part["FN"] + part["IDSW"] for part in parts)

    return list(map(errors, progress(_grid(config), "Grid search")))


def best_hand_made(config: ConfigDict, errors: list[list[int]]) -> NetworkFlow:
    """The setting with the best pooled MOTA, from the `grid_errors` of the training sequences."""
    return _hand_made(config, _grid(config)[np.sum(errors, axis=0).argmin()])


def _grid(config: ConfigDict) -> list[tuple[float, ...]]:
    return list(itertools.product(config.hand_made.det, config.hand_made.gap, config.hand_made.ends))


def _hand_made(config: ConfigDict, setting: tuple[float, ...]) -> NetworkFlow:
    return NetworkFlow(Costs(hidden=()), hand_made(*setting), Gate(**config.gate), config.window.frames)


def _split(folder: str, images: bool) -> tuple[list[Sequence], list[Sequence]]:
    if kitti.val_names(folder):
        return load_part(folder, "train", images), load_part(folder, "val", images)
    halves = [sequence.halves() for sequence in load_sequences(folder, images=images)]
    return [first for first, _ in halves], [second for _, second in halves]


@functools.partial(jax.jit, static_argnums=0)
def _init(model: Costs, key: jax.Array, features: Features) -> Variables:
    return dict(model.init(key, features))


@functools.partial(jax.jit, static_argnames=("model", "kind"))
def _loss(
    variables: Variables, batch: Batch, model: Costs, kind: str, temperature: float | None
) -> tuple[jax.Array, Metrics]:
    def of_window(window: Batch) -> tuple[jax.Array, Metrics]:
        costs = model.costs(variables, window["features"])
        if kind == "logistic":
            return logistic_loss(costs, window["truth"], window["weights"]), {}
        flow, converged, steps = smooth_flow(window["graph"], costs, temperature)
        metrics = {"unconverged": 1.0 - converged, "newton_steps": steps}
        return squared_loss(flow, window["truth"], window["weights"]), metrics

    losses, metrics = jax.tree.map(jnp.mean, jax.vmap(of_window)(batch))
    return losses / batch["graph"].node_mask.shape[1], metrics
