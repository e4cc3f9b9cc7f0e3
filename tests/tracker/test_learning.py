import dataclasses

import jax
import numpy as np
import pytest
from ml_collections import ConfigDict

import dan_jax
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.flow.networks import Weights
from dan_jax.training import fit, lessons, practice, scenes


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

    monkeypatch.setattr(practice, "practise", ruin)
    with pytest.warns(UserWarning, match="did not help"):
        dan_jax.fit([shadowed_walkers()], tmp_path / "weights")
    np.testing.assert_equal(Weights.load(tmp_path / "weights").params, Weights.load().params)


def test_labels_that_match_no_detection_are_refused(tmp_path):
    clip = shadowed_walkers()
    with pytest.raises(dan_jax.InputError, match="too few detections overlap"):
        dan_jax.fit(
            [clip.replace(truth=clip.truth.replace(corners=clip.truth.corners + 9000))], tmp_path / "weights"
        )


@pytest.mark.parametrize("seed", range(40))
def test_varied_scenes_keep_detections_on_their_objects(seed):
    scene = scenes.varied(scenes.labelled(shadowed_walkers()), np.random.default_rng(seed), strength=2)
    truth = {
        (frame, number): box for frame, box, _, number, *_ in zip(*vars(scene.truth).values(), strict=True)
    }
    assert (np.diff(scene.detections.frames) >= 0).all()
    for frame, box, _, number, *_ in zip(*vars(scene.detections).values(), strict=True):
        assert number < 0 or np.abs(box - truth[frame, number]).max() < 40


def test_the_flow_layer_pulls_links_the_way_that_the_logistic_loss_does():
    rng, weights = np.random.default_rng(1), practice.untrained()
    studied = lessons.study(scenes.labelled(shadowed_walkers()), weights, rng)
    gradients = []
    for loss in ("logistic", "flow"):
        task = practice.make_task(weights, [{"online_link": studied["online_link"]}], loss)
        batch = jax.tree.map(lambda field: field[None], task.example(np.random.default_rng(0)))
        gradient, _ = jax.jit(jax.grad(task.loss, has_aux=True))(task.init(None), batch, None)
        flat = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(gradient)])
        gradients.append(flat / np.linalg.norm(flat))
    assert gradients[0] @ gradients[1] > 0.5
