import os
import pathlib

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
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
