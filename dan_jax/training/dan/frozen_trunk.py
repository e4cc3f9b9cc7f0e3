"""Training the paper's network on a CPU. Its frozen trunk runs once for each view of a frame."""

import hashlib
import math
import pathlib
from typing import NamedTuple

import jax
import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.layers.selector import Patches
from dan_jax.affinity.model import DAN, TrunkMaps
from dan_jax.affinity.views import frames_with
from dan_jax.data.batches import pad
from dan_jax.data.sequence import Sequence
from dan_jax.data.storage.atomic import replacing
from dan_jax.training.dan.augment import random_region
from dan_jax.training.dan.pairs import Video, augmented_frame, shares, with_pairs
from dan_jax.training.task import Batch, Variables

_LEAST_SLOTS = 64


class TrunkCache:
    """A folder of trunk maps in float16. Each file is named by a hash of all that went into it."""

    def __init__(self, folder: str, model: DAN, variables: Variables) -> None:
        self._folder = pathlib.Path(folder)
        backbone = {"params": {"backbone": variables["params"]["backbone"]}}
        self._digest = hashlib.sha256(repr((model.pixel_mean, model.pixel_std, model.dtype)).encode())
        for weights in jax.tree.leaves(backbone):
            self._digest.update(np.ascontiguousarray(weights))
        self._trunk = Embedder(model, backbone)

    def keep(self, picture: np.ndarray, boxes: np.ndarray) -> pathlib.Path:
        """The file of one picture with its (objects, 4) boxes. The trunk runs if there is none yet."""
        digest = self._digest.copy()
        digest.update(repr(picture.shape).encode() + picture.tobytes() + boxes.tobytes())
        path = self._folder / f"{digest.hexdigest()}.safetensors"
        if not path.exists():
            inputs = picture[None], pad(boxes, _slots_for(len(boxes)))[None]
            trunk = self._trunk.apply("trunk", *inputs)
            arrays = {"last": trunk.last[0].astype(np.float16)}
            for level, patches in enumerate(trunk.patches):
                arrays[f"pixels{level}"] = patches.pixels[0, : len(boxes)].astype(np.float16)
                arrays[f"shares{level}"] = patches.shares[0, : len(boxes)]
            with replacing(path) as draft:
                draft.write_bytes(safetensors.numpy.save(arrays))
        return path


def read_maps(path: pathlib.Path, slots: int) -> TrunkMaps:
    """One picture's maps, with its objects padded to `slots`."""
    arrays = safetensors.numpy.load_file(path)
    patches = [
        Patches(pad(arrays[f"pixels{level}"], slots), pad(arrays[f"shares{level}"], slots))
        for level in range(len(arrays) // 2)
    ]
    return TrunkMaps(patches, arrays["last"])


class CachedEmbedder(Embedder):
    """Embeds through a `TrunkCache`, so that networks with the same trunk share its work."""

    def __init__(self, model: DAN, variables: Variables, cache: TrunkCache) -> None:
        super().__init__(model, variables)
        self._cache = cache

    def run(self, method: str, pictures: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        [picture], [placed] = pictures, boxes
        slots = _slots_for(len(placed))
        inputs = read_maps(self._cache.keep(picture, placed), slots), pad(placed, slots)
        batch = jax.tree.map(lambda array: array[None], inputs)
        return self.apply("embed_trunk", *batch)[0, : len(placed)]


class _View(NamedTuple):
    path: pathlib.Path
    boxes: np.ndarray
    ids: np.ndarray


class TrunkPairs:
    """Pairs of kept views. Each copy of a video takes other frames, and every second one is mirrored."""

    def __init__(self, sequences: list[Sequence], model: DAN, cache: TrunkCache, config: ConfigDict) -> None:
        rng = np.random.default_rng(config.train.seed)
        self._copies: list[tuple[Video, dict[int, _View]]] = []
        for copy in range(config.pairs.copies):
            mirror = copy % 2 == 1 and config.augment.mirror > 0
            for video in with_pairs(_thinned(sequence, copy, config.pairs) for sequence in sequences):
                views = {}
                for frame, rows, image in frames_with(video.sequence, video.boxes):
                    region = random_region(config.augment.zoom, rng)
                    picture, boxes, ids = augmented_frame(
                        model, image, video.boxes[rows], mirror, region, config.augment, rng
                    )
                    views[frame] = _View(cache.keep(picture, boxes), boxes, ids)
                self._copies.append((video, views))
        self._chances = shares([len(video.firsts) for video, _ in self._copies])
        self._slots = max(len(view.ids) for _, views in self._copies for view in views.values())

    def __call__(self, rng: np.random.Generator) -> Batch:
        video, views = self._copies[rng.choice(len(self._copies), p=self._chances)]
        sides = [
            {
                "trunk": read_maps(view.path, self._slots),
                "boxes": pad(view.boxes, self._slots),
                "ids": pad(view.ids, self._slots, -1),
            }
            for view in (views[frame] for frame in rng.permutation(video.draw(rng)))
        ]
        return jax.tree.map(lambda *arrays: np.stack(arrays), *sides)


def _thinned(sequence: Sequence, copy: int, settings: ConfigDict) -> Video:
    stride = math.ceil(sequence.rate / settings.frame_rate)
    return Video(sequence.clip(sequence.frames[copy * stride // settings.copies :]), settings, stride)


def _slots_for(objects: int) -> int:
    return _LEAST_SLOTS * math.ceil(max(objects, 1) / _LEAST_SLOTS)
