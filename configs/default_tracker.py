"""The default tracker's shipped weights. docs/tracker.md has the data's layout, the time and the scores.

python -m dan_jax.main --config=default_tracker --data_dir=DATA --workdir=runs/tracker \\
    --config.looks.dan=runs/dan_stranger
"""

from ml_collections import ConfigDict

from dan_jax.training.tracker import default_config


def get_config() -> ConfigDict:
    return default_config()
