import os
import pathlib

import hypothesis
import jax
import pytest

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.model import DAN
from dan_jax.data.load import load_sequences
from dan_jax.data.simulation.street import write_scene
from dan_jax.training.dan import tiny_config
from sort_jax.runtime import ahead

# As a strict host program would set them. Commands that the tests start get the same.
for name, value in {"jax_numpy_dtype_promotion": "strict", "jax_numpy_rank_promotion": "raise"}.items():
    jax.config.update(name, value)
    os.environ[name.upper()] = value
os.environ[ahead.SWITCH] = "0"  # The tests keep every core busy as it is.

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("seeded")


def folder_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to run this test; see WORKSPACE.md")
    return pathlib.Path(os.environ[variable])


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds mot17-labels, MOT17, dancetrack, kitti and the rest."""
    return folder_from("DAN_JAX_DATA")


@pytest.fixture(scope="session")
def dan_reference():
    """The folder with the outputs of the DAN authors' network."""
    return folder_from("DAN_JAX_REFERENCE")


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
