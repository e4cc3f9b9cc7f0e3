"""Training examples for DAN: the objects of two nearby frames, in padded slots."""

import math
from collections.abc import Iterable

import numpy as np
from ml_collections import ConfigDict

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.model import DAN
from dan_jax.affinity.views import frames_with
from dan_jax.data.batches import pad
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.training.dan.augment import augmented, random_region
from dan_jax.training.task import Batch


def pair_settings() -> ConfigDict:
    """The defaults for `config.pairs`."""
    pairs = ConfigDict()
    pairs.max_gap = 1.0  # In seconds: the paper's 30 frames.
    pairs.least_visibility = 0.3
    # The rest is for models that see crops or have a frozen backbone, which draw from a bank in memory.
    pairs.frame_rate = 10.0  # The bank takes about this many frames of each second,
    pairs.copies = 2  # each augmented this many times.
    pairs.slots = 48  # An example has at most this many identities,
    pairs.videos = 4  # from up to this many videos, so that people elsewhere serve as negatives.
    return pairs


def distinct_videos(sequences: Iterable[Sequence]) -> list[Sequence]:
    """Those with frames and labels, each video once: MOT17 repeats its videos for three detectors."""
    videos: dict[bytes, Sequence] = {}
    for sequence in sequences:
        if sequence.images and sequence.truth:
            videos.setdefault(sequence.truth.corners.tobytes() + sequence.truth.ids.tobytes(), sequence)
    return list(videos.values())


def visible(sequence: Sequence, least_visibility: float, stride: int = 1) -> Boxes:
    """The true boxes that can be seen, in every `stride`th frame."""
    truth = sequence.truth or Boxes.of([], [])
    return truth[(truth.visibility > least_visibility) & ((truth.frames - sequence.frames.start) % stride == 0)]


class Video:
    """The frames of one sequence that can be paired."""

    def __init__(self, sequence: Sequence, settings: ConfigDict, stride: int = 1) -> None:
        self.sequence, self.boxes = sequence, visible(sequence, settings.least_visibility, stride)
        self.frames = np.unique(self.boxes.frames)
        max_gap = max(stride, round(settings.max_gap * sequence.rate))
        self.stops = np.searchsorted(self.frames, self.frames + max_gap, "right")
        self.firsts = np.flatnonzero(self.stops > np.arange(len(self.frames)) + 1)

    def draw(self, rng: np.random.Generator) -> list[int]:
        first = rng.choice(self.firsts)
        return self.frames[[first, rng.integers(first + 1, self.stops[first])]].tolist()


class FramePairs:
    """Pairs of whole frames, read and augmented as they are drawn. Every object has a slot."""

    def __init__(self, sequences: list[Sequence], model: DAN, config: ConfigDict) -> None:
        self.model, self.augment = model, config.augment
        self.videos = with_pairs(Video(sequence, config.pairs) for sequence in sequences)
        self.chances = shares([len(video.firsts) for video in self.videos])
        self.slots = max(np.unique(video.boxes.frames, return_counts=True)[1].max() for video in self.videos)

    def __call__(self, rng: np.random.Generator) -> Batch:
        video = self.videos[rng.choice(len(self.videos), p=self.chances)]
        frames, region = video.draw(rng), random_region(self.augment.zoom, rng)
        mirror = rng.random() < self.augment.mirror
        pair = Boxes.join(video.boxes[video.boxes.rows(frame)] for frame in frames)
        sides = [
            augmented_frame(self.model, image, pair[rows], mirror, region, self.augment, rng)
            for _, rows, image in frames_with(video.sequence, pair)
        ]
        return {
            "pictures": np.stack([picture for picture, _, _ in sides]),
            "boxes": np.stack([pad(boxes, self.slots) for _, boxes, _ in sides]),
            "ids": np.stack([pad(ids, self.slots, -1) for _, _, ids in sides]),
        }


def augmented_frame(
    model: DAN,
    image: np.ndarray,
    objects: Boxes,
    mirror: bool,
    region: np.ndarray,
    settings: ConfigDict,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A picture of the frame's `region`, with the boxes and ids of the objects in view, shuffled."""
    objects = objects[rng.permutation(len(objects))]
    [picture], [boxes] = augmented(model, image, objects.corners, mirror, settings, rng, region)
    in_view = (np.abs(boxes[:, :2] + boxes[:, 2:] - 1) <= 1).all(1)
    return picture, boxes[in_view], objects.ids[in_view].astype(np.int32)


class BankPairs:
    """Pairs from a bank that is made once: each object's crop or, if `cached`, its pooled backbone maps."""

    def __init__(self, sequences: list[Sequence], embedder: Embedder, config: ConfigDict, cached: bool) -> None:
        self.settings = config.pairs
        self.videos = with_pairs(
            Video(sequence, config.pairs, math.ceil(sequence.rate / config.pairs.frame_rate)) for sequence in sequences
        )
        self.chances = shares([len(np.unique(video.boxes.ids)) for video in self.videos])
        rng = np.random.default_rng(config.train.seed)

        def entry(image: np.ndarray, corners: np.ndarray) -> Batch:
            mirror = rng.random() < config.augment.mirror
            pictures, boxes = augmented(embedder.model, image, corners, mirror, config.augment, rng)
            if cached:
                return {"pooled": embedder.run("pool", pictures, boxes).astype(np.float16)}
            return {"pictures": pictures, "boxes": boxes[:, 0]}

        self.banks = [  # For each video, the copies of each frame.
            {
                frame: [entry(image, video.boxes.corners[rows]) for _ in range(config.pairs.copies)]
                for frame, rows, image in frames_with(video.sequence, video.boxes)
            }
            for video in self.videos
        ]

    def __call__(self, rng: np.random.Generator) -> Batch:
        slots, count = self.settings.slots, min(self.settings.videos, len(self.videos))
        [like, *_] = next(iter(self.banks[0].values()))
        example = {name: np.zeros((2, slots, *rows.shape[1:]), rows.dtype) for name, rows in like.items()}
        ids = np.full((2, slots), -1, np.int32)
        used = 0
        for index in rng.choice(len(self.videos), count, replace=False, p=self.chances):
            video = self.videos[index]
            frames = video.draw(rng)
            present = [video.boxes.ids[video.boxes.rows(frame)] for frame in frames]
            chosen = rng.permutation(np.union1d(*present))[: slots - used]
            for side, frame in enumerate(frames):
                places, rows = np.nonzero(chosen[:, None] == present[side])
                for name, values in self.banks[index][frame][rng.integers(self.settings.copies)].items():
                    example[name][side, used + places] = values[rows]
                ids[side, used + places] = used + places
            used += len(chosen)
        order = rng.permutation(slots)
        example["ids"] = ids
        for values in example.values():
            values[1] = values[1, order]
        return example


def with_pairs(videos: Iterable[Video]) -> list[Video]:
    if found := [video for video in videos if len(video.firsts)]:
        return found
    raise InputError("DAN trains on labelled frames, and no sequence has two within config.pairs.max_gap")


def shares(counts: list[int]) -> np.ndarray:
    return np.divide(counts, sum(counts))
