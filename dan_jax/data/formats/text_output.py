"""Writing tracks as text: under a header, or in MOTChallenge's or KITTI's columns."""

import csv
import io
import pathlib
import warnings
from collections.abc import Iterator

import numpy as np

from dan_jax.data.formats import kitti
from dan_jax.data.sequence import Boxes, Sequence

_MOT_ROW = "%d,%d,%.8g,%.8g,%.8g,%.8g,%.8g,%s,-1,-1\n"
_KITTI_ROW = "%d %d %s -1 -1 -10 %.8g %.8g %.8g %.8g -1 -1 -1 -1000 -1000 -1000 -10 %.8g\n"
_CSV_HEADER = "frame,id,left,top,width,height,score,class,time,source_row,filled,link_chance\n"
_CSV_ROW = "%d,%d,%.8g,%.8g,%.8g,%.8g,%.8g,%s,%.10g,%d,%s,%.4g\n"
_ROWS_AT_ONCE = 65_536


def write_csv(path: pathlib.Path, tracks: Boxes, sequence: Sequence) -> None:
    named = tracks.named_columns()
    names = np.array([*map(_as_cell, sequence.class_names), ""], object)
    classes = names[tracks.classes] if sequence.class_names else tracks.classes
    rest = (named[name] for name in ("time", "source_row", "filled", "link_chance"))
    _write(path, _CSV_HEADER, _CSV_ROW, tracks.frames, tracks.ids, *_sizes(tracks), tracks.scores, classes, *rest)


def write_benchmark(path: pathlib.Path, tracks: Boxes, sequence: Sequence) -> None:
    """In the format of the sequence's benchmark, as TrackEval reads it."""
    classes = tracks.classes
    if sequence.rules == "KITTI":
        foreign = classes >= len(kitti.CLASS_NAMES)
        _tell(sequence, classes[foreign], "KITTI's format has no such classes, so they are written as Misc")
        names = np.array(kitti.CLASS_NAMES, object)[np.where(foreign | (classes < 0), kitti.MISC, classes)]
        _write(path, "", _KITTI_ROW, tracks.frames, tracks.ids, names, *tracks.corners.T, tracks.scores)
        return
    if sequence.class_names:
        _tell(sequence, classes[classes >= 0], "MOTChallenge's format holds no names, so they are written as -1")
        classes = np.full(len(tracks), -1)
    _write(path, "", _MOT_ROW, tracks.frames, tracks.ids, *_sizes(tracks), tracks.scores, classes)


def as_text(name: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return "'" * name.startswith(tuple("=+-@'\t\r")) + name


def _as_cell(name: str) -> str:
    cell = io.StringIO()
    csv.writer(cell).writerow([as_text(name)])
    return cell.getvalue().removesuffix("\r\n")


def _tell(sequence: Sequence, lost: np.ndarray, cause: str) -> None:
    if len(lost):
        names = ", ".join(sequence.class_names[number] for number in np.unique(lost)[:5])
        warnings.warn(f"classes such as {names}: {cause}; write .csv to keep them", stacklevel=2)


def _sizes(tracks: Boxes) -> Iterator[np.ndarray]:
    yield from tracks.corners.T[:2]
    yield from tracks.corners.T[2:] - tracks.corners.T[:2]


def _write(path: pathlib.Path, header: str, row: str, *columns: np.ndarray) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(header)
        for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
            cells = (column[start : start + _ROWS_AT_ONCE].tolist() for column in columns)
            file.writelines(map(row.__mod__, zip(*cells, strict=True)))
