"""A DAN's match accuracy on mot17-video/val, and its tracks with and without the rule for people who leave.

python -m benchmarks.dan_accuracy --data_dir=DIR [--checkpoint=PATH]
"""

import argparse
import collections
import pathlib

import numpy as np

from dan_jax.affinity import association
from dan_jax.affinity.embedder import Embedder
from dan_jax.data.load import load_sequences
from dan_jax.evaluation.scoring import comparisons, score
from dan_jax.report.tables import text_table
from dan_jax.training.dan.match_accuracy import accuracy, among_unseen, trials

NEAR = 0.02  # A box this close to the left or right edge, as a share of the width, is at the border.
RULES = {
    "appearance alone": association.Rules(overlap_weight=0, distance_weight=0, least_inside=0),
    "tracks wait outside the picture": association.Rules(least_inside=0),
    "default": association.Rules(),
}


def replay(sequence, boxes, features, embedder, rules):
    """Tracks from features that were computed once."""
    state, ids, previous = association.init(embedder.width), np.full(len(boxes), -1), 0
    for frame, rows in boxes.by_frame():
        elapsed, previous = (frame - previous) / sequence.frame_rate, frame
        arguments = boxes[rows], features[rows], elapsed, sequence.size, embedder.logits, rules
        state, ids[rows] = association.step(state, *arguments)
    return boxes.replace(ids=ids)[ids > 0]


def border_errors(sequence, tracks):
    """Counts people whose track changes, and tracks whose person changes, at the border."""
    counts = collections.Counter()
    for comparison in comparisons(sequence, tracks).values():
        truth, found = (
            comparison.truth[comparison.matches.truth_rows],
            comparison.tracks[comparison.matches.track_rows],
        )
        sides = truth.corners[:, ::2] / sequence.size[0]
        near = (sides[:, 0] < NEAR) | (sides[:, 1] > 1 - NEAR)
        for name, (kept, changed) in {
            "border switches": (truth, found),
            "border takeovers": (found, truth),
        }.items():
            order = np.lexsort((kept.frames, kept.ids))
            events = (np.diff(kept.ids[order]) == 0) & (np.diff(changed.ids[order]) != 0)
            counts[name] += int(np.sum(events & (near[order][1:] | near[order][:-1])))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--checkpoint")
    arguments = parser.parse_args()
    embedder = Embedder.load(arguments.checkpoint)
    training, sequences = (load_sequences(arguments.data_dir / "mot17-video" / part) for part in ("train", "val"))
    rows = {}
    for sequence in sequences:
        table = trials(sequence, embedder)
        unseen = among_unseen(table, sequence.name, training)
        rows[sequence.name] = {
            "all": accuracy(table),
            "trials": len(table),
            "unseen": accuracy(unseen),
            "their trials": len(unseen),
        }
    print(text_table(rows, rows[sequence.name]), end="\n\n")

    usable = [
        s.detections[association.usable(s.detections, association.init(0).scores, RULES["default"])] for s in sequences
    ]
    features, rows = list(map(embedder.embed_sequence, sequences, usable, strict=True)), {}
    for label, rules in RULES.items():
        tracks = [replay(*inputs, embedder, rules) for inputs in zip(sequences, usable, features, strict=True)]
        rows[label] = score(sequences, tracks)["pooled"] | sum(
            map(border_errors, sequences, tracks, strict=True), collections.Counter()
        )
    print(text_table(rows, ("HOTA", "MOTA", "IDF1", "IDSW", "border switches", "border takeovers")))


if __name__ == "__main__":
    main()
