import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from dan_jax.data.sequence import Boxes
from dan_jax.flow.features import camera, votes
from dan_jax.flow.features.detection import crowding
from dan_jax.flow.offline import clip, smoothing
from dan_jax.flow.online import candidates
from dan_jax.flow.rivals import among_rivals
from sort_jax.runtime.numerics import usual_promotion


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
    found = smoothing.smoothed(values, trust, numbers, 1.5)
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


@given(st.integers(0, 1000))
@usual_promotion()
def test_the_nearest_tracks_are_those_that_a_sort_finds(seed):
    rng = np.random.default_rng(seed)
    distance, allowed = (
        1 + rng.permutation(32 * 5).reshape(32, 5).astype(np.float32),
        rng.random((32, 5)) < 0.2,
    )
    slots, real = jax.jit(candidates.nearest)(distance * allowed)
    expected = np.where(allowed, distance, np.inf).argsort(0)[: candidates.MOST]
    np.testing.assert_array_equal(real, np.take_along_axis(allowed, expected, 0))
    np.testing.assert_array_equal(slots[real], expected[np.asarray(real)])


@given(st.integers(0, 1000))
def test_the_sweep_finds_the_crowding_that_all_pairs_give(seed):
    rng = np.random.default_rng(seed)
    places, (frames, classes, scores) = rng.integers(6, size=(30, 2)), rng.integers(2, size=(3, 30))
    boxes = Boxes.of(frames, np.c_[places, places + rng.integers(1, 5, (30, 2))], scores, classes=classes)
    stronger = boxes.scores > boxes.scores[:, None]
    pairs = crowding(boxes.corners[:, None], boxes.corners, stronger, boxes.classes[:, None] == boxes.classes)
    together = (boxes.frames[:, None] == boxes.frames) & ~np.eye(30, dtype=bool)
    found = clip.crowd(boxes)
    for name, values in pairs.items():
        np.testing.assert_allclose(found[name], (values * together).max(1), atol=1e-6)


@pytest.mark.parametrize("zoom", [1, 1.08])
@usual_promotion()
def test_one_frames_boxes_reveal_a_pan_and_a_zoom(zoom):
    rng = np.random.default_rng(0)
    before = np.vstack([rng.uniform(0, 1000, (2, 12)), np.full((2, 12), 80)]).astype(np.float32)
    truth = camera.Motion(np.float32([[15], [-8]]) - 500 * (zoom - 1), np.float32([zoom]))
    after = truth.of(before) + rng.normal(0, 0.5, before.shape)
    after[0, 0] += 70  # One object goes its own way.
    found = camera.common_motion(before[:, None], after, np.full((1, 12), 4.0), np.ones((1, 12), bool))
    np.testing.assert_allclose(found.of(before), truth.of(before), atol=2)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 9)), min_size=1, max_size=9))
@usual_promotion()
def test_the_running_vote_equals_the_count_of_two_classes(rows):
    classes, tenths = np.array(rows).T
    probabilities = tenths / 10 + 1e-3 / 2.0 ** np.arange(len(rows))  # No ties.
    running = votes.Votes(*np.zeros(2, int), *np.zeros(2))
    for index, box in enumerate(zip(classes, probabilities, strict=True)):
        running = running.adding(*box, np.array(index > 0))
    winners, dissent = votes.count(0 * classes, classes, probabilities)
    assert running.leader == winners[0]
    assert running.dissent == pytest.approx(2 * dissent[0], abs=1e-4)
