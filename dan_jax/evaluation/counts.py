"""From tracks to answers: who crossed which line, and who entered and left which zone."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas
from jaxtyping import Float
from numpy.typing import ArrayLike
from skimage.measure import points_in_poly

from dan_jax.data.formats.text_output import as_text
from dan_jax.data.sequence import Boxes
from dan_jax.data.storage.atomic import replacing
from dan_jax.errors import InputError
from sort_jax.boxes import MAX_COORDINATE, area

_MARGIN = 0.2  # Box sizes. An object is on a side once it is this far from the edge, so jitter counts for nothing.
_MOST_CORNERS = 1000


class _Changes(NamedTuple):
    """Changes of side, in a table ordered by track and frame."""

    rows: np.ndarray  # The first on the new side.
    inward: np.ndarray


@dataclasses.dataclass(frozen=True)
class Shapes:
    lines: dict[str, Float[np.ndarray, "2 2"]]
    zones: dict[str, Float[np.ndarray, "corners 2"]]

    @classmethod
    def of(cls, lines: Mapping[str, ArrayLike] | None, zones: Mapping[str, ArrayLike] | None) -> Shapes:
        shapes = cls(dict(_points(lines, "line", 2, 2)), dict(_points(zones, "zone", 3, _MOST_CORNERS)))
        for name in shapes.lines.keys() & shapes.zones.keys():
            raise InputError(f"{name!r} names both a line and a zone; rename one of them")
        return shapes

    def __bool__(self) -> bool:
        return bool(self.lines or self.zones)


def events(tracks: Boxes, shapes: Shapes) -> pandas.DataFrame:
    """A row for each crossing, entry and exit, in order of time. The `tracks` need their times."""
    last_frame = tracks.frames.max(initial=0)
    tracks = tracks[np.argsort(tracks.ids, kind="stable")]
    assert tracks.times is not None
    feet = np.column_stack([tracks.corners[:, ::2].mean(1), tracks.corners[:, 3]])
    margins = _MARGIN * np.sqrt(np.abs(area(tracks.corners)))
    starts = np.flatnonzero(np.diff(tracks.ids, prepend=-1))
    ends = np.flatnonzero(np.diff(tracks.ids, append=-1))
    classes = tracks.classes[ends].repeat(ends - starts + 1)  # A vote is at its best at a track's end.

    def table(name: str, changes: _Changes, seconds: np.ndarray | float) -> pandas.DataFrame:
        rows = changes.rows
        assert tracks.times is not None
        found = {
            "frame": tracks.frames[rows],
            "time": tracks.times[rows],
            "id": tracks.ids[rows],
            "class": classes[rows],
        }
        return pandas.DataFrame(
            found | {"name": name, "direction": np.where(changes.inward, "in", "out"), "seconds": seconds}
        )

    tables = []
    for name, (origin, end) in shapes.lines.items():
        length = np.hypot(*(end - origin))
        x, y = (end - origin) / length
        along, right = np.array([[x, y], [-y, x]]) @ (feet - origin).T
        rows, inward = _changes(right, margins, tracks.ids, starts, ends)[0]
        share = right[rows - 1] / (right[rows - 1] - right[rows])
        place = along[rows - 1] + share * (along[rows] - along[rows - 1])
        within = (place >= 0) & (place <= length)
        tables.append(table(name, _Changes(rows[within], inward[within]), np.nan))
    for name, corners in shapes.zones.items():
        changes, begins_inside, ends_inside = _changes(_depth(feet, corners), margins, tracks.ids, starts, ends)
        # Tracks also begin and end inside a zone. One that lasts to the last frame has not left.
        appearing = starts[begins_inside]
        vanishing = ends[ends_inside & (tracks.frames[ends] < last_frame)]
        rows = np.concatenate([appearing, changes.rows, vanishing])
        inward = np.concatenate([np.ones(len(appearing), bool), changes.inward, np.zeros(len(vanishing), bool)])
        order = np.argsort(rows, kind="stable")
        stays = np.where(inward[order], np.nan, np.diff(tracks.times[rows[order]], prepend=0))
        tables.append(table(name, _Changes(rows[order], inward[order]), stays))
    return pandas.concat(tables).sort_values("frame", kind="stable", ignore_index=True)


def totals(table: pandas.DataFrame, shapes: Shapes) -> pandas.DataFrame:
    """For each line or zone and each class: the counts in and out, and the mean seconds of a stay."""
    counted = table.assign(**{way: table["direction"] == way for way in ("in", "out")})
    summary = counted.groupby(["name", "class"], as_index=False).agg({"in": "sum", "out": "sum", "seconds": "mean"})
    unused = [name for name in shapes.lines | shapes.zones if name not in set(table["name"])]
    none = pandas.DataFrame({"name": unused, "class": "", "in": 0, "out": 0})
    return pandas.concat([summary, none], ignore_index=True) if unused else summary


def write_events(path: str | os.PathLike[str], table: pandas.DataFrame) -> None:
    with replacing(path) as draft:
        if draft.suffix.lower() == ".parquet":
            table.to_parquet(draft, index=False)
        else:
            table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell).to_csv(
                draft, index=False, float_format="%.10g"
            )


def _changes(
    depth: np.ndarray, margins: np.ndarray, ids: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[_Changes, np.ndarray, np.ndarray]:
    """Where tracks go from one side to the other, and whether each begins and ends on the side of positive `depth`."""
    inside = depth > 0
    clear = np.abs(depth) > margins
    wavering = ~np.isin(ids[ends], ids[clear])  # Such a track stays on the side where it began.
    settled = clear.copy()
    settled[ends[~wavering]] = True
    settled[starts] = True
    anchors = np.flatnonzero(settled)
    changed = anchors[1:][(np.diff(ids[anchors]) == 0) & np.diff(inside[anchors])]
    flips = np.flatnonzero(np.diff(inside)) + 1
    rows = flips[flips.searchsorted(changed, "right") - 1]
    return _Changes(rows, inside[rows]), inside[starts], inside[np.where(wavering, starts, ends)]


def _depth(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """How far points are inside a polygon, and negative outside it."""
    distance = np.full(len(points), np.inf)
    for origin, edge in zip(corners, np.roll(corners, -1, 0) - corners, strict=True):
        share = np.clip((points - origin) @ edge / (edge @ edge + 1e-300), 0, 1)
        distance = np.minimum(distance, np.hypot(*(points - origin - share[:, None] * edge).T))
    return np.where(points_in_poly(points, corners), distance + 1e-12, -distance)


def _points(
    shapes: Mapping[str, ArrayLike] | None, kind: str, least: int, most: int
) -> Iterator[tuple[str, np.ndarray]]:
    if shapes is not None and not isinstance(shapes, Mapping):
        raise InputError(f"{kind}s must be a dict that gives each name its points")
    for name, given in (shapes or {}).items():
        try:
            points = np.array(given, float).reshape(-1, 2)
        except TypeError, ValueError:
            points = np.zeros((0, 2))
        if not (
            len(points) <= most and (np.abs(points) <= MAX_COORDINATE).all() and len(np.unique(points, axis=0)) >= least
        ):
            count = "two" if least == most else f"{least} to {most:,}"
            raise InputError(
                f"the {kind} {name!r} needs {count} different points, as x1,y1,x2,y2" + "..." * (least < most)
            )
        yield str(name), points
