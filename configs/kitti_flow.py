"""Deep Network Flow's "MLP 2" on KITTI's cars and pedestrians, with detections in training/det_02.

python -m dan_jax.main --config=configs/kitti_flow.py --data_dir=kitti/training --workdir=runs/kitti_flow

It scores the sequences in evaluate_tracking.seqmap.val and trains on the rest; with no such list, on halves.
With RRC's cars, in 35 CPU seconds: HOTA 86.1 for cars and 48.0 for pedestrians; hand-made, 85.4 and 45.2.
"""

from ml_collections import ConfigDict

from dan_jax.training.flow import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.gate.update(max_gap=6, reach=0.75, speed=0.4)  # Ten frames a second, from a moving car.
    config.window.frames = 14
    return config
