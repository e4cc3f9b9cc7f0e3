"""The fast DAN without the four videos on which the default tracker learns how far to trust appearance.

python -m dan_jax.main --config=configs/dan_stranger.py --data_dir=DATA --workdir=runs/dan_stranger

Training takes about 2 minutes of one core.
"""

from ml_collections import ConfigDict

from dan_jax.training import dan


def get_config() -> ConfigDict:
    config = dan.shipped_config()
    config.data.train_folders = ("extra-video/train", "kitti/training")
    config.data.update(score_folders=("mot17-video/train",), score_only=("MOT17-09",))
    return config
