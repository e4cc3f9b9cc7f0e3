"""CVAT, COCO, Parquet and YOLO files, and what the benchmarks' formats cannot hold."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dan_jax
from benchmarks.official import trackeval_scores
from dan_jax import InputError
from dan_jax.data import limits
from dan_jax.data.load import load_sequences
from dan_jax.data.results import load_results, write_tracks
from dan_jax.data.sequence import Boxes, Sequence
from tests.data.test_pictures import write_clip

CVAT = """<annotations><version>1.1</version>
<meta><task><size>8</size><original_size><width>64</width><height>48</height></original_size></task></meta>
<track id="0" label="car">
  <box frame="0" xtl="0" ytl="0" xbr="10" ybr="10" outside="0" keyframe="1"/>
  <box frame="2" xtl="4" ytl="0" xbr="14" ybr="10" outside="0" keyframe="1"/>
  <box frame="3" xtl="4" ytl="0" xbr="14" ybr="10" outside="1" keyframe="1"/>
  <box frame="6" xtl="9" ytl="0" xbr="19" ybr="10" outside="0" keyframe="1"/>
</track></annotations>"""


def detections(*names):
    rows = [
        (frame, 200 * place + frame, 50, 200 * place + frame + 60, 150, 0.9, name)
        for frame in range(1, 21)
        for place, name in enumerate(names)
    ]
    return pandas.DataFrame(rows, columns=["frame", "x1", "y1", "x2", "y2", "score", "class"])


@pytest.mark.parametrize("suffix", [".xml", ".json", ".parquet", ".CSV"])
@pytest.mark.parametrize("names", [(), ('<a> & "b"', "vélo")])
@given(cells=st.sets(st.tuples(st.integers(0, 8), st.integers(0, 3)), min_size=1), start=st.integers(0, 1))
def test_writing_then_reading_gives_the_same_tracks(tmp_path_factory, suffix, names, cells, start):
    frames, ids = np.array(sorted(cells)).T
    corners = np.c_[frames, ids, frames + 10.25, ids + 7.5]
    tracks = Boxes.of(frames + start, corners, ids / 4 + 0.1, ids, ids % 2 if names else ids % 3 - 1)
    sequence = Sequence("s", range(start, start + 9), tracks, class_names=names)
    path = tmp_path_factory.getbasetemp() / f"tracks{suffix}"
    write_tracks(path, tracks, sequence)
    [again] = load_results(path, [sequence])
    again = again[np.lexsort((again.ids, again.frames))]
    for column in ("frames", "ids", "corners", "scores"):
        np.testing.assert_allclose(getattr(again, column), getattr(tracks, column))
    np.testing.assert_array_equal(again.classes, tracks.classes)


def test_cvats_keyframes_are_filled_in_until_a_track_is_outside(tmp_path):
    (tmp_path / "a.xml").write_text(CVAT)
    [sequence] = load_sequences(tmp_path / "a.xml", parts=["truth"])
    assert (sequence.frames, sequence.size, sequence.class_names) == (range(1, 9), (64, 48), ("car",))
    assert np.c_[sequence.truth.frames, sequence.truth.corners[:, 0]].tolist() == [
        [1, 0],
        [2, 2],
        [3, 4],
        [7, 9],
        [8, 9],
    ]
    write_tracks(tmp_path / "b.xml", sequence.truth, sequence)
    boxes = ElementTree.parse(tmp_path / "b.xml").iterfind("track[@label='car']/box")
    assert [box.get("frame") + "!" * int(box.get("outside")) for box in boxes] == ["0", "1", "2", "3!", "6", "7"]


@pytest.mark.parametrize("first", [0, 1])
def test_a_coco_file_gives_each_of_its_videos(tmp_path, first):
    document = {
        "videos": [{"id": 1, "name": "../north"}, {"id": 2, "file_name": "south"}],
        "images": [
            {"id": 10 * video + frame, "video_id": video, "frame_id": first + frame}
            for video in (1, 2)
            for frame in range(3)
        ],
        "categories": [{"id": 7, "name": "bee"}],
        "annotations": [
            {"image_id": image, "instance_id": 4, "category_id": 7, "bbox": [1, 2, 3, 4]} for image in (11, 22)
        ],
    }
    (tmp_path / "a.json").write_text(json.dumps(document))
    north, south = load_sequences(tmp_path / "a.json", parts=["truth"])
    assert [(each.name, each.truth.frames.tolist()) for each in (north, south)] == [("north", [2]), ("south", [3])]
    assert (north.truth.corners.tolist(), north.frames) == ([[1, 2, 4, 6]], range(1, 4))
    assert dan_jax.evaluate(tmp_path / "a.json", tmp_path / "a.json")["pooled"]["HOTA"] == 100


def test_yolo_files_take_their_pixels_from_the_video(tmp_path):
    (tmp_path / "labels").mkdir()
    for frame in (2, 10):
        (tmp_path / f"labels/clip_{frame}.txt").write_text("1 0.5 0.25 0.25 0.5 0.8\n")
    (tmp_path / "labels/classes.txt").write_text("cat\ndog\n")
    [sequence] = load_sequences(tmp_path / "labels", write_clip(tmp_path / "a.mp4"))
    boxes = sequence.detections
    assert (boxes.frames.tolist(), boxes.scores.tolist(), sequence.class_names) == ([2, 10], [0.8] * 2, ("dog",))
    assert boxes.corners.tolist() == [[24, 0, 40, 24]] * 2
    (tmp_path / "labels/clip_3.txt").write_text("\n1 0.5 oops\n")
    with pytest.raises(InputError, match=r"clip_3\.txt, line 2"):
        load_sequences(tmp_path / "labels")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "declares XML entities"),
        ("a.xml", CVAT[:-30], "not valid XML.*line 7"),
        ("a.xml", CVAT.replace('xtl="4"', ""), "<track> 0 lacks a value"),
        ("a.xml", CVAT.replace("<size>8", "<size>2000000000"), "more than 10,000,000 frames"),
        ("a.xml", "<html/>", "not CVAT's XML"),
        ("a.json", "{", "not valid JSON.*line 1"),
        ("a.json", "[1]", "not COCO's format"),
        ("a.parquet", "frame,x1", "cannot be read as Parquet"),
        ("a.xlsx", "1,1,0,0,9,9", "suffix names no format"),
    ],
)
def test_bad_files_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_sequences(tmp_path / name)


def test_sizes_and_suffixes_are_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 100)
    (tmp_path / "a.xml").write_text(CVAT)
    with pytest.raises(InputError, match="the limit"):
        load_sequences(tmp_path / "a.xml")
    with pytest.raises(InputError, match="suffix names no format"):
        dan_jax.track(detections("car"), tmp_path / "tracks.xls")


@pytest.mark.parametrize("name", ["tracks.csv", "tracks.parquet"])
def test_tables_give_each_row_its_source_and_its_links_chance(tmp_path, name):
    given = detections("car", "bus").drop(index=20).sample(frac=1, random_state=0)
    table = dan_jax.track(given, tmp_path / name, frame_rate=10).to_pandas()
    seen = table[~table["filled"]]
    assert (
        given.iloc[seen["source_row"]][["frame", "class"]].to_numpy().tolist()
        == seen[["frame", "class"]].to_numpy().tolist()
    )
    assert table[table["filled"]][["frame", "time", "source_row"]].to_numpy().tolist() == [[11, 1, -1]]
    assert (table["link_chance"].isna() == (table["frame"] == 1)).all()
    assert table["link_chance"].min() > 0.9
    written = (pandas.read_csv if name.endswith("csv") else pandas.read_parquet)(tmp_path / name)
    shared = ["frame", "time", "id", "class", "source_row", "filled", "link_chance"]
    pandas.testing.assert_frame_equal(written[shared], table[shared], atol=1e-3)


def test_trackeval_reads_results_whose_classes_had_names(tmp_path):
    given = detections("person", "traffic_light")
    people = given[given["class"] == "person"]
    (tmp_path / "mot/a/gt").mkdir(parents=True)
    (tmp_path / "mot/a/seqinfo.ini").write_text("[Sequence]\nseqLength=20\n")
    (tmp_path / "mot/a/gt/gt.txt").write_text(
        "".join(f"{row.frame},1,{row.x1},50,60,100,1,1,1\n" for row in people.itertuples())
    )
    with pytest.warns(UserWarning, match="person, traffic_light: MOTChallenge's format holds no names"):
        dan_jax.track(given, tmp_path / "ours/a.txt")
    assert trackeval_scores(tmp_path / "mot", tmp_path / "ours")["pedestrian", "pooled"]["Recall"] == 100

    def kitti_rows(table, number, name=None):
        rows = table.to_numpy().tolist()
        return "".join(
            f"{frame - 1} {number} {name or kind} 0 0 0 {x1} {y1} {x2} {y2} 0 0 0 0 0 0 0{' 0.9' * (not name)}\n"
            for frame, x1, y1, x2, y2, _, kind in rows
        )

    for folder, text in {"det_02": kitti_rows(given, -1), "label_02": kitti_rows(people, 1, "Pedestrian")}.items():
        (tmp_path / "kitti" / folder).mkdir(parents=True)
        (tmp_path / "kitti" / folder / "0000.txt").write_text(text)
    (tmp_path / "kitti/evaluate_tracking.seqmap.training").write_text("0000 empty 000000 000020\n")
    with pytest.warns(UserWarning, match="traffic_light: KITTI's format"):
        dan_jax.track(tmp_path / "kitti", tmp_path / "out")
    assert trackeval_scores(tmp_path / "kitti", tmp_path / "out")["pedestrian", "pooled"]["Recall"] == 100


def test_classes_that_are_numbered_differently_are_named():
    truth = detections(1, 2).assign(id=lambda table: table["class"], score=1)
    with pytest.warns(UserWarning, match=r"classes \(0, 1\) do not match the truth's classes \(1, 2\)"):
        assert dan_jax.evaluate(truth, truth.assign(**{"class": truth["class"] - 1}))["pooled"]["HOTA"] == 100
