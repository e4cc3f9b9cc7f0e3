"""What each benchmark leaves out before it scores, and how classes are kept apart."""

import warnings

import numpy as np

from dan_jax.data import limits
from dan_jax.data.formats import kitti, motchallenge
from dan_jax.data.overlaps import overlapping
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError
from dan_jax.evaluation.matching import EPSILON, MIN_IOU, match_frames
from sort_jax.boxes import area, intersection

ALL_CLASSES = "all"
_KITTI_CLASSES = {"car": (kitti.CAR, kitti.VAN), "pedestrian": (kitti.PEDESTRIAN, kitti.SITTING_PERSON)}
_KITTI_MIN_HEIGHT = 25
_LEAST_AGREEMENT = 0.1


def uses_classes(sequences: list[Sequence], tracks: list[Boxes]) -> bool:
    """Whether classes are scored apart. A slip in numbering them must never pass for a score of 0."""
    if any(sequence.rules == "KITTI" for sequence in sequences):
        return True
    true_classes, tracked_classes = set(), set()
    for sequence, boxes in zip(sequences, tracks, strict=True):
        true_classes |= set(_named_classes(sequence, _truth(sequence)))
        tracked_classes |= set(_named_classes(sequence, boxes))
    if (
        len(true_classes) > 1
        and tracked_classes
        and not (tracked_classes & true_classes - {"-1"} and _classes_agree(sequences, tracks))
    ):
        ours, theirs = (", ".join(sorted(names - {"-1"})[:8]) or "none" for names in (tracked_classes, true_classes))
        message = f"the results' classes ({ours}) do not match the truth's classes ({theirs}), so classes are ignored"
        warnings.warn(message, stacklevel=2)
        return False
    if len(true_classes) > 1 and len(true_classes | tracked_classes) > limits.MAX_CLASSES:
        raise InputError(f"there are more than {limits.MAX_CLASSES:,} classes; check the class column")
    return len(true_classes) > 1


def scored_parts(
    sequence: Sequence, tracks: Boxes, by_class: bool, official: bool = True
) -> dict[str, tuple[Boxes, Boxes]]:
    """The true and tracked boxes that count, for each class. Only `official` applies the ignore rules."""
    truth = _truth(sequence)
    ignored = sequence.ignored if official and sequence.ignored is not None else truth[:0]
    if sequence.rules == "KITTI":
        parts = {}
        for name, (number, lookalike) in _KITTI_CLASSES.items():
            true, tracked = truth[truth.classes == number], tracks[tracks.classes == number]
            if official:
                tracked = tracked[~_ignored_by_kitti(true, tracked, ignored, (number, lookalike))]
            parts[name] = true, tracked
        return parts
    distractors = np.isin(ignored.classes, motchallenge.DISTRACTORS[sequence.rules])
    if distractors.any():
        tracks = tracks[~_match_labels(truth, ignored, distractors, tracks)[1]]
    if not by_class:
        return {ALL_CLASSES: (truth, tracks)}
    classes = _named_classes(sequence, truth) | _named_classes(sequence, tracks)
    return {name: (truth[truth.classes == n], tracks[tracks.classes == n]) for name, n in classes.items()}


def _classes_agree(sequences: list[Sequence], tracks: list[Boxes]) -> bool:
    """False where two sets of numbers mean other things: boxes that lie on labels hardly ever have their class."""
    agreeing = []
    for sequence, boxes in zip(sequences, tracks, strict=True):
        truth = _truth(sequence)
        pairs = overlapping(truth, boxes)
        pairs = pairs[pairs.overlaps >= MIN_IOU]
        matched = np.unique(pairs.rows)
        agreeing.append(np.isin(matched, pairs.rows[truth.classes[pairs.rows] == boxes.classes[pairs.columns]]))
    every = np.concatenate(agreeing)
    return every.sum() >= _LEAST_AGREEMENT * len(every)


def _truth(sequence: Sequence) -> Boxes:
    if sequence.truth is None:
        raise InputError(f"{sequence.name}: has no ground truth to score against; add gt/gt.txt")
    return sequence.truth


def _named_classes(sequence: Sequence, boxes: Boxes) -> dict[str, int]:
    names = dict(enumerate(sequence.class_names))
    return {names.get(number, str(number)): number for number in np.unique(boxes.classes).tolist()}


def _match_labels(
    truth: Boxes, ignored: Boxes, distractors: np.ndarray, tracks: Boxes
) -> tuple[np.ndarray, np.ndarray]:
    """Marks the tracked boxes that match any label, and those that match a distractor."""
    frames, ids = np.append(truth.frames, ignored.frames), np.append(truth.ids, ignored.ids)
    order = np.lexsort((ids, frames))  # The order of the benchmarks' files, by which TrackEval breaks ties.
    labels = Boxes.of(frames[order], np.vstack([truth.corners, ignored.corners])[order])
    is_distractor = np.append(np.zeros(len(truth), bool), distractors)[order]
    pairs = overlapping(labels, tracks)
    pairs = pairs[pairs.overlaps >= MIN_IOU - EPSILON]
    pairs = pairs[match_frames(labels, tracks, pairs, pairs.overlaps)]
    matched, distracted = np.zeros((2, len(tracks)), bool)
    matched[pairs.columns] = True
    distracted[pairs.columns] = is_distractor[pairs.rows]
    return matched, distracted


def _ignored_by_kitti(truth: Boxes, tracks: Boxes, ignored: Boxes, classes: tuple[int, int]) -> np.ndarray:
    """Marks boxes on an ignored object, and unmatched ones that are small or mostly in a DontCare region."""
    objects = ignored[np.isin(ignored.classes, classes)]
    matched, distracted = _match_labels(truth, objects, np.ones(len(objects), bool), tracks)
    excused = tracks.corners[:, 3] - tracks.corners[:, 1] <= _KITTI_MIN_HEIGHT + EPSILON
    inside = overlapping(tracks, ignored[ignored.classes == kitti.DONT_CARE], intersection)
    excused[inside.rows[inside.overlaps / area(tracks.corners[inside.rows]) > 0.5 + EPSILON]] = True
    return distracted | (excused & ~matched)
