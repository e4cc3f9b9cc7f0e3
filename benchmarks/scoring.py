"""Scoring from files, beside TrackEval: python -m benchmarks.scoring --data_dir=DIR

SORT's results on DIR/mot17-labels, DIR/dancetrack and DIR/kitti are scored by both, in one process.
Both use one core, and the times are CPU seconds.
"""

import argparse
import contextlib
import io
import pathlib
import tempfile
import time

import numpy as np
import trackeval

from dan_jax import api
from dan_jax.report.tables import text_table

FOLDERS = ("mot17-labels/train", "dancetrack/val", "kitti/training")
# Our name, and where TrackEval keeps it.
SHARES = {
    name: ("HOTA", name) for name in ("HOTA", "DetA", "AssA", "DetRe", "DetPr", "AssRe", "AssPr", "LocA")
}
SHARES |= {"MOTA": ("CLEAR", "MOTA"), "MOTP": ("CLEAR", "MOTP")}
SHARES |= {"Recall": ("CLEAR", "CLR_Re"), "Precision": ("CLEAR", "CLR_Pr")}
SHARES |= {name: ("Identity", name) for name in ("IDF1", "IDR", "IDP")}
COUNTS = {name: ("CLEAR", name) for name in ("IDSW", "Frag", "MT", "PT", "ML")}
COUNTS |= {name: ("CLEAR", f"CLR_{name}") for name in ("TP", "FP", "FN")}


def trackeval_scores(truth: pathlib.Path, results: pathlib.Path) -> dict[tuple[str, str], dict[str, float]]:
    """TrackEval's scores under our names, by class and sequence. "pooled" stands for all sequences."""
    config = {
        "GT_FOLDER": str(truth),
        "TRACKERS_FOLDER": str(results.parent),
        "TRACKERS_TO_EVAL": [results.name],
        "TRACKER_SUB_FOLDER": "",
    }
    silent = dict.fromkeys(("PRINT_RESULTS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES"), False)
    with contextlib.redirect_stdout(io.StringIO()):
        if (truth / "label_02").is_dir():
            dataset = trackeval.datasets.Kitti2DBox(config | {"SPLIT_TO_EVAL": "training"})
        else:
            names = sorted(folder.name for folder in truth.iterdir())
            config |= {"SKIP_SPLIT_FOL": True, "SEQ_INFO": dict.fromkeys(names)}
            config["BENCHMARK"] = "MOT20" if names[0].startswith("MOT20") else "MOT17"
            dataset = trackeval.datasets.MotChallenge2DBox(config)
        metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
        output, _ = trackeval.Evaluator(silent | {"LOG_ON_ERROR": None}).evaluate([dataset], metrics)
    return {
        (kind, name.replace("COMBINED_SEQ", "pooled")): {
            **{ours: 100 * float(np.mean(found[group][field])) for ours, (group, field) in SHARES.items()},
            **{ours: int(found[group][field]) for ours, (group, field) in COUNTS.items()},
        }
        for name, classes in output[dataset.get_name()][results.name].items()
        for kind, found in classes.items()
    }


def largest_difference(ours: dict, theirs: dict[tuple[str, str], dict[str, float]]) -> float:
    """Over every score of every class and sequence."""
    differences = []
    for (kind, sequence), expected in theirs.items():
        part = ours["classes"][kind] if "classes" in ours else ours
        row = part["pooled"] if sequence == "pooled" else part["sequences"][sequence]
        differences += [abs(row[name] - value) for name, value in expected.items()]
    return max(differences)


def measure(truth: pathlib.Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        results = pathlib.Path(folder, "sort")
        api.track(truth, results, tracker="sort")
        start = time.process_time()
        ours = api.evaluate(truth, results)
        middle = time.process_time()
        theirs = trackeval_scores(truth, results)
        our_seconds, their_seconds = middle - start, time.process_time() - middle
    return {
        "ours, s": our_seconds,
        "TrackEval, s": their_seconds,
        "ratio": their_seconds / our_seconds,
        "largest difference x 1e9": 1e9 * largest_difference(ours, theirs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    data_dir = parser.parse_args().data_dir
    rows = {name: measure(data_dir / name) for name in FOLDERS}
    print(text_table(rows, rows[FOLDERS[0]]))


if __name__ == "__main__":
    main()
