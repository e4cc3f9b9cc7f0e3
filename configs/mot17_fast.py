"""The fast DAN, trained on MOT17's first halves and scored on the second.

python -m dan_jax.main --config=configs/mot17_fast.py --data_dir=MOT17 --workdir=runs/fast
"""

from ml_collections import ConfigDict

from dan_jax.training import dan


def get_config() -> ConfigDict:
    return dan.fast_config()
