import jax
import pytest

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.model import DAN
from dan_jax.data.load import load_sequences
from dan_jax.data.synthetic import write_scene
from dan_jax.training.dan import tiny_config


@pytest.fixture(scope="session")
def tiny():
    model = DAN.from_settings(tiny_config().model.to_dict())
    return Embedder(model, jax.jit(model.initial_variables)(jax.random.key(0)))


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for seed in range(2):
        write_scene(folder / f"scene{seed}", seed, frames=90, people=5, size=(320, 180))
    return folder


@pytest.fixture(scope="session")
def sequences(scenes):
    return load_sequences(scenes)
