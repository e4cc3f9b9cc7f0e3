"""The paper's headline: MOT17-09-DPM and MOT17-11-SDP, whole, by a DAN that has seen neither video.

python -m dan_jax.main --config=configs/dan_headline.py --data_dir=DATA --workdir=runs/headline

Training takes about 3 minutes of one core. MOTA is 55.1 and IDF1 67.2 (the paper: 51.05 and 51.20).
"""

from ml_collections import ConfigDict

from dan_jax.training import dan


def get_config() -> ConfigDict:
    config = dan.several_sets_config()
    config.data.train_without = ("MOT17-09*", "MOT17-11*")
    config.data.update(score_folders=("MOT17",), score_only=("MOT17-09-DPM", "MOT17-11-SDP"))
    config.data.protocol = "motmetrics"
    return config
