"""A tiny DAN that needs no download, for the demo's generated street.

python -m dan_jax.demo

HOTA on the street's second half: 74.7, where SORT gets 49.4.
"""

from ml_collections import ConfigDict

from dan_jax.training import dan


def get_config() -> ConfigDict:
    config = dan.tiny_config()
    config.train.update(steps=300, eval_every=100)
    return config
