"""The paper's motion feature."""

import types

import numpy as np
import pytest
import scipy.ndimage

from dan_jax.config_files import load_config
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.flow.paper import NetworkFlow
from dan_jax.flow.paper.alfd import Points, Trajectories
from dan_jax.training import experiment


def test_a_descriptor_counts_each_point_by_its_cell_and_its_landing():
    boxes = Boxes.of([1, 2], [[0, 0, 40, 40], [100, 0, 140, 40]])
    before = Points(np.arange(3), np.array([[5, 5], [35, 15], [5, 35.0]]))
    after = Points(np.arange(3), np.array([[105, 5], [145, 15], [0, 0.0]]))
    [descriptor] = Trajectories({1: before, 2: after}).describe(boxes, np.array([0]), np.array([1]))
    counts = descriptor.reshape(16, 18) * (4 + 20)
    # The first stays in its cell, both ways. The second lands just outside, and the third far away.
    assert {tuple(place): round(counts[*place]) for place in np.argwhere(counts)} == {
        (0, 0): 2,
        (7, 16): 1,
        (12, 17): 1,
    }


def test_points_stay_in_their_cells_on_the_right_link_alone():
    pytest.importorskip("cv2")
    noise = scipy.ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(120, 200)), 1.5)
    world = np.dstack([(128 + 500 * noise).clip(0, 255).astype(np.uint8)] * 3)
    images = types.SimpleNamespace(read=lambda frames: (np.roll(world, 6 * frame, 1) for frame in frames))
    boxes = Boxes.of([0, 1, 1], [[40, 20, 88, 100], [46, 20, 94, 100], [34, 20, 82, 100]])
    points = Trajectories.of(Sequence("pan", range(2), boxes, images=images), boxes)
    right, wrong = (each.reshape(16, 18).trace() for each in points.describe(boxes, np.array([0, 0]), np.array([1, 2])))
    assert right > 0.7
    assert wrong < 0.1


def test_costs_learn_from_it_and_track_in_windows(scenes, sequences, tmp_path):
    pytest.importorskip("cv2")
    grid = {f"hand_made.{name}": "1.0" for name in ("gap", "ends")}
    config = load_config("mot17_flow", {"model.alfd": "true", "train.steps": "60", "hand_made.det": "-2.0", **grid})
    assert experiment.run(config, str(scenes), str(tmp_path))["flow"]["pooled"]["HOTA"] > 40
    flow = NetworkFlow.load(tmp_path)
    assert flow.variables["params"]["alfd"]["kernel"].any()
    assert len(flow.track(sequences[0].clip(range(1, 30)), "online")) > 30
