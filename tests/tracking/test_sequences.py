"""The default tracker on whole sequences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dan_jax
from benchmarks.sets import judged
from dan_jax.data.load import load_part, load_sequences
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.simulation import objects
from dan_jax.data.simulation.compose import compose
from dan_jax.data.simulation.street import write_scene
from dan_jax.evaluation.scoring import score
from dan_jax.flow.networks import Weights
from dan_jax.flow.offline import tracker as offline_tracker
from dan_jax.flow.pictures.view import View
from dan_jax.tracking.sequences import track_sequences
from sort_jax.boxes import iou


def street(seed=0, people=5, length=150, noise=2.0, misses=0.1):
    rng = np.random.default_rng(seed)
    frames, ids = (grid.ravel() for grid in np.mgrid[1 : length + 1, :people])
    places = np.c_[rng.uniform(0, 600, people)[ids] + rng.normal(0, 2, people)[ids] * frames, 70 * ids]
    truth = Boxes.of(frames, np.c_[places, places + np.array([40, 100])], ids=ids + 1)
    seen = Boxes.of(frames, truth.corners + rng.normal(0, noise, (len(ids), 4)), rng.uniform(0.7, 1, len(ids)))
    return Sequence("street", range(1, length + 1), seen[rng.random(len(ids)) >= misses], truth, frame_rate=30)


def hota(sequence, **options):
    return score([sequence], track_sequences([sequence], **options))["pooled"]["HOTA"]


def test_filling_and_smoothing_beat_the_given_boxes():
    assert hota(street()) > hota(street(), keep_boxes=True) + 8
    assert hota(street(), online=True) > hota(street(), method="sort") + 8


@pytest.mark.parametrize("online", [False, True])
class TestBothModes:
    def test_users_can_have_their_own_boxes_back(self, online):
        given_rows = {(frame, *box) for frame, box in zip(*list(vars(street().detections).values())[:2], strict=True)}
        tracks = dan_jax.track(street(), online=online, keep_boxes=True)
        assert {(frame, *box) for frame, box in zip(tracks.frames, tracks.corners, strict=True)} <= given_rows
        assert len(tracks) > 0.97 * len(given_rows)

    @pytest.mark.parametrize("rows", [40, 300])
    def test_identities_last_across_blocks(self, online, rows, monkeypatch):
        monkeypatch.setattr(offline_tracker, "_BLOCK_ROWS", rows)
        tracks = dan_jax.track(street(misses=0), online=online)
        assert len(np.unique(np.c_[tracks.frames, tracks.ids], axis=0)) == len(tracks) > 735
        assert set(tracks.ids) == {1, 2, 3, 4, 5}

    def test_a_far_frame_costs_nothing(self, online):
        boxes = street(length=20).detections
        both = Boxes.join([boxes, boxes.replace(frames=boxes.frames + 2 * 10**9)])
        tracks = dan_jax.track(both, online=online)
        assert set(tracks.ids[tracks.frames > 2 * 10**9]) == {6, 7, 8, 9, 10}
        assert tracks.frames.max() == 2 * 10**9 + 20

    def test_no_detections(self, online):
        assert not next(track_sequences([street(misses=1)], online=online))

    @given(st.lists(st.tuples(st.integers(1, 9), *[st.integers(0, 3)] * 4, st.floats(-2, 100)), max_size=14))
    def test_any_boxes_give_ids_from_one_and_none_twice(self, online, rows):
        table = np.reshape(rows, (-1, 6))
        boxes = Boxes.of(table[:, 0], np.c_[table[:, 1:3], table[:, 1:3] + table[:, 3:5]], table[:, 5])
        (tracks,) = track_sequences([Sequence("any", range(1, 10), boxes)], online=online)
        assert len(np.unique(np.c_[tracks.frames, tracks.ids], axis=0)) == len(tracks)
        assert set(tracks.ids) == set(range(1, len(set(tracks.ids)) + 1))
        assert np.isfinite(tracks.corners).all()


def test_online_uses_no_future_frame_and_equals_the_live_tracker():
    sequence, tracker = street(), dan_jax.Tracker()
    whole, early = (dan_jax.track(part, online=True) for part in (sequence, sequence.clip(range(1, 70))))
    np.testing.assert_equal(vars(whole[: len(early)]), vars(early))
    boxes = sequence.detections
    ids = np.concatenate([tracker.update(boxes.corners[rows], boxes.scores[rows]).ids for _, rows in boxes.by_frame()])
    np.testing.assert_array_equal(ids[ids > 0], whole.ids)


@pytest.mark.parametrize("method", ["flow", "dan"])
def test_frames_may_go_blank_or_change_size_and_the_state_resumes(method, tmp_path):
    write_scene(tmp_path / "scene", 0, frames=16, people=3, size=(320, 180))
    (sequence,) = load_sequences(tmp_path / "scene")
    unbroken, resumed = dan_jax.Tracker(method), dan_jax.Tracker(method)
    for frame, image in zip(sequence.frames, sequence.images.read(sequence.frames), strict=True):
        image = {6: 0 * image, 7: image[::2, ::2], 8: image[..., 0]}.get(frame, image)
        corners = sequence.truth.corners[sequence.truth.rows(frame)]
        result = unbroken.update(corners, image=image)
        np.testing.assert_equal(vars(resumed.update(corners, image=image)), vars(result))
        if frame == 10:
            resumed.save(tmp_path / "state")
            resumed = dan_jax.Tracker.load(tmp_path / "state")
    assert min(result.ids) > 0
    assert hota(sequence, method=method) > 50


def test_the_offline_rounds_mend_what_the_first_pass_could_not_know():
    clips = [compose(objects.players(rng), rng, 1, 0).as_sequence() for rng in map(np.random.default_rng, range(4))]

    def association(**options):
        options = offline_tracker.Options(**options)
        tracks = [offline_tracker.track_offline(each.detections, each.rate, Weights.load(), options) for each in clips]
        return score(clips, tracks)["pooled"]["AssA"]

    assert association() > association(rounds=()) + 1


@pytest.mark.parametrize("online", [False, True])
def test_appearance_tells_apart_two_who_meet_out_of_sight_and_turn_back(online):
    frames, who = (grid.ravel() for grid in np.mgrid[:90, :2])
    left = 500 + (2 * who - 1) * (6 + 1.5 * np.abs(frames - 45))
    hidden = np.abs(frames - 45) < 12
    boxes = Boxes.of(frames, np.c_[left, 0 * left, left + 40, 0 * left + 100], 0.9, visibility=who)[~hidden]
    rng = np.random.default_rng(0)
    embeddings = np.eye(64)[boxes.visibility.astype(int)] + rng.normal(0, 0.03, (len(boxes), 64))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    track = offline_tracker.track_online if online else offline_tracker.track_offline

    def pairs(view):
        tracks = track(boxes, 30, Weights.load(), offline_tracker.Options(keep_boxes=True), view)
        return len(set(zip(tracks.ids, tracks.visibility, strict=True)))

    assert pairs(None) > 2
    assert pairs(lambda part: View.blind(0, len(set(part.frames)))._replace(embeddings=embeddings)) == 2


@pytest.mark.parametrize("online", [False, True])
def test_precise_boxes_stay_precise(online):
    sequence = objects.players(np.random.default_rng(0)).as_sequence()
    boxes = sequence.detections.replace(visibility=np.arange(len(sequence.detections)))
    tracks = dan_jax.track(sequence.replace(detections=boxes), online=online)
    assert iou(tracks.corners, boxes.corners[tracks.visibility.astype(int)]).mean() > 0.99


@pytest.mark.parametrize("online", [False, True])
def test_the_papers_flow_is_a_tracker_too(online):
    assert hota(street(misses=0.05), method="paper_flow", online=online) > hota(street(misses=0.05), method="sort")


# The least HOTA and the most ids, online and offline. They leave room for rounding on other machines.
FLOORS = {
    "mot17-public": ((51.1, 931), (55.9, 801)),
    "mot17-yolox": ((69.2, 448), (72.2, 376)),
    "dancetrack": ((58.4, 220), (61.3, 140)),
    "kitti": ((86.7, 211), (89.1, 199)),
    "mot17-detr": ((43.2, 176), (45.6, 128)),
    "eth": ((46.5, 160), (46.6, 131)),
    "gmot40": ((66.7, 251), (68.8, 182)),
    "sportsmot-rtdetr": ((53.5, 33), (53.3, 23)),
}


@pytest.mark.parametrize("name", FLOORS)
def test_shipped_weights_keep_their_scores(real_data, name):
    sequences = load_part(real_data / name, "val")
    for online, (least_hota, most_ids) in zip((True, False), FLOORS[name], strict=True):
        outcome = judged(sequences, list(track_sequences(sequences, online=online)))
        assert outcome.hota > least_hota
        assert outcome.ids <= most_ids
