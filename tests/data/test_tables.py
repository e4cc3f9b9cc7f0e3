import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dan_jax.data import limits
from dan_jax.data.formats import kitti
from dan_jax.data.load import load_sequences
from dan_jax.data.results import load_results, write_tracks
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError

CLEAN = "1,1,10.5,20,30,40,0.9\n1,2,100,20,30,40,0.8\n2,1,12.5,21,30,40,0.7\n"
ROWS = [(1, 1, 10.5, 20, 40.5, 60, 0.9), (1, 2, 100, 20, 130, 60, 0.8), (2, 1, 12.5, 21, 42.5, 61, 0.7)]
LINES = CLEAN.splitlines(keepends=True)


def rows_of(boxes):
    return sorted(zip(boxes.frames, boxes.ids, *boxes.corners.T, boxes.scores, strict=True))


SAVED_AS = {
    "clean": CLEAN,
    "out of order": "".join(reversed(LINES)),
    "float frames": "".join(line.replace(",", ".0,", 2) for line in LINES),
    "savetxt": "".join(",".join(f"{float(cell):.18e}" for cell in line.split(",")) + "\n" for line in LINES),
    "spaces": CLEAN.replace(",", "   "),
    "commas and spaces": CLEAN.replace(",", ", "),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "header": "frame,id,bb_left,bb_top,bb_width,bb_height,conf\n" + CLEAN,
    "benchmark's header": "<frame>,<id>,<bb_left>,<bb_top>,<bb_width>,<bb_height>,<conf>,<x>,<y>,<z>\n"
    + CLEAN.replace("\n", ",-1,-1,-1\n"),
    "commented header": "# frame id x y w h score\n" + CLEAN + "# the end\n",
    "numbered header": "0,1,2,3,4,5,6\n" + CLEAN,
    "title": "Camera 2, exported 2024\n\nFrame,ID,X,Y,Width (px),Height (px),Score\n" + CLEAN,
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n,,,,,,\n"),
    "no last newline": CLEAN.strip(),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "quotes": "".join('"' + line.strip().replace(",", '","') + '"\n' for line in LINES),
    "corners in another order": "note,y2,x2,conf,track_id,y1,x1,frame\n"
    + "".join(f'"a, b",{b},{r},{s},{i},{t},{x},{f}\n' for f, i, x, t, r, b, s in ROWS),
    "centres": "frame,id,cx,cy,w,h,score\n"
    + "".join(f"{f},{i},{x + 15},{t + 20},30,40,{s}\n" for f, i, x, t, _, _, s in ROWS),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them_equal_the_clean_file(read, form):
    assert rows_of(read(SAVED_AS[form]).truth) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\n2,1,50,21,30,40,1\n", r"boxes.txt, line 5: id 1 appears twice in frame 2"),
        (CLEAN + "3,1,oops,21,30,40,1\n", r"line 4: the left \(column 3\) is 'oops'"),
        ("1,1,n/a,20,30,40,1,-1,-1,-1\n", r"line 1: the left \(column 3\) is 'n/a'"),
        (CLEAN + "3,1,12,21\n", "line 4: has 4 columns where line 1 has 7"),
        (CLEAN + "3,1,12,5,21,30,40,1\n", "line 4: has 8 columns"),
        ("1,1,12,21\n", "line 1: has 4 columns"),
        ("1\t1\t1,234\t20\t30\t40\n", "'1,234'; write a plain number"),
        (CLEAN + "2.5,1,12,21,30,40,1\n", "line 4: the frame is 2.5"),
        (CLEAN + "-1,1,12,21,30,40,1\n", "line 4: the frame is -1"),
        (CLEAN + "1e30,1,12,21,30,40,1\n", "from 0 to 2,147,483,647"),
        (CLEAN + "3,1,nan,21,30,40,1\n", "line 4: the box has NaN"),
        ("1,-1,10,20,30,40\n", "look like detections"),
        ("image,x1,y1,x2,y2\n1,2,3,4,5\n", "line 1: the header names no frame"),
        ("frame,id,x1,y1,x2\n1,2,3,4,5\n", "names no whole box"),
        ("frame,x1,y1,x2,y2\n1,2,3,4,5\n", "has no id column"),
        ('frame,id,x,y,w,h,note\n1,1,2,3,4,5,"a\n2,1,2,3,4,5,b\n', "quoted cell"),
        ("<html>Not found</html>\n", "does not start a table"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
        ((CLEAN * 2000 + "é").encode("latin-1"), "save it as CSV UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_fault_is_named_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_unusable_detections_are_reported_once_and_the_rest_kept(read):
    bad = "1,-1,nan,0,5,5,1\n1,-1,0,0,0,5,1\n2,-1,0,0,5,-5,1\n2,-1,inf,0,5,5,1\n2,-1,0,0,5,5,nan\n"
    with pytest.warns(UserWarning, match=r"line 4: .*\(5 such rows") as caught:
        detections = read(CLEAN + bad, "detections").detections
    assert len(caught) == 1
    assert detections.scores.tolist() == [0.9, 0.8, 0.7]


def test_a_supervision_csv_reads_with_its_class_names(read):
    header = "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,class_name,frame_index\n"
    sequence = read(header + "1,2,30,40,9,0.5,,traffic light,0\n1,2,30,40,0,0.6,,Person,1\n", "detections")
    assert sequence.frames == range(2)
    assert [sequence.class_names[kind] for kind in sequence.detections.classes] == ["traffic light", "Person"]


def test_a_lone_class_is_dropped_and_several_are_kept(read):
    assert read("1,1,0,0,5,5,1,3,1\n1,2,9,0,5,5,1,3,1\n").truth.classes.tolist() == [-1, -1]
    assert read("1,1,0,0,5,5,1,3,1\n1,2,9,0,5,5,1,0,1\n").truth.classes.tolist() == [3, 0]
    assert read("1,1,0,0,5,5,1,3,7,0\n1,2,9,0,5,5,1,4,-9,0\n").truth.classes.tolist() == [-1, -1]


def test_boxes_in_memory_equal_the_file(read):
    table = np.loadtxt(LINES, delimiter=",")
    frame = pd.DataFrame(ROWS, columns=["frame", "id", "x1", "y1", "x2", "y2", "score"])
    per_frame = [np.array(ROWS)[:2, 2:], [list(ROWS[2][2:])], None, []]
    expected = rows_of(read(CLEAN, "detections").detections)
    for data in (table, table.tolist(), frame, frame.to_dict("list"), per_frame, read(CLEAN).truth):
        assert rows_of(load_sequences(data)[0].detections) == expected
    assert load_sequences(per_frame)[0].frames == range(1, 5)


@pytest.mark.parametrize("data", [None, 3, [1, 2, 3], [[[1, 2, 3]]], [["a"] * 6], {"a": 1}])
def test_other_things_in_memory_are_refused(data):
    with pytest.raises(InputError, match=r"detections(, frame 1)?: "):
        load_sequences(data)


def test_limits(read, monkeypatch):
    assert len(read("1,-1,0,0,5,5\n" * 5000, "detections").detections) == 5000
    with pytest.raises(InputError, match="frame 1 has 5,001 boxes, past the limit of 5,000"):
        read("1,-1,0,0,5,5\n" * 5001, "detections")
    with pytest.raises(InputError, match="more than 10,000,000 rows"):
        read(b"1\n" * (limits.MAX_ROWS + 1))  # No row of it would parse, so none was tried.
    with pytest.raises(InputError, match="not a table"):
        read(b"1," * limits.MAX_LINE_BYTES)
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    assert len(read(SAVED_AS["header"]).truth) == 3


coordinates = st.floats(-1e4, 1e4)
sizes = st.floats(1e-3, 1e4)
track_rows = st.lists(
    st.tuples(
        st.integers(1, limits.MAX_FRAME),
        st.integers(0, limits.MAX_ID),
        st.tuples(coordinates, coordinates, sizes, sizes),
        st.floats(-100, 100),
        st.integers(0, 1),
    ),
    unique_by=lambda row: row[:2],
    min_size=1,
)
FORMATS = [
    ("out.txt", "MOT17", ()),
    ("out.csv", "MOT17", ()),
    ("out.csv", "MOT17", ("=1+1", 'a "b", c')),
    ("out.csv", "MOT17", ("'tis", "vélo rouge")),
    ("out.parquet", "MOT17", ()),
    ("out.parquet", "MOT17", ("=1+1", "vélo rouge")),
    ("out.txt", "KITTI", kitti.CLASS_NAMES),
]


@pytest.mark.parametrize(("name", "rules", "class_names"), FORMATS)
@given(rows=track_rows)
def test_writing_then_reading_gives_the_same_tracks(tmp_path_factory, name, rules, class_names, rows):
    frames, ids, boxes, scores, classes = map(np.array, zip(*rows, strict=True))
    tracks = Boxes.of(frames, np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], scores, ids, classes)
    sequence = Sequence("s", range(1, 2**31), tracks, rules=rules, class_names=class_names)
    path = tmp_path_factory.getbasetemp() / name
    write_tracks(path, tracks, sequence)
    [again] = load_results(path, [sequence])
    for column in ("frames", "ids", "classes"):
        np.testing.assert_array_equal(getattr(again, column), getattr(tracks, column))
    np.testing.assert_allclose(again.corners, tracks.corners, rtol=0, atol=1e-3)
    np.testing.assert_allclose(again.scores, tracks.scores, rtol=1e-7, atol=1e-12)
    assert name.endswith("parquet") or ",=" not in path.read_text(encoding="utf-8")


pieces = [
    "1",
    "2",
    "-1",
    "0.5",
    "1e400",
    "nan",
    "Car",
    "frame",
    "x",
    "y",
    "w",
    "h",
    "id",
    "class",
    "é",
    "²",
    "1_0",
]
pieces += [",", ",", ";", " ", "\t", "\n", "\r", '"', "#", "\x0c", "\u2028"]
noise = st.lists(st.sampled_from(pieces), max_size=40).map("".join)
KITTI_LINE = "0 1 Car 0 0 -1 10 20 40 60 -1 -1 -1 -1 -1 -1 -1\n"


@st.composite
def damaged(draw):
    text = draw(st.sampled_from([*SAVED_AS.values(), KITTI_LINE, KITTI_LINE + KITTI_LINE.replace("0", "1")]))
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(st.sampled_from(pieces) | noise) + text[start + draw(st.integers(0, 4)) :]


@settings(max_examples=500)
@given(st.binary() | (noise | damaged()).map(str.encode), st.sampled_from(["truth", "detections"]))
def test_any_bytes_give_a_result_or_one_clear_line(tmp_path_factory, content, part):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(content)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*left out for")
        try:
            [sequence] = load_sequences(path, parts=[part])
        except InputError as error:
            assert str(error).startswith(str(path))
            assert "\n" not in str(error)
        else:
            boxes = getattr(sequence, part)
            assert np.isfinite(boxes.corners).all()
            assert all(frame in sequence.frames for frame in boxes.frames.tolist())
