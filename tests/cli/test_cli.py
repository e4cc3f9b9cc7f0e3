import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time

import pytest

from dan_jax import api, flags
from dan_jax.config_files import load_config
from dan_jax.data.simulation.street import write_scene
from dan_jax.errors import InputError
from dan_jax.main import main

COMMAND = [sys.executable, "-m", "dan_jax.main"]
CHECKOUT = pathlib.Path(__file__).parents[2]
CONFIG = """
from ml_collections import ConfigDict
def get_config():
    train = {"steps": 5, "rate": 0.1, "on": False, "sizes": (1, 2), "names": ()}
    return ConfigDict({"name": "a", "train": train})
"""


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scènes with spaces")
    for seed, name in enumerate(["=1+1", "b"]):
        write_scene(root / name, seed, frames=20, people=3, size=(160, 90))
    return root


def test_help_fits_a_screen_starts_with_examples_and_has_every_flag(capsys):
    main(["--help"])
    text = capsys.readouterr().out
    lines = text.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "dan-jax --mode=track" in lines[2]
    for name in " ".join(sum(flags.MODES.values(), ())).split():
        assert f"--{name}" in text or f"--no{name}" in text


def test_track_score_and_render_a_folder(scenes, tmp_path, capsys):
    track = ["--mode=track", "--tracker=sort", f"--input={scenes}"]
    main([*track, f"--output={tmp_path}/all"])
    with pytest.warns(UserWarning, match="no tracks"):
        main([*track, f"--output={tmp_path}/none", "--min_score=5"])
    assert sorted(path.name for path in (tmp_path / "all").iterdir()) == ["=1+1.txt", "b.txt"]
    results = [f"--results={tmp_path / name}" for name in ("all", "none")]
    outputs = [f"--output={tmp_path}/scores.json", f"--report={tmp_path}/report.html"]
    main(["--mode=eval", f"--truth={scenes}", *results, *outputs])
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["all"]["pooled"]["HOTA"] > 40
    assert scores["none"]["pooled"]["TP"] == 0
    assert f"{scores['all']['pooled']['HOTA']:.2f}" in capsys.readouterr().out
    assert "=1+1" in (tmp_path / "report.html").read_text()
    main(["--mode=render", *results, f"--video={scenes}/b", f"--output={tmp_path}/b.mp4", "--width=160"])
    assert (tmp_path / "b.mp4").stat().st_size > 1000


def test_arrays_go_in_and_tracks_come_out():
    frames = [[[10 + step, 10, 40 + step, 70, 0.9]] for step in range(6)]
    tracks = api.track(frames, tracker="sort", keep_boxes=True)
    assert tracks.ids.tolist() == [1] * 6
    assert tracks.corners.tolist() == [boxes[0][:4] for boxes in frames]
    truth = [[step + 1, 4, 10 + step, 10, 30, 60] for step in range(6)]
    assert api.evaluate(truth, tracks)["pooled"]["HOTA"] == pytest.approx(100)


def test_class_names_survive_tracking(tmp_path):
    table = {
        "frame": [1, 1],
        "id": [1, 2],
        "x": [0, 50],
        "y": [0, 0],
        "w": [9, 9],
        "h": [9, 9],
        "label": ["dog", "cat"],
    }
    tracks = api.track(table, tmp_path / "tracks.csv", tracker="sort")
    assert dict(zip(tracks.corners[:, 0].round(), tracks.classes, strict=True)) == {0: "dog", 50: "cat"}
    for results in (tracks, tmp_path / "tracks.csv"):
        assert api.evaluate(table, results)["classes"]["dog"]["pooled"]["MOTA"] == 100


def test_missing_frames_stop_the_run_and_finished_sequences_are_kept(scenes, tmp_path, monkeypatch):
    # The tracker is left out, so that it is the look for pictures that stops the run, and before any tracking.
    monkeypatch.setattr(api, "sequence_runner", lambda *_: lambda sequences: (s.detections for s in sequences))
    shutil.copytree(scenes, tmp_path / "scenes")
    (tmp_path / "scenes/b/img1/000020.jpg").unlink()
    with pytest.raises(InputError, match="no image for frame 20"):
        api.track(tmp_path / "scenes", tmp_path / "out", tracker="flow")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["=1+1.txt"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--input=a", "give --mode"),
        ("--mode=trak", "invalid choice: 'trak'"),
        ("--mode=track --input=a", "--mode=track needs --output"),
        ("--mode=track --inptu=a", "did you mean --input"),
        ("--mode=track --input= --output=b", "--input: invalid path"),
        ("--mode=track --online=maybe", "--online: invalid switch"),
        ("--mode=eval --truth=a --results=b --online", "does not take --online"),
        ("--mode=track --input=nowhere.txt --output=b", "nowhere.txt: no such file"),
        ("--mode=track --input=a.txt --output=a.txt", "would be lost"),
        ("--mode=track --input=a.txt --output=.", "is a folder"),
        ("--mode=track --input=. --output=./", "would be lost"),
        ("--mode=track --input=a.txt --output=a.txt/b", "its folder cannot be made"),
        ("--mode=track --input=a.txt --output=b --frame_rate=0", "from 0.01 to 10,000"),
        ("--mode=track --input=a.txt --output=b --video=a.mp4", "a.mp4: no such video"),
        ("--mode=eval --truth=a.txt --results=a.txt --output=./a.txt", "would be lost"),
        ("--mode=render --results=a.txt --output=a.avi", "ends in .mp4"),
        ("--mode=fit --data_dir=a.txt --output=b", "has no labels"),
        ("--config=mot71 --workdir=w", "no such config; .*demo"),
        ("--config=a.txt --workdir=w", r"get_config\(\) failed"),
        ("--config=c.py --workdir=w --config.train.step=1", "the nearest is --config.train.steps"),
        ("--config=c.py --workdir=w --config.train.steps=many", "like 5"),
    ],
)
def test_a_wrong_command_is_explained(tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("a.txt").write_text("1,1,5,5,9,9\n")
    pathlib.Path("c.py").write_text(CONFIG)
    with pytest.raises(InputError, match=message):
        main(line.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "c.py"]


def test_settings_take_the_type_of_their_default(tmp_path):
    (tmp_path / "c.py").write_text(CONFIG)
    line = "--config.name=007 --config.train.steps 9 --config.train.rate=1 --config.train.on"
    line += " --config.train.sizes=3,4 --config.train.names=MOT17-02,MOT17-09 --config=c.py --workdir=gs://a/b"
    mode, options = flags.parse(line.split())
    assert (mode, options["workdir"]) == ("train", "gs://a/b")
    train = {"steps": 9, "rate": 1.0, "on": True, "sizes": (3, 4), "names": ("MOT17-02", "MOT17-09")}
    assert load_config(str(tmp_path / "c.py"), options["overrides"]).to_dict() == {
        "name": "007",
        "train": train,
    }


@pytest.mark.parametrize("name", ["demo", "configs/demo.py"])
def test_packaged_configs_are_found_from_anywhere(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert load_config(name, {"train.steps": "3"}).train.steps == 3


def test_the_program_is_silent_caches_its_code_and_fails_in_one_line(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMPILATION")}
    environment["XDG_CACHE_HOME"] = str(tmp_path)

    def run(name):
        arguments = [
            "--mode=track",
            f"--input={tmp_path / name}",
            f"--output={tmp_path}/out.txt",
            "--tracker=sort",
        ]
        done = subprocess.run(COMMAND + arguments, capture_output=True, text=True, env=environment, cwd=CHECKOUT)
        return done.returncode, done.stdout + done.stderr

    (tmp_path / "near.txt").write_text("1,-1,5,5,9,9,0.9\n2000000000,-1,5,5,9,9,0.9\n")
    assert run("near.txt") == (0, "")
    assert any((tmp_path / "dan_jax").iterdir())
    assert run("near.txt") == (0, "")
    assert run("none.txt") == (1, f"dan-jax: error: {tmp_path}/none.txt: no such file or folder\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupting_leaves_no_file(tmp_path, number):
    (tmp_path / "a.txt").write_text("1,1,5,5,9,9\n150000,1,5,5,9,9\n")
    arguments = ["--mode=render", f"--results={tmp_path}/a.txt", f"--output={tmp_path}/a.mp4"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would hand down "ignore".
    with subprocess.Popen(COMMAND + arguments, stderr=subprocess.PIPE, text=True, cwd=CHECKOUT) as process:
        while process.poll() is None and not any(tmp_path.glob(".draft-*/a.mp4")):
            time.sleep(0.05)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]
