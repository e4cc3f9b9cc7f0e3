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
    config.looks.halved = "MOT17/train"  # The same videos with weaker detectors. First halves are taken.
    # Appearance must be weighed against motion on videos that are new to both, as users' videos are.
    config.looks.videos = ("02", "09", "11", "13")
    config.looks.dan = ""  # One that has not seen them.
    config.looks.boxes = ConfigDict(
        {"scenes": (10, 40, 150, 250), "steps": (400, 1200, 3000, 8000), "loss": "logistic"}
    )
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

    def practise(start: Weights, source: practice.SceneSource, plan: ConfigDict, name: str) -> Weights:
        return practice.practise(start, source, plan, config.train, workdir and workdir / name)

    untrained, looks = practice.untrained(config.train.seed), config.looks
    start = Weights.load(config.start) if config.start else untrained
    weights = practise(start, _mixture(config, root, config.held_out), config.boxes, "boxes")
    if not looks.scenes:
        return weights
    stranger = practise(
        untrained, _mixture(config, root, config.held_out + looks.videos), looks.boxes, "stranger"
    )
    stranger = practise(stranger, scenes.drawing(_filmed(root, looks)), looks, "looks")
    return weights.taking(stranger, "look")


def _mixture(config: ConfigDict, root: pathlib.Path, without: tuple[str, ...]) -> practice.SceneSource:
    """Varied clips from the data sets and the invented scenes, each as often as its share says."""
    shares = {name: share for name, share in config.shares.items() if share}
    sets = [
        [scenes.labelled(each) for each in load_set(root, name, "train") if not _named(each, without)]
        for name in shares
    ]
    makers = [getattr(invented, name) for name in config.invented]
    chances = np.array([*shares.values(), *config.invented.values()])

    def draw(rng: np.random.Generator) -> Scene:
        index = rng.choice(len(chances), p=chances / chances.sum())
        if index >= len(sets):
            return scenes.varied(makers[index - len(sets)](rng), rng)
        return scenes.varied(sets[index][rng.integers(len(sets[index]))], rng)

    return draw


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
    sequences = load_sequences(root / looks.folder) + [
        each.halves()[0] for each in load_sequences(root / looks.halved)
    ]
    sequences = [each for each in sequences if _named(each, looks.videos)]
    return [
        scenes.labelled(each, embedder.embed_sequence(each, trackable(each.detections))) for each in sequences
    ]
