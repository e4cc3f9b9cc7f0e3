"""Trains the default tracker on its own mistakes: run it, mark its choices, fit the networks, and repeat."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from etils import epath
from ml_collections import ConfigDict

from dan_jax.errors import InputError
from dan_jax.flow import layer
from dan_jax.flow.graph import Flow, Graph
from dan_jax.flow.networks import NETWORKS, Weights, among_rivals, blend, run
from dan_jax.progress import progress
from dan_jax.training import lessons, loop
from dan_jax.training.lessons import GROUP, Lessons, Links, Verdicts
from dan_jax.training.scenes import Scene
from dan_jax.training.settings import loop_settings
from dan_jax.training.task import Batch, Metrics, Task, Variables
from sort_jax.boxes import iou, to_corners

LOSSES = ("logistic", "flow", "both")
_GROUPS, _BOXES = 8, 256  # In one example.

SceneSource = Callable[[np.random.Generator], Scene]


def loop_defaults() -> ConfigDict:
    """`config.train` for these small networks. Each stage of a plan sets its own number of steps."""
    train = loop_settings()
    train.update(optimizer="adamw", learning_rate=4e-3, weight_decay=0.02, schedule="cosine", warmup_steps=50)
    train.update(batch_size=2, clip_norm=1.0, threads=0, log_every=500, devices=1)
    return train


def untrained(seed: int = 0) -> Weights:
    def init(key: jax.Array) -> dict[str, Any]:
        return {
            name: network.module.init(key, jnp.zeros((1, network.inputs)))["params"]
            for name, network in NETWORKS.items()
        }

    return Weights(jax.device_get(jax.jit(init)(jax.random.key(seed))))


def practise(
    weights: Weights,
    source: SceneSource,
    plan: ConfigDict,
    train: ConfigDict,
    workdir: epath.Path | None = None,
) -> Weights:
    """Runs each stage of `plan`: a number of `scenes` from `source`, then a number of `steps`."""
    if plan.loss not in LOSSES:
        raise InputError(f"the loss is {plan.loss!r}; choose one of {', '.join(LOSSES)}")
    previous: list[Lessons] = []
    for stage, (scenes, steps) in enumerate(zip(plan.scenes, plan.steps, strict=True)):
        generators = [np.random.default_rng([train.seed, stage, index]) for index in range(scenes)]
        drawn = ((source(rng), rng) for rng in progress(generators, "Practising"))
        latest = [lessons.study(scene, weights, rng) for scene, rng in drawn if len(scene.detections)]
        settings = ConfigDict({"train": {**train.to_dict(), "steps": steps}})
        task = make_task(weights, previous + latest, plan.loss)
        trained = loop.train(task, settings, workdir and workdir / f"stage{stage}")["params"]
        weights, previous = dataclasses.replace(weights, params=weights.params | trained), latest
    return weights


def make_task(weights: Weights, studied: list[Lessons], link_loss: str) -> Task:
    names = sorted({name for part in studied for name in part})
    tables = {name: lessons.joined([part[name] for part in studied if name in part]) for name in names}

    def example(rng: np.random.Generator) -> Batch:
        def draw(table: Any) -> Any:
            rows = rng.integers(len(table.features), size=_GROUPS if isinstance(table, Links) else _BOXES)
            return type(table)(*(field.take(rows, 0) for field in table))

        return {name: draw(table) for name, table in tables.items()}

    def loss(variables: Variables, batch: Batch, _: jax.Array) -> tuple[jax.Array, tuple[Metrics, Variables]]:
        losses = {}
        for name, table in jax.tree.map(lambda field: jax.lax.collapse(field, 0, 2), batch).items():
            network = functools.partial(run, name, variables["params"])
            losses[name] = (
                _links_loss(network, table, link_loss)
                if isinstance(table, Links)
                else _boxes_loss(network, table)
            )
        return jnp.stack(list(losses.values())).sum(), (losses, {})

    return Task(lambda _: {"params": {name: weights.params[name] for name in names}}, loss, example)


def _links_loss(network: Callable[[jax.Array], jax.Array], links: Links, kind: str) -> jax.Array:
    features = jax.lax.collapse(links.features, 0, 2).astype(jnp.float32)
    real = features.any(1).reshape(links.labels.shape)
    logits = jnp.where(real, network(features).reshape(real.shape), -30)
    errors = 0.0
    if kind != "flow":
        odds = jax.vmap(functools.partial(among_rivals, nodes=GROUP))(logits, links.sources, links.targets)
        errors += optax.sigmoid_binary_cross_entropy(odds, links.labels)
        errors += 0.05 * optax.sigmoid_binary_cross_entropy(
            logits, links.labels
        )  # Keeps logits on their scale.
    if kind != "logistic":
        # Not vmap: on a CPU, two batched factorisations at once can each wait for the other's threads.
        flow = jax.lax.map(lambda group: _flow(*group), (logits, links.sources, links.targets, real))
        errors += 4 * (flow - links.labels) ** 2
    return (errors * links.weights).mean()


def _flow(logits: jax.Array, sources: jax.Array, targets: jax.Array, real: jax.Array) -> jax.Array:
    """The links' flow through the differentiable layer, with every tracklet in use."""
    graph = Graph(sources, targets, real, jnp.ones(GROUP, bool))
    return layer.smooth_flow(graph, Flow(-logits, -30.0, 0.0, 0.0), temperature=5.0).flow.link


def _boxes_loss(network: Callable[[jax.Array], jax.Array], verdicts: Verdicts) -> jax.Array:
    outputs = network(verdicts.features)
    overlap = iou(to_corners(blend(outputs, verdicts.boxes).T).T, to_corners(verdicts.truth.T).T)
    value = verdicts.worth * jnp.clip((jax.lax.stop_gradient(overlap) - 0.2) / 0.55, 0, 1)
    placing = optax.sigmoid_binary_cross_entropy(outputs[:, 1], value) + 4 * verdicts.worth * (1 - overlap)
    living = optax.sigmoid_binary_cross_entropy(outputs[:, 0], verdicts.lives) * (verdicts.lives >= 0)
    return (verdicts.judged * placing + 0.3 * living).mean()
