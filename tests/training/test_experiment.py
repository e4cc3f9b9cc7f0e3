"""DAN through the whole program: on several devices and hosts, and in a bucket."""

import json
import os
import re
import subprocess
import sys

import av
import numpy as np
import orbax.checkpoint as ocp
import pytest
import safetensors.numpy

from dan_jax import demo
from dan_jax.config_files import load_config
from dan_jax.data.simulation.street import write_scene
from dan_jax.data.storage import archive
from dan_jax.errors import InputError
from dan_jax.training import experiment
from tests.training import toy

# The paper's selector and head on a tiny backbone. SGD shows a wrongly scaled gradient; Adam hides it.
SETTINGS = {
    "model.crops": "false",
    "model.size": "64,48",
    "model.pooling": "centre",
    "model.centre_widths": "6,6",
    "model.comparison": "concatenation",
    "model.head_widths": "8,8",
    "model.head_dropout": "0",
    "model.dropout": "0",
    "tuned_stages": "4",
    "train.optimizer": "sgd",
    "train.batch_size": "4",
    "train.steps": "4",
}


@pytest.fixture(scope="module")
def data(bucket):
    root = bucket / "data"
    for seed, people in enumerate([2, 5, 3]):
        write_scene(root / f"street-{seed}", seed, frames=24, people=people, size=(160, 90))
    return root


@pytest.fixture(scope="module")
def on_one_device(data, bucket):
    """The work folder of a run whose data and results are in the mock bucket."""

    def manager(directory, original=ocp.CheckpointManager, **options):
        assert str(directory) == "gs://bucket/run/checkpoints"
        return original(bucket / "run/checkpoints", **options)  # TensorStore's client is out of Python's reach.

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ocp, "CheckpointManager", manager)
        experiment.run(load_config("demo", SETTINGS), "gs://bucket/data", "gs://bucket/run")
        longer = load_config("demo", SETTINGS | {"train.steps": "5"})
        with pytest.raises(InputError, match=r"gs://bucket/run: holds a run with config\.train\.steps=4"):
            experiment.run(longer, "gs://bucket/data", "gs://bucket/run")
    return bucket / "run"


def weights(workdir):
    return safetensors.numpy.load_file(workdir / archive.WEIGHTS_NAME)


def files(workdir):
    """Less the names that Orbax and TensorBoard choose."""
    paths = (path.relative_to(workdir) for path in workdir.rglob("*") if path.is_file())
    return sorted(str(p.parent if p.parts[0] == "tensorboard" else p) for p in paths if p.parts[0] != "checkpoints")


def test_a_bucket_gets_the_whole_run(on_one_device):
    results = [f"results/{label}/street-{n}.txt" for label in ("dan", "sort", "sort_same_cut") for n in range(3)]
    assert files(on_one_device) == sorted(
        ["config.json", "report.html", "scores.json", "tensorboard", "weights.safetensors", *results]
    )


@pytest.fixture
def launch(checkout, data, port):
    def launch(processes, devices, workdir):
        flags = [f"--config.{name}={value}" for name, value in SETTINGS.items()]
        flags += ["--config=demo", f"--data_dir={data}", f"--workdir={workdir}"]
        environment = os.environ | {"PYTHON": sys.executable, "PORT": str(port)}
        command = ["launch/local.sh", str(processes), str(devices), *flags]
        return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)

    return launch


@pytest.mark.parametrize(("processes", "devices"), [(1, 4), (2, 2)])
def test_four_devices_train_as_one_does(launch, on_one_device, tmp_path, processes, devices):
    run = launch(processes, devices, tmp_path)
    assert run.returncode == 0, run.stderr
    toy.assert_trees_close(weights(tmp_path), weights(on_one_device), tolerance=2e-5)

    ours, expected = (json.loads((folder / "scores.json").read_text()) for folder in (tmp_path, on_one_device))
    assert ours["sort"] == expected["sort"]
    assert files(tmp_path) == files(on_one_device)
    assert run.stdout.count("HOTA") == run.stderr.count("held out") == 1


@pytest.mark.parametrize("part", ["backbone", "selector", "head"])
def test_those_steps_move_the_weights_far_more_than_that_tolerance(on_one_device, part):
    biases = [array for name, array in weights(on_one_device).items() if re.search(f"{part}.*bias$", name)]
    assert np.abs(np.concatenate(biases)).max() > 1e-3  # They start at 0.


def test_every_host_refuses_what_the_first_one_does(launch, tmp_path):
    (tmp_path / "weights.safetensors").touch()
    run = launch(2, 1, tmp_path)
    assert (run.returncode, run.stderr.count("choose another --workdir")) == (1, 2)
    assert "Traceback" not in run.stderr


def test_the_demo_trains_a_dan_that_beats_sort_and_tracks_real_boxes(tmp_path, capsys):
    demo.train_on_a_generated_street(tmp_path, frames=160)
    scores = json.loads((tmp_path / "run/scores.json").read_text())
    assert scores["dan"]["pooled"]["IDF1"] > scores["sort"]["pooled"]["IDF1"] + 10
    with av.open(tmp_path / "street.mp4") as film:
        assert film.streams.video[0].frames == 79

    demo.track_real_boxes(tmp_path)
    rows = re.findall(r"TUD-\w+: \w+ *\| *([\d.]+)", capsys.readouterr().out)
    assert len(rows) == 4
    assert min(map(float, rows)) > 30
