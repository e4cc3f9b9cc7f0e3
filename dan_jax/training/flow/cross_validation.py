"""The flow paper's comparison of costs, by cross-validation with folds by video."""

import copy
from collections.abc import Mapping

from ml_collections import ConfigDict

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.evaluation.scoring import Scores, score
from dan_jax.flow.paper.costs import Gate
from dan_jax.progress import progress
from dan_jax.training.flow import experiment
from dan_jax.training.flow.windows import Labelled

Changes = Mapping[str, object]  # To a config, by dotted name.

HAND_MADE = "Hand-made"
BOX_ROWS: dict[str, Changes] = {
    "Linear": {"model.hidden": ()},
    "MLP 1": {"model.hidden": (64,)},
    "MLP 2": {},
    "MLP 2, near-online": {"mode": "near_online"},
    "MLP 2, online": {"mode": "online"},
    "MLP 2, logistic loss": {"loss.kind": "logistic"},
}
IMAGE_ROWS: dict[str, Changes] = {
    "MLP 2": {},
    "MLP 2 + ALFD": {"model.alfd": True},
    "MLP 2 + Au": {"model.appearance": True},
    "MLP 2 + affinity": {"model.affinity": True},
    "MLP 2 + Au + affinity": {"model.appearance": True, "model.affinity": True},
}


def folds_by_video(sequences: list[Sequence], count: int) -> list[int]:
    """Deals videos to folds in turn. Sequences with the same labels, like MOT17's three, are one video."""
    videos: dict[bytes, int] = {}
    labels = [(sequence.truth or sequence.detections).corners.tobytes() for sequence in sequences]
    folds = [videos.setdefault(label, len(videos)) % count for label in labels]
    if len(videos) < count:
        raise InputError(f"{count} folds need {count} videos or more, and there are {len(videos)}")
    return folds


def cross_validate(
    config: ConfigDict, sequences: list[Sequence], rows: Mapping[str, Changes], count: int = 4
) -> dict[str, Scores]:
    """Scores hand-made costs and each row on every sequence, with what was learned on the other folds."""
    folds = folds_by_video(sequences, count)
    configs = {label: _changed(config, changes) for label, changes in rows.items()}
    embedder = experiment.load_embedder(max(configs.values(), key=experiment.uses_images), sequences)
    alfd = any(row.model.alfd for row in configs.values())
    labelled = [
        Labelled.of(sequence, Gate(**config.gate), embedder, alfd) for sequence in progress(sequences, "Graphs")
    ]
    errors = [experiment.grid_errors(config, each) for each in labelled]

    tracks: dict[str, dict[int, Boxes]] = {label: {} for label in (HAND_MADE, *rows)}
    for fold in progress(range(count), "Folds"):
        training = [index for index, own in enumerate(folds) if own != fold]
        trackers = [(HAND_MADE, experiment.best_hand_made(config, [errors[index] for index in training]), config.mode)]
        learned = {}
        for label, row in configs.items():
            recipe = _changed(row, {"mode": config.mode}).to_json()  # Modes share their training.
            if recipe not in learned:
                learned[recipe] = experiment.learn(row, [labelled[index] for index in training], embedder)
            trackers.append((label, learned[recipe], row.mode))
        for index, each in enumerate(labelled):
            for label, tracker, mode in trackers if index not in training else ():
                tracks[label][index] = (
                    tracker.link(each.sequence.detections, each.graph)
                    if mode == "whole"
                    else tracker.track(each.sequence, mode)
                )
    return {label: score(sequences, map(found.__getitem__, sorted(found))) for label, found in tracks.items()}


def _changed(config: ConfigDict, changes: Changes) -> ConfigDict:
    config = copy.deepcopy(config)
    config.update_from_flattened_dict(changes)
    experiment.check(config)
    return config
