import itertools

import jax
import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import dan_jax
from dan_jax.data.sequence import Boxes
from dan_jax.flow import camera, clip, glances, nearby, pictures, programs, smoothing
from dan_jax.flow.cues import crowding
from dan_jax.flow.networks import Weights, among_rivals
from dan_jax.training import invented
from sort_jax.boxes import area


@given(st.integers(0, 1000))
def test_chances_among_rivals_are_exact_on_a_tree(seed):
    sources, targets = np.array([0, 0, 1, 1]), np.array([0, 1, 1, 2])
    logits = np.random.default_rng(seed).normal(0, 2, 4)
    choices = np.array(list(itertools.product([False, True], repeat=4)))
    allowed = [len(set(sources[c])) == len(set(targets[c])) == c.sum() for c in choices]
    odds = np.exp(choices @ logits) * allowed
    for given_logits in (logits, jax.numpy.asarray(logits)):
        found = expit(among_rivals(given_logits, sources, targets, 3))
        np.testing.assert_allclose(found, odds @ choices / odds.sum(), atol=1e-4)


def test_the_smoother_equals_dense_least_squares_for_each_track():
    rng = np.random.default_rng(0)
    numbers = np.repeat([0, 1, 2, 3], [1, 9, 2, 6])
    values, trust = rng.normal(size=(4, 18)), rng.random(18)
    found = smoothing._smoothed(values, trust, numbers, 1.5)
    for rows in (numbers == number for number in range(4)):
        bends, weights = np.diff(np.eye(rows.sum()), 2, 0), np.diag(trust[rows] + 1e-3)
        expected = np.linalg.solve(weights + 1.5**4 * bends.T @ bends, weights @ values[:, rows].T)
        np.testing.assert_allclose(found[:, rows], expected.T, atol=1e-8)


@pytest.mark.parametrize("shake", [0, 20])
def test_boxes_reveal_the_cameras_shake(shake):
    rng = np.random.default_rng(0)
    people, frames = (grid.ravel() for grid in np.mgrid[:8, :100])
    truth = np.array([shake * np.sin(np.arange(100) * 2 * np.pi / 33), np.zeros(100)])
    places = rng.normal(0, 1, (2, 8))[:, people] * frames + truth[:, frames] + rng.normal(0, 0.5, (2, 800))
    path = camera.path_from_tracklets(frames, np.vstack([places, np.full((2, 800), 60)]), people, 100)
    np.testing.assert_allclose(path, truth, atol=1.5)


def test_frames_reveal_a_pan_and_nothing_else_is_taken_for_one():
    noise = scipy.ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(900, 900)), 3)
    world = np.dstack([(128 + 800 * noise).clip(0, 255).astype(np.uint8)] * 3)

    def view(x, y):
        return pictures.sketch(world[y : y + 360, x : x + 640], np.array([[100, 100, 200, 300]]))

    np.testing.assert_allclose(pictures.shift(view(50, 50), view(81, 40)) * [640, 360], [-31, 10], atol=0.6)
    assert not pictures.shift(view(50, 0), view(50, 500)).any()
    assert not pictures.shift(view(50, 50), 0 * view(50, 50)).any()


@given(st.integers(0, 1000))
def test_the_nearest_tracks_are_those_that_a_sort_finds(seed):
    rng = np.random.default_rng(seed)
    remoteness, allowed = (
        1 + rng.permutation(32 * 5).reshape(32, 5).astype(np.float32),
        rng.random((32, 5)) < 0.2,
    )
    slots, real = jax.jit(nearby._nearest)(remoteness, allowed)
    expected = np.where(allowed, remoteness, np.inf).argsort(0)[: nearby.MOST]
    np.testing.assert_array_equal(real, np.take_along_axis(allowed, expected, 0))
    np.testing.assert_array_equal(slots[real], expected[np.asarray(real)])


@given(st.integers(0, 1000))
def test_the_sweep_finds_the_crowding_that_all_pairs_give(seed):
    rng = np.random.default_rng(seed)
    places, (frames, classes, scores) = rng.integers(6, size=(30, 2)), rng.integers(2, size=(3, 30))
    boxes = Boxes.of(frames, np.c_[places, places + rng.integers(1, 5, (30, 2))], scores, classes=classes)
    pairs = crowding(boxes.corners[:, None], boxes.corners, boxes.scores > boxes.scores[:, None])
    together = (boxes.frames[:, None] == boxes.frames) & (boxes.classes[:, None] == boxes.classes)
    np.testing.assert_allclose(
        clip.crowd(boxes), (pairs * (together & ~np.eye(30, dtype=bool))).max(2), atol=1e-6
    )


def test_glances_take_every_new_box_and_then_a_few_in_turn():
    frames, people = (grid.ravel() for grid in np.mgrid[:11, :40])
    taken = glances.chosen(Boxes.of(frames, 100 * people[:, None] + [0, 0, 40, 90])).reshape(11, 40)
    assert taken.sum(1).tolist() == [40] + [8] * 10
    assert (taken[1:].sum(0) == 2).all()


def test_a_kept_program_is_not_traced_again(tmp_path):
    traces, before = [], jax.config.jax_compilation_cache_dir

    def scaled(values, *, factor):
        traces.append(factor)
        return values * factor

    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        for factor in (2, 3, 2):
            programs.jit.cache_clear()  # As in a new process.
            assert programs.jit(scaled, factor=factor)(np.arange(3)).tolist() == [0, factor, 2 * factor]
    finally:
        jax.config.update("jax_compilation_cache_dir", before)
    assert traces == [2, 3]


@pytest.mark.parametrize("invent", [invented.specks, invented.players, invented.traffic])
@pytest.mark.parametrize("seed", range(5))
def test_invented_scenes_detect_each_object_once_at_most(invent, seed):
    scene = invent(np.random.default_rng(seed))
    seen, true = (
        list(zip(boxes.frames, boxes.ids, strict=True)) for boxes in (scene.detections, scene.truth)
    )
    assert len(set(seen) & set(true)) == len(seen) > 0
    assert (area(scene.detections.corners) > 0).all()


def test_weights_for_other_networks_are_refused(tmp_path):
    params = Weights.load().params
    Weights(params | {"online_box": params["online_link"]}).save(tmp_path / "weights")
    with pytest.raises(dan_jax.InputError, match="another version"):
        dan_jax.Tracker(checkpoint=tmp_path / "weights")
