"""From a video and a detector to tracks, counts, a film and a review."""

import sys
import types

import av
import numpy as np
import pandas
import pytest

import dan_jax
from dan_jax import InputError, main
from dan_jax.data import detecting
from tests.data.test_pictures import numbers, write_clip

LINE = "--line=gate:30,48,30,0"


def detect(image):
    """As the transformers pipeline answers: a car that drives to the right, and a person who stands."""
    [x] = numbers([image])
    found = {"car": (x, 20, x + 16, 30), "person": (2, 34, 7, 46)}
    return [
        {"score": 0.9, "label": name, "box": dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))}
        for name, box in found.items()
    ]


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_clip(tmp_path / "clip.mp4")


@pytest.fixture
def named(monkeypatch):
    """Stands in for a model from the hub. It notes the frames that it sees, and is interrupted at `stop`."""

    class Detector:
        class_names = ("car", "person", "truck")
        seen, stop = [], None

        def __init__(self, name):
            pass

        def __call__(self, image):
            if numbers([image]) == [Detector.stop]:
                raise KeyboardInterrupt
            Detector.seen += numbers([image])
            return detect(image)

    monkeypatch.setattr(detecting, "HuggingFaceDetector", Detector)
    return Detector


def test_one_command_gives_counts_and_the_others_take_its_file(clip, named, capsys):
    track = [
        "--mode=track",
        "--video=clip.mp4",
        "--detector=any",
        "--noframes",
        "--classes=Car",
        "--every=2",
        "--keep=0.2",
    ]
    main.main([*track, "--detections=boxes.csv", "--output=tracks.csv", LINE])
    assert capsys.readouterr().out.split() == ["name", "class", "in", "out", "seconds", "gate", "car", "1", "0"]
    assert named.seen == list(range(0, 40, 2))
    assert set(pandas.read_csv("boxes.csv")["class"]) == {"car", "person"}
    assert pandas.read_csv("tracks.csv")["frame"].tolist() == list(range(1, 40))

    main.main(["--mode=count", "--results=tracks.csv", LINE, "--zone=bay:0,0,20,0,20,48,0,48", "--output=events.csv"])
    events = pandas.read_csv("events.csv")
    assert events[["name", "direction"]].to_numpy().tolist() == [["bay", "in"], ["bay", "out"], ["gate", "in"]]
    np.testing.assert_allclose(events["time"], [0, 1, 22 / 12], atol=0.1)
    main.main(["--mode=render", "--results=tracks.csv", "--video=clip.mp4", LINE, "--output=film.mp4"])
    with av.open("film.mp4") as film:
        red, green, blue = next(film.decode()).to_ndarray(format="rgb24")[60, 225]
    assert min(red, green) > 150 > blue  # The line is yellow.
    assert sorted(path.name for path in clip.parent.iterdir()) == [
        "boxes.csv",
        "clip.mp4",
        "events.csv",
        "film.mp4",
        "tracks.csv",
    ]


def test_an_interrupted_run_keeps_what_it_found_and_goes_on(clip, named):
    options = {"output": "tracks.csv", "video": clip, "detector": "any", "frames": False}
    named.stop = 25
    with pytest.raises(KeyboardInterrupt), pytest.warns(UserWarning, match=r"so far are in tracks\.csv\.partial\.csv"):
        dan_jax.track(**options)
    assert dan_jax.track("tracks.csv.partial.csv").frames.max() == 25
    with pytest.raises(InputError, match="another detector"):
        dan_jax.track(**options | {"detector": "other"})
    named.stop, named.seen = None, []
    resumed = dan_jax.track(**options)
    assert named.seen == list(range(24, 40))
    pandas.testing.assert_frame_equal(
        resumed.to_pandas(), dan_jax.track(video=clip, detector=detect, frames=False).to_pandas()
    )


@pytest.mark.parametrize("mode", [{}, {"online": True}, {"delay": 1}])
def test_a_videos_own_timestamps_are_used(tmp_path, mode):
    ticks = np.cumsum([0, *[1, 1, 4] * 13])
    clip = write_clip(tmp_path / "uneven.mp4", ticks=ticks.tolist())
    frames = [[[25 * tick, 0, 25 * tick + 60, 40, 0.9]] for tick in ticks]
    table = dan_jax.track(
        video=clip, detector=lambda image: frames[numbers([image])[0]], frames=False, **mode
    ).to_pandas()
    assert set(table["id"]) == {1}
    assert len(table) > 35
    np.testing.assert_allclose(table["time"], ticks[table["frame"] - 1] / 12)


def test_mistakes_come_before_the_detector_runs(clip, named):
    for options, message in [
        ({"classes": ["cra"]}, "no class 'cra'; the nearest are car"),
        ({"output": "a.xls"}, "suffix"),
        ({"detections": "a.xml"}, "holds tracks"),
        ({"confirm": 7}, "probability"),
        ({"every": 0}, "whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            dan_jax.track(video=clip, detector="any", **options)
    assert not named.seen


def test_without_the_extra_the_error_gives_the_command(clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"pip install 'dan-jax\[detect\]'"):
        dan_jax.track(video=clip, detector="facebook/detr-resnet-50")


def test_the_real_detr_finds_the_labelled_people(real_data):
    pytest.importorskip("transformers")
    folder = real_data / "extra-video/train/TUD-Campus"
    tracks = dan_jax.track(video=folder / "img1", detector="facebook/detr-resnet-50", classes="person", every=10)
    assert dan_jax.evaluate(folder, tracks)["pooled"]["Recall"] > 40


def test_other_libraries_outputs_are_taken_as_they_are():
    def as_ultralytics(rows):
        boxes = types.SimpleNamespace(xyxy=rows[:, :4], conf=rows[:, 4], cls=rows[:, 5])
        return types.SimpleNamespace(boxes=boxes, names={0: "person", 2: "car"}, orig_shape=(9, 9))

    frames = [np.array([[x, 0, x + 40, 90, 0.9, 2], [300, 0, 340, 90, 0.8, 0]]) for x in range(20)]
    for convert, names in [
        (as_ultralytics, ["car", "person"]),
        (lambda rows: [as_ultralytics(rows)], ["car", "person"]),
        (lambda rows: as_ultralytics(rows).boxes, [2, 0]),
        (lambda rows: {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]}, [2, 0]),
    ]:
        tracker = dan_jax.Tracker()
        *_, result = (tracker.update(convert(rows)) for rows in frames)
        assert (result.ids.tolist(), result.classes.tolist()) == ([1, 2], names)
        assert dan_jax.track([[], *map(convert, frames)]).classes.tolist() == names * 20


def test_real_ultralytics_results(monkeypatch, tmp_path):
    monkeypatch.setenv("YOLO_OFFLINE", "true")  # Importing it would otherwise look for the internet.
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    results, torch = pytest.importorskip("ultralytics.engine.results"), pytest.importorskip("torch")
    rows = torch.tensor([[0, 0, 40, 90, 0.9, 1]])
    found = results.Results(np.zeros((99, 99, 3), np.uint8), "a.jpg", {0: "cat", 1: "dog"}, rows)
    assert set(dan_jax.track([found] * 20).classes) == {"dog"}
    assert set(dan_jax.track([found.boxes] * 20).ids) == {1}


def test_the_review_shows_the_doubtful_link_and_keeps_names_as_text(clip):
    table = dan_jax.track(video=clip, detector=detect, frames=False, review="first.html").to_pandas()
    assert "No link is in doubt" in (clip.parent / "first.html").read_text()
    table.loc[(table["frame"] == 25) & (table["id"] == 1), "link_chance"] = 0.4
    table.assign(**{"class": "<i>"}).to_csv("tracks.csv", index=False)
    main.main(["--mode=review", "--results=tracks.csv", "--video=clip.mp4", "--output=review.html"])
    page = " ".join((clip.parent / "review.html").read_text().split())
    assert "Track 1 at 2.0 s, frames 22 and 27: 40% sure" in page
    assert (page.count("<img"), "<i>" in page, "&lt;i&gt;" in page) == (2, False, True)


def test_the_version_and_the_names(capsys):
    main.main(["--version"])
    assert capsys.readouterr().out == f"dan-jax {dan_jax.__version__}\n"
    assert {"Tracker", "track", "count"} <= set(dir(dan_jax))
