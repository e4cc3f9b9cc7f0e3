"""DAN as a task for the training loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from dan_jax.affinity import pretrained
from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.loss import losses
from dan_jax.affinity.model import DAN
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.training import hosts
from dan_jax.training.dan import match_accuracy
from dan_jax.training.dan.augment import crowded
from dan_jax.training.dan.frozen_trunk import CachedEmbedder, TrunkCache, TrunkPairs
from dan_jax.training.dan.pairs import BankPairs, FramePairs, distinct_videos
from dan_jax.training.task import DEVICE_AXIS, Batch, Metrics, Task, Variables

Sampler = Callable[[np.random.Generator], Batch]
CPU_ADVICE = "configs/mot17_cpu.py trains the paper's network on a CPU in about an hour"
FROZEN = "frozen"  # The collection of the backbone's stages that are not trained.


def make_task(
    config: ConfigDict, training: list[Sequence], held_out: list[Sequence], example: Sampler | None = None
) -> Task:
    """Pass another task's `example` to share its bank of crops or features."""
    model = DAN.from_settings(config.model.to_dict())
    training, held_out = distinct_videos(training), distinct_videos(held_out)
    start = initial_variables(model, config)
    cached = model.pooling == "stripes" and not (config.tuned_stages or model.extended or model.pyramid_width)
    if example is None and config.trunk_cache:
        example = TrunkPairs(training, model, TrunkCache(config.trunk_cache, model, thawed(start)), config)
    elif example is None and (cached or model.crops):
        example = BankPairs(training, Embedder(model, thawed(start), jax.local_devices()[0]), config, cached)
    elif example is None:
        example = FramePairs(training, model, config)

    def loss(variables: Variables, batch: Batch, key: jax.Array) -> tuple[jax.Array, tuple[Metrics, Variables]]:
        if config.augment.crowding and model.crops and not cached:
            crops, boxes = (jax.lax.collapse(batch[name], 0, 3) for name in ("pictures", "boxes"))
            crops = crowded(crops, boxes, config.augment.crowding, jax.random.fold_in(key, 1))
            batch = batch | {"pictures": crops}
        logits, updated = model.clone(axis_name=DEVICE_AXIS).apply(
            thawed(variables), batch, train=True, rngs={"dropout": key}, mutable=["batch_stats"]
        )
        parts = jax.tree.map(jnp.mean, jax.vmap(losses)(logits, batch["ids"]))
        return parts.pop("loss"), (parts, dict(updated))

    def evaluate(variables: Variables) -> dict[str, float]:
        embedder = make_embedder(config, thawed(variables))
        clips = [sequence.clip(sequence.frames[: config.data.eval_frames]) for sequence in held_out]
        found = hosts.share(lambda clip: match_accuracy.trials(clip, embedder, stride=15), clips)
        unseen = [match_accuracy.among_unseen(t, c.name, training) for t, c in zip(found, clips, strict=True)]
        tables = {"match_accuracy": Boxes.join(found), "match_accuracy_unseen": Boxes.join(unseen)}
        scores = {name: match_accuracy.accuracy(table) for name, table in tables.items() if len(table)}
        return scores | {"trials": sum(map(len, found))}

    advice = CPU_ADVICE if isinstance(example, FramePairs) else ""
    return Task(lambda _: start, loss, example, evaluate if held_out else None, advice)


def make_embedder(config: ConfigDict, variables: Variables) -> Embedder:
    model = DAN.from_settings(config.model.to_dict())
    if config.trunk_cache:
        return CachedEmbedder(model, variables, TrunkCache(config.trunk_cache, model, variables))
    return Embedder(model, variables, jax.local_devices()[0])


def initial_variables(model: DAN, config: ConfigDict) -> Variables:
    """Random variables with the pretrained backbone put in, and its untuned stages set apart."""
    key = jax.random.key(config.train.seed)
    shapes = jax.eval_shape(model.initial_variables, key)["params"]["backbone"]
    loaded = pretrained.load_backbone(config.pretrained, shapes) if config.pretrained else None

    def init(loaded: dict[str, Any] | None) -> Variables:
        variables = model.initial_variables(key)
        if loaded:
            variables["params"]["backbone"] = loaded
        return variables

    variables = traverse_util.flatten_dict(jax.device_get(jax.jit(init)(loaded)))
    frozen = sorted(shapes, reverse=True)[config.tuned_stages :]
    return traverse_util.unflatten_dict(
        {(FROZEN, *path[2:]) if path[2] in frozen else path: array for path, array in variables.items()}
    )


def thawed(variables: Variables) -> Variables:
    """The variables as the model takes them, with the frozen stages among the parameters."""
    params = variables["params"]
    backbone = variables.get(FROZEN, {}) | params.get("backbone", {})
    return {"params": params | {"backbone": backbone}, "batch_stats": variables["batch_stats"]}
