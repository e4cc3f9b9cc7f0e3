"""What the online tracker takes in and remembers, in fixed slots."""

from typing import Any, NamedTuple

import numpy as np

from dan_jax.flow import ends
from dan_jax.flow.cues import Ranges
from dan_jax.flow.ends import End
from sort_jax.boxes import to_corners
from sort_jax.slots import capacity, move

LONGEST_ABSENCE = 5.0  # Seconds.
RATES = (1, 240)  # Frame rates outside this range are taken as its ends.


class Frame(NamedTuple):
    corners: Any  # (n, 4) Rows with no area, such as zeros, are padding.
    scores: Any  # (n,)
    classes: Any  # (n,) int32
    looks: Any  # (n, d) DAN's features, zero where unknown. d is 0 without images.
    elapsed: Any  # Seconds since the previous step.
    shift: Any  # (2,) The picture's motion since then, where it is known.


class State(NamedTuple):
    """A track's rows are written only when it is seen, so a lost one costs almost nothing."""

    ends: Any  # (slots, END_SIZE)
    traits: Any  # (slots, TRAITS) The end's `description`, and how true the track seemed.
    looks: Any  # (slots, d + 1) The running sum of weighted looks, then of their weights.
    life: Any  # (slots, 3) int32: id (0 until confirmed), class, the number of its last detection
    patience: Any  # (slots,) The seconds that it may stay unseen.
    absence: Any  # (slots,) The seconds since it was seen,
    drift: Any  # (slots, 2) and the picture's motion since then.
    ranges: Ranges
    peaks: Any  # (2,) The two highest of the frames' best scores.
    counts: Any  # (3,) int32: detections seen (it may wrap), ids given, detections that found no free slot

    def alive(self, seconds: Any = 0) -> Any:
        """The slots whose tracks may take a detection `seconds` after the last step."""
        return (self.absence < self.patience) & (self.absence + seconds <= LONGEST_ABSENCE)

    def end(self, slots: Any = slice(None)) -> End:
        """The tracks' ends, where the picture has carried them."""
        return End.of(self.ends[slots].T).shifted(self.drift[slots].T)


TRAITS = ends.DESCRIPTION_SIZE + 1
_PER_SLOT = State._fields[:-3]


def init(slots: int, look_size: int = 0) -> State:
    """A state with room for `slots` tracks, lost and unconfirmed ones included."""

    def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
        return np.zeros((slots, *shape), dtype)

    zero, far = np.zeros((), np.float32), np.full(3, np.inf, np.float32)
    tables = zeros(ends.END_SIZE), zeros(TRAITS), zeros(look_size + 1), zeros(3, dtype=np.int32)
    ranges = Ranges(far, -far, zero, zero)
    return State(*tables, zeros(), zeros(), zeros(2), ranges, -far[:2], np.zeros(3, np.int32))


def rows_for(boxes: int) -> int:
    """What to pad a frame to: 16, 32, 64, 128, 256, 384, 512, 768... Each size compiles once."""
    return capacity(boxes) if boxes > 256 else max(16, 1 << (int(boxes) - 1).bit_length())


def slots_for(state: State, boxes: int) -> int:
    """Twice the padded rows of a frame, or more where the live tracks need it. Not for use under `jit`."""
    tracks = int(_on_host(state).alive().sum())
    return 2 * rows_for(max(boxes, (tracks + boxes // 4 + 1) // 2))


def resize(state: State, slots: int) -> State:
    """The same tracks in another number of slots. Not for use under `jit`."""
    if slots == len(state.absence):
        return state
    state = _on_host(state)
    return state._replace(
        **{name: move(getattr(state, name).T, state.alive(), slots).T for name in _PER_SLOT}
    )


def lost(state: State, seconds: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """The ids and expected corners of the tracks that are unseen `seconds` after the last step."""
    ids, absence = state.life[:, 0], state.absence + seconds
    slots = np.flatnonzero(state.alive(seconds) & (ids > 0) & (absence > 0))
    return ids[slots], to_corners(state.end(slots).expected(absence[slots])[1]).T


def _on_host(state: State) -> State:
    return state._replace(**{name: np.asarray(getattr(state, name)) for name in _PER_SLOT})
