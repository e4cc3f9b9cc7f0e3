from ml_collections import ConfigDict

from dan_jax.training import dan

KITTI_VAL = (1, 6, 8, 10, 12, 13, 14, 15, 16, 18, 19)


def get_config() -> ConfigDict:
    config = dan.fast_config()
    config.data.train_folders = ("mot17-video/train", "extra-video/train", "kitti/training")
    config.data.train_without = tuple(f"{number:04}" for number in KITTI_VAL)
    config.data.score_folders = ("mot17-video/val",)
    config.data.halves = False
    return config
