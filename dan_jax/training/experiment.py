"""One experiment from end to end: train, track, score."""

import importlib

from ml_collections import ConfigDict

from dan_jax.data.storage.buckets import absolute, fetched
from dan_jax.errors import InputError
from dan_jax.evaluation.scoring import Scores
from dan_jax.training import hosts, settings
from dan_jax.training.workdir import claimed
from sort_jax.runtime.numerics import usual_numerics

EXPERIMENTS = ("dan", "flow", "tracker")  # Modules of this package, each with default_config() and run().


@usual_numerics()
def run(config: ConfigDict, data_dir: str | None, workdir: str) -> dict[str, Scores]:
    """Runs or resumes `config` in `workdir`. The first host gets each tracker's scores; the others, none."""
    if config.get("experiment") not in EXPERIMENTS:
        raise InputError(f"the config must start from default_config() of dan_jax.training.{'|'.join(EXPERIMENTS)}")
    hosts.connect(config.train.hosts)
    settings.check(config.train)
    module, folder = importlib.import_module(f"dan_jax.training.{config.experiment}"), absolute(workdir)
    with claimed(folder, config, data_dir), fetched(data_dir or "") as local_data:
        scores = module.run(config, local_data or None, folder)
    return scores if hosts.is_first() else {}
