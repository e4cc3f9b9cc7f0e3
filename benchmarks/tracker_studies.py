"""The default tracker on data sets that it never saw: python -m benchmarks.tracker_studies --data_dir=DIR

Each study trains smaller weights than the shipped ones. Nothing from here is shipped.
"""

import argparse
import pathlib
import tempfile
import time

import dan_jax
from dan_jax.evaluation.scoring import score
from dan_jax.flow.networks import Weights
from dan_jax.report.tables import text_table
from dan_jax.tracking import track_flow
from dan_jax.training import practice, tracker

OTHERS, MOT = ("dancetrack", "kitti"), ("mot17_public", "mot17_yolox")


def trained(root, without, start="", **plan):
    config = tracker.default_config()
    config.shares.update(dict.fromkeys(without, 0.0))
    config.boxes.update(config.looks.boxes.to_dict() | plan)  # The shorter of the two plans.
    config.start, config.looks.scenes, config.train.seed = str(start), (), int(bool(start))
    return tracker.train(config, root)


def show(label, weights, root, names, part="val"):
    row = {}
    for name in names:
        sequences = tracker.load_set(root, name, part)
        for mode in ("online", "offline"):
            tracks = [track_flow(each, weights, mode == "online") for each in sequences]
            row[f"{name}/{part}, {mode}"] = score(sequences, tracks)["pooled"]["HOTA"]
    print(text_table({label: row}, list(row)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    root = parser.parse_args().data_dir
    with tempfile.TemporaryDirectory() as folder:
        start, fitted = pathlib.Path(folder, "start"), pathlib.Path(folder, "fitted")
        trained(root, OTHERS).save(start)
        show("without DanceTrack and KITTI", Weights.load(start), root, OTHERS)
        for name in OTHERS:
            began = time.perf_counter()
            dan_jax.fit(tracker.load_set(root, name, "train"), fitted, checkpoint=start)
            show(f"fitted in {time.perf_counter() - began:.0f} s", Weights.load(fitted), root, [name])
        for loss in practice.LOSSES:
            show(
                f"{loss} loss",
                trained(root, OTHERS, start, scenes=(50,), steps=(500,), loss=loss),
                root,
                OTHERS,
                "train",
            )
    show("without MOT17", trained(root, (*MOT, "extra_video")), root, MOT)


if __name__ == "__main__":
    main()
