"""Columns of numbers from a file or an array, checked and turned into boxes."""

import dataclasses
import pathlib
import re
import warnings
from collections.abc import Iterable
from typing import Self

import numpy as np

from dan_jax.data import limits
from dan_jax.data.formats.motchallenge import Info
from dan_jax.data.sequence import Boxes
from dan_jax.errors import InputError
from sort_jax.boxes import MAX_COORDINATE, is_valid

# What people call each column, best name first: MOTChallenge has both bb_left and a world x.
NAMES = {
    "frame": "frame frameid frameidx frameindex framenumber framenum frameno framenr",
    "id": "trackid trackerid objectid objid targetid identity track tid id",
    "left": "bbleft bboxleft left x1 xmin minx xtl bboxx x",
    "top": "bbtop bboxtop top y1 ymin miny ytl bboxy y",
    "right": "bbright bboxright right x2 xmax maxx xbr",
    "bottom": "bbbottom bboxbottom bottom y2 ymax maxy ybr",
    "centre_x": "cx xc xcenter centerx xcentre centrex",
    "centre_y": "cy yc ycenter centery ycentre centrey",
    "width": "bbwidth bboxwidth bboxw width w",
    "height": "bbheight bboxheight bboxh height h",
    "score": "score confidence conf confidencescore detscore probability prob flag",
    "class": "classname class classid cls label category categoryid type",
    "visibility": "visibility vis",
    "time": "time",
    "source_row": "sourcerow",
    "link_chance": "linkchance",
}
# Read only where all three stand, as in our own results. Elsewhere a "time" may be anything.
TRACK_COLUMNS = {"time": "times", "source_row": "source_rows", "link_chance": "link_chances"}
BOX_FORMS = (
    ("left", "top", "right", "bottom"),
    ("centre_x", "centre_y", "width", "height"),
    ("left", "top", "width", "height"),
)
# MOT15 has world x, y and z in the last three columns, where later benchmarks have class and visibility.
MOT_ORDER = ("frame", "id", "left", "top", "width", "height", "score", "class", "visibility", "world_z")
NO_CLASS = "object"  # The label of a box of no class, in formats that need one.
NO_INFO = Info()


def check_size(path: pathlib.Path) -> None:
    """For formats that take memory many times their size."""
    if path.stat().st_size > limits.MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path}: is over {limits.MAX_DOCUMENT_BYTES >> 20} MB, the limit; split it, or use CSV or Parquet"
        )


def labels(boxes: Boxes, class_names: tuple[str, ...]) -> list[str]:
    """Each box's class as text. `from_labels` is the inverse."""
    return [
        NO_CLASS if number < 0 else class_names[number] if class_names else str(number)
        for number in boxes.classes.tolist()
    ]


def from_labels(names: list[str]) -> np.ndarray:
    if all(name == NO_CLASS or (name.isascii() and name.isdigit()) for name in set(names)):
        return np.array([-1 if name == NO_CLASS else int(name) for name in names], float)
    return np.array(names, object)


def recognised(header: Iterable[object]) -> dict[str, int]:
    """The position of each column that a header names, whatever its case, punctuation and (units)."""
    names = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", str(name).lower()) for name in header]
    found = {column: [names.index(name) for name in known.split() if name in names] for column, known in NAMES.items()}
    return {column: positions[0] for column, positions in found.items() if positions}


def named_layout(header: list[str], place: str) -> dict[str, int]:
    """The columns to read from a table with this header."""
    layout = recognised(header)
    form = next((form for form in BOX_FORMS if set(form) <= set(layout)), None)
    if form is None or "frame" not in layout:
        raise InputError(
            f"{place}: the header names no {'frame' if form else 'whole box'}; "
            "name the columns frame and either x1, y1, x2, y2 or left, top, width, height"
        )
    ours = TRACK_COLUMNS if TRACK_COLUMNS.keys() <= layout.keys() else ()
    wanted = (*form, "frame", "id", "score", "class", "visibility", *ours)
    return {name: layout[name] for name in wanted if name in layout}


def mot_layout(count: int, place: str) -> dict[str, int]:
    """The columns to read from a table of `count` unnamed columns."""
    if count < 6:
        raise InputError(f"{place}: has {count} columns; give frame, id, left, top, width, height, or add a header")
    return {name: position for position, name in enumerate(MOT_ORDER[:count])}


class Vocabulary:
    """Numbers class names in the order that they are met, whatever their case. No name is class -1."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._numbers = {"": -1} | {name.casefold(): number for number, name in enumerate(self.names)}

    def number(self, name: str) -> int:
        number = self._numbers.setdefault(name.casefold(), len(self.names))
        if number == len(self.names):
            self.names.append(name)
        return number


@dataclasses.dataclass(frozen=True)
class Rows:
    """Named float columns that remember where each row came from."""

    source: str
    lines: np.ndarray
    columns: dict[str, np.ndarray]
    class_names: tuple[str, ...] = ()
    unit: str = "line"
    info: Info = NO_INFO
    counted: bool = False  # Frames are places in the video, from 1, whatever number its first frame has.
    normalised: bool = False  # Boxes are shares of the picture's width and height.

    def __getitem__(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        columns = {name: values[kept] for name, values in self.columns.items()}
        return dataclasses.replace(self, lines=self.lines[kept], columns=columns)

    def frames(self) -> np.ndarray:
        return self._whole("frame", 0, limits.MAX_FRAME)

    def detections(self) -> Boxes:
        """The usable boxes. The others are reported once and left out."""
        corners = self._corners()
        usable = is_valid(corners, self.columns.get("score"))
        rows = self._without(~usable, "NaN, infinity or a size of zero or less")
        return rows._boxes(corners[usable], -1, limits.MAX_DETECTIONS_PER_FRAME, source_rows=np.flatnonzero(usable))

    def tracks(self, ids_by_class: bool = False) -> Boxes:
        """Boxes with identities: labels, or a tracker's results."""
        if "id" not in self.columns:
            raise InputError(f"{self.source}: has no id column; tracks and labels need one")
        unassigned = self._whole("id", -limits.MAX_ID, limits.MAX_ID) < 0
        if unassigned.all():
            self._refuse(unassigned, "no row has an id; these look like detections, so track them first")
        rows = self._without(unassigned, "a negative id")
        boxes = rows.regions()
        keys = [rows.columns[name] for name in ("id", "frame", *["class"] * ids_by_class)]
        order = np.lexsort(keys)
        repeated = np.zeros(len(order), bool)
        repeated[order[1:]] = np.all([np.diff(key[order]) == 0 for key in keys], axis=0)
        rows._refuse(repeated, "id {id:.0f} appears twice in frame {frame:.0f}; an object has one box a frame")
        return boxes

    def regions(self) -> Boxes:
        """Every row as it stands, which must be a finite box."""
        corners = self._corners()
        self._refuse(
            ~(np.abs(corners) <= MAX_COORDINATE).all(1),
            f"the box has NaN, infinity or a value past {MAX_COORDINATE:g}; mend or remove the row",
        )
        optional = {field: self.columns[name] for name, field in TRACK_COLUMNS.items() if name in self.columns}
        if optional:
            optional["source_rows"] = self._whole("source_row", -1, limits.MAX_ID)
        ids = self._whole("id", -limits.MAX_ID, limits.MAX_ID)
        return self._boxes(corners, ids, limits.MAX_TRACKS_PER_FRAME, **optional)

    def _boxes(self, corners: np.ndarray, ids: np.ndarray | int, most_per_frame: int, **optional: np.ndarray) -> Boxes:
        frames = self.frames()
        numbers, counts = np.unique(frames, return_counts=True)
        if counts.max(initial=0) > most_per_frame:
            self._refuse(
                frames == numbers[counts.argmax()],
                f"frame {{frame:.0f}} has {counts.max():,} boxes, past the limit of {most_per_frame:,}; "
                "leave out low scores, or split the picture into tiles",
            )
        classes: np.ndarray | int = -1
        visibility: np.ndarray | float = 1.0
        if "class" in self.columns and not self._has_world_coordinates():
            classes = self._whole("class", -1, limits.MAX_FRAME)
        stated = self.columns.get("visibility")
        if stated is not None and ((stated >= 0) & (stated <= 1)).all() and stated.any():
            visibility = stated
        return Boxes.of(frames, corners, self.columns.get("score", 1.0), ids, classes, visibility, **optional)

    def _has_world_coordinates(self) -> bool:
        if "world_z" not in self.columns or self.class_names:
            return False
        x, y = self.columns["class"], self.columns["visibility"]
        return not ((x == np.round(x)) & (x >= -1) & (np.abs(y) <= 1)).all()

    @np.errstate(all="ignore")
    def _corners(self) -> np.ndarray:
        form = next(form for form in BOX_FORMS if set(form) <= set(self.columns))
        corners = np.stack([self.columns[name] for name in form], axis=1)
        if "centre_x" in form:
            corners[:, :2] -= corners[:, 2:] / 2
        if "width" in form:
            corners[:, 2:] += corners[:, :2]
        return corners

    def _whole(self, name: str, low: int, high: int) -> np.ndarray:
        values = self.columns[name]
        self._refuse(
            (values != np.round(values)) | (values < low) | (values > high),
            f"the {name} is {{{name}:.16g}}; it must be a whole number from {low:,} to {high:,}",
        )
        return values.astype(np.int64)

    def _place(self, row: np.intp) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def _refuse(self, bad: np.ndarray, message: str) -> None:
        """Raises `message`, filled in with the cells of the first bad row."""
        if bad.any():
            row = bad.argmax()
            cells = {name: values[row] for name, values in self.columns.items()}
            raise InputError(f"{self._place(row)}: {message.format(**cells)}")

    def _without(self, bad: np.ndarray, fault: str) -> Self:
        if bad.any():
            message = f"{self._place(bad.argmax())}: left out for {fault} ({bad.sum():,} such rows in all)"
            warnings.warn(message, stacklevel=2)
        return self[~bad]
