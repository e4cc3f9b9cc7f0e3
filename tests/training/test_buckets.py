"""gs:// folders through the real gcsfs, against an emulator on this machine."""

import os
import socket
import subprocess
import sys

import pytest

SCRIPT = """
import pathlib, sys

def only_this_machine(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(arguments[1], tuple)):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        assert host in ("127.0.0.1", "localhost"), host

sys.addaudithook(only_this_machine)

import pytest
from etils import epath
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from ml_collections import ConfigDict
from dan_jax.data.storage import buckets
from dan_jax.errors import InputError
from dan_jax.training.workdir import claimed

bucket = storage.Client("project", AnonymousCredentials()).bucket("bucket")

def put(*names):
    for name in names:
        bucket.blob(name).upload_from_string("" if name.endswith("/") else "x")

# The console, gcsfuse and TensorFlow all make such markers.
put("run/", "run/checkpoints/", "data/", "data/a/", "data/a/a", "data/empty/", "data/b")
with buckets.fetched("gs://bucket/data") as local:
    copied = [str(path.relative_to(local)) for path in pathlib.Path(local).rglob("*") if path.is_file()]
    assert sorted(copied) == ["a/a", "b"], copied

folder = epath.Path("gs://bucket/run")
with pytest.raises(KeyError), claimed(folder, ConfigDict({"mistyped": 1}), None):
    assert (folder / "config.json").exists()
    raise KeyError
assert not (folder / "config.json").exists()
with claimed(folder, ConfigDict({"steps": 1}), None), buckets.staged(folder) as (stage, _):
    (stage / "weights.safetensors").write_text("weights")
assert (folder / "weights.safetensors").read_text() == "weights"
with pytest.raises(InputError, match="holds a run with"), claimed(folder, ConfigDict({"steps": 2}), None):
    pass
"""


def test_folders_with_marker_objects():
    emulator = pytest.importorskip("gcp_storage_emulator.server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = {
        "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}",
        # These keep gcsfs and etils from asking Google for credentials, or about the machine or the bucket.
        "FSSPEC_GCS": '{"token": "anon"}',
        "NO_GCE_CHECK": "true",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "EPATH_USE_TF": "false",
    }
    with emulator.create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket"):
        result = subprocess.run(
            [sys.executable, "-c", SCRIPT], env=os.environ | variables, capture_output=True, text=True, timeout=60
        )
    assert not result.returncode, result.stderr
