"""Whatever a detector gives for one frame, as NumPy arrays."""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from dan_jax.data.limits import MAX_DETECTIONS_PER_FRAME, MAX_EMBEDDING_WIDTH
from dan_jax.errors import InputError


class Columns(NamedTuple):
    corners: Float[np.ndarray, "n 4"]
    scores: Float[np.ndarray, " n"]
    classes: Shaped[np.ndarray, " n"] | None  # As the user names them.


def as_array(values: Any) -> np.ndarray:
    if type(values) is np.ndarray:
        return values
    if isinstance(values, list | tuple) and values and isinstance(values[0], enum.Enum):
        return np.array(values, object)  # NumPy would cut a string member's name to its value's length.
    if hasattr(values, "detach"):  # A PyTorch tensor, which may be on a GPU or of a type that NumPy lacks.
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def is_detector_output(frame: Any) -> bool:
    return _parts(frame) is not None


def _parts(found: Any) -> tuple[Any, Any, Any] | None:
    """The corners, scores and classes in another library's output. None for anything else."""
    first = found[0] if isinstance(found, list | tuple) and found else None
    if isinstance(first, Mapping) and "box" in first:  # The transformers pipeline's.
        corners = [[each["box"][side] for side in ("xmin", "ymin", "xmax", "ymax")] for each in found]
        return corners, [each["score"] for each in found], [each["label"] for each in found]
    if hasattr(first, "orig_shape") and len(found) == 1:  # Ultralytics gives a list, even for one picture.
        found = first
    if hasattr(found, "boxes") and hasattr(found, "names"):  # Its `Results`,
        if found.boxes is None:
            raise InputError("these Results have no upright boxes; use a model that detects objects")
        return found.boxes.xyxy, found.boxes.conf, [found.names[int(each)] for each in as_array(found.boxes.cls)]
    if hasattr(found, "xyxy") and hasattr(found, "conf"):  # and its `Boxes`.
        return found.xyxy, found.conf, as_array(found.cls).astype(int)
    if hasattr(found, "xyxy") and hasattr(found, "class_id"):  # supervision's.
        return found.xyxy, found.confidence, found.class_id
    if isinstance(found, Mapping) and "boxes" in found:  # torchvision's, and that of transformers' processors.
        return found["boxes"], found.get("scores"), found.get("labels")
    return None


def read_embeddings(embeddings: Any, count: int, source: str = "embeddings") -> np.ndarray:
    """A row for each of `count` boxes."""
    try:
        table = as_array(embeddings)
    except TypeError, ValueError:
        raise InputError(f"{source}: rows differ in length; give every box a vector of one width") from None
    if not count and not table.size:
        return np.zeros((0, 1))
    if (
        table.dtype.kind not in "fiubV"
        or table.ndim != 2
        or len(table) != count
        or not 0 < table.shape[1] <= MAX_EMBEDDING_WIDTH
    ):
        raise InputError(
            f"{source}: has {table.dtype} of shape {table.shape} for {count:,} boxes; "
            f"give numbers of shape ({count}, width), with a width of 1 to {MAX_EMBEDDING_WIDTH:,}"
        )
    return table


def read_columns(boxes: Any, scores: Any, classes: Any) -> Columns:
    """`Tracker.update` describes the arguments."""
    if type(boxes) is not np.ndarray and (parts := _parts(boxes)):
        boxes, own_scores, own_classes = parts
        scores = own_scores if scores is None else scores
        classes = own_classes if classes is None else classes
    try:
        table = as_array(() if boxes is None else boxes).astype(float, copy=False)
        scores = None if scores is None else as_array(scores).astype(float, copy=False).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"boxes and scores must be arrays of numbers: {error}") from None
    table = table if table.size else np.zeros((0, 4))
    if table.ndim != 2 or not 4 <= table.shape[1] <= 6:
        raise InputError(f"boxes have shape {table.shape}; give rows of x1, y1, x2, y2[, score[, class]]")
    if len(table) > MAX_DETECTIONS_PER_FRAME:
        raise InputError(f"a frame has {len(table):,} boxes; the limit is {MAX_DETECTIONS_PER_FRAME:,}")
    if scores is None:
        scores = table[:, 4] if table.shape[1] > 4 else np.ones(len(table))
    if classes is not None:
        classes = as_array(classes).ravel()
    elif table.shape[1] > 5:
        classes = table[:, 5]
    for name, column in (("scores", scores), ("classes", classes)):
        if column is not None and len(column) != len(table):
            raise InputError(f"there are {len(column)} {name} for {len(table)} boxes; give one for each")
    return Columns(table[:, :4], scores, classes)


class ClassNames:
    """Numbers a stream's classes from 0 as they first appear, and names them again."""

    def __init__(self, names: list[Any]) -> None:
        self._numbers = {name: number for number, name in enumerate(names)}
        self._names = list(names)  # As the user gives them.
        self._array = as_array(self._names)

    def numbers(self, classes: np.ndarray) -> np.ndarray:
        names = classes.tolist()
        try:
            return np.array([self._numbers[name] for name in names], int)
        except KeyError:
            return np.array(list(map(self._number, names)), int)

    def names(self, numbers: np.ndarray) -> np.ndarray:
        return self._array[numbers]

    def as_list(self) -> list[Any]:
        """The names as JSON can hold them."""
        return list(map(_plain, self._names))

    def _number(self, name: Any) -> int:
        if name != name:
            name = None  # NaN, which no dict would find again.
        if name not in self._numbers:
            number = self._numbers.setdefault(_plain(name), len(self._names))
            self._numbers[name] = number
            self._names[number : number + 1] = [name]
            has_members = any(isinstance(each, enum.Enum) for each in self._names)
            self._array = np.array(self._names, object if has_members else None)
        return self._numbers[name]


def _plain(name: Any) -> Any:
    if isinstance(name, enum.Enum):
        name = name.value if isinstance(name.value, str | int | float) else name.name
    name = name.item() if isinstance(name, np.generic) else name
    return name if name is None or isinstance(name, str | int | float) else str(name)
