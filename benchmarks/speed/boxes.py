"""Tracking boxes through each interface. `scenes()` gives lists of frames, as rows of corners and score."""

import functools
import itertools
import tempfile

import numpy as np

import dan_jax
import sort_jax
from benchmarks.speed.timing import Work, once
from dan_jax.data.load import load_sequences
from dan_jax.data.results import load_results, write_tracks

CAMERAS = 64


def updates(make, scenes):
    def run():
        return itertools.chain.from_iterable(map(make().update, scene) for scene in scenes)

    return Work(run, sum(map(len, scenes)))


def peer(name, scenes):
    from benchmarks.peers import PEERS

    other = PEERS[name]
    return updates(functools.partial(other.make, 30), [list(map(other.encode, scene)) for scene in scenes()])


def sort_update(scenes):
    return updates(sort_jax.Sort, scenes())


def sort_track(scenes):
    scenes = scenes()
    return once(lambda: sort_jax.track(scenes), sum(map(len, scenes)))


def tracker_update(scenes):
    return updates(dan_jax.Tracker, scenes())


def track(scenes, **options):
    sequences = [load_sequences(scene)[0].replace(name=str(index)) for index, scene in enumerate(scenes())]
    frames = sum(len(sequence.frames) for sequence in sequences)
    return once(lambda: dan_jax.track(sequences, **options), frames)


def with_embeddings(scenes, **options):
    (scene,), rng = scenes(), np.random.default_rng(0)
    vectors = [rng.normal(size=(len(table), 512)).astype(np.float32) for table in scene]
    return once(lambda: dan_jax.track(scene, embeddings=vectors, **options), len(scene))


def count(scenes):
    (scene,) = scenes()
    tracks = dan_jax.track(scene)
    shapes = {"lines": {"gate": (0, 200, 9999, 200)}, "zones": {"bay": (0, 0, 300, 0, 300, 300)}}
    return once(lambda: dan_jax.count(tracks, **shapes), len(scene))


def round_trip(scenes, suffix):
    (scene,), scratch = scenes(), tempfile.TemporaryDirectory()
    tracks, (sequence,) = dan_jax.track(scene), load_sequences(scene)

    def run():
        write_tracks(f"{scratch.name}/tracks{suffix}", tracks, sequence)
        load_results(f"{scratch.name}/tracks{suffix}", [sequence])

    return once(run, len(scene))


def cameras(scenes, together):
    """Each camera sees another stretch of the scene. The trackers go on from one run to the next."""
    (scene,), bank = scenes(), dan_jax.Cameras(CAMERAS)
    there_and_back = scene + scene[::-1]
    feeds = (itertools.islice(itertools.cycle(there_and_back), 7 * index, None) for index in range(CAMERAS))
    views = zip(*feeds, strict=True)

    def apart(frames):
        return list(map(dan_jax.Tracker.update, bank.trackers, frames, strict=True))

    return Work(lambda: map(bank.update if together else apart, itertools.islice(views, 20)), 20 * CAMERAS)


def pure(scenes, method):
    """`step` under a user's own `jit` and `scan`, with the padding counted."""
    import jax

    from dan_jax.data.batches import pad
    from dan_jax.flow import online, state
    from dan_jax.flow.networks import Weights

    (scene,), weights = scenes(), Weights.load()
    rows = state.rows_for(max(map(len, scene)))

    def step(tracks, table):
        if method == "sort":
            return sort_jax.step(tracks, table[:, :4])
        frame = state.Frame(table[:, :4], table[:, 4], np.zeros(rows, np.int32), table[:, :0], 1 / 30, np.zeros(2))
        return online.step(weights.params, weights.thresholds, tracks, frame)

    start = sort_jax.init(2 * rows) if method == "sort" else state.init(2 * rows)
    scan = jax.jit(lambda tables: jax.lax.scan(step, start, tables)[1])
    return once(lambda: jax.device_get(scan(np.stack([pad(table, rows) for table in scene]))), len(scene))
