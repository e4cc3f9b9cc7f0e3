"""What each choice in the fast DAN is worth, as match accuracy on videos held out from training.

Every trial trains on extra-video and KITTI's non-val sequences, and is scored on mot17-video/train.
"""

import argparse
import functools
import time

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.model import DAN
from dan_jax.data.sequence import Boxes
from dan_jax.report.tables import text_table
from dan_jax.training import dan, loop
from dan_jax.training.dan import match_accuracy
from dan_jax.training.dan import task as dan_task

TRIALS = {
    "base": {},
    "last stage tuned": {"tuned_stages": 1, "train.batch_size": 1, "train.learning_rate": 1e-3},
    "even weights across the box": {"model.columns": (1,)},
    "eight stripes": {"model.stripes": 8, "model.stripe_width": 64},
    "crops of 48 x 96, as shipped": {"model.size": (48, 96)},
    "a hidden layer in the head": {"model.head_widths": (32,), "train.batch_size": 1},
    "concatenation head": {"model.comparison": "concatenation", "model.head_widths": (64, 32)},
    "no box jitter": {"augment.jitter": 0.0},
    "no occlusion": {"augment.occlusion": 0.0},
    "no negatives from other videos": {"pairs.videos": 1},
}


class Remembered:
    """Decodes each frame once for all the trials."""

    def __init__(self, images):
        self.picture = functools.cache(lambda frame: next(images.read([frame])))

    def read(self, frames, size=None):
        return map(self.picture, frames)


def study_config(changes):
    config = dan.several_sets_config()
    config.data.update(train_folders=("extra-video/train", "kitti/training"), score_folders=("mot17-video/train",))
    config.pairs.frame_rate, config.model.size = 2.0, (32, 64)
    config.update_from_flattened_dict(changes)
    return config


def trained(config, training):
    variables = loop.train(dan_task.make_task(config, training, []), config)
    return Embedder(DAN.from_settings(config.model.to_dict()), dan_task.thawed(variables))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=TRIALS)
    arguments = parser.parse_args()
    training, held_out = (
        [sequence.replace(images=Remembered(sequence.images)) for sequence in part]
        for part in dan.split(study_config({}).data, arguments.data_dir)
    )
    for label in arguments.trials:
        start, embedder = time.process_time(), trained(study_config(TRIALS[label]), training)
        found = {sequence.name: match_accuracy.trials(sequence, embedder) for sequence in held_out}
        row = {name: match_accuracy.accuracy(table) for name, table in found.items()}
        row |= {"mean": sum(row.values()) / len(row), "trials": len(Boxes.join(found.values()))}
        row["core-seconds"] = round(time.process_time() - start)
        print(text_table({label: row}, row), flush=True)


if __name__ == "__main__":
    main()
