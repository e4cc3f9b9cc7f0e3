"""What each choice in the fast DAN is worth, as match accuracy on videos held out from training.

Every trial trains on extra-video and KITTI's non-val sequences, and is scored on mot17-video/train.
"""

import functools
import time

from absl import app, flags

from configs import dan_shipped
from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.model import DAN
from dan_jax.data.sequence import Boxes
from dan_jax.report.tables import text_table
from dan_jax.training import dan, dan_task, loop, match_accuracy

FRAMES = {"model.crops": False, "model.size": (640, 352)}
TRIALS = {
    "as shipped": {},
    "untrained selector": {"train.learning_rate": 0.0},
    "one stripe": {"model.stripes": 1},
    "eight stripes": {"model.stripes": 8},
    "whole frames, 640 x 352": FRAMES,
    "crops of 48 x 96": {"model.size": (48, 96)},
    "margin of 0.15": {"model.margin": 0.15},
    "one stage": {"model.stages": 1},
    "three stages": {"model.stages": 3},
    "difference head with a hidden layer": {"model.head_widths": (32,), "pairs.slots": 32},
    "concatenation head": {"model.comparison": "concatenation", "model.head_widths": (64, 32)},
    "no box jitter": {"augment.jitter": 0.0},
    "no occlusion": {"augment.occlusion": 0.0},
    "no colour jitter": {"augment.colour": 0.0},
    "no negatives from other videos": {"pairs.videos": 1},
    "last stage tuned": {"tuned_stages": 1, "train.batch_size": 1, "train.learning_rate": 1e-3},
}

_DATA_DIR = flags.DEFINE_string("data_dir", None, "Holds mot17-video, extra-video and kitti.", required=True)
_TRIALS = flags.DEFINE_multi_enum("trial", list(TRIALS), list(TRIALS), "The trials to run.")


class Remembered:
    """Decodes each frame once for all the trials."""

    def __init__(self, images):
        self.picture = functools.cache(lambda frame: next(images.read([frame])))

    def read(self, frames, size=None):
        return map(self.picture, frames)


def study_config(changes):
    config = dan_shipped.get_config()
    config.data.update(
        train_folders=("extra-video/train", "kitti/training"), score_folders=("mot17-video/train",)
    )
    config.pairs.frame_rate = 3.0
    config.update_from_flattened_dict(changes)
    return config


def trained(config, training):
    variables = loop.train(dan_task.make_task(config, training, []), config)
    return Embedder(DAN.from_settings(config.model.to_dict()), dan_task.thawed(variables))


def main(_):
    training, held_out = (
        [sequence.replace(images=Remembered(sequence.images)) for sequence in part]
        for part in dan.split(study_config({}).data, _DATA_DIR.value)
    )
    for label in _TRIALS.value:
        start, embedder = time.process_time(), trained(study_config(TRIALS[label]), training)
        found = {sequence.name: match_accuracy.trials(sequence, embedder) for sequence in held_out}
        row = {name: match_accuracy.accuracy(table) for name, table in found.items()}
        row |= {"mean": sum(row.values()) / len(row), "trials": len(Boxes.join(found.values()))}
        row["core-seconds"] = round(time.process_time() - start)
        print(text_table({label: row}, row), flush=True)


if __name__ == "__main__":
    app.run(main)
