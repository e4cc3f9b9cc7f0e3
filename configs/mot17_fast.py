"""The fast DAN, trained on MOT17's first halves and scored on the second.

python -m dan_jax.main --config=configs/mot17_fast.py --data_dir=MOT17 --workdir=runs/fast

On the 12 folders of videos 02, 09, 11 and 13: 5 minutes of one core, HOTA 44.5 (SORT: 37.3).
"""

from ml_collections import ConfigDict

from dan_jax.training import dan


def get_config() -> ConfigDict:
    return dan.fast_config()
