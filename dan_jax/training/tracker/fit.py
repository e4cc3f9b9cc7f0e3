"""Adapting the default tracker to a user's labelled clips."""

import functools
import os
import warnings
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.simulation.compose import compose
from dan_jax.data.simulation.scene import Scene
from dan_jax.errors import InputError
from dan_jax.evaluation.scoring import Scores, score
from dan_jax.flow.networks import Weights
from dan_jax.tracking import flow_sequences
from dan_jax.tracking.methods import Options
from dan_jax.training.tracker import task
from dan_jax.training.tracker.labelling import label_classes, labelled, renamed
from sort_jax.runtime.numerics import usual_numerics

PLAN = ConfigDict({"scenes": (50,), "steps": (1200,), "loss": "logistic"})
MODES = ("online", "offline")
_OFFLINE = ("offline_link", "offline_box")
_LEARNING_RATE = 1e-3
_VARIETY = 0.3
_HELD_OUT_SHARE = 0.2  # Of the labels, once to choose by and once to report on,
_HELD_OUT_BOXES = 20_000  # up to this many each.


class _Parts(NamedTuple):
    """A clip, split in time because one video may come several times under other names."""

    learned: Sequence
    chosen_by: Sequence
    reported: Sequence


@usual_numerics()
def fit(
    sequences: list[Sequence], output: str | os.PathLike[str], checkpoint: str | os.PathLike[str] | None = None
) -> dict[str, Scores]:
    """Learns from each clip's start, keeps what does no worse on its middle, and scores its end."""
    start = Weights.load(checkpoint)
    clips = [_split(sequence, _HELD_OUT_BOXES // len(sequences)) for sequence in sequences if sequence.truth]
    scenes = [labelled(clip.learned) for clip in clips if clip.learned.truth and clip.learned.detections.valid()]
    scenes = [scene for scene in scenes if (scene.detections.ids >= 0).any()]
    if not scenes or not any(clip.chosen_by.truth for clip in clips):
        raise InputError("too few detections overlap the labels to fit on; check their frames and box formats")

    def draw(rng: np.random.Generator) -> Scene:
        return compose(scenes[rng.integers(len(scenes))], rng, variety=_VARIETY)

    @functools.cache
    def hota(weights: Weights, mode: str) -> float:
        return _scores([clip.chosen_by for clip in clips], weights, mode)["pooled"]["HOTA"]

    train = task.loop_defaults()
    train.learning_rate = _LEARNING_RATE
    fitted = task.train_on_rollouts(task.widened(start), draw, PLAN, train)
    # Where all the new networks do not help, half of them may.
    for weights in (fitted, fitted.taking(start, _OFFLINE), start.taking(fitted, _OFFLINE)):
        if all(hota(weights, mode) >= hota(start, mode) for mode in MODES):
            break
    else:
        weights = start
        warnings.warn(f"fitting did not help on held-out frames, so {output} holds the starting weights", stacklevel=2)
    weights.save(output)
    reported = [clip.reported for clip in clips]
    stages = {"before": start, "after": weights}
    return {f"{mode}, {when}": _scores(reported, stages[when], mode) for mode in MODES for when in stages}


def _split(sequence: Sequence, most_boxes: int) -> _Parts:
    assert sequence.truth is not None
    frames = sequence.truth.frames
    held_out = max(min(int(len(frames) * _HELD_OUT_SHARE), most_boxes), 1)
    middle, end = frames.take([len(frames) - 2 * held_out, len(frames) - held_out], mode="clip").tolist()
    return _Parts(*map(sequence.clip, (range(frames[0], middle), range(middle, end), range(end, frames[-1] + 1))))


def _scores(sequences: list[Sequence], weights: Weights, mode: str) -> Scores:
    def tracks(sequence: Sequence) -> Boxes:
        """Under the labels' classes, and without those that have no labels."""
        assert sequence.truth is not None
        classes = label_classes(sequence.detections.valid(), sequence.truth)
        found = flow_sequences.track(sequence, weights, Options(online=mode == "online"))
        return renamed(found[np.isin(found.classes, list(classes))], classes)

    return score(sequences, map(tracks, sequences))
