"""The default tracker's HOTA beside the peers': python -m benchmarks.accuracy --data_dir=DIR

It scores the val parts of the data sets that WORKSPACE.md lays out, and prints the comparison,
an ablation, and the comparison at lower frame rates.
"""

import argparse
import functools
import pathlib

from benchmarks.peers import PEERS, filled
from benchmarks.scenes import thinned
from dan_jax.evaluation.scoring import score
from dan_jax.flow import default
from dan_jax.flow.networks import Weights
from dan_jax.flow.pictures import Viewer
from dan_jax.report.tables import text_table
from dan_jax.tracking import trackable
from dan_jax.training.tracker import load_set

FILMED = "mot17-video"
SETS = ("mot17-public", "mot17-yolox", "dancetrack", "kitti", FILMED)
RIVALS = (
    "ByteTrack (pyxtrackers)",
    "OC-SORT (pyxtrackers)",
    "BoT-SORT (trackforge)",
    "TrackTrack (trackforge)",
)
MODES = {"online": default.track_online, "offline": default.track_offline}
TERMS = """Ours learned from the train parts of these sets.
Online figures use no future frame and no filling.
The peers use their defaults, and run without their appearance networks."""
_views = {}


def ours(weights, mode, sequence, looks=True, shifts=True, every_box=False, **options):
    boxes, view = trackable(sequence.detections), None
    if sequence.images and (looks or shifts):
        if sequence.name not in _views:  # Each of these sequences is one block, so its view can be reused.
            _views[sequence.name] = Viewer().view_all(sequence, boxes)
        features, moves = _views[sequence.name]
        features = Viewer().embedder.embed_sequence(sequence, boxes) if every_box else features

        def view(_):
            return features * looks, moves * shifts

    return MODES[mode](boxes, sequence.frame_rate, weights, default.Options(**options), view)


def hota(sequences, tracks):
    return score(sequences, tracks)["pooled"]["HOTA"]


def row(track, sets):
    return {name: hota(sequences, map(track, sequences)) for name, sequences in sets.items()}


def both_modes(weights, sets):
    return {f"Ours, {mode}": row(functools.partial(ours, weights, mode), sets) for mode in MODES}


def comparison(weights, sets):
    rows, best = {}, dict.fromkeys(sets, 0.0)
    for label in ("SORT (pyxtrackers)", *RIVALS, "BoT-SORT with camera motion (trackers)"):
        for name, sequences in sets.items():
            if name == FILMED or not PEERS[label].sees_frames:
                tracks = list(map(PEERS[label].track, sequences))
                rows.setdefault(label, {})[name] = hota(sequences, tracks)
                best[name] = max(
                    best[name], *(hota(sequences, [filled(each, span) for each in tracks]) for span in (0, 2))
                )
    return rows | {"The best of them with gaps filled": best} | both_modes(weights, sets)


def ablation(weights, sets):
    filmed = {name: sequences for name, sequences in sets.items() if name == FILMED}
    offline = {
        "first round alone": ({"rounds": ()}, sets),
        "no filling or smoothing": ({"keep_boxes": True}, sets),
    }
    either = {
        "no camera motion": ({"follow_camera": False, "shifts": False}, sets),
        "no camera motion from frames": ({"shifts": False}, filmed),
        "no appearance": ({"looks": False}, filmed),
        "no frames": ({"looks": False, "shifts": False}, filmed),
        "appearance of every box": ({"every_box": True}, filmed),
    }
    return {
        f"{mode}, {change}": row(functools.partial(ours, weights, mode, **options), where)
        for mode, changes in (("offline", offline | either), ("online", either))
        for change, (options, where) in changes.items()
    }


def rates(weights, sets):
    rows = {}
    for every in (3, 6):
        slow = {name: [thinned(each, every) for each in sets[name]] for name in sets if name != FILMED}
        found = {label: row(PEERS[label].track, slow) for label in RIVALS} | both_modes(weights, slow)
        rows |= {f"1 in {every}: {label}": scores for label, scores in found.items()}
    return rows


def main():
    tables = {table.__name__: table for table in (comparison, ablation, rates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--checkpoint")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    args = parser.parse_args()
    sets = {name: load_set(args.data_dir, name, "val", images=name == FILMED) for name in args.sets}
    print(TERMS)
    for name in args.tables:
        print(
            f"\nHOTA, {name}\n{text_table(tables[name](Weights.load(args.checkpoint), sets), sets)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
