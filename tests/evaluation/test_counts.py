"""Crossings of lines, and stays in zones."""

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dan_jax

GATE = {"gate": (0, 500, 1000, 500)}  # Looking to the right, so downwards is in.
BAY = {"bay": [(100, 100), (400, 100), (400, 400), (100, 400)]}


def tracks(*paths, names=("car", "bus")):
    """From each track's bottom centres, one a frame."""
    rows = [
        (frame, number, x - 20, y - 80, x + 20, y, names[number % 2])
        for number, path in enumerate(paths)
        for frame, (x, y) in enumerate(path, 1)
    ]
    return pandas.DataFrame(rows, columns=["frame", "id", "x1", "y1", "x2", "y2", "class"])


def test_crossings_have_a_time_a_class_and_a_direction():
    down, up, beside = (
        np.linspace((300, 405), (300, 605), 21),
        np.linspace((700, 655), (700, 455), 21),
        np.linspace((1200, 400), (1200, 600), 21),
    )
    events = dan_jax.count(tracks(down, up, beside), lines=GATE, frame_rate=10)
    assert events.drop(columns="seconds").to_numpy().tolist() == [
        [11, 1.0, 0, "car", "gate", "in"],
        [17, 1.6, 1, "bus", "gate", "out"],
    ]
    assert events["seconds"].isna().all()


@given(st.lists(st.floats(-10, 10), max_size=30), st.booleans())
def test_an_object_that_jitters_on_a_line_counts_once_or_not_at_all(jitter, goes_on):
    path = [(300, 500 + offset) for offset in (-90, *jitter, 90 if goes_on else -90)]
    assert dan_jax.count(tracks(path), lines=GATE)["direction"].tolist() == ["in"] * goes_on
    assert not len(dan_jax.count(tracks([(300, 500 + offset) for offset in (0, *jitter)]), lines=GATE))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=12))
def test_entries_and_exits_equal_a_plain_count_of_clear_moves(cells):
    path = 60 * np.array(cells) + 10
    inside = ((path > 100) & (path < 400)).all(1)
    changes = np.flatnonzero(np.diff(inside, prepend=False))
    events = dan_jax.count(tracks(path), zones=BAY, frame_rate=2)
    assert events["frame"].tolist() == (changes + 1).tolist()
    assert events["direction"].tolist() == np.where(inside[changes], "in", "out").tolist()
    assert events["seconds"].dropna().tolist() == (np.diff(changes)[::2] / 2).tolist()


def test_a_track_that_ends_in_a_zone_has_left_it_unless_the_video_ends():
    events = dan_jax.count(tracks([(200, 200)] * 5, [(300, 300)] * 9), zones=BAY, frame_rate=1)
    assert events[["id", "direction"]].to_numpy().tolist() == [[0, "in"], [1, "in"], [0, "out"]]
    assert events["seconds"].iloc[-1] == 4


def test_names_stay_text_in_the_file(tmp_path):
    dan_jax.count(tracks([(9, 400), (9, 600)], names=["=1+1"]), tmp_path / "events.csv", lines={"@a": GATE["gate"]})
    assert (tmp_path / "events.csv").read_text().splitlines()[1].endswith(",0,'=1+1,'@a,in,")


def test_no_tracks_give_no_events():
    assert list(dan_jax.count(tracks(), lines=GATE, zones=BAY)) == [
        "frame",
        "time",
        "id",
        "class",
        "name",
        "direction",
        "seconds",
    ]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({}, "nothing to count"),
        ({"lines": {"a": (1, 1, 1, 1)}}, "two different points"),
        ({"zones": {"a": (0, 0, 1, 1)}}, "3 to 1,000"),
        ({"lines": {"a": (0, 0, 1, np.nan)}}, "'a' needs"),
    ],
)
def test_mistakes_are_named(shapes, message):
    with pytest.raises(dan_jax.InputError, match=message):
        dan_jax.count(tracks([(0, 0)]), **shapes)
