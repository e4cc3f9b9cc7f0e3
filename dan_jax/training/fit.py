"""Adapting the default tracker to a user's labelled clips."""

import dataclasses
import functools
import os
import warnings

from ml_collections import ConfigDict

from dan_jax.data.atomic import writable
from dan_jax.data.sequence import Sequence
from dan_jax.errors import InputError
from dan_jax.evaluation.scoring import Scores, score
from dan_jax.flow.networks import Weights
from dan_jax.tracking import track_flow
from dan_jax.training import practice, scenes

PLAN = ConfigDict({"scenes": (50,), "steps": (1200,), "loss": "logistic"})
_LEARNING_RATE, _VARIETY = 1e-3, 0.3
_HELD_OUT_SHARE, _HELD_OUT_BOXES = 0.3, 40_000
MODES = ("online", "offline")


def fit(
    sequences: list[Sequence],
    output: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str] | None = None,
) -> dict[str, Scores]:
    """Learns from each clip's start and scores its end. Writes weights that did no worse there."""
    writable(output)
    start = Weights.load(checkpoint)
    parts = [_split(sequence, _HELD_OUT_BOXES // len(sequences)) for sequence in sequences if sequence.truth]
    clips = [scenes.labelled(early) for early, _ in parts if early.truth and early.detections]
    clips, held_out = (
        [clip for clip in clips if (clip.detections.ids >= 0).any()],
        [late for _, late in parts],
    )
    if not clips or not any(late.truth for late in held_out):
        raise InputError(
            "too few detections overlap the labels to fit on; check their frames and box formats"
        )

    @functools.cache
    def scored(weights: Weights, mode: str) -> Scores:
        return score(held_out, [track_flow(each, weights, mode == "online") for each in held_out])

    train = practice.loop_defaults()
    train.learning_rate = _LEARNING_RATE
    fitted = practice.practise(start, scenes.drawing(clips, _VARIETY), PLAN, train)
    # Networks that now know the scene may do better if the detector cannot overrule them.
    trusted = dataclasses.replace(fitted, thresholds=fitted.thresholds._replace(insist=1.0))
    fitted = max(fitted, trusted, key=lambda weights: _merit(scored(weights, "online")))
    # Where all the new networks do not help, half of them may.
    for weights in (fitted, fitted.taking(start, "offline"), start.taking(fitted, "offline")):
        if all(_merit(scored(weights, mode)) >= _merit(scored(start, mode)) for mode in MODES):
            break
    else:
        weights = start
        warnings.warn(
            f"fitting did not help on held-out frames, so {output} holds the starting weights", stacklevel=2
        )
    weights.save(output)
    stages = {"before": start, "after": weights}
    return {f"{mode}, {when}": scored(stages[when], mode) for mode in MODES for when in stages}


def _split(sequence: Sequence, most_boxes: int) -> tuple[Sequence, Sequence]:
    """A split in time, because one video may come several times under other names."""
    assert sequence.truth is not None
    frames = sequence.truth.frames
    border = int(frames[-max(min(int(len(frames) * _HELD_OUT_SHARE), most_boxes), 1)])
    return sequence.clip(range(frames[0], border)), sequence.clip(range(border, frames[-1] + 1))


def _merit(scores: Scores) -> float:
    return scores["pooled"]["HOTA"]
