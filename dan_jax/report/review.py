"""A report that needs no labels: tracks over time, their lengths, and the links that most deserve a look."""

import os
from typing import NamedTuple

import numpy as np

from dan_jax.data.formats.rows import labels
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.report.crops import crop
from dan_jax.report.identities import TIMELINE_WIDTH
from dan_jax.report.templates import write_page

_MOST_LANES = 200
_MOST_LINKS = 18
_BINS = (0, 0.5, 1, 2, 5, 10, 30, 60, np.inf)  # Seconds.
_CONTEXT = 3  # Boxes. Right at a doubtful link objects tend to hide each other, so the crops are this far off.


class _Lane(NamedTuple):
    identity: int
    label: str
    stretches: list[tuple[float, float]]  # The start and the width of each, in columns.
    doubts: list[tuple[float, int]]  # Column and frame.


class _Link(NamedTuple):
    identity: int
    chance: float
    time: float
    frames: tuple[int, int]
    crops: tuple[bytes, bytes]


def write_review(path: str | os.PathLike[str], sequence: Sequence, tracks: Boxes) -> None:
    """The `tracks` need their times."""
    assert tracks.times is not None
    order = np.argsort(tracks.ids, kind="stable")
    by_track = np.split(order, np.flatnonzero(np.diff(tracks.ids[order])) + 1) if len(order) else []
    lengths = np.array([np.ptp(tracks.times[rows]) + 1 / sequence.rate for rows in by_track])
    duration = tracks.times.max(initial=0) + 1 / sequence.rate
    columns = (tracks.times / duration * TIMELINE_WIDTH).astype(int).clip(0)
    links = _doubtful_links(sequence, tracks, by_track)

    shown = sorted(np.argsort(-lengths, kind="stable")[:_MOST_LANES], key=lambda index: by_track[index][0])
    step = max(TIMELINE_WIDTH / (duration * sequence.rate), 1)  # The columns of one frame.
    lanes = []
    for rows in (by_track[index] for index in shown):
        places = np.unique(columns[rows])
        runs = np.split(places, np.flatnonzero(np.diff(places) > step + 1) + 1)
        identity = int(tracks.ids[rows[0]])
        doubts = [
            (link.time / duration * TIMELINE_WIDTH, link.frames[1]) for link in links if link.identity == identity
        ]
        [label] = labels(tracks[rows[-1:]], sequence.class_names)
        lanes.append(_Lane(identity, label, [(run[0], round(np.ptp(run) + step, 1)) for run in runs], doubts))

    _, firsts, counts = np.unique(tracks.frames, return_index=True, return_counts=True)
    crowd = np.zeros(TIMELINE_WIDTH, int)
    np.maximum.at(crowd, columns[firsts], counts)
    write_page(
        path,
        "review.html",
        name=sequence.name,
        count=len(by_track),
        duration=duration,
        width=TIMELINE_WIDTH,
        step=step,
        crowd=crowd.tolist(),
        lanes=lanes,
        lengths=list(zip(_BINS, _BINS[1:], np.histogram(lengths, _BINS)[0].tolist(), strict=False)),
        links=links,
        has_chances=tracks.link_chances is not None and bool(np.isfinite(tracks.link_chances).any()),
    )


def _doubtful_links(sequence: Sequence, tracks: Boxes, by_track: list[np.ndarray]) -> list[_Link]:
    """Each track's worst link, by its doubt and by how many boxes it would spoil. The worst of those come first."""
    if tracks.link_chances is None or tracks.source_rows is None or tracks.times is None:
        return []
    worst = []
    for rows in by_track:
        seen = rows[tracks.source_rows[rows] >= 0]
        places = np.arange(1, len(seen))
        doubts = np.nan_to_num(1 - tracks.link_chances[seen[1:]])
        harm = doubts * np.log1p(np.minimum(places, len(seen) - places)) * (doubts > 0.05)
        if harm.any():
            worst.append((harm.max(), seen, places[harm.argmax()]))
    links = []
    for _, seen, place in sorted(worst, key=lambda each: -each[0])[:_MOST_LINKS]:
        before, after = seen.take([place - _CONTEXT, place + _CONTEXT - 1], mode="clip")
        links.append(
            _Link(
                identity=int(tracks.ids[after]),
                chance=tracks.link_chances[seen[place]],
                time=tracks.times[seen[place]],
                frames=(int(tracks.frames[before]), int(tracks.frames[after])),
                crops=(crop(sequence, tracks, before), crop(sequence, tracks, after)),
            )
        )
    return links
