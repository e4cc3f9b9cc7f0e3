"""The experiment that makes the default tracker's weights."""

import functools
import pathlib
from collections.abc import Callable

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dan_jax.affinity.embedder import Embedder
from dan_jax.data.load import load_part, load_sequences
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.simulation import embeddings, objects
from dan_jax.data.simulation.compose import compose
from dan_jax.data.simulation.scene import Scene, log_uniform
from dan_jax.errors import InputError
from dan_jax.evaluation.scoring import Scores
from dan_jax.flow.networks import APPEARANCE, Weights
from dan_jax.flow.pictures import schedule
from dan_jax.tracking import flow_sequences
from dan_jax.tracking.methods import Options
from dan_jax.tracking.sequences import track_sequences
from dan_jax.training import loop, results
from dan_jax.training.settings import named
from dan_jax.training.tracker import task
from dan_jax.training.tracker.labelling import labelled

# For each source of objects: its share of the scenes, and the chance that it gets a simulated detector.
# A data set is a folder of --data_dir, with an underscore for its hyphen.
_DATA_SETS = {
    "mot17_public": (9, 0.0),
    "mot17_yolox": (8, 0.1),
    "mot17_yolov10": (4, 0.0),
    "mot17_detr": (6, 0.0),
    "pets_detr": (1.5, 0.0),
    "extra_video": (2, 0.0),
    "kitti": (6, 0.15),
    "kitti_detr": (3, 0.0),
    "dancetrack": (11, 0.15),
    "gmot40": (3, 0.3),
    "soccernet_video": (1.5, 0.4),
    "sportsmot": (12, 0.4),
    "bee24": (3, 0.3),
    "uavdt": (3, 0.85),
    "sompt22": (3, 0.9),
    "mot20": (1, 0.9),
    "cells": (1.5, 0.6),
}
_SIMULATED = {"specks": (6, 0.65), "lanes": (9, 0.9), "walkers": (4, 0.9), "players": (5, 0.65), "traffic": (2, 0.9)}
_SIMULATED_WIDTH = 64
_MOST_CROPS = 600  # A second, that are embedded in the videos.


def default_config() -> ConfigDict:
    config = ConfigDict()
    config.experiment = "tracker"
    config.train = task.loop_defaults()
    config.start = ""  # Weights to go on from.
    config.shares = ConfigDict({name: float(share) for name, (share, _) in (_DATA_SETS | _SIMULATED).items()})
    config.scored = "mot17_yolox"  # Its val part is scored at the end. "" for simulated scenes.
    config.boxes = _plan(scenes=(20, 80, 250, 500, 900, 1100), steps=(400, 1500, 4000, 8000, 14_000, 70_000))

    # Most of these scenes get simulated embeddings. The others are videos, with the embeddings of a DAN that
    # has not seen them, as the shipped one has not seen users' videos.
    config.appearance = _plan(scenes=(60, 200, 500), steps=(600, 2500, 12_000))
    config.appearance.filmed = 0.35  # Their share.
    config.appearance.folders = ("mot17-video/train", "mot17-detr/train", "soccernet-video/train")
    config.appearance.dan_folders = ("extra-video/train", "kitti/training")
    return config


def simulated_config() -> ConfigDict:
    """No labels and no frames, so the weights carry no data set's terms."""
    config = default_config()
    config.shares.update(dict.fromkeys(_DATA_SETS, 0.0))
    config.shares.update(specks=8.0, walkers=12.0, players=11.0, traffic=5.0)
    config.update(scored="")
    config.boxes.update(scenes=(20, 80, 250, 600), steps=(400, 1500, 4000, 30_000))
    config.appearance.update(filmed=0.0, scenes=(60, 150, 300), steps=(600, 2500, 8000))
    return config


def run(config: ConfigDict, data_dir: str | None, workdir: epath.Path) -> dict[str, Scores]:
    if data_dir is None and (config.scored or any(config.shares[name] for name in _DATA_SETS)):
        raise InputError("set --data_dir to a folder of data sets, laid out as WORKSPACE.md describes")
    root = pathlib.Path(data_dir or "")
    if config.scored:
        scored = load_part(_folder(root, config.scored), "val")
    else:
        scenes = (scene_source(config, root)(np.random.default_rng([seed])) for seed in range(8))
        scored = [scene.as_sequence(f"scene{index}") for index, scene in enumerate(scenes) if scene.truth]
    weights = train_on_boxes(config, root, workdir)
    if config.appearance.scenes:
        weights = train_appearance(weights, config, root, workdir)
    trackers: dict[str, Callable[[Sequence], Boxes]] = {
        "SORT": lambda sequence: next(track_sequences([sequence], "sort")),
        "online": functools.partial(flow_sequences.track, weights=weights, options=Options(online=True)),
        "offline": functools.partial(flow_sequences.track, weights=weights),
    }
    return results.finish(workdir, weights.save, scored, trackers)


def train_on_boxes(config: ConfigDict, root: pathlib.Path, workdir: epath.Path | None = None) -> Weights:
    start = task.widened(Weights.load(config.start)) if config.start else task.untrained(config.train.seed)
    source = scene_source(config, root)
    return task.train_on_rollouts(start, source, config.boxes, config.train, workdir and workdir / "boxes")


def train_appearance(weights: Weights, config: ConfigDict, root: pathlib.Path, workdir: epath.Path) -> Weights:
    plan = config.appearance
    filmed = filmed_scenes(_held_out_dan(plan, root, workdir), plan, root) if plan.filmed else []
    source = embedded_source(scene_source(config, root), filmed, plan.filmed)
    start = weights.taking(task.untrained(config.train.seed), APPEARANCE)
    return task.train_on_rollouts(start, source, plan, config.train, workdir / "appearance")


def filmed_scenes(embedder: Embedder, plan: ConfigDict, root: pathlib.Path) -> list[Scene]:
    scenes = []
    for sequence in (each for folder in plan.folders for each in load_sequences(root / folder)):
        boxes = sequence.detections.valid()
        taken = schedule.chosen(boxes, sequence.rate, _MOST_CROPS)
        vectors = np.zeros((len(boxes), embedder.width), np.float32)
        vectors[taken] = embedder.embed_sequence(sequence, boxes[taken])
        scenes.append(labelled(sequence, vectors))
    return scenes


def embedded_source(source: task.SceneSource, filmed: list[Scene], filmed_share: float) -> task.SceneSource:
    """Scenes in which a few boxes of each frame have embeddings, or all of them."""

    def draw(rng: np.random.Generator) -> Scene:
        is_filmed = rng.random() < filmed_share
        scene = compose(filmed[rng.integers(len(filmed))], rng) if is_filmed else source(rng)
        if not len(scene.detections):
            return scene
        if not is_filmed:
            scene = embeddings.revisited(scene, rng) if rng.random() < 0.4 else scene
            scene = embeddings.embedded(scene, rng, _SIMULATED_WIDTH)
        if rng.random() < 0.4:
            return scene
        taken = schedule.chosen(scene.detections, scene.rate, log_uniform(rng, 90, 300))
        return scene.replace(embeddings=scene.embeddings * taken[:, None])

    return draw


def _held_out_dan(plan: ConfigDict, root: pathlib.Path, workdir: epath.Path) -> Embedder:
    from dan_jax.training import dan
    from dan_jax.training.dan import task as dan_task

    config = dan.shipped_config()
    config.data.train_folders = plan.dan_folders
    config.update(tuned_stages=0)  # Which trains in minutes.
    config.augment.occlusion = 0.2
    config.train.update(learning_rate=4e-3, steps=400, batch_size=4)
    sequences = dan.training_videos(config.data, str(root)) + dan.portraits(config, str(root))
    variables = loop.train(dan_task.make_task(config, sequences, []), config, workdir / "held_out_dan")
    return dan_task.make_embedder(config, dan_task.thawed(variables))


def scene_source(config: ConfigDict, root: pathlib.Path, without: tuple[str, ...] = ()) -> task.SceneSource:
    """Composed clips of the data sets' train parts and of simulated objects, each as often as its share says."""
    real = {
        name: [labelled(each) for each in load_part(_folder(root, name), "train") if not named(each.name, without)]
        for name in _DATA_SETS
        if config.shares[name]
    }
    names = [name for name, share in config.shares.items() if share and (name in _SIMULATED or real[name])]
    shares = np.array([config.shares[name] for name in names])

    def draw(rng: np.random.Generator) -> Scene:
        name = names[rng.choice(len(names), p=shares / shares.sum())]
        scene = real[name][rng.integers(len(real[name]))] if name in real else getattr(objects, name)(rng)
        _, redetect = (_DATA_SETS | _SIMULATED)[name]
        return compose(scene, rng, redetect)

    return draw


def _plan(scenes: tuple[int, ...], steps: tuple[int, ...]) -> ConfigDict:
    return ConfigDict({"scenes": scenes, "steps": steps, "loss": "logistic"})


def _folder(root: pathlib.Path, name: str) -> pathlib.Path:
    return root / name.replace("_", "-")
