import functools
import http.server
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from dan_jax.affinity.model import DAN
from dan_jax.data.load import load_sequences
from dan_jax.data.sequence import Boxes
from dan_jax.data.simulation.street import write_scene
from dan_jax.data.storage.buckets import fetched
from dan_jax.errors import InputError
from dan_jax.training import dan, pipeline
from dan_jax.training.dan.pairs import FramePairs, distinct_videos
from tests.training import toy

tfds = pytest.importorskip("tensorflow_datasets")
from dan_jax.data.builder import Mot17, build  # noqa: E402


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """Like MOT17: one video under two detectors' names, another video, and an unlabelled test split."""
    root = tmp_path_factory.mktemp("download") / "MOT17"
    for seed, name in enumerate(["train/a-DPM", "train/b-DPM", "test/c-DPM"]):
        write_scene(root / name, seed, frames=12, people=3, size=(160, 90))
    shutil.copytree(root / "train/a-DPM", root / "train/a-SDP")
    (root / "train/a-SDP/det/det.txt").write_text("")
    shutil.rmtree(root / "test/c-DPM/gt")
    return root


@pytest.fixture(scope="module")
def server(download):
    shutil.make_archive(download, "zip", download.parent, download.name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=download.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def first_batches(sequences):
    config = dan.default_config()
    config.train.update(steps=2, batch_size=2)
    pairs = FramePairs(distinct_videos(sequences), DAN(size=(96, 96)), config)
    return list(pipeline.prefetch(pipeline.batches(pairs, config.train), config.train))


def assert_same_data(records, folder):
    stored, plain = load_sequences(records), load_sequences(folder)
    for ours, theirs in zip(stored, plain, strict=True):
        for name, value in vars(theirs.replace(images=ours.images, given_frames=None)).items():
            if isinstance(value, Boxes):
                np.testing.assert_equal(vars(getattr(ours, name)), vars(value))
            else:
                assert getattr(ours, name) == value
    toy.assert_trees_close(first_batches(stored), first_batches(plain), tolerance=0)


def test_an_archive_on_a_server_gives_the_folders_batches(download, server, tmp_path):
    build(f"{server}/MOT17.zip", str(tmp_path / "records"))
    assert_same_data(tmp_path / "records", download)
    assert [path.name for path in tmp_path.iterdir()] == ["records"]

    splits = Mot17(data_dir=tmp_path / "records").as_data_source()
    assert {name: len(source) for name, source in splits.items()} == {"train": 24, "test": 12}
    example, truth = splits["train"][13], load_sequences(download)[2].truth
    assert (example["video"], example["frame"], example["image"].shape) == (b"b-DPM", 2, (90, 160, 3))
    np.testing.assert_allclose(example["boxes"], truth.corners[truth.rows(2)], rtol=1e-6)
    assert splits["test"][0]["boxes"].shape == (0, 4)
    assert "tensorflow" not in sys.modules


def test_real_frames_give_the_folders_batches(real_data, tmp_path):
    for name in ("MOT17-09-DPM", "MOT17-09-SDP"):
        source, short = real_data / "MOT17/train" / name, tmp_path / "MOT17/train" / name
        shutil.copytree(source, short, ignore=lambda _, files: [f for f in files if "000016" < f < "9"])
        (short / "seqinfo.ini").unlink()
        for table in (short / "gt/gt.txt", short / "det/det.txt"):
            rows = table.read_text().splitlines()
            table.write_text("\n".join(row for row in rows if int(row.split(",")[0]) <= 15))
    arguments = [f"--source={tmp_path / 'MOT17'}", f"--output={tmp_path / 'records'}"]
    program = subprocess.run([sys.executable, "-m", "dan_jax.data.builder", *arguments], capture_output=True)
    assert (program.returncode, program.stdout, program.stderr) == (0, b"", b"")
    assert_same_data(tmp_path / "records", tmp_path / "MOT17")
    assert len(Mot17(data_dir=tmp_path / "records").as_data_source("train")) == 15


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{folder}/missing.zip", "no such folder or archive"),
        ("{folder}/broken.zip", "cannot be unpacked"),
        ("{server}/missing.zip", "cannot be unpacked"),
        ("{folder}/labels", "has no images"),
    ],
)
def test_a_bad_source_is_named_and_leaves_nothing(download, server, tmp_path, source, message):
    (tmp_path / "broken.zip").write_text("not an archive")
    shutil.copytree(download, tmp_path / "labels", ignore=shutil.ignore_patterns("img1"))
    with pytest.raises(InputError, match=message):
        build(source.format(folder=tmp_path, server=server), str(tmp_path / "records"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.zip", "labels"]


def test_a_folder_in_use_is_not_built_over(download):
    with pytest.raises(InputError, match="exists already"):
        build(str(download), str(download))


def test_damaged_records_are_named(download, tmp_path):
    build(str(download / "train/b-DPM"), str(tmp_path / "records"))
    [shard] = tmp_path.rglob("*.array_record-*")
    shard.write_bytes(shard.read_bytes()[:1000])
    with pytest.raises(InputError, match="build it again"):
        list(load_sequences(tmp_path / "records")[0].images.read([12]))


def test_records_go_to_a_bucket_and_come_back(download, bucket):
    build(str(download), "gs://bucket/records")
    assert (bucket / "records/mot17/1.0.0/dataset_info.json").exists()
    with fetched("gs://bucket/records") as copy:
        assert_same_data(copy, download)
    with (
        pytest.raises(InputError, match="gs://bucket/missing: no such folder"),
        fetched("gs://bucket/missing"),
    ):
        pytest.fail("it was fetched")
