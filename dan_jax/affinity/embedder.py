"""A trained DAN on NumPy arrays. It works in blocks of a fixed size, so a busier frame compiles nothing."""

import functools
import os
import pathlib
from collections.abc import Collection
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from dan_jax.affinity import authors, pretrained
from dan_jax.affinity.model import DAN
from dan_jax.affinity.views import as_rgb, frames_with, views
from dan_jax.data.batches import batches, in_batches, pad
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage import archive
from sort_jax.runtime.programs import program, resident, tracing

SHIPPED = pathlib.Path(__file__).with_name(archive.WEIGHTS_NAME)
VERSION_1 = SHIPPED.with_stem("version1")  # What the costs and states of earlier files were made with.
KIND = "DAN weights"
_CROPS = 4  # At once.
_ROWS = 256  # Of a block of logits.
_COLUMNS = 32


class Embedder:
    """Turns boxes in pictures into features, and pairs of features into logits.

    Unless a `device` is given, a model of crops runs on the CPU, and one of whole frames on JAX's default device.
    """

    def __init__(self, model: DAN, variables: archive.Tree, device: jax.Device | None = None) -> None:
        self.model = model
        self.variables = jax.device_get(variables)
        self._device = device or (None if model.crops else jax.local_devices()[0])
        self._resident = resident(self.variables, self._device)

    @classmethod
    def load(cls, checkpoint: str | os.PathLike[str] | None = None, device: jax.Device | None = None) -> Self:
        """Reads a run's folder, a weights file, the authors' .pth, or by default the shipped weights."""
        path = pathlib.Path(checkpoint or SHIPPED)
        settings: archive.Tree = {}
        if path.suffix in (".pth", ".pt"):
            model, variables = authors.MODEL, authors.read(path)
        else:
            variables, settings, _ = archive.load(path, KIND)
            model = DAN.from_settings(settings["model"])
        with tracing():
            expected = jax.eval_shape(lambda: model.initial_variables(jax.random.key(0)))
        if stages := {stage: expected["params"]["backbone"][stage] for stage in settings.get("borrowed", ())}:
            backbone = variables["params"].setdefault("backbone", {})
            backbone |= pretrained.load_backbone(settings["pretrained"], stages)
        pretrained.check_shapes(variables, expected, path)
        return cls(model, pretrained.in_float32(variables), device)

    def save(self, path: str | os.PathLike[str], source: str = "", borrowed: Collection[str] = ()) -> None:
        """Writes the weights, less the `borrowed` stages of the backbone, which will load from `source`."""
        params = self.variables["params"]
        own = {stage: weights for stage, weights in params["backbone"].items() if stage not in borrowed}
        settings = {"model": self.model.settings(), "pretrained": source, "borrowed": list(borrowed)}
        archive.save(path, KIND, self.variables | {"params": params | {"backbone": own}}, settings)

    @property
    def width(self) -> int:
        """The number of features of an object."""
        model = self.model
        return sum(model.centre_widths) if model.pooling == "centre" else model.stripes * model.stripe_width

    def embed(self, image: ArrayLike, corners: ArrayLike) -> np.ndarray:
        """The (n, width) features of boxes in an RGB image. OpenCV's frames need `image[..., ::-1]`."""
        image, corners = as_rgb(image), np.asarray(corners, float).reshape(-1, 4)
        if not len(corners):
            return np.zeros((0, self.width), np.float32)
        return self.run("embed", *views(self.model, image, corners))

    def run(self, method: str, pictures: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """The model's `embed` or `pool` on the result of `views`, with one row an object."""
        if self.model.crops:
            return in_batches(functools.partial(self.apply, method), _CROPS, pictures, boxes)[:, 0]
        # One pass over the frame serves all its boxes, so here a crowd may compile once more.
        count = boxes.shape[1]
        slots = max(_ROWS // 2, 1 << (count - 1).bit_length())
        return self.apply(method, pictures, pad(boxes[0], slots)[None])[0, :count]

    def apply(self, method: str, *inputs: object) -> Any:
        """Any of the model's methods, compiled for the shapes of these inputs."""
        return program(_apply, self._device, model=self.model, method=method)(self._resident, *inputs)

    def embed_sequence(self, sequence: Sequence, boxes: Boxes) -> np.ndarray:
        """The (len(boxes), width) features of boxes in the sequence's frames."""
        features = np.empty((len(boxes), self.width), np.float32)
        for _, rows, image in frames_with(sequence, boxes):
            features[rows] = self.embed(image, boxes.corners[rows])
        return features

    def logits(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The (n, m) logits that earlier objects `a` are later objects `b`. Above 10 they likely are."""
        if not len(a) or not len(b):
            return np.zeros((len(a), len(b)), np.float32)
        columns = [
            in_batches(functools.partial(self._compare, b=pad(b[part], _COLUMNS)), _ROWS, a[:, None])
            for part in batches(len(b), _COLUMNS)
        ]
        return np.hstack(columns)[:, : len(b)]

    def paired_logits(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The logit of each row of `a` with the same row of `b`."""
        return in_batches(self._compare, 4 * _ROWS, a, b)

    def _compare(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        head = {kind: {"head": tree["head"]} for kind, tree in self._resident.items() if "head" in tree}
        return program(_apply, self._device, model=self.model, method="compare")(head, a, b)


def _apply(variables: archive.Tree, *inputs: jax.Array, model: DAN, method: str) -> Any:
    return model.apply(variables, *inputs, method=method)
