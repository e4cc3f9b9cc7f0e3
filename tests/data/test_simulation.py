import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dan_jax.data.simulation import embeddings, objects
from dan_jax.data.simulation.compose import compose
from sort_jax.boxes import iou


@pytest.mark.parametrize("make", [objects.specks, objects.lanes, objects.walkers, objects.players, objects.traffic])
@pytest.mark.parametrize("seed", range(12))
def test_detections_stay_on_their_objects_and_see_each_once_at_most(make, seed):
    rng = np.random.default_rng(seed)
    scene = compose(make(rng), rng, redetect=0.8, variety=2)
    assert len(scene.detections.valid()) == len(scene.detections)
    assert (np.diff(scene.detections.frames) >= 0).all()
    assert ((scene.detections.scores >= 0) & (scene.detections.scores <= 1)).all()
    seen = scene.detections[scene.detections.ids >= 0]
    rows = {key: row for row, key in enumerate(zip(scene.truth.frames, scene.truth.ids, strict=True))}
    labels = [rows[key] for key in zip(seen.frames, seen.ids, strict=True)]
    assert len(set(labels)) == len(labels)
    overlaps = iou(seen.corners, scene.truth.corners[labels])
    assert (overlaps > 0.5).sum() >= 0.9 * len(overlaps)


def test_a_seed_gives_one_scene():
    first, second = (compose(objects.lanes(rng), rng, 1) for rng in map(np.random.default_rng, (3, 3)))
    np.testing.assert_equal(vars(first.detections), vars(second.detections))


@given(st.integers(0, 10_000))
def test_embeddings_are_unit_vectors_and_no_visitor_is_in_two_places(seed):
    rng = np.random.default_rng(seed)
    scene = embeddings.embedded(embeddings.revisited(objects.lanes(rng), rng), rng, 16)
    np.testing.assert_allclose(np.linalg.norm(scene.embeddings, axis=1), 1, atol=1e-5)
    assert len(np.unique(np.c_[scene.truth.frames, scene.truth.ids], axis=0)) == len(scene.truth)
