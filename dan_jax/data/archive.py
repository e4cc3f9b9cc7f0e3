"""Versioned files of named arrays: weights and tracker state. They hold no code."""

import json
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from dan_jax.data.atomic import replacing
from dan_jax.errors import InputError

FORMAT_VERSION = 1
WEIGHTS_NAME = "weights.safetensors"

Tree = dict[str, Any]


def save(path: str | os.PathLike[str], kind: str, arrays: Mapping[str, Any], settings: Tree) -> None:
    """Writes nested dicts of arrays, with the JSON `settings` that are needed to use them."""
    metadata = {"kind": kind, "format_version": str(FORMAT_VERSION), "settings": json.dumps(settings)}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(dict(_flatten(arrays)), metadata))


def load(path: str | os.PathLike[str], kind: str) -> tuple[Tree, Tree]:
    """Returns the arrays and settings of a file, or of the weights in a training run's folder."""
    path = pathlib.Path(path)
    path = path / WEIGHTS_NAME if path.is_dir() else path
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata, flat = (
                file.metadata() or {},
                {name: file.get_tensor(name) for name in file.offset_keys()},
            )
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as {kind}: {error}") from None
    if metadata.get("kind") != kind:
        raise InputError(f"{path}: holds {metadata.get('kind', 'arrays from another program')}, not {kind}")
    if metadata.get("format_version") != str(FORMAT_VERSION):
        raise InputError(f"{path}: has format version {metadata.get('format_version')}; upgrade dan_jax")
    arrays: Tree = {}
    for name, array in flat.items():
        *parents, leaf = name.split("/")
        branch = arrays
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = array
    return arrays, json.loads(metadata["settings"])


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}/")
        else:
            yield prefix + name, np.asarray(value, order="C")
