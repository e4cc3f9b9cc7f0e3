"""The experiment that makes the default tracker's weights."""

import functools
import pathlib
from collections.abc import Callable

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dan_jax.data import kitti
from dan_jax.data.load import load_sequences
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.evaluation.scoring import Scores
from dan_jax.flow.networks import Weights
from dan_jax.tracking import track_flow, track_sequences, trackable
from dan_jax.training import invented, practice, results, scenes
from dan_jax.training.scenes import Scene


def default_config() -> ConfigDict:
    config = ConfigDict()
    config.experiment = "tracker"
    config.train = practice.loop_defaults()
    config.start = ""  # Weights to go on from.

    # Each data set's share of the scenes. A set is a folder of data_dir, with an underscore for its hyphen.
    shares = {
        "mot17_public": 0.28,
        "mot17_yolox": 0.2,
        "dancetrack": 0.28,
        "kitti": 0.14,
        "extra_video": 0.03,
    }
    config.shares = ConfigDict(shares)
    config.invented = ConfigDict({"specks": 0.1, "players": 0.16, "traffic": 0.06})
    config.held_out = ()  # Endings of videos' names. These train sequences are scored in place of val.
    config.scored = "mot17_yolox"

    config.boxes = ConfigDict({"scenes": (10, 40, 150, 400, 500, 500), "loss": "logistic"})
    config.boxes.steps = (400, 1200, 3000, 8000, 16_000, 30_000)
    config.looks = ConfigDict({"scenes": (40, 120), "steps": (500, 3000), "loss": "logistic"})
    config.looks.folder = "mot17-video/train"
    # Its detector was trained on those frames and hardly errs, so first halves with a weaker one join them.
    config.looks.halved = ("MOT17/train", "FRCNN")  # A folder, and the ending of the names to take.
    config.looks.dan = ""  # One that has not seen all these videos, or appearance will be trusted too far.
    return config


def run(config: ConfigDict, data_dir: str | None, workdir: epath.Path) -> dict[str, Scores]:
    if data_dir is None:
        raise InputError("set --data_dir to a folder of data sets, laid out as WORKSPACE.md describes")
    scored = load_set(pathlib.Path(data_dir), config.scored, "train" if config.held_out else "val")
    scored = [each for each in scored if not config.held_out or _named(each, config.held_out)]
    weights = train(config, pathlib.Path(data_dir), workdir)
    trackers: dict[str, Callable[[Sequence], Boxes]] = {
        "SORT": lambda sequence: next(track_sequences([sequence], "sort")),
        "online": functools.partial(track_flow, weights=weights, online=True),
        "offline": functools.partial(track_flow, weights=weights),
    }
    return results.finish(workdir, weights.save, scored, trackers)


def train(config: ConfigDict, root: pathlib.Path, workdir: epath.Path | None = None) -> Weights:
    """Trains the networks that see boxes, and then those that add appearance."""
    shares = {name: share for name, share in config.shares.items() if share}
    sets = [
        [scenes.labelled(each) for each in load_set(root, name, "train") if not _named(each, config.held_out)]
        for name in shares
    ]
    makers = [getattr(invented, name) for name in config.invented]
    chances = np.array([*shares.values(), *config.invented.values()])

    def draw(rng: np.random.Generator) -> Scene:
        index = rng.choice(len(chances), p=chances / chances.sum())
        scene = (
            sets[index][rng.integers(len(sets[index]))]
            if index < len(sets)
            else makers[index - len(sets)](rng)
        )
        return scenes.varied(scene, rng)

    weights = Weights.load(config.start) if config.start else practice.untrained(config.train.seed)
    weights = practice.practise(weights, draw, config.boxes, config.train, workdir and workdir / "boxes")
    if not config.looks.scenes:
        return weights
    source = scenes.drawing(_filmed(root, config.looks))
    return practice.practise(weights, source, config.looks, config.train, workdir and workdir / "looks")


def load_set(root: pathlib.Path, name: str, part: str, images: bool = False) -> list[Sequence]:
    """The "train" or "val" part of a data set. KITTI's val list makes its parts."""
    folder = root / name.replace("_", "-")
    if not (folder / "training").is_dir():
        return load_sequences(folder / part, images=images)
    val = kitti.listed(folder / "training", "val")
    return [each for each in load_sequences(folder, images=images) if (each.name in val) == (part == "val")]


def _named(sequence: Sequence, videos: tuple[str, ...]) -> bool:
    return any(word.endswith(tuple(videos)) for word in sequence.name.split("-"))


def _filmed(root: pathlib.Path, looks: ConfigDict) -> list[Scene]:
    from dan_jax.affinity.embedder import Embedder

    embedder = Embedder.load(looks.dan or None)
    folder, *endings = looks.halved
    sequences = load_sequences(root / looks.folder)
    sequences += [each.halves()[0] for each in load_sequences(root / folder) if _named(each, tuple(endings))]
    return [
        scenes.labelled(each, embedder.embed_sequence(each, trackable(each.detections))) for each in sequences
    ]
