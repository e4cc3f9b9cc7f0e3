"""The one table of tracking methods, and what each method's module provides."""

import dataclasses
import importlib
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from jaxtyping import Float, Int

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage.archive import Tree
from dan_jax.errors import InputError

_LONGEST_DELAY = 60  # Seconds.


class Method(NamedTuple):
    module: str  # An `Implementation`. It is loaded when it is used, since each needs other libraries.
    has_weights: bool = True
    uses_frames: bool = True
    is_default: bool = False  # Only that one takes a delay, or the user's embeddings.


METHODS = {
    "flow": Method("dan_jax.tracking.flow", is_default=True),
    "dan": Method("dan_jax.tracking.dan"),
    "sort": Method("dan_jax.tracking.sort", has_weights=False, uses_frames=False),
    "paper_flow": Method("dan_jax.tracking.paper_flow"),
}


@dataclasses.dataclass(frozen=True)
class Options:
    """`dan_jax.track` and `Tracker` describe these."""

    checkpoint: str | os.PathLike[str] | None = None
    settings: Mapping[str, float] = dataclasses.field(default_factory=dict)
    online: bool = False
    keep_boxes: bool = False
    delay: float | None = None
    device: Any = None  # A `jax.Device`, or None for the method's own choice.


class Detections(NamedTuple):
    corners: Float[np.ndarray, "n 4"]
    scores: Float[np.ndarray, " n"]
    classes: Int[np.ndarray, " n"]  # Numbered from 0.


class Found(NamedTuple):
    """For each detection."""

    ids: Int[np.ndarray, " n"]  # -1 for none.
    corners: Float[np.ndarray, "n 4"]  # Filtered.
    classes: Int[np.ndarray, " n"]  # Its track's.
    chances: Float[np.ndarray, " n"] | None = None  # Of its link, NaN for none.


class Extras(NamedTuple):
    """What may come with a frame's boxes."""

    image: np.ndarray | None = None
    embeddings: Float[np.ndarray, "n width"] | None = None


class Stream(Protocol):
    """Follows one camera."""

    def update(self, detections: Detections, extras: Extras, seconds: float) -> Found:
        """Takes a frame's valid boxes, `seconds` after the last."""

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """The ids and expected corners, `seconds` after the last update, of the tracks not seen then."""

    def snapshot(self) -> Tree:
        """The state, as nested dicts of arrays that later updates leave alone."""

    def restore(self, arrays: Tree, version: int) -> None:
        """Goes on from a snapshot of this format version."""


class Implementation(Protocol):
    SETTINGS: tuple[str, ...]

    def open_stream(self, frame_rate: float, options: Options) -> Stream: ...

    def sequence_tracker(self, options: Options) -> Callable[[Sequence], Boxes]: ...


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"the tracker is {name!r}; it must be one of {', '.join(METHODS)}")
    return METHODS[name]


def check_is_default(name: str, wanted: str) -> None:
    if not method_named(name).is_default:
        raise InputError(f"{name} does not take {wanted}; the default tracker, flow, does")


def device_named(name: Any) -> Any:
    """A `jax.Device` from one, or from a name such as "gpu" or "cuda:1"."""
    if not isinstance(name, str):
        return name
    import jax

    platform, _, index = name.lower().partition(":")
    try:
        return jax.local_devices(backend=platform)[int(index or 0)]
    except RuntimeError, IndexError, ValueError:
        raise InputError(
            f"device is {name!r}, which JAX does not find; a GPU needs the cuda12 or cuda13 extra"
        ) from None


def load(name: str, options: Options) -> Implementation:
    """A method's module, once the options are known to suit it."""
    method = method_named(name)
    if options.checkpoint is not None and not method.has_weights:
        raise InputError(f"{name} has no weights; leave out the checkpoint, or choose another tracker")
    if options.delay is not None:
        check_is_default(name, "a delay")
        if not 0 <= options.delay <= _LONGEST_DELAY:
            raise InputError(f"delay is {options.delay}; it must be from 0 to {_LONGEST_DELAY} seconds")
    module = cast(Implementation, importlib.import_module(method.module))
    for setting in options.settings.keys() - module.SETTINGS:
        hint = ' (iou_threshold, from 0 to 1, is for method="sort")' if setting == "iou_threshold" else ""
        raise InputError(f"{name} has no setting {setting!r}{hint}; it has {', '.join(module.SETTINGS) or 'none'}")
    return module
