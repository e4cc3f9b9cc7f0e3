"""Which module reads and writes each kind of file. Each is loaded when it is used, with its library."""

import importlib
import pathlib
from collections.abc import Callable
from typing import Any

from dan_jax.data.formats import text, text_output, yolo
from dan_jax.data.formats.rows import Rows
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError

_MODULES = {".xml": "cvat", ".json": "coco", ".parquet": "parquet"}
_TEXT_WRITERS = {".txt": text_output.write_benchmark, ".csv": text_output.write_csv}
_OTHER_TEXT = (".tsv", ".tab", ".dat", "")
WRITTEN = (*_TEXT_WRITERS, *_MODULES)


def read(path: pathlib.Path, class_names: tuple[str, ...] = (), ids: bool = True) -> Rows:
    suffix = path.suffix.lower()
    try:
        if path.is_dir() and yolo.holds_labels(path):
            return yolo.read(path, class_names, ids)
        if suffix in _TEXT_WRITERS or suffix in _OTHER_TEXT or not path.is_file():
            return text.read(path, class_names, ids)
        return _module(path).read(path, class_names, ids)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def writer(path: pathlib.Path) -> Callable[[pathlib.Path, Boxes, Sequence], None]:
    return _TEXT_WRITERS.get(path.suffix.lower()) or _module(path).write


def _module(path: pathlib.Path) -> Any:
    if path.suffix.lower() not in _MODULES:
        raise InputError(f"{path}: its suffix names no format of boxes; use one of {', '.join(WRITTEN)}")
    return importlib.import_module(f"dan_jax.data.formats.{_MODULES[path.suffix.lower()]}")
