"""What recorded tracks look like at chosen boxes, from behind or from ahead.

`order` lists the detections by track and frame, and places are indices into it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from dan_jax.flow import ends, looks, programs
from dan_jax.flow.clip import Clip
from dan_jax.flow.cues import CUES
from dan_jax.flow.ends import End, Sighting

_HISTORY, _LOOK_HISTORY = 48, 96  # The boxes that the filters see, and that a mean look is taken over.
_FADING = 0.98  # Slower than online, since the looks next to a doubtful link are the least clear.
_AT_ONCE = 256


def summarise(
    clip: Clip,
    path: np.ndarray,
    order: np.ndarray,
    tails: np.ndarray,
    behind: np.ndarray,
    heads: np.ndarray,
    ahead: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A stacked `End` in each row for `tails`, whose tracks have `behind` boxes up to there; the same for
    `heads` with time reversed; and the scene that they make."""
    frames = clip.boxes.frames
    columns = [frames[None] / clip.rate, clip.steadied(path), clip.cues, path.take(frames, 1)]
    table = np.ascontiguousarray(np.vstack(columns, dtype=np.float32).T).take(order, 0)
    places, lengths, direction = np.r_[tails, heads], np.r_[behind, ahead], np.repeat([1, -1], len(tails))
    rows = np.empty((len(lengths), ends.END_SIZE + ends.MOTION_FEATURES), np.float32)

    by_length = np.argsort(-lengths, kind="stable")  # So that short tracks take few steps.
    for group in np.split(by_length, range(_AT_ONCE, len(lengths), _AT_ONCE)):
        padded = np.resize(group, _AT_ONCE)
        seen = np.minimum(lengths[padded], _HISTORY)
        back = np.maximum(seen - 1 - np.arange(seen[0])[:, None], 0)
        history = np.empty((_HISTORY, _AT_ONCE, table.shape[1]), np.float32)
        table.take(places[padded] - direction[padded] * back, 0, history[: seen[0]], "clip")
        filtered = programs.jit(_filter)(history, lengths[padded].astype(np.float32))
        rows[group] = np.asarray(filtered)[: len(group)]
    return rows[: len(tails)], rows[len(tails) :], ends.scene(rows[:, ends.END_SIZE :].T, lengths)


def mean_looks(
    clip: Clip, order: np.ndarray, places: np.ndarray, lengths: np.ndarray, direction: int
) -> np.ndarray:
    """The fading mean of each track's looks."""
    assert clip.looks is not None
    clarity = looks.clarity(clip.cues) * clip.looks.any(1)
    backs = np.arange(_LOOK_HISTORY)
    rows = order.take(places[:, None] - direction * backs, mode="clip")
    weights = clarity[rows] * _FADING**backs * (backs < lengths[:, None])
    weights = (weights / (weights.sum(1, keepdims=True) + 1e-9)).astype(np.float32)
    tracks, taken = weights.nonzero()
    shares = scipy.sparse.csr_array(
        (weights[tracks, taken], (tracks, rows[tracks, taken])), (len(places), len(clarity))
    )
    return shares @ clip.looks


def _filter(history: jax.Array, lengths: jax.Array) -> jax.Array:
    def sighting(index: Any) -> Sighting:
        return Sighting(*jnp.split(history[index].T[1:], [4, 4 + len(CUES)]))

    def advance(index: jax.Array, end: End) -> End:
        extended = ends.extend(end, sighting(index), jnp.abs(history[index, :, 0] - history[index - 1, :, 0]))
        return jax.tree.map(functools.partial(jnp.where, index < lengths), extended, end)

    steps = jnp.minimum(lengths.max(), _HISTORY).astype(int)
    end = jax.lax.fori_loop(1, steps, advance, ends.start(sighting(0)))._replace(boxes=lengths)
    return jnp.vstack([end.stacked(), ends.motion(end)]).T
