import json

import jax
import pytest
from etils import epath

from dan_jax.data.storage.buckets import absolute
from dan_jax.errors import InputError
from dan_jax.training import hosts
from dan_jax.training.workdir import claimed
from tests.training import toy


@pytest.fixture
def used(tmp_path):
    folder = epath.Path(tmp_path, "run")
    with claimed(folder, toy.config(), "data"):
        (folder / "checkpoints").mkdir()
        (folder / "checkpoints/1").touch()
    return folder


def test_the_same_run_may_resume_on_other_hosts_with_other_logging(used):
    config = toy.config(threads=16, log_every=1, hosts={"count": 8})
    with claimed(used, config, "./data/"):
        assert json.loads((used / "config.json").read_text())["config"]["train"]["threads"] == 0


@pytest.mark.parametrize(
    ("changes", "data_dir", "message"),
    [
        ({"learning_rate": 0.5}, "data", r"config.train.learning_rate=0.05 \(now 0.5\)"),
        ({}, "other", "data_dir="),
    ],
)
def test_another_run_is_refused_and_changes_nothing(used, changes, data_dir, message):
    before = (used / "config.json").read_bytes()
    with pytest.raises(InputError, match=message), claimed(used, toy.config(**changes), data_dir):
        pytest.fail("the run began")
    assert (used / "config.json").read_bytes() == before


@pytest.mark.parametrize("text", [None, b"", b"\xff{", b"[1]", b'{"format_version": 2}'])
def test_a_folder_from_elsewhere_is_refused(used, text):
    (used / "config.json").unlink()
    if text is not None:
        (used / "config.json").write_bytes(text)
    with pytest.raises(InputError, match="choose another --workdir"), claimed(used, toy.config(), "data"):
        pytest.fail("the run began")


def test_a_run_that_made_nothing_leaves_the_folder_free(tmp_path):
    with pytest.raises(KeyError), claimed(epath.Path(tmp_path), toy.config(), "mistyped"):
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_file_is_no_work_folder(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(InputError, match="folder cannot be made"),
        claimed(epath.Path(tmp_path, "file"), toy.config(), None),
    ):
        pytest.fail("the run began")


@pytest.mark.parametrize(
    "changes", [{"count": 2}, {"coordinator": "127.0.0.1"}, {"coordinator": "127.0.0.1:1", "index": 1}]
)
def test_half_described_hosts_are_refused(changes):
    with pytest.raises(InputError, match="HOST:PORT"):
        hosts.connect(toy.config(hosts=changes).train.hosts)


def test_other_hosts_are_looked_for_only_when_asked(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *given, **options: calls.append(options))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    for changes in ({}, {"coordinator": "127.0.0.1:1", "count": 2}, {"detect": True}):
        hosts.connect(toy.config(hosts=changes).train.hosts)
    assert [options.get("cluster_detection_method") for options in calls] == ["deactivate", None]


def test_other_kinds_of_bucket_are_refused():
    with pytest.raises(InputError, match="must be a local path or start with gs://"):
        absolute("other://bucket/run")
