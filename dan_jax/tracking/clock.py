"""From timestamps as programs really have them, late or tied, to the seconds between frames."""

import math
from typing import NamedTuple

from dan_jax.errors import InputError

LATENESS = 0.03  # Seconds: how far an irregular timestamp may be from its frame's time.
_STEPS = 16  # The latest steps, which give the usual interval.


class Clock(NamedTuple):
    """Steps that are multiples of one interval are exact. Others are evened out, by `LATENESS` at most."""

    rate: float
    time: float | None = None  # The latest timestamp.
    skipped: int = 0  # Frames with no update, since the last that had one.
    tied: int = 0  # Frames that repeated the latest timestamp.
    lead: float = 0.0  # How far the seconds given out are ahead of it.
    intervals: tuple[float, ...] = ()  # Seconds a frame, in the latest steps.

    def tick(self, time: float | None) -> tuple[Clock, float]:
        """The clock after an update at `time`, and the seconds since the previous update."""
        frames = 1 + self.skipped
        if time is not None and not (math.isfinite(time) and (self.time is None or time >= self.time - LATENESS)):
            raise InputError(f"time is {time} after {self.time}; it must not go back. Call reset() to start anew")
        if time is None or self.time is None:
            seconds = frames / self.rate
            if time is None and self.time is not None:
                time = self.time + seconds
            return Clock(self.rate, None if time is None else float(time)), seconds

        step = float(time) - self.time
        if step <= 0:
            seconds = frames * self._usual(self.intervals)
            return self._replace(skipped=0, tied=self.tied + frames, lead=self.lead + seconds), seconds
        intervals = (*self.intervals[1 - _STEPS :], step / (frames + self.tied))
        seconds = step
        if self.tied or not _regular(intervals):
            expected = frames * self._usual(intervals)
            behind = step - self.lead
            seconds = max(min(expected, behind + LATENESS), behind - LATENESS, min(expected, step) / 2)
        return Clock(self.rate, float(time), lead=self.lead + seconds - step, intervals=intervals), seconds

    def _usual(self, intervals: tuple[float, ...]) -> float:
        return sum(intervals) / len(intervals) if intervals else 1 / self.rate


def _regular(intervals: tuple[float, ...]) -> bool:
    shortest = min(intervals)
    return all(abs(math.remainder(interval, shortest)) < 0.1 * shortest for interval in intervals)
