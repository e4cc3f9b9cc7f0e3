"""ImageNet weights for the backbones, from timm's files on Hugging Face or from a local copy."""

import hashlib
import os
import pathlib
from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from dan_jax.affinity.layers.normalisation import EPSILON
from dan_jax.data.storage.archive import Tree
from dan_jax.errors import InputError

FILE_NAME = "model.safetensors"
FOLDER_VARIABLE = "DAN_JAX_BACKBONE"  # Names a local file or folder to use in place of the download.
VGG_LAYERS = {"stage1": (0, 2, 5, 7, 10, 12, 14), "stage2": (17, 19, 21), "stage3": (24, 26, 28, 31, 33)}


class Release(NamedTuple):
    revision: str
    sha256: str


# Trained weights may leave out a frozen backbone, and must meet the very same one again.
RELEASES = {
    "timm/resnet18.a1_in1k": Release(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
    ),
    "timm/resnet50.a1_in1k": Release(
        "767268603ca0cb0bfe326fa87277f19c419566ef", "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"
    ),
    "timm/vgg16.tv_in1k": Release(
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"
    ),
}
Tensors = Mapping[str, np.ndarray]


def load_backbone(source: str, expected: Tree) -> Tree:
    """Fills the stages in `expected`, a tree of shapes, from a Hugging Face name, a file or a folder."""
    path = _locate(os.environ.get(FOLDER_VARIABLE) or source)
    try:
        _check_release(path, source)
        tensors = safetensors.numpy.load_file(path)
        convert = _from_vgg if "features.0.weight" in tensors else _from_resnet
        stages = {stage: convert(tensors, stage, layers) for stage, layers in expected.items()}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as a backbone's safetensors: {error}") from None
    except KeyError as error:
        raise InputError(f"{path}: has no {error}; give timm's weights for the model's backbone") from None
    check_shapes(stages, expected, path)
    return in_float32(stages)


def in_float32(variables: Tree) -> Tree:
    return jax.tree.map(lambda array: np.asarray(array, np.float32), variables)


def check_shapes(found: Tree, expected: Tree, source: object) -> None:
    have, want = ({k: v.shape for k, v in traverse_util.flatten_dict(t, sep="/").items()} for t in (found, expected))
    for name in sorted(have.keys() | want.keys()):
        if have.get(name) != want.get(name):
            raise InputError(f"{source}: is for another network: {name} is {have.get(name)}, not {want.get(name)}")


def convolution(tensors: Tensors, name: str) -> dict[str, np.ndarray]:
    """A PyTorch convolution in Flax's layout."""
    return {"kernel": tensors[f"{name}.weight"].transpose(2, 3, 1, 0), "bias": tensors[f"{name}.bias"]}


def _locate(source: str) -> pathlib.Path:
    path = pathlib.Path(source)
    if path.exists() or path.is_absolute():
        return path / FILE_NAME if path.is_dir() else path
    import huggingface_hub

    revision = RELEASES[source].revision if source in RELEASES else "main"
    try:
        cached = huggingface_hub.try_to_load_from_cache(source, FILE_NAME, revision=revision)
        return pathlib.Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(source, FILE_NAME, revision=revision)
        )
    except Exception as error:  # The hub passes on its HTTP client's errors, which change between versions.
        raise InputError(
            f"cannot get the backbone {source} ({type(error).__name__}): go online once, or copy "
            f"https://huggingface.co/{source}/resolve/{revision}/{FILE_NAME} "
            f"to this machine and set {FOLDER_VARIABLE} to its path"
        ) from None


def _check_release(path: pathlib.Path, source: str) -> None:
    if source in RELEASES:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != RELEASES[source].sha256:
                raise InputError(
                    f"{path}: is not {source} at revision {RELEASES[source].revision}; get that file again"
                )


def _from_vgg(tensors: Tensors, stage: str, layers: Tree) -> Tree:
    # SSD's convolutions from the dense layers: every fourth unit, and every third tap of the 7 x 7.
    tensors = {
        **tensors,
        "features.31.weight": tensors["pre_logits.fc1.weight"][::4, :, ::3, ::3].copy(),
        "features.31.bias": tensors["pre_logits.fc1.bias"][::4],
        "features.33.weight": tensors["pre_logits.fc2.weight"][::4, ::4].copy(),
        "features.33.bias": tensors["pre_logits.fc2.bias"][::4],
    }
    converted = [convolution(tensors, f"features.{index}") for index in VGG_LAYERS[stage]]
    return {f"Conv_{place}": layer for place, layer in enumerate(converted)}


def _from_resnet(tensors: Tensors, stage: str, layers: Tree) -> Tree:
    prefix = "" if stage == "stage0" else stage.replace("stage", "layer") + "."
    converted = {}
    for layer in layers:
        kernel = tensors[f"{prefix}{layer}.weight"].transpose(2, 3, 1, 0)
        norm = prefix + layer.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + EPSILON)
        bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale
        converted[layer] = {"conv": {"kernel": kernel}, "scale": scale, "bias": bias}
    return converted
