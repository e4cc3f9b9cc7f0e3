"""A folder with a YOLO text file for each frame: class, centre x, centre y, width, height[, score][, id]."""

import dataclasses
import pathlib
import re

import numpy as np

from dan_jax.data import limits
from dan_jax.data.formats import arrays
from dan_jax.data.formats.rows import Rows, check_size
from dan_jax.errors import InputError

_NAMES = "classes.txt"
_ROW = re.compile(rb"\s*\d+(\.0*)?[ \t]+[01]\.\d+([ \t]+[\d.e-]+){3,5}\s*")
_NUMBER = re.compile(r"(.*?)(\d+)")


def holds_labels(folder: pathlib.Path) -> bool:
    """Whether the first row in the folder is YOLO's. In a table of ours, the second cell is a whole number."""
    for path in _files(folder):
        with path.open("rb") as file:
            if lines := file.read(4096).removeprefix(b"\xef\xbb\xbf").strip().splitlines():
                return bool(_ROW.fullmatch(lines[0])) and float(lines[0].split()[1]) < 1
    return False


def read(folder: pathlib.Path, class_names: tuple[str, ...] = (), ids: bool = True) -> Rows:
    """A file's frame is the last number in its name. A frame with no file has no boxes."""
    parts = {path: _NUMBER.fullmatch(path.stem) for path in _files(folder)}
    if len({part and part[1] for part in parts.values()}) > 1 or None in parts.values():
        raise InputError(
            f"{folder}: its files must be of one video, named alike but for the frame: clip_1.txt, clip_2.txt"
        )
    rows: list[list[float]] = []
    for path, part in parts.items():
        assert part
        check_size(path)
        for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
            if line.strip():
                rows.append([int(part[2]), *_cells(line, len(rows[0]) - 1 if rows else None, f"{path}, line {number}")])
        if len(rows) > limits.MAX_ROWS:
            raise InputError(f"{folder}: has more than {limits.MAX_ROWS:,} rows, the limit; split it")
    table = np.array(rows).T
    # A lone sixth cell is an id where it is whole and passes 1.
    extra = ("id",) if len(table) == 7 and table[6].max() > 1 and not (table[6] % 1).any() else ("score", "id")
    columns = dict(zip(("frame", "class", "cx", "cy", "w", "h", *extra), table, strict=False))
    if (folder / _NAMES).exists():
        names = dict(enumerate((folder / _NAMES).read_text("utf-8-sig", "replace").splitlines()))
        columns["class"] = np.array(
            [names.get(number, f"{number:g}").strip() for number in columns["class"].tolist()], object
        )
    return dataclasses.replace(arrays.read(columns, str(folder), class_names), normalised=True)


def _files(folder: pathlib.Path) -> list[pathlib.Path]:
    paths = (path for path in folder.glob("[!.]*.txt") if path.name != _NAMES and path.is_file())
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def _cells(line: str, count: int | None, place: str) -> list[float]:
    try:
        cells = list(map(float, line.split()))
    except ValueError:
        cells = []
    if not 5 <= len(cells) <= 7 or len(cells) != (count or len(cells)):
        raise InputError(
            f"{place}: must be class, centre x, centre y, width, height[, score][, id], like the rows before"
        )
    return cells
