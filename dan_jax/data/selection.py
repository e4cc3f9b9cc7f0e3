"""What a user adds to a sequence's detections, or picks from them: embeddings and classes."""

import difflib
import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from dan_jax.data.inputs import read_embeddings
from dan_jax.data.sequence import Sequence
from dan_jax.errors import InputError


def check_classes(wanted: Iterable[object], known: list[str]) -> None:
    folded = [name.casefold() for name in known]
    for name in (str(each).casefold() for each in wanted):
        if name not in folded:
            nearest = ", ".join(difflib.get_close_matches(name, sorted(set(folded)), cutoff=0))
            raise InputError(f"there is no class {name!r}; the nearest are {nearest}")


def of_classes(sequence: Sequence, wanted: Iterable[object]) -> Sequence:
    """The sequence with only these classes' detections, by name in any case, or by number."""
    names = {str(each).casefold() for each in wanted}
    boxes = sequence.detections
    present = {
        number: sequence.class_names[number] if sequence.class_names and number >= 0 else str(number)
        for number in np.unique(boxes.classes).tolist()
    }
    numbers = [number for number, name in present.items() if name.casefold() in names]
    if list(present) == [-1] and all(map(str.isdigit, names)):
        return sequence  # Its one class number was dropped as it was read.
    if present and not numbers:
        found = ", ".join(list(present.values())[:10]).replace("-1", "none")
        warnings.warn(
            f"{sequence.name}: has no box of {', '.join(sorted(names))}; its classes are {found}", stacklevel=2
        )
    return sequence.replace(detections=boxes[np.isin(boxes.classes, numbers)])


def with_embeddings(sequence: Sequence, embeddings: Any) -> Sequence:
    """From a .npy file or an array with a row for each input row, or from a list with an array for each frame."""
    boxes = sequence.detections
    given = sequence.given_frames
    if given is None:
        given = boxes.frames
        sequence = sequence.replace(detections=boxes.replace(source_rows=np.arange(len(boxes))), given_frames=given)
    source = "embeddings"
    if isinstance(embeddings, str | os.PathLike):
        source = os.fspath(embeddings)
        try:
            embeddings = np.lib.format.open_memmap(source, "r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{source}: cannot be read as a .npy file of numbers ({error})") from None
    elif isinstance(embeddings, list | tuple) and any(
        each is None or np.ndim(each) != 1 or not len(each) for each in embeddings
    ):
        embeddings = _by_frame(sequence, embeddings)
    return sequence.replace(embeddings=read_embeddings(embeddings, len(given), source))


def _by_frame(sequence: Sequence, frames: list | tuple) -> np.ndarray:
    assert sequence.given_frames is not None
    places = sequence.given_frames - sequence.frames.start
    if not places.max(initial=0) < len(frames) <= (len(frames) if sequence.open_ended else len(sequence.frames)):
        raise InputError(
            f"embeddings has {len(frames):,} frames, and the detections {len(sequence.frames):,}; give one for each"
        )
    rows = np.split(np.argsort(places, kind="stable"), np.bincount(places, minlength=len(frames)).cumsum()[:-1])
    table = None
    for number, (own, given) in enumerate(zip(rows, frames, strict=True), sequence.frames.start):
        if given is None or not len(vectors := read_embeddings(given, len(own), f"embeddings, frame {number}")):
            continue
        if table is None:
            table = np.zeros((len(places), vectors.shape[1]), np.promote_types(vectors.dtype, np.float32))
        if vectors.shape[1] != table.shape[1]:
            raise InputError(
                f"embeddings, frame {number}: has width {vectors.shape[1]}, and earlier frames {table.shape[1]}"
            )
        table[own] = vectors
    return np.zeros((len(places), 1)) if table is None else table
