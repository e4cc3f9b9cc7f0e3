"""Counts, the delay and link chances on val parts: python -m benchmarks.answers --data_dir=DIR"""

import argparse
import collections
import itertools
import pathlib

import numpy as np

import dan_jax
from benchmarks.accuracy import peer
from benchmarks.sets import judged, of_scored_class
from dan_jax.data.load import load_part
from dan_jax.data.simulation.scene import EXCUSED, FALSE
from dan_jax.evaluation.scoring import comparisons
from dan_jax.report.tables import text_table
from dan_jax.tracking.sequences import track_sequences
from dan_jax.training.tracker.labelling import labelled

MODES = {"online": {"online": True}, "a delay of 1 s": {"delay": 1.0}, "offline": {}}
BANDS = (0, 0.5, 0.8, 0.95, 0.99, 1.001)


def crossings(sequence, tracks):
    """In and out, over each of five upright lines that divide the picture evenly."""
    width, height = sequence.size
    lines = {str(place): (width * place / 6, -height, width * place / 6, 2 * height) for place in range(1, 6)}
    events = dan_jax.count(tracks, lines=lines) if len(tracks) else {"name": (), "direction": ()}
    found = collections.Counter(zip(events["name"], events["direction"], strict=True))
    return np.array([found[name, way] for name in lines for way in ("in", "out")])


def count_errors(sequences, tracks):
    """In percent of the labels' crossings: of all objects, and of those that the detector sees half the time."""
    tallies = []
    for sequence, boxes in zip(sequences, tracks, strict=True):
        [compared] = comparisons(sequence, of_scored_class(sequence, boxes)).values()
        seen = of_scored_class(sequence, sequence.detections[sequence.detections.scores > 0.5])
        [detected] = comparisons(sequence, seen.replace(ids=np.arange(len(seen)))).values()
        truth = compared.truth
        recall = np.bincount(truth.ids[detected.matches.truth_rows], minlength=truth.ids.max() + 1)
        visible = truth[recall[truth.ids] >= np.bincount(truth.ids)[truth.ids] / 2]
        tallies.append([crossings(sequence, each) for each in (compared.tracks, truth, visible)])
    found, true, visible = np.hstack(tallies)
    return {
        "crossings": int(found.sum()),
        "true": int(true.sum()),
        "by line": 100 * np.abs(found - true).sum() / true.sum(),
        "total": 100 * (found.sum() / true.sum() - 1),
        "total, of the seen": 100 * (found.sum() / visible.sum() - 1),
    }


def links(sequence, tracks):
    """The chance of each link that touches an object, and whether both its detections are on that object."""
    objects = np.full(len(sequence.given_frames), EXCUSED)
    labels = labelled(sequence).detections
    objects[labels.source_rows] = labels.ids
    tracks = tracks[tracks.source_rows >= 0]
    tracks = tracks[np.argsort(tracks.ids, kind="stable")]
    before, after = objects[tracks.source_rows[:-1]], objects[tracks.source_rows[1:]]
    judged = (np.diff(tracks.ids) == 0) & (np.maximum(before, after) >= 0) & (np.minimum(before, after) >= FALSE)
    return np.stack([tracks.link_chances[1:], before == after])[:, judged & ~np.isnan(tracks.link_chances[1:])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--part", default="val")
    parser.add_argument("--sets", nargs="+", default=("mot17-yolox", "mot17-detr", "kitti", "sportsmot-rtdetr"))
    args = parser.parse_args()
    hota, counts, weighed = {}, {}, collections.defaultdict(list)
    for name in args.sets:
        sequences = load_part(args.data_dir / name, args.part)
        tracks = {mode: list(track_sequences(sequences, **options)) for mode, options in MODES.items()}
        online, delayed, offline = (judged(sequences, each).hota for each in tracks.values())
        hota[name] = dict(zip(MODES, (online, delayed, offline), strict=True))
        hota[name]["share of the gain"] = 100 * (delayed - online) / (offline - online)
        for mode, each in tracks.items():
            weighed[mode] += map(links, sequences, each, strict=True)
        if name.startswith("mot17"):
            tracks["ByteTrack"] = peer(name, sequences, "ByteTrack (pyxtrackers)")[1]
            counts |= {f"{name}, {mode}": count_errors(sequences, each) for mode, each in tracks.items()}
    calibration = {}
    for mode, parts in weighed.items():
        chances, right = np.hstack(parts)
        for low, high in itertools.pairwise(BANDS):
            band = (low <= chances) & (chances < high)
            row = {"links": int(band.sum()), "said": 100 * chances[band].mean(), "right": 100 * right[band].mean()}
            calibration[f"{mode}, from {low}"] = row
    for table in filter(None, (hota, counts, calibration)):
        print(text_table(table, next(iter(table.values()))), end="\n\n")


if __name__ == "__main__":
    main()
