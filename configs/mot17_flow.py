"""Deep Network Flow's "MLP 2" on MOT17's boxes: trains on first halves and scores second halves.

python -m dan_jax.main --config=configs/mot17_flow.py --data_dir=MOT17 --workdir=runs/mot17_flow

SCORE
"""

from ml_collections import ConfigDict

from dan_jax.training.flow import default_config


def get_config() -> ConfigDict:
    return default_config()
