"""What a detection says about itself, free of its detector's score scale and its camera's resolution.

Arrays are NumPy or JAX, with detections along the last axis.
"""

from typing import Any, NamedTuple

from sort_jax.boxes import area, intersection, iou

CUES = ("level", "certainty", "rank", "spread", "covered", "shadowed", "overlap", "side", "ceiling", "doubt")
LEVEL, COVERED, SHADOWED, DOUBT = map(CUES.index, ("level", "covered", "shadowed", "doubt"))


class Ranges(NamedTuple):
    """The scores and places seen so far. They stand in for a calibration and an image size."""

    low: Any  # (3,) score, x, y
    high: Any  # (3,)
    mean: Any  # Of the scores.
    variance: Any


def squash(values: Any, unit: float = 0.05) -> Any:
    """Linear up to `unit` and logarithmic past it, so that one network resolves small and large values."""
    xp = values.__array_namespace__()
    return xp.copysign(xp.log(1 + xp.abs(values) / unit), values) / 2


def crowding(own: Any, other: Any, other_is_stronger: Any) -> tuple[Any, Any, Any]:
    """How much of a box another hides by standing in front, its IoU with a stronger one, and its IoU."""
    overlap = iou(own, other)
    hidden = intersection(own, other) / (area(own) + 1e-30) * (other[..., 3] > own[..., 3])
    return hidden, overlap * other_is_stronger, overlap


def insistent(cues: Any, sightings: Any, level: Any) -> Any:
    """Whether the detector is sure of a box and keeps seeing it. That overrules a network, which may not know
    this kind of object."""
    return (sightings >= 3) & (cues[LEVEL] > level) & (cues[SHADOWED] < 0.5)


def with_doubt(cues: Any, doubt: Any) -> Any:
    """Sets the last cue, which is known only once a box is matched: the chance that the match is wrong."""
    return cues.__array_namespace__().concat([cues[:DOUBT], doubt[None]])


def detection_cues(centres: Any, scores: Any, crowd: Any, ranges: Ranges) -> Any:
    """The `CUES` of each detection. `crowd` holds its largest `crowding` by another box."""
    xp = centres.__array_namespace__()
    floor = xp.minimum(ranges.low[0], 0) + xp.minimum(ranges.high[0], 0)
    span = ranges.high[0] - floor + 1e-20
    shortfall = xp.clip((ranges.high[0] - scores) / span, 0, 1)
    spread = xp.sqrt(ranges.variance) / span
    rank = xp.clip((scores - ranges.mean) / span / (spread + 0.02), -4, 4) / 2
    margins = xp.minimum(centres[:2] - ranges.low[1:, None], ranges.high[1:, None] - centres[:2])
    border = squash(xp.clip(margins / centres[2:] - 0.5, 0, 4), 0.1)
    scoring = xp.stack([1 - shortfall, -xp.log(shortfall + 0.002) / 4, rank, 4 * spread + 0 * rank])
    return xp.concat([scoring, crowd, border, 0 * border[:1]])
