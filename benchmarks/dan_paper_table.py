"""The paper's Table 1: its split, protocol and means over sequences, for SORT and both variants of DAN.

python -m benchmarks.dan_paper_table --data_dir=MOT17 --workdir=runs/table [--set train.steps=10 ...]

It trains two networks at full size, which needs a GPU, and resumes if it is run again. As in the paper,
the training set holds the other two sets' videos under another detector's name.
"""

import argparse

import numpy as np

from dan_jax.config_files import load_config
from dan_jax.report.tables import text_table
from dan_jax.training import experiment

HELD_OUT = {"MOT17-09-DPM": "val", "MOT17-11-SDP": "val", "MOT17-02-FRCNN": "test", "MOT17-05-SDP": "test"}
COLUMNS = ("MOTA", "MOTP", "IDF1", "MT")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--workdir", required=True)
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE")
    arguments = parser.parse_args()
    scores = {}
    for variant, name in {"original": "mot17_original", "modified": "mot17"}.items():
        changes = {
            "data.halves": "false",
            "data.protocol": "motmetrics",
            "data.train_without": ",".join(HELD_OUT),
        }
        changes["train.steps"] = str(2 * load_config(name, {}).train.steps)  # Whole videos, not halves.
        config = load_config(name, changes | dict(change.split("=", 1) for change in arguments.set))
        found = experiment.run(config, arguments.data_dir, f"{arguments.workdir}/{variant}")
        scores |= {
            "SORT": found["sort"],
            "SORT, same cut": found["sort_same_cut"],
            f"{variant} DAN": found["dan"],
        }
    rows = {}
    for label, entry in scores.items():
        for part in ("train", "val", "test"):
            if own := [
                row for name, row in entry["sequences"].items() if HELD_OUT.get(name, "train") == part
            ]:
                means = {column: np.mean([row[column] for row in own]) for column in COLUMNS}
                rows[f"{label}: {part}"] = means | {"sequences": len(own)}
    print(text_table(rows, (*COLUMNS, "sequences")))


if __name__ == "__main__":
    main()
