"""The default tracker's accuracy beside the peers': python -m benchmarks.accuracy --data_dir=DIR

It scores the val parts of the data sets that WORKSPACE.md lays out. --tables picks among the comparison,
what each part adds, what frames add, and the comparison at lower frame rates.
"""

import argparse
import dataclasses
import functools
import math
import pathlib
from unittest import mock

import numpy as np

from benchmarks.peers import PEERS, filled
from benchmarks.scenes import thinned
from benchmarks.sets import SETS, judged, of_scored_class
from dan_jax.data.load import load_part
from dan_jax.flow.networks import SIMULATED, Weights
from dan_jax.flow.offline import tracker
from dan_jax.flow.online import stepping
from dan_jax.flow.pictures.viewer import Viewer

FILMED = ("mot17-video", "mot17-detr", "kitti-detr", "soccernet-video")
RIVALS = ("SORT (pyxtrackers)", "ByteTrack (pyxtrackers)", "OC-SORT (pyxtrackers)", "BoT-SORT (trackforge)")
RIVALS += ("TrackTrack (trackforge)", "ARC-SORT (arcsort)")
MODES = {"online": tracker.track_online, "offline": tracker.track_offline}
DETR_CUTS = (0.5, 0.7, 0.9)
TERMS = """Cells are HOTA (ids). Online figures use no future frame and no filling.
Ours gets each file whole. The peers get only the scored class, with DETR's boxes at their best score cut.
They use their defaults, and run without their appearance networks."""


def ours(sequences, weights, mode, views=None, **options):
    views = views or [None] * len(sequences)
    tracks = [
        MODES[mode](each.detections.valid(), each.rate, weights, tracker.Options(**options), view)
        for each, view in zip(sequences, views, strict=True)
    ]
    return judged(sequences, tracks)


def peer(name, sequences, label):
    """Its outcome and tracks at the best of the score cuts."""
    runs = []
    for cut in DETR_CUTS if name.endswith("-detr") else [-math.inf]:
        tables = [of_scored_class(each, each.detections[each.detections.scores > cut]) for each in sequences]
        tracks = [PEERS[label].track(each.replace(detections=own)) for each, own in zip(sequences, tables, strict=True)]
        runs.append((judged(sequences, tracks), tracks))
    return max(runs, key=lambda run: run[0].hota)


def comparison(root, name, weights):
    sequences = load_part(root / name, "val")
    runs = {label: peer(name, sequences, label) for label in RIVALS}
    _, best_tracks = max(runs.values(), key=lambda run: run[0].hota)
    row = {label: outcome for label, (outcome, _) in runs.items()}
    row["The best, gaps filled"] = max(
        judged(sequences, [filled(each, span) for each in best_tracks]) for span in (0, 2)
    )
    for label, own in {"Ours": weights, "Simulated": Weights.load(SIMULATED)}.items():
        row |= {f"{label}, {mode}": ours(sequences, own, mode) for mode in MODES}
    return row


def ablation(root, name, weights):
    run = functools.partial(ours, load_part(root / name, "val"), weights)
    return {
        "Online": run("online"),
        "No camera motion": run("online", follow_camera=False),
        "Offline": run("offline"),
        "The first round alone": run("offline", rounds=()),
        "No filling or smoothing": run("offline", keep_boxes=True),
    }


def frames(root, name, weights):
    sequences = load_part(root / name, "val", images=True)
    # Each of these sequences is one block, so its view can be reused.
    seen = [Viewer().view_all(each, each.detections.valid()) for each in sequences]
    return with_views(sequences, weights, seen)


def with_views(sequences, weights, seen):
    def run(views, **thresholds):
        own = dataclasses.replace(weights, thresholds=weights.thresholds._replace(**thresholds))
        return [ours(sequences, own, mode, views and [lambda _, view=view: view for view in views]) for mode in MODES]

    runs = {
        "boxes alone": run(None),
        "with frames": run(seen),
        "no camera": run([view._replace(steps=np.zeros_like(view.steps)) for view in seen]),
        "no returns": run(seen, recognise=1 - 1e-6),
        "a wait of 60 s": run(seen, max_lost_seconds=60.0),
    }
    with mock.patch.object(stepping, "REFIT_FRAMES", math.inf):
        runs["no adaptation"] = run(seen)
    return {f"{mode}, {label}": each for label, pair in runs.items() for mode, each in zip(MODES, pair, strict=True)}


def rates(root, name, weights):
    row = {}
    for every in (3, 6):
        slow = [thinned(each, every) for each in load_part(root / name, "val")]
        row[f"1 in {every}: the best peer"] = max(peer(name, slow, label)[0] for label in RIVALS)
        row |= {f"1 in {every}: ours, {mode}": ours(slow, weights, mode) for mode in MODES}
    return row


TABLES = {"comparison": (comparison, SETS), "ablation": (ablation, SETS[:4]), "frames": (frames, FILMED)}
TABLES |= {"rates": (rates, SETS[1:4])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--checkpoint")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    args = parser.parse_args()
    print(TERMS)
    for title in args.tables:
        measure, sets = TABLES[title]
        for index, name in enumerate(args.sets or sets):
            row = measure(args.data_dir, name, Weights.load(args.checkpoint))
            if not index:
                print(f"\n| {title} | Objects | {' | '.join(row)} |\n| --- |{' ---: |' * (len(row) + 1)}")
            cells = [f"{outcome.hota:.1f} ({outcome.ids:,})" for outcome in row.values()]
            print(f"| {name} | {max(row.values()).objects:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
