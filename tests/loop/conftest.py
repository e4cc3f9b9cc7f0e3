import pathlib
import socket

import pytest


@pytest.fixture(scope="session")
def checkout():
    return pathlib.Path(__file__).parents[2]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
