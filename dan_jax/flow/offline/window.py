"""Offline quality a moment late: the last few seconds are solved again and again, and their middle is settled."""

import dataclasses
from typing import NamedTuple

import numpy as np

from dan_jax.data.sequence import Boxes
from dan_jax.flow.networks import Weights
from dan_jax.flow.offline.clip import Clip
from dan_jax.flow.offline.tracker import Options, solve
from dan_jax.flow.online.tracker import Links
from dan_jax.flow.pictures.view import View
from dan_jax.flow.solver import match
from dan_jax.flow.state import State

_HISTORY = 5.0  # Seconds before the frames that are being settled.
_SHARE = 0.25  # Of the delay: the frames that are settled at once.
_RECENCY = 0.5  # Seconds. A track takes the id of its latest settled boxes, sooner than that of older ones.


class Arrivals(NamedTuple):
    """Detections as the online tracker left them."""

    boxes: Boxes  # With its ids. Frames are ticks at a steady rate.
    links: Links  # Their `previous` counts rows back, and is 0 for none.
    view: View

    @classmethod
    def join(cls, parts: list[Arrivals]) -> Arrivals:
        boxes, links, views = zip(*parts, strict=True)
        return cls(Boxes.join(boxes), Links(*map(np.concatenate, zip(*links, strict=True))), View.join(list(views)))

    def since(self, tick: int) -> Arrivals:
        start = self.boxes.rows(tick).start
        boxes = self.boxes[start:]
        view = self.view.last(len(boxes), len(np.unique(boxes.frames)))
        return Arrivals(boxes, Links(*(column[start:] for column in self.links)), view)


@dataclasses.dataclass
class Window:
    weights: Weights
    rate: float  # Ticks a second.
    delay: float  # Seconds.
    options: Options
    arrivals: list[Arrivals] = dataclasses.field(default_factory=list)
    settled_ids: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))  # Of the first rows, or 0.
    # For objects that come back from before the window: an online id, its settled id, and its last tick.
    aliases: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 3), int))
    horizon: int = 0  # The ticks before this one are settled.
    issued: int = 0

    def due(self, tick: int) -> int | None:
        """The tick up to which to settle now, so that no frame waits longer than the delay."""
        wait = int(self.delay * self.rate)
        return tick - wait + 1 + int(_SHARE * wait) if tick - wait >= self.horizon else None

    def settle(self, horizon: int, state: State) -> Boxes:
        """The final boxes of the ticks up to `horizon`. `state` is the online tracker's."""
        start = self.horizon
        self.horizon = horizon
        if not self.arrivals:
            return Boxes.of([], [])
        every = Arrivals.join(self.arrivals)
        boxes, links, view = recent = every.since(start - round(_HISTORY * self.rate))
        self.settled_ids = self.settled_ids[len(every.boxes) - len(boxes) :]
        self.arrivals = [recent] if len(boxes) else []
        if not len(boxes) or boxes.frames[-1] < start:
            return Boxes.of([], [])

        previous = np.arange(len(boxes)) - links.previous
        linked = (links.previous > 0) & (previous >= 0)
        links = Links(np.where(linked, previous, -1), links.chances * linked, links.cuts)
        origin = boxes.frames[0]
        clip = Clip.of(boxes.replace(frames=boxes.frames - origin), self.rate, state, boxes.classes, view)
        tracks, _, numbers = solve(clip, self.weights, links, self.options)
        tracks = tracks.replace(frames=tracks.frames + origin)
        tracks = tracks[(start <= tracks.frames) & (tracks.frames < horizon)]
        tracks = tracks[np.argsort(tracks.frames, kind="stable")]
        ids = self._ids(boxes, numbers, tracks.ids)
        new = slice(len(self.settled_ids), boxes.rows(horizon).start)
        self.settled_ids = np.append(self.settled_ids, ids[numbers[new]])
        self._remember(boxes[new], ids[numbers[new]])
        return tracks.replace(ids=ids[tracks.ids])

    def _ids(self, boxes: Boxes, numbers: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Each track's id, or 0. Those that are `wanted` get a new one if they inherit none."""
        rows = np.flatnonzero(self.settled_ids)
        weights = np.exp((boxes.frames[rows] - self.horizon) / (_RECENCY * self.rate))
        gone = self.aliases[~np.isin(self.aliases[:, 1], self.settled_ids)]
        returning, entries = np.nonzero(boxes.ids[:, None] == gone[:, 0])
        claims = np.c_[numbers[np.r_[rows, returning]], np.r_[self.settled_ids[rows], gone[entries, 1]]]
        claims, claim_of = np.unique(claims, axis=0, return_inverse=True)
        strengths = np.bincount(claim_of.ravel(), np.r_[weights, np.full(len(entries), 1e-6)], len(claims))
        # A track that is reported now comes before one that has ended, or that turned out false.
        heirs, inherited = match(
            claims[:, 0], claims[:, 1], strengths * np.where(np.isin(claims[:, 0], wanted), 1, 1e-3)
        )
        ids = np.zeros(numbers.max() + 1, int)
        ids[heirs] = inherited
        newcomers = list(dict.fromkeys(wanted[ids[wanted] == 0].tolist()))
        ids[newcomers] = self.issued + 1 + np.arange(len(newcomers))
        self.issued += len(newcomers)
        return ids

    def _remember(self, boxes: Boxes, ids: np.ndarray) -> None:
        seen = np.c_[boxes.ids, ids, boxes.frames][(boxes.ids > 0) & (ids > 0)]
        latest_first = np.vstack([self.aliases, seen])[::-1]
        aliases = latest_first[np.unique(latest_first[:, 0], return_index=True)[1]]
        longest = (self.weights.thresholds.max_lost_seconds + self.delay + 2) * self.rate
        self.aliases = aliases[aliases[:, 2] > self.horizon - longest]
