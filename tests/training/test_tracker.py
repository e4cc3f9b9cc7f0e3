import dataclasses

import jax
import numpy as np
import pytest
from etils import epath
from ml_collections import ConfigDict

import dan_jax
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.simulation import objects
from dan_jax.data.simulation.scene import UNLABELLED
from dan_jax.data.simulation.street import write_scene
from dan_jax.flow.networks import APPEARANCE, Weights
from dan_jax.training import dan
from dan_jax.training.dan import task as dan_task
from dan_jax.training.tracker import experiment, fit, labelling, rollouts, run, simulated_config, task
from sort_jax.runtime.numerics import usual_promotion
from tests.stored import clip as stored_clip


def shadowed_walkers(length=120):
    """Each walker has a flat false box beside it that scores as well as it does."""
    rng = np.random.default_rng(0)
    frames, ids = (grid.ravel() for grid in np.mgrid[1 : length + 1, :4])
    places = np.c_[300 * ids + 2 * frames, 50 * ids]
    truth = Boxes.of(frames, np.c_[places, places + np.array([40, 100])], ids=ids + 1)
    corners = np.vstack([truth.corners, truth.corners + np.array([50, 70, 140, 0])])
    seen = Boxes.of(np.tile(frames, 2), corners + rng.normal(0, 1, corners.shape), np.full(len(corners), 0.9))
    return Sequence("walkers", range(1, length + 1), seen, truth, frame_rate=30)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(fit, "PLAN", ConfigDict({"scenes": (10,), "steps": (700,), "loss": "logistic"}))


def test_fitting_learns_what_only_the_labels_show(brief, tmp_path):
    clip = shadowed_walkers()
    scores = dan_jax.fit([clip], tmp_path / "weights")
    for mode in fit.MODES:
        assert scores[f"{mode}, after"]["pooled"]["HOTA"] > scores[f"{mode}, before"]["pooled"]["HOTA"] + 10
    assert len(set(dan_jax.track(clip, checkpoint=tmp_path / "weights").ids)) == 4


def test_weights_that_do_worse_are_not_handed_back(monkeypatch, tmp_path):
    def ruin(weights, *_):
        return dataclasses.replace(weights, params=jax.tree.map(lambda array: 0 * array - 99, weights.params))

    monkeypatch.setattr(task, "train_on_rollouts", ruin)
    with pytest.warns(UserWarning, match="did not help"):
        dan_jax.fit([shadowed_walkers()], tmp_path / "weights")
    np.testing.assert_equal(*(jax.tree.leaves(Weights.load(path).params) for path in (tmp_path / "weights", None)))


def test_labels_that_match_no_detection_are_refused(tmp_path):
    clip = shadowed_walkers()
    with pytest.raises(dan_jax.InputError, match="too few detections overlap"):
        dan_jax.fit([clip.replace(truth=clip.truth.replace(corners=clip.truth.corners + 9000))], tmp_path / "weights")


def test_classes_are_matched_by_where_their_boxes_lie(monkeypatch, tmp_path):
    """The labels say pedestrian, and the detector says person, or bench for things that have no labels."""
    clip = shadowed_walkers()
    on_walkers = clip.detections.corners[:, 3] - clip.detections.corners[:, 1] > 60
    clip = clip.replace(
        detections=clip.detections.replace(classes=np.where(on_walkers, 0, 1)),
        truth=clip.truth.replace(classes=np.full(len(clip.truth), 2)),
        class_names=("person", "bench", "pedestrian"),
    )
    ids = labelling.labelled(clip).detections.ids
    assert (ids[on_walkers] >= 0).all()
    assert (ids[~on_walkers] == UNLABELLED).all()
    monkeypatch.setattr(task, "train_on_rollouts", lambda weights, *_: weights)
    assert dan_jax.fit([clip], tmp_path / "weights")["offline, before"]["pooled"]["HOTA"] > 85


def test_fitting_reports_on_frames_that_it_neither_learned_from_nor_chose_by():
    parts = fit._split(shadowed_walkers(100), 10_000)
    assert [part.frames for part in parts] == [range(1, 61), range(61, 81), range(81, 101)]


@pytest.mark.parametrize("name", ["gt/gt.txt", "det/det.txt", "seqinfo.ini", "labels.txt"])
def test_fitting_never_writes_over_its_input(name, tmp_path):
    folder = stored_clip.write(tmp_path / "clip")
    (folder / "labels.txt").write_bytes((folder / "gt/gt.txt").read_bytes())
    data = {"clip": (folder / "det/det.txt", folder / name)} if name == "labels.txt" else folder
    before = (folder / name).read_bytes()
    with pytest.raises(dan_jax.InputError, match="would be lost"):
        dan_jax.fit(data, folder / name)
    assert (folder / name).read_bytes() == before


def test_the_flow_layer_pulls_links_the_way_that_the_logistic_loss_does():
    weights = task.untrained()
    links = rollouts.roll_out(labelling.labelled(shadowed_walkers()), weights)["online_link"]
    rollout = rollouts.sampled({"online_link": links}, weights, np.random.default_rng(1))
    gradients = []
    for loss in ("logistic", "flow"):
        job = task.make_task(weights, [rollout], loss)
        batch = jax.tree.map(lambda field: field[None], job.example(np.random.default_rng(0)))
        gradient, _ = usual_promotion()(jax.jit(jax.grad(job.loss, has_aux=True)))(job.init(None), batch, None)
        flat = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(gradient)])
        gradients.append(flat / np.linalg.norm(flat))
    assert gradients[0] @ gradients[1] > 0.5


def test_a_brief_training_from_nothing_comes_near_sort_and_writes_weights_that_track(tmp_path):
    config = simulated_config()
    config.shares.update(dict.fromkeys(config.shares, 0.0), walkers=1.0)
    config.boxes.update(scenes=(12,), steps=(800,))
    config.appearance.update(scenes=(), steps=())
    hota = {name: scores["pooled"]["HOTA"] for name, scores in run(config, None, epath.Path(tmp_path)).items()}
    assert min(hota["online"], hota["offline"]) > 0.8 * hota["SORT"]  # Untrained, it confirms no track.
    assert len(dan_jax.track(shadowed_walkers(), checkpoint=tmp_path))


def test_appearance_is_weighed_with_a_dan_that_has_not_seen_the_videos(tmp_path, monkeypatch):
    for seed, name in enumerate(["for_tracker/kept", "for_dan/other"]):
        write_scene(tmp_path / name, seed, frames=40, people=4, size=(320, 180))
    config = simulated_config()
    config.appearance.update(filmed=1.0, folders=("for_tracker",), dan_folders=("for_dan",))
    met = []

    def make_task(config, sequences, held_out):
        met.extend(each.name for each in sequences)
        return real_task(config, sequences, held_out)

    def train(weights, source, *_):
        scene = source(np.random.default_rng(0))
        met.append(scene.embeddings.shape[1])
        return weights

    real_task = dan_task.make_task
    monkeypatch.setattr(dan, "shipped_config", dan.tiny_config)
    monkeypatch.setattr(dan_task, "make_task", make_task)
    monkeypatch.setattr(task, "train_on_rollouts", train)
    experiment.train_appearance(Weights.load(), config, tmp_path, epath.Path(tmp_path / "run"))
    assert met == ["other", 32]


def test_a_rollout_marks_the_return_of_an_object_as_right_and_that_of_a_stranger_as_wrong():
    scene = objects.crowd(np.random.default_rng(0), people=2, frames=60)
    boxes = scene.detections
    # In the second half both stand elsewhere, and one is somebody else.
    later = boxes.frames > 30
    stranger = later & (boxes.ids == boxes.ids.max())
    boxes = boxes.replace(corners=boxes.corners + 9000 * later[:, None], ids=boxes.ids + stranger)
    scene = scene.exact(boxes, scene.rate).replace(embeddings=np.eye(64, dtype=np.float32)[boxes.ids])
    rollout = rollouts.roll_out(scene, Weights.load())
    assert set(rollout) == set(APPEARANCE)
    returns = rollout["return"]
    asking = returns.targets % len(boxes)
    # Once the object has its id back, the only lost identity left to weigh is somebody else's.
    arriving = boxes.frames[asking] == 31
    assert (returns.labels == (arriving & ~stranger[asking])).all()
    assert returns.labels.sum() == 2  # Online and offline.
    assert stranger[asking].any()
