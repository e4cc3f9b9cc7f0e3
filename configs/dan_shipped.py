"""Rebuilds the shipped DAN, dan_jax/affinity/weights.safetensors. docs/model_card.md has the data and scores.

python -m dan_jax.main --config=configs/dan_shipped.py --data_dir=DATA --workdir=runs/shipped

Training takes about 50 minutes of one core. HOTA on mot17-video/val is 58.1.
"""

from ml_collections import ConfigDict

from dan_jax.training import dan


def get_config() -> ConfigDict:
    return dan.shipped_config()
