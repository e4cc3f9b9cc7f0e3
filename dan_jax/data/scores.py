"""Reading a detector's scores, whatever their scale."""

from typing import Any

import numpy as np

_WILD = 2  # Times the best score of any other frame.


def worth_tracking(scores: np.ndarray, frames: np.ndarray | None = None) -> np.ndarray:
    """Leaves out boxes under 8% of their frame's best score, unless the frame has negative margins."""
    if not len(scores):
        return scores > 0
    if frames is None:
        lowest, best = scores[scores.argmin()], scores[scores.argmax()]
    else:
        _, starts, owners = np.unique(frames, return_index=True, return_inverse=True)
        lowest, best = (
            np.minimum.reduceat(scores, starts)[owners],
            np.maximum.reduceat(scores, starts)[owners],
        )
    return (lowest < 0) | (scores >= 0.08 * best)


def top_score(best: Any, runner_up: Any) -> Any:
    """The top of the scale, from the best scores of two frames. One frame's wild score does not set it."""
    xp = best.__array_namespace__()
    return xp.where((runner_up > 0) & (best > _WILD * runner_up), runner_up, best)
