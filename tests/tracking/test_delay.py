"""Offline quality a moment late."""

import copy

import numpy as np
import pytest

import dan_jax
from dan_jax.data.sequence import Boxes
from tests.tracking.test_sequences import hota, street


def frames_of(sequence):
    boxes = sequence.detections
    return [np.c_[boxes.corners, boxes.scores][boxes.rows(frame)] for frame in sequence.frames]


def test_one_second_brings_most_of_the_offline_gain():
    sequence = street(misses=0.3)
    online, delayed, offline = (hota(sequence, **mode) for mode in ({"online": True}, {"delay": 1}, {}))
    assert delayed > online + 0.7 * (offline - online) > online + 5


@pytest.mark.parametrize("delay", [0, 0.5])
def test_each_frame_settles_once_within_the_delay_as_track_has_it(delay):
    frames = frames_of(street(length=45))
    tracker, parts = dan_jax.Tracker(delay=delay), []
    for number, boxes in enumerate(frames, 1):
        tracker.update(boxes)
        parts.append(tracker.settled())
        assert (parts[-1].frames >= number - delay * 30).all()
        tracker = copy.deepcopy(tracker) if number == 30 else tracker
    settled = Boxes.join([*parts, tracker.flush()])
    assert not tracker.flush()
    expected = dan_jax.track(frames, delay=delay)
    assert set(expected.ids) == {1, 2, 3, 4, 5}
    for name in ("frames", "ids", "corners", "times", "link_chances"):
        np.testing.assert_allclose(getattr(settled, name), getattr(expected, name), atol=1e-6)


def test_skipped_frames_are_filled_and_classes_named():
    tracker = dan_jax.Tracker(delay=1)
    for step in range(0, 60, 3):
        tracker.update([[2 * step, 0, 2 * step + 40, 90]], classes=["car"])
        tracker.skip(2)
    table = tracker.flush().to_pandas()
    assert table["frame"].tolist() == list(range(1, 59))
    assert table["filled"].tolist() == [step % 3 > 0 for step in range(58)]
    assert (set(table["id"]), set(table["class"])) == ({1}, {"car"})


def test_memory_stays_flat(tmp_path):
    tracker, sizes = dan_jax.Tracker(frame_rate=5, delay=2), []
    for step in range(400):
        tracker.update([[step % 20 * 9, step // 20 % 5 * 300, step % 20 * 9 + 40, step // 20 % 5 * 300 + 90]])
        tracker.settled()
        if step % 120 == 119:
            tracker.save(tmp_path / "state")
            sizes.append((tmp_path / "state").stat().st_size)
    assert max(sizes) < 1.01 * min(sizes)


def test_mistakes_are_named():
    for mistake, message in [
        (lambda: dan_jax.Tracker().settled(), "no delay"),
        (lambda: dan_jax.Tracker(delay=-1), "from 0 to 60"),
        (lambda: dan_jax.Tracker("sort", delay=1), "sort does not take a delay"),
        (lambda: dan_jax.track([[]], online=True, delay=1), "contradict"),
    ]:
        with pytest.raises(dan_jax.InputError, match=message):
            mistake()
