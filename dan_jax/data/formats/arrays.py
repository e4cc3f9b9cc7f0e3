"""Boxes that arrive in memory, given the same checks as files."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dan_jax.data import limits
from dan_jax.data.formats.rows import TRACK_COLUMNS, Rows, Vocabulary, mot_layout, named_layout
from dan_jax.data.inputs import Columns, is_detector_output, read_columns
from dan_jax.data.sequence import Boxes
from dan_jax.errors import InputError

_FRAME_COLUMNS = ("left", "top", "right", "bottom", "score", "class")


def read(data: Any, source: str, class_names: tuple[str, ...] = ()) -> Rows:
    """Takes `Boxes`, named columns (a dict or a DataFrame), one array of MOTChallenge rows, or a list
    with whatever `Tracker.update` takes for each frame from 1.
    """
    try:
        columns = _columns(data, source)
        if "class" in columns and columns["class"].dtype.kind in "OUT":
            stated = [
                "" if name is None or name != name else str(getattr(name, "name", name))
                for name in columns["class"].tolist()
            ]
            names, places = np.unique(stated, return_inverse=True)
            vocabulary = Vocabulary(class_names)
            columns["class"] = np.array([vocabulary.number(name) for name in names.tolist()], int)[places]
            class_names = tuple(vocabulary.names)
        elif not isinstance(data, Boxes):
            class_names = ()
        table = np.array(list(columns.values()), np.float64).reshape(len(columns), len(columns["frame"]))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: must be a path or a table of numbers ({error})") from None
    if table.shape[1] > limits.MAX_ROWS:
        raise InputError(f"{source}: has more than {limits.MAX_ROWS:,} rows, the limit; split it")
    return Rows(source, np.arange(table.shape[1]), dict(zip(columns, table, strict=True)), class_names, "row")


def is_frame_list(data: Any) -> bool:
    """Whether the first entry is a frame's boxes, and not a single row."""
    if not isinstance(data, list | tuple):
        return getattr(data, "ndim", None) == 3
    first = data[0] if data else None
    return (
        first is None
        or is_detector_output(first)
        or (isinstance(first, Iterable) and all(np.ndim(row) == 1 for row in first))
    )


def _columns(data: Any, source: str) -> dict[str, np.ndarray]:
    if isinstance(data, Boxes):
        values = (*data.corners.T, data.scores, data.classes, data.frames, data.ids, data.visibility)
        columns = dict(zip((*_FRAME_COLUMNS, "frame", "id", "visibility"), values, strict=True))
        named = data.named_columns()
        return columns | {name: named[name] for name in TRACK_COLUMNS if data.times is not None}
    if hasattr(data, "keys"):
        header = list(data.keys())
        return {name: np.asarray(data[header[place]]) for name, place in named_layout(header, source).items()}
    if is_frame_list(data):
        return joined({number: _frame(frame, number, source) for number, frame in enumerate(data, 1)})
    table = np.atleast_2d(np.asarray(data, np.float64)) if np.size(data) else np.zeros((0, 6))
    return {name: table[:, place] for name, place in mot_layout(table.shape[1], source).items()}


def joined(frames: dict[int, Columns]) -> dict[str, np.ndarray]:
    """Named columns from those of each frame."""
    frames = {number: frame for number, frame in frames.items() if len(frame.scores)}
    columns = {"frame": np.repeat(np.array(list(frames), int), [len(frame.scores) for frame in frames.values()])}
    corners = np.concatenate([np.zeros((0, 4)), *(frame.corners for frame in frames.values())])
    scores = np.concatenate([[], *(frame.scores for frame in frames.values())])
    columns |= dict(zip(_FRAME_COLUMNS, (*corners.T, scores), strict=False))
    classes = [frame.classes for frame in frames.values() if frame.classes is not None]
    if 0 < len(classes) < len(frames):
        raise InputError("some frames' boxes have classes and others have none; give them for all or for none")
    return columns | ({"class": np.concatenate(classes)} if classes else {})


def _frame(data: Any, number: int, source: str) -> Columns:
    try:
        return read_columns(data, None, None)
    except InputError as error:
        raise InputError(f"{source}, frame {number}: {error}") from None
