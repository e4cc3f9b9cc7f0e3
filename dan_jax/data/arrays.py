"""Boxes that arrive in memory, given the same checks as files."""

from typing import Any

import numpy as np

from dan_jax.data import limits
from dan_jax.data.rows import Rows, mot_layout, named_layout
from dan_jax.data.sequence import Boxes
from dan_jax.errors import InputError

_FRAME_COLUMNS = ("left", "top", "right", "bottom", "score", "class")


def read(data: Any, source: str, class_names: tuple[str, ...] = ()) -> Rows:
    """Takes `Boxes`, named columns (a dict or a DataFrame), one array of MOTChallenge rows, or a list
    with an array of x1, y1, x2, y2[, score[, class]] for each frame from 1.
    """
    try:
        columns = _columns(data, source)
        if "class" in columns and columns["class"].dtype.kind in "OUT":
            known = {name.casefold(): name for name in (*map(str, columns["class"]), *class_names)}
            names = [known[str(name).casefold()] for name in columns["class"]]
            class_names = tuple(dict.fromkeys([*class_names, *names]))
            columns["class"] = np.array([class_names.index(name) for name in names])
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
    if isinstance(data, list | tuple):
        return all(frame is None or np.ndim(frame[:1]) == 2 or len(frame) == 0 for frame in data[:1])
    return getattr(data, "ndim", None) == 3


def _columns(data: Any, source: str) -> dict[str, np.ndarray]:
    if isinstance(data, Boxes):
        values = (*data.corners.T, data.scores, data.classes, data.frames, data.ids, data.visibility)
        return dict(zip((*_FRAME_COLUMNS, "frame", "id", "visibility"), values, strict=True))
    if hasattr(data, "keys"):
        header = list(data.keys())
        return {name: np.asarray(data[header[place]]) for name, place in named_layout(header, source).items()}
    if is_frame_list(data):
        frames = [np.asarray([] if frame is None else frame, np.float64) for frame in data]
        table = np.concatenate([frame for frame in frames if frame.size] or [np.zeros((0, 4))])
        if table.ndim != 2 or not 4 <= table.shape[1] <= 6:
            raise InputError(f"{source}: each frame needs rows of x1, y1, x2, y2[, score[, class]]")
        numbers = np.repeat(np.arange(len(frames)) + 1, [len(frame) for frame in frames])
        return {"frame": numbers, **dict(zip(_FRAME_COLUMNS, table.T, strict=False))}
    table = np.atleast_2d(np.asarray(data, np.float64)) if np.size(data) else np.zeros((0, 6))
    return {name: table[:, place] for name, place in mot_layout(table.shape[1], source).items()}
