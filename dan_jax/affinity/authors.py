"""Importing the PyTorch checkpoint that DAN's authors publish."""

import os

import numpy as np

from dan_jax.affinity.model import DAN
from dan_jax.affinity.pretrained import VGG_LAYERS, Tensors, convolution
from dan_jax.data.storage.archive import Tree
from dan_jax.errors import InputError

MODEL = DAN(pixel_mean=(123.0, 117.0, 104.0), pixel_std=(1.0, 1.0, 1.0), antialias=False)


def read(path: str | os.PathLike[str]) -> Tree:
    """The variables of `MODEL` from a .pth file. PyTorch's weights-only reader runs no code from it."""
    try:
        import torch
    except ImportError:
        raise InputError(f"{path}: reading a PyTorch checkpoint needs PyTorch; pip install torch") from None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return convert({name.removeprefix("module."): tensor.numpy() for name, tensor in state.items()})
    except Exception as error:  # What PyTorch raises depends on where the bytes stop making sense.
        cause = f"{type(error).__name__}: {str(error).partition('. ')[0].partition(chr(10))[0]}"
        raise InputError(f"{path}: is not the DAN authors' checkpoint of plain weights ({cause})") from None


def convert(tensors: Tensors) -> Tree:
    """The variables of `MODEL` from arrays with the authors' names."""

    def dense(index: int) -> dict[str, np.ndarray]:
        layer = convolution(tensors, f"final_net.{index}")
        return layer | {"kernel": layer["kernel"][0, 0]}

    def norms(**parts: str) -> Tree:
        def norm(name: str) -> Tree:
            return {"norm": {ours: tensors[f"{name}.{theirs}"] for ours, theirs in parts.items()}}

        # The extension's last BatchNorm feeds nothing, so it is left out.
        extension = {f"activation{layer}": norm(f"extras.{3 * layer + 1}") for layer in range(11)}
        head = {f"activation{layer}": norm(f"final_net.{3 * layer + 1}") for layer in range(3)}
        return {"extension": extension, "head": head | norm("stacker2_bn")}

    params = norms(scale="weight", bias="bias")
    params["backbone"] = {
        stage: {f"Conv_{place}": convolution(tensors, f"vgg.{index}") for place, index in enumerate(indices)}
        for stage, indices in VGG_LAYERS.items()
    }
    first = params["backbone"]["stage1"]["Conv_0"]
    first["kernel"] = first["kernel"][:, :, ::-1]  # Theirs reads BGR.
    params["extension"] |= {f"conv{layer}": convolution(tensors, f"extras.{3 * layer}") for layer in range(12)}
    params["selector"] = {f"conv{level}": convolution(tensors, f"selector.{level}") for level in range(9)}
    head = params["head"]
    head |= {f"dense{layer}": dense(index) for layer, index in enumerate((0, 3, 6, 9, 11))}
    head["dense0"]["kernel"], later = np.split(head["dense0"]["kernel"], 2)
    head["later"] = {"kernel": later}
    return {"params": params, "batch_stats": norms(mean="running_mean", var="running_var")}
