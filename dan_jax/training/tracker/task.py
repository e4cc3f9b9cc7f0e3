"""Trains the default tracker on its own rollouts: run it, mark its choices, fit the networks, and repeat."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from etils import epath
from ml_collections import ConfigDict

from dan_jax.data.simulation import objects
from dan_jax.data.simulation.scene import Scene
from dan_jax.errors import InputError
from dan_jax.flow import layer
from dan_jax.flow.features.detection import RETIRED
from dan_jax.flow.features.named import Features
from dan_jax.flow.features.tracklet import COORDINATES
from dan_jax.flow.graph import Flow, Graph
from dan_jax.flow.networks import Network, Weights, blend
from dan_jax.flow.offline import smoothing
from dan_jax.flow.online import tracker
from dan_jax.flow.rivals import among_rivals
from dan_jax.progress import progress
from dan_jax.training import loop
from dan_jax.training.settings import loop_settings
from dan_jax.training.task import Batch, Metrics, Task, Variables
from dan_jax.training.tracker.box_examples import NOT_ASKED, BoxExamples
from dan_jax.training.tracker.examples import joined
from dan_jax.training.tracker.link_examples import GROUP, LinkExamples
from dan_jax.training.tracker.rollouts import Rollout, roll_out, sampled
from sort_jax.boxes import iou, to_corners

LOSSES = ("logistic", "flow", "both")
_GROUPS = 6  # In one example,
_BOXES = 384  # for each network.

SceneSource = Callable[[np.random.Generator], Scene]


def _shares(candidates: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"share.{candidate}.{coordinate}" for candidate in candidates for coordinate in COORDINATES)


# Each network's hidden widths and outputs. Its inputs are whatever features the tracker gives it.
_SHAPES = {
    "online_link": ((64, 48), ("logit",)),
    "online_box": ((64, 32), ("logit", "quality", "lasts", *_shares(tracker.CANDIDATES))),
    "online_appearance": ((48, 24), ("logit",)),
    "offline_link": ((64, 48), ("logit",)),
    "offline_box": ((64, 32), ("quality", *_shares(smoothing.CANDIDATES))),
    "offline_appearance": ((48, 24), ("logit",)),
    "return": ((48, 24), ("logit",)),
}


def loop_defaults() -> ConfigDict:
    """`config.train` for these small networks. Each stage of a plan sets its own number of steps."""
    train = loop_settings()
    train.update(optimizer="adamw", learning_rate=4e-3, weight_decay=0.02, schedule="cosine", warmup_steps=50)
    train.update(batch_size=2, clip_norm=1.0, threads=0, log_every=500, devices=1)
    return train


@functools.cache
def features_by_network() -> dict[str, tuple[str, ...]]:
    """The features that the tracker gives each network, less the retired ones, as a short rollout shows."""
    key = jax.random.key(0)
    blind = {
        name: Network.untrained(key, ["hits" if name == "offline_box" else "prior"], (), outputs)
        for name, (_, outputs) in _SHAPES.items()
    }
    scene = objects.crowd(np.random.default_rng(0), people=2, frames=5)
    embedded = scene.replace(embeddings=np.ones((len(scene.detections), 1), np.float32))
    rollout = roll_out(scene, Weights(blind)) | roll_out(embedded, Weights(blind))
    return {
        network: tuple(name for name in examples.names if name.rpartition(".")[2] not in RETIRED)
        for network, examples in rollout.items()
    }


def untrained(seed: int = 0) -> Weights:
    key = jax.random.key(seed)
    return Weights(
        {name: Network.untrained(key, inputs, *_SHAPES[name]) for name, inputs in features_by_network().items()}
    )


def widened(weights: Weights) -> Weights:
    """The same tracker, able to learn from the features that were added since it was trained."""
    params = {name: weights.params[name].with_inputs(inputs) for name, inputs in features_by_network().items()}
    return dataclasses.replace(weights, params=params)


def train_on_rollouts(
    weights: Weights, source: SceneSource, plan: ConfigDict, train: ConfigDict, workdir: epath.Path | None = None
) -> Weights:
    """Runs each stage of `plan`: a number of `scenes` from `source`, then a number of `steps`.

    A stage learns from its own rollouts and those of the two before.
    """
    if plan.loss not in LOSSES:
        raise InputError(f"the loss is {plan.loss!r}; choose one of {', '.join(LOSSES)}")
    stages: list[list[Rollout]] = []
    for stage, (count, steps) in enumerate(zip(plan.scenes, plan.steps, strict=True)):
        stages = [*stages[-2:], []]
        for index in progress(range(count), "Rollouts"):
            rng = np.random.default_rng([train.seed, stage, index])
            scene = source(rng)
            if len(scene.detections):
                stages[-1].append(sampled(roll_out(scene, weights), weights, rng))
        task = make_task(weights, [rollout for rollouts in stages for rollout in rollouts], plan.loss)
        settings = ConfigDict({"train": {**train.to_dict(), "steps": steps}})
        trained = loop.train(task, settings, workdir and workdir / f"stage{stage}")["params"]
        params = {name: dataclasses.replace(weights.params[name], layers=layers) for name, layers in trained.items()}
        weights = dataclasses.replace(weights, params=weights.params | params)
    return weights


def make_task(weights: Weights, rollouts: list[Rollout], link_loss: str) -> Task:
    names = sorted({name for rollout in rollouts for name in rollout})
    tables = {name: joined([rollout[name] for rollout in rollouts if name in rollout]) for name in names}

    def example(rng: np.random.Generator) -> Batch:
        def draw(table: LinkExamples | BoxExamples) -> LinkExamples | BoxExamples:
            rows = rng.integers(len(table.rows), size=_GROUPS if isinstance(table, LinkExamples) else _BOXES)
            return jax.tree.map(lambda field: field.take(rows, 0), table)

        return {name: draw(table) for name, table in tables.items()}

    def loss(variables: Variables, batch: Batch, _: jax.Array) -> tuple[jax.Array, tuple[Metrics, Variables]]:
        losses = {}
        for name, table in jax.tree.map(lambda field: jax.lax.collapse(field, 0, 2), batch).items():
            network = dataclasses.replace(weights.params[name], layers=variables["params"][name])
            outputs = network(Features(table.names, jax.lax.collapse(table.rows, 0, -1).astype(jnp.float32).T))
            is_links = isinstance(table, LinkExamples)
            losses[name] = _links_loss(outputs, table, link_loss) if is_links else _boxes_loss(outputs, table)
        return jnp.stack(list(losses.values())).sum(), (losses, {})

    return Task(lambda _: {"params": {name: weights.params[name].layers for name in names}}, loss, example)


def _links_loss(outputs: Features, links: LinkExamples, kind: str) -> jax.Array:
    real = links.rows[..., links.names.index("prior")] != 0
    logits = jnp.where(real, outputs["logit"].reshape(real.shape), -30)
    errors = 0.0
    if kind != "flow":
        odds = jax.vmap(functools.partial(among_rivals, nodes=GROUP))(logits, links.sources, links.targets)
        errors += optax.sigmoid_binary_cross_entropy(odds, links.labels)
        errors += 0.05 * optax.sigmoid_binary_cross_entropy(logits, links.labels)  # Keeps logits on their scale.
    if kind != "logistic":
        # Not vmap: on a CPU, two batched factorisations at once can each wait for the other's threads.
        flow = jax.lax.map(lambda group: _flow(*group), (logits, links.sources, links.targets, real))
        errors += 4 * (flow - links.labels) ** 2
    return (errors * links.weights).mean()


def _flow(logits: jax.Array, sources: jax.Array, targets: jax.Array, real: jax.Array) -> jax.Array:
    """The links' flow through the differentiable layer, with every tracklet in use."""
    graph = Graph(sources, targets, real, jnp.ones(GROUP, bool))
    return layer.smooth_flow(graph, Flow(-logits, -30.0, 0.0, 0.0), temperature=5.0).flow.link


def _boxes_loss(outputs: Features, examples: BoxExamples) -> jax.Array:
    blended = blend(outputs, examples.boxes.transpose(1, 2, 0))
    overlap = iou(to_corners(blended).T, to_corners(examples.truth.T).T)
    value = examples.worth * jnp.clip((jax.lax.stop_gradient(overlap) - 0.2) / 0.55, 0, 1)
    # The root makes the last hundredths of IoU count, so that boxes that are right stay as they are.
    misplaced = 3 * (1 - overlap) + 0.7 * jnp.sqrt(1.002 - overlap)
    errors = optax.sigmoid_binary_cross_entropy(outputs["quality"], value) + examples.worth * misplaced
    if "lasts" in outputs.names:
        for name, labels, weight in (("logit", examples.returns, 0.5), ("lasts", examples.lasts, 2.0)):
            errors += weight * optax.sigmoid_binary_cross_entropy(outputs[name], labels) * (labels != NOT_ASKED)
    return (examples.weights * errors).mean()
