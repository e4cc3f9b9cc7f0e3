"""The default tracker's HOTA beside the peers': python -m benchmarks.accuracy --data_dir=DIR

It scores the val parts of the data sets that docs/tracker.md lays out, and prints the comparison,
an ablation, and the comparison at lower frame rates.
"""

import argparse
import functools
import pathlib

import numpy as np

from benchmarks import peers
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.evaluation.scoring import score
from dan_jax.flow import default
from dan_jax.flow.networks import Weights
from dan_jax.flow.pictures import Viewer
from dan_jax.report.tables import text_table
from dan_jax.tracking import trackable
from dan_jax.training.tracker import load_set

SETS = ("mot17-public", "mot17-yolox", "dancetrack", "kitti", "mot17-video")
FILMED = "mot17-video"
_views = {}


def ours(weights, track, sequence, looks=True, shifts=True, **options):
    boxes, view = trackable(sequence.detections), None
    if sequence.images and (looks or shifts):
        if sequence.name not in _views:  # Each of these sequences is one block, so its view can be reused.
            _views[sequence.name] = Viewer().view_all(sequence, boxes)
        features, moves = _views[sequence.name]

        def view(_):
            return features * looks, moves * shifts

    return track(boxes, sequence.frame_rate, weights, default.Options(**options), view)


def thinned(sequence: Sequence, every: int) -> Sequence:
    """The sequence as a camera `every` times slower would have seen it."""
    first, tables = sequence.frames.start, {}
    for name, table in vars(sequence).items():
        if isinstance(table, Boxes):
            table = table[(table.frames - first) % every == 0]
            tables[name] = table.replace(frames=(table.frames - first) // every + first)
    frames = range(first, first + len(sequence.frames[::every]))
    return sequence.replace(frames=frames, frame_rate=sequence.frame_rate / every, **tables)


def show(title, trackers, sets):
    rows = {
        label: {
            name: score(sequences, map(track, sequences))["pooled"]["HOTA"]
            if name == FILMED or "frames" not in label
            else np.nan
            for name, sequences in sets.items()
        }
        for label, track in trackers.items()
    }
    print(f"\n{title}\n{text_table(rows, list(sets))}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--checkpoint")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--tables", nargs="+", default=["peers", "ablation", "rates"])
    args = parser.parse_args()
    sets = {name: load_set(args.data_dir, name, "val", images=name == FILMED) for name in args.sets}
    weights = Weights.load(args.checkpoint)
    online, offline = (
        functools.partial(ours, weights, track) for track in (default.track_online, default.track_offline)
    )
    both = {"ours, online": online, "ours, offline": offline}
    others = {label: peer.track for label, peer in peers.MODERN.items()}

    if "peers" in args.tables:
        filmed = {"BoT-SORT with frames (trackers)": peers.CAMERA_BOTSORT.track}
        show("HOTA", {"SORT": peers.SORTS["SORT (pyxtrackers)"].track} | others | filmed | both, sets)
    if "ablation" in args.tables:
        lacking = {
            "offline, first round alone": (offline, {"rounds": ()}),
            "offline, no filling or smoothing": (offline, {"keep_boxes": True}),
        }
        for mode, track in (("offline", offline), ("online", online)):
            lacking[f"{mode}, no camera motion"] = track, {"follow_camera": False, "shifts": False}
            lacking[f"{mode}, no camera motion from frames"] = track, {"shifts": False}
            lacking[f"{mode}, no appearance from frames"] = track, {"looks": False}
            lacking[f"{mode}, no frames"] = track, {"looks": False, "shifts": False}
        variants = {label: functools.partial(track, **options) for label, (track, options) in lacking.items()}
        show("HOTA without one part", variants, sets)
    for every in (3, 6) if "rates" in args.tables else ():
        slow = {name: [thinned(each, every) for each in sets[name]] for name in sets if name != FILMED}
        show(f"HOTA on one frame in {every}", others | both, slow)


if __name__ == "__main__":
    main()
