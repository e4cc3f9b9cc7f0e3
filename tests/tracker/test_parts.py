import itertools

import jax
import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from dan_jax.flow import camera, pictures, smoothing
from dan_jax.flow.networks import among_rivals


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
