"""The camera's motion, the embedding schedule, and the metric that adapts to a video."""

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import SimilarityTransform, warp

import dan_jax
from dan_jax.data.sequence import Boxes
from dan_jax.flow.features import adaptation
from dan_jax.flow.features.adaptation import Adaptation
from dan_jax.flow.features.camera import STEP, Path
from dan_jax.flow.pictures import registration, schedule
from dan_jax.flow.pictures.view import standardised

SIZE = (768, 432)


def landscape(seed):
    noise = np.random.default_rng(seed).normal(size=SIZE[::-1])
    return 128 + 100 * scipy.ndimage.gaussian_filter(noise, 2) + 1200 * scipy.ndimage.gaussian_filter(noise, 18)


def step(*pictures):
    sketches = (
        registration.sketch(np.dstack([each.clip(0, 255).astype(np.uint8)] * 3), np.zeros((0, 4))) for each in pictures
    )
    return registration.step(*sketches, SIZE)[0]


@pytest.mark.parametrize(("zoom", "roll", "shift"), [(1, 0, (31, -10)), (1.03, 0, (-12, -6)), (0.99, 0.02, (5, -4))])
def test_two_frames_reveal_a_pan_a_zoom_and_a_roll(zoom, roll, shift):
    truth = SimilarityTransform(scale=zoom, rotation=roll, translation=shift)
    found = step(landscape(0), warp(landscape(0), truth.inverse, mode="reflect"))
    points = np.array([0, 768, 768 + 432j])
    moved = points * (1 + found["growth"] + 1j * found["roll"]) + complex(*found["shift"])
    np.testing.assert_allclose(np.c_[moved.real, moved.imag], truth(np.c_[points.real, points.imag]), atol=1)
    assert not found["cut"]


def test_another_scene_is_a_cut_and_a_blank_or_still_one_is_nothing():
    still = np.zeros((), STEP)
    assert step(landscape(0), landscape(1)).tolist()[1:] == (0, 0, 1)
    assert step(landscape(0), 0 * landscape(0)) == still
    assert step(landscape(0), landscape(0) + np.random.default_rng(0).normal(0, 2, SIZE[::-1])) == still


def ids_with(pictures, places, seeing):
    """Of one small object. Its embeddings are unknown, so only the camera's motion can help."""
    tracker, found = dan_jax.Tracker(), set()
    for picture, (x, y) in zip(pictures, places, strict=True):
        extras = {"image": picture.clip(0, 255).astype(np.uint8), "embeddings": np.zeros((1, 64))} if seeing else {}
        found |= set(tracker.update([[x, y, x + 12, y + 24, 0.9]], **extras).ids)
    return found - {-1}


def test_frames_carry_a_track_through_jolts():
    world = landscape(0)
    offsets = np.repeat([0, 60, -10, 55, 0], 8)
    arguments = [np.roll(world, offset, 1) for offset in offsets], [(300 + offset, 200) for offset in offsets]
    assert len(ids_with(*arguments, seeing=False)) > 1
    assert ids_with(*arguments, seeing=True) == {1}


def test_a_cut_ends_a_track_even_where_the_next_shot_has_a_box_in_its_place():
    pictures = [landscape(0)] * 15 + [landscape(1)] * 15
    assert ids_with(pictures, [(300, 200)] * 30, seeing=True) == {1, 2}


@given(st.integers(0, 1000))
def test_a_path_steadies_what_the_camera_moved(seed):
    rng = np.random.default_rng(seed)
    steps = np.zeros(6, STEP)
    steps["shift"], steps["growth"], steps["roll"] = rng.normal(0, 20, (6, 2)), *rng.normal(0, 0.03, (2, 6))
    place, size, boxes = 300 + 200j, 50, []
    for each in steps:
        change = 1 + each["growth"] + 1j * each["roll"]
        place, size = place * change + complex(*each["shift"]), size * abs(change)
        boxes.append([place.real, place.imag, size, size])
    path, frames = Path.of(steps), np.arange(6)
    steadied = path.steadied(np.transpose(boxes), frames)
    np.testing.assert_allclose(steadied.T, [[300, 200, 50, 50]] * 6, atol=0.01)
    np.testing.assert_allclose(path.shown(steadied, frames).T, boxes, atol=1e-6)


@pytest.mark.parametrize(("rate", "each_frame"), [(30, 4), (10, 12)])
def test_the_schedule_keeps_its_budget_and_takes_boxes_in_turn(rate, each_frame):
    frames, people = (grid.ravel() for grid in np.mgrid[:12, :24])
    taken = schedule.chosen(Boxes.of(frames, 100 * people[:, None] + [0, 0, 40, 90]), rate).reshape(12, 24)
    assert (taken.sum(1) == each_frame).all()
    assert (taken.sum(0) == each_frame // 2).all()


def test_the_adapted_metric_is_a_scaled_linear_discriminant(monkeypatch):
    monkeypatch.setattr(adaptation, "_SHRINKAGE", 0)
    monkeypatch.setattr(adaptation, "_PRIOR_WEIGHT", 0)
    rng = np.random.default_rng(0)
    means = adaptation.unit(rng.normal(size=(6, 400)))
    noise = 0.2 * rng.normal(size=(6, 6)) @ rng.normal(size=(6, 400))
    blank = Adaptation.blank(6)
    fitted = blank.adding(means, means + noise, np.ones(400), blank.separation).refitted()
    strengths, directions = scipy.linalg.eigh(np.cov(means, bias=True), noise @ noise.T / 400)
    expected = (directions * strengths / (1 + strengths)) @ directions.T
    found = fitted.transform.T @ fitted.transform
    np.testing.assert_allclose(found / np.trace(found), expected / np.trace(expected), atol=1e-4)


@given(st.sampled_from([1, 3, 256, 2048]), st.floats(-200, 200))
def test_embeddings_of_any_width_and_scale_keep_their_cosines(width, exponent):
    vectors = np.random.default_rng(0).normal(1, 1, (6, width))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    found = standardised(np.vstack([vectors * 10.0**exponent, np.zeros(width), np.full(width, np.nan)]))
    np.testing.assert_allclose(found[:6] @ found[:6].T, unit @ unit.T, atol=0.2 if width > 256 else 1e-5)
    assert not found[6:].any()
