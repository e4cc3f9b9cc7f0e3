"""The flow paper's comparison of costs: python -m benchmarks.flow_comparison --data_dir=DIR

DIR holds kitti/training, mot17-labels/train and, with frames, MOT17/train. For the official MOT17
download, make mot17-labels a link to it.
"""

import argparse
import pathlib

from dan_jax import console
from dan_jax.config_files import load_config
from dan_jax.data.formats import kitti
from dan_jax.data.load import load_sequences
from dan_jax.report.tables import text_table
from dan_jax.training.flow.cross_validation import BOX_ROWS, IMAGE_ROWS, cross_validate

COLUMNS = ("MOTA", "Recall", "Precision", "MTR", "IDSW", "Frag", "HOTA")
TABLES = {  # Title, config, folders, and whether to use frames.
    "kitti": ("KITTI cars", "kitti_flow", "kitti/training", False),
    "mot17": ("MOT17", "mot17_flow", "mot17-labels/train", False),
    "kitti_frames": ("KITTI cars, videos with frames", "kitti_flow", "kitti/training", True),
    "mot17_frames": ("MOT17 FRCNN, videos with frames", "mot17_flow", "MOT17/train/*-FRCNN", True),
}


def cars(sequence):
    return sequence.replace(detections=sequence.detections[sequence.detections.classes == kitti.CAR])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--seed", default="0")
    arguments = parser.parse_args()
    for title, name, pattern, images in map(TABLES.get, arguments.tables):
        folders = sorted(arguments.data_dir.glob(pattern)) or [arguments.data_dir / pattern]
        sequences = [each for folder in folders for each in load_sequences(folder, images=images)]
        sequences = [each for each in sequences if each.images or not images]
        sequences = [cars(each) if each.rules == "KITTI" else each for each in sequences]
        config = load_config(name, {"train.seed": arguments.seed})
        rows = IMAGE_ROWS if images else BOX_ROWS
        if config.model.cover and not images:
            rows = rows | {"MLP 2, without cover": {"model.cover": False}}
        pooled = {label: scores["pooled"] for label, scores in cross_validate(config, sequences, rows).items()}
        print(f"\n{title} ({len(sequences)} sequences)\n\n{text_table(pooled, COLUMNS)}", flush=True)


if __name__ == "__main__":
    with console.program():
        main()
