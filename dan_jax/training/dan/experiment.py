"""The DAN experiment: train on labelled frames, track held-out frames, and score them beside SORT."""

import dataclasses
import functools
import pathlib
from collections.abc import Callable, Iterable

from etils import epath
from ml_collections import ConfigDict

from dan_jax.affinity import association
from dan_jax.affinity.model import DAN
from dan_jax.data.formats import kitti
from dan_jax.data.load import load_sequences
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.evaluation.scoring import Scores
from dan_jax.tracking.sequences import track_sequences
from dan_jax.training import loop, results
from dan_jax.training.dan.augment import augment_settings
from dan_jax.training.dan.pairs import pair_settings
from dan_jax.training.dan.portraits import load_portraits
from dan_jax.training.dan.task import FROZEN, make_embedder, make_task, thawed
from dan_jax.training.settings import loop_settings, named

# The paper's split of whole folders. It trains on the videos that it scores, under other detectors' names.
PAPER_SPLIT = {
    "halves": False,
    "protocol": "motmetrics",
    "train_without": ("MOT17-09-DPM", "MOT17-11-SDP", "MOT17-02-FRCNN", "MOT17-05-SDP"),
    "score_only": ("MOT17-09-DPM", "MOT17-11-SDP"),
}
ORIGINAL_VARIANT = {"dropout": 0.0, "norm_after_relu": False}  # Of `config.model`.
WHERE_TO_GET_DATA = (
    "get MOT17 from https://motchallenge.net/data/MOT17/ (docs/training.md names a mirror), "
    "unpack it, and set --data_dir to the MOT17 folder"
)


def default_config() -> ConfigDict:
    """The paper's modified DAN and its recipe."""
    config = ConfigDict()
    config.experiment = "dan"
    config.model = ConfigDict(DAN(dropout=0.1, norm_after_relu=True).settings())
    config.pretrained = "timm/vgg16.tv_in1k"  # A Hugging Face name, a file or a folder; "" for none.
    config.tuned_stages = 4  # How many of the backbone's last stages train. A ResNet's stem is one.
    config.trunk_cache = ""  # A folder for a frozen backbone's maps of whole frames, each computed once.
    config.pairs = pair_settings()
    config.augment = augment_settings()
    config.tracking = ConfigDict(dataclasses.asdict(association.Rules()))

    config.data = ConfigDict()
    config.data.train_folders = ("",)  # Under --data_dir.
    config.data.portrait_folders = ("",)  # Of crops named PERSON_ANYTHING.jpg; "" for none.
    config.data.score_folders = ("",)
    config.data.train_without = ("",)  # Patterns of sequence names, such as "MOT17-09*".
    config.data.score_only = ("*",)
    config.data.halves = True  # Train on first halves and score second halves.
    config.data.max_frames = 0  # Cuts each scored sequence short, for a trial run; 0 for no limit.
    config.data.eval_frames = 300  # Of each scored video, for match accuracy during training.
    config.data.protocol = "official"

    config.train = loop_settings()
    config.train.update(optimizer="sgd", learning_rate=0.01, weight_decay=5e-4, batch_size=4)
    config.train.steps = 26_600  # 40 epochs of a pair for each frame of MOT17's seven first halves.
    return config


def fast_config() -> ConfigDict:
    """A frozen ResNet-18 on each box's crop, pooled in stripes, with a difference head."""
    config = default_config()
    config.model.update(backbone_name="resnet18", stages=2, size=(48, 96), crops=True, extended=False)
    config.model.update(pooling="stripes", comparison="difference", head_widths=())
    config.update(pretrained="timm/resnet18.a1_in1k", tuned_stages=0)
    config.augment.update(colour=0.1, jitter=0.05, occlusion=0.2)
    config.train.update(optimizer="adamw", learning_rate=4e-3, weight_decay=0.01, schedule="cosine")
    config.train.update(steps=400, threads=0)
    return config


def several_sets_config() -> ConfigDict:
    """The fast DAN on every training video of a folder that holds several data sets."""
    config = fast_config()
    config.data.train_folders = ("mot17-video/train", "extra-video/train", "kitti/training")
    config.data.update(score_folders=("mot17-video/val",), halves=False)
    return config


def shipped_config() -> ConfigDict:
    """The same with its backbone trained too, on more data and longer gaps."""
    config = several_sets_config()
    config.data.train_folders += ("soccernet-video/train",)
    config.data.portrait_folders = ("market1501/train",)
    config.model.update(size=(48, 112), keep_shape=True, stripe_width=64)
    config.update(tuned_stages=2)
    config.pairs.update(max_gap=6.0, frame_rate=5.0, slots=64, videos=5)
    config.augment.update(colour=0.12, jitter=0.06, occlusion=0.0, crowding=0.35)
    config.train.update(learning_rate=8e-4, weight_decay=0.05, warmup_steps=30, steps=2000, batch_size=1)
    return config


def tiny_config() -> ConfigDict:
    """A small random backbone that needs no download and trains in seconds, for the demo and for tests."""
    config = fast_config()
    config.model.update(backbone_name="tiny", stages=1, size=(16, 32), stripe_width=8, head_widths=())
    config.update(pretrained="")
    config.pairs.update(slots=16)
    config.train.update(steps=100, learning_rate=0.01)
    return config


def run(config: ConfigDict, data_dir: str | None, workdir: epath.Path) -> dict[str, Scores]:
    check(config)
    rules = association.Rules(**config.tracking)
    training, scored = split(config.data, data_dir)
    training += portraits(config, data_dir)
    variables = loop.train(make_task(config, training, scored), config, workdir)
    embedder = make_embedder(config, thawed(variables))
    borrowed = list(variables.get(FROZEN, ())) if config.pretrained else []
    trackers: dict[str, Callable[[Sequence], Boxes]] = {
        "dan": lambda sequence: association.track(sequence, embedder, rules),
        "sort": _sort,
        "sort_same_cut": functools.partial(_sort, min_score=rules.least_score),
    }
    save = functools.partial(embedder.save, source=config.pretrained, borrowed=borrowed)
    return results.finish(workdir, save, scored, trackers, config.data.protocol)


def check(config: ConfigDict) -> None:
    """Refuses bad settings before any time is spent."""
    ranges = {f"augment.{name}": (0, 1) for name in config.augment} | {"augment.zoom": (0, 0.9)}
    ranges |= {f"pairs.{name}": (1, 10_000) for name in ("frame_rate", "copies", "slots", "videos")}
    ranges |= {"pairs.max_gap": (0, 3600), "tuned_stages": (0, 4), "data.max_frames": (0, 2**31)}
    for name, (least, most) in ranges.items():
        if not least <= config[name] <= most:
            raise InputError(f"config.{name} is {config[name]}; it must be from {least} to {most}")
    model = config.model
    if config.trunk_cache and (config.tuned_stages or model.crops or model.pyramid_width or model.pooling != "centre"):
        raise InputError(
            "config.trunk_cache is for a frozen backbone whose maps of whole frames are read at centres; "
            "set it to '', or set config.tuned_stages=0 with no crops, stripes or pyramid"
        )
    if config.data.protocol not in ("official", "motmetrics"):
        raise InputError(f"config.data.protocol is {config.data.protocol!r}; choose official or motmetrics")


def split(data: ConfigDict, data_dir: str | None) -> tuple[list[Sequence], list[Sequence]]:
    """The sequences to train on and those to score, as `config.data` says."""
    training = training_videos(data, data_dir)
    scored = _videos(data_dir, data.score_folders, lambda name, _: named(name, data.score_only), "score")
    scored = [each.halves()[1] if data.halves else each for each in scored]
    return training, [each.clip(each.frames[: data.max_frames or None]) for each in scored]


def training_videos(data: ConfigDict, data_dir: str | None) -> list[Sequence]:
    def wanted(name: str, folder: epath.Path) -> bool:
        return not named(name, [*data.train_without, *kitti.val_names(folder)])

    videos = _videos(data_dir, data.train_folders, wanted, "train on")
    return [each.halves()[0] if data.halves else each for each in videos]


def portraits(config: ConfigDict, data_dir: str | None) -> list[Sequence]:
    folders = (pathlib.Path(data_dir or "", name) for name in config.data.portrait_folders if name)
    return [row for folder in folders for row in load_portraits(folder, config.pairs.max_gap)]


def _videos(
    data_dir: str | None, folders: Iterable[str], wanted: Callable[[str, epath.Path], bool], purpose: str
) -> list[Sequence]:
    if not data_dir or not epath.Path(data_dir).exists():
        raise InputError(f"{data_dir or 'no data given'}: DAN needs labelled frames; {WHERE_TO_GET_DATA}")
    videos = [
        sequence
        for folder in (epath.Path(data_dir) / name for name in folders)
        for sequence in load_sequences(folder)
        if sequence.images and sequence.truth and wanted(sequence.name, folder)
    ]
    if not videos:
        raise InputError(f"{data_dir}: has no sequence with frames and labels to {purpose}; {WHERE_TO_GET_DATA}")
    return videos


def _sort(sequence: Sequence, min_score: float | None = None) -> Boxes:
    return next(track_sequences([sequence], "sort", min_score=min_score))
