"""Users' own embeddings, and ids that come back."""

import numpy as np
import pytest

import dan_jax
from dan_jax import InputError

RATE = 10
WIDTH = 64
modes = pytest.mark.parametrize("mode", [{}, {"online": True}, {"delay": 1}], ids=["offline", "online", "delay"])


def shop(visitor, away=20, width=WIDTH, noise=0.25):
    """Three people stay. A fourth leaves on the left, and `away` seconds later `visitor` enters on the right."""
    rng = np.random.default_rng(0)
    looks = rng.normal(size=(5, width))
    frames, vectors = [], []
    for step in range((away + 10) * RATE):
        places = {who: (400 + 300 * who + 60 * np.sin(step / 15 + who), 300) for who in range(3)}
        if step < 5 * RATE:
            places[3] = (300 - 6 * step, 500)
        if step >= (5 + away) * RATE:
            places[visitor] = (1800 - 6 * (step - (5 + away) * RATE), 100)
        frames.append(np.array([[x, y, x + 50, y + 130, 0.9] for x, y in places.values()]))
        vectors.append(looks[list(places)] + rng.normal(0, noise, (len(places), width)))
    return frames, vectors


def ids(frames, vectors, **options):
    return len(set(dan_jax.track(frames, embeddings=vectors, frame_rate=RATE, **options).ids))


@modes
@pytest.mark.parametrize(("visitor", "limit", "expected"), [(3, 60, 4), (4, 60, 5), (3, 10, 5)])
def test_an_id_comes_back_anywhere_but_not_to_a_stranger_or_too_late(mode, visitor, limit, expected):
    assert ids(*shop(visitor), max_lost_seconds=limit, **mode) == expected


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(
    "useless", [np.ones, np.zeros, lambda shape: np.full(shape, np.nan), np.random.default_rng(0).random]
)
def test_embeddings_that_tell_nothing_change_no_id(online, useless):
    frames, vectors = shop(4, away=2)
    assert ids(frames, [useless(each.shape) for each in vectors], online=online, max_lost_seconds=60) == 5


def test_a_file_a_list_and_live_updates_agree(tmp_path):
    frames, vectors = shop(3, away=6)
    frames[7][1, 0] = np.nan  # Its vector is left out with it.
    np.save(tmp_path / "vectors.npy", 1e6 * np.vstack(vectors))
    options = {"frame_rate": RATE, "max_lost_seconds": 30}
    tracker = dan_jax.Tracker(**options)
    with pytest.warns(UserWarning, match="NaN|not a finite"):
        expected = dan_jax.track(frames, embeddings=vectors, online=True, **options)
        from_file = dan_jax.track(frames, embeddings=tmp_path / "vectors.npy", online=True, **options)
        live = []
        for step, (boxes, own) in enumerate(zip(frames, vectors, strict=True)):
            live.extend(tracker.update(boxes, embeddings=own).ids)
            if step == 70:
                tracker.save(tmp_path / "state")
                tracker = dan_jax.Tracker.load(tmp_path / "state")
    assert set(expected.ids) == {1, 2, 3, 4}
    assert [number for number in live if number > 0] == expected.ids.tolist() == from_file.ids.tolist()


def test_cameras_take_embeddings_for_some():
    frames, vectors = shop(3, away=6)
    cameras = dan_jax.Cameras(2, frame_rate=RATE, max_lost_seconds=30)
    for boxes, own in zip(frames, vectors, strict=True):
        seeing, blind = cameras.update([boxes, boxes], embeddings=[own, None])
    assert (seeing.ids.max(), blind.ids.max()) == (4, 5)


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((3, WIDTH)), r"shape \(3, 64\) for 2 boxes"),
        (np.ones(2), r"shape \(2,\)"),
        (np.ones((2, 5)), "earlier frames had width 64"),
        ([[1], [1, 2]], "differ in length"),
    ],
)
def test_a_wrong_shape_is_named_and_harms_nothing(vectors, message):
    tracker, boxes = dan_jax.Tracker(), [[0, 0, 40, 90], [200, 0, 240, 90]]
    for _ in range(4):
        tracker.update(boxes, embeddings=np.eye(2, WIDTH))
    with pytest.raises(InputError, match=message):
        tracker.update(boxes, embeddings=vectors)
    assert tracker.update(boxes).ids.tolist() == [1, 2]


def test_a_pickled_array_is_not_opened(tmp_path):
    np.save(tmp_path / "vectors.npy", np.array([[{}]], object))
    with pytest.raises(InputError, match=r"vectors\.npy: cannot be read"):
        dan_jax.track([[[0, 0, 9, 9]]], embeddings=tmp_path / "vectors.npy")
