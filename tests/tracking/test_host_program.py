"""Inside someone else's process: its JAX settings, its workers, its copies, and any state of the cache."""

import copy
import enum
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import dan_jax
import sort_jax
from dan_jax.flow import online, state
from dan_jax.flow.networks import Weights
from sort_jax.runtime import ahead
from tests.tracking.test_live import live, offline, walkers

# What a new process does with a small package of its own, which the tests may change under it.
PACKAGE = """
def scaled(values, *, factor):
    print("traced")
    return values * factor
"""
USE = """
import numpy, own
from sort_jax.runtime.programs import program
print(program(own.scaled, factor=2)(numpy.arange(3)))
"""


def python(script, folder=None, **variables):
    variables["PYTHONPATH"] = os.pathsep.join([str(folder), *sys.path])
    result = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True, timeout=100
    )
    assert not result.returncode, result.stderr
    return result.stdout.split("\n")[:-1]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/__init__.py").write_text(PACKAGE)

    def run(script=USE, **variables):
        return python(script, tmp_path, **{"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")} | variables)

    return run


def test_no_state_of_the_cache_changes_a_result(run, tmp_path):
    fresh, kept = ["traced", "[0 2 4]"], ["[0 2 4]"]
    assert run(JAX_ENABLE_COMPILATION_CACHE="false") == fresh
    assert not (tmp_path / "cache").exists()
    assert (run(), run()) == (fresh, kept)
    [entry] = (tmp_path / "cache").glob("dan_jax/programs/*")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert (run(), run()) == (fresh, kept)
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # Nothing can be written there now.
    assert run() == fresh


def test_code_that_is_upgraded_under_a_running_process_leaves_nothing_stale(run):
    upgrade = "import own, pathlib, sort_jax.runtime.programs\nfile = pathlib.Path(own.__file__)\n"
    upgrade += "file.write_text(file.read_text().replace('values * factor', 'values * factor + 1'))\n"
    assert run(upgrade + USE) == ["traced", "[0 2 4]"]
    assert run() == ["traced", "[1 3 5]"]


def test_a_helper_compiles_ahead(run):
    script = """
import time, numpy, own
from sort_jax.runtime import ahead, programs
wanted, signature = programs.program(own.scaled, factor=2), programs.Signature.of(numpy.arange(3))
ahead.expect(wanted, [signature], [programs.Signature.of(numpy.arange(size)) for size in range(4, 200)])
while signature not in wanted._compiled:
    time.sleep(0.05)
print(wanted(numpy.arange(3)))
"""
    assert run(script, **{ahead.SWITCH: "1"}) == ["[0 2 4]"]  # It traced nothing, and left with work in hand.


def test_tracking_boxes_starts_none_of_jaxs_backends_and_changes_no_setting():
    script = """
import jax, dan_jax, sort_jax
from jax._src import xla_bridge
before = dict(jax.config.values)
frames = [[[x, 0, x + 40, 90, 0.9]] for x in range(30)]
live, by_sort = dan_jax.Tracker().update(frames[0]), sort_jax.Sort().update(frames[0])
print(live.ids.shape, set(dan_jax.track(frames).ids.tolist()), by_sort[:, 4])
print(xla_bridge.backends_are_initialized(), before == jax.config.values)
"""
    assert python(script, JAX_ENABLE_X64="true") == ["(1,) {1} [1.]", "False True"]


def test_64_bit_mode_changes_no_id():
    expected = live(walkers(12)), offline(walkers(12))
    with jax.enable_x64():
        assert (live(walkers(12)), offline(walkers(12))) == expected
        boxes = np.pad(walkers(1)[0], ((0, 1), (0, 0)))
        _, tracks = jax.lax.scan(sort_jax.step, sort_jax.init(4), np.stack([boxes[:, :4]] * 2))
        assert tracks.ids.tolist() == [[1, 2, 3, 0]] * 2
        weights = Weights.load()
        frame = state.Frame(boxes[:, :4], boxes[:, 4], np.zeros(4, int), boxes[:, :0], 1 / 30, np.zeros(2))
        after, _ = jax.eval_shape(online.step, weights.params, weights.thresholds, state.init(8), frame)
        assert jax.tree.map(lambda field: field.dtype, after) == jax.tree.map(lambda field: field.dtype, state.init(8))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_told_to_use_spawn():
    live(walkers(2))
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(RuntimeError, match="spawn"):
        pool.apply_async(live, [walkers(2)]).get(30)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker))])
@pytest.mark.parametrize("make", [sort_jax.Sort, dan_jax.Tracker, lambda: dan_jax.Tracker("sort")])
def test_a_copy_goes_on_with_the_same_ids(make, duplicate):
    original = make()
    for frame in walkers(8):
        original.update(frame[1:])
    twin = duplicate(original)
    expected = [list(original.update(frame)) for frame in walkers(16)[8:]]
    np.testing.assert_equal([list(twin.update(frame)) for frame in walkers(16)[8:]], expected)


@pytest.mark.parametrize("base", [enum.Enum, enum.IntEnum, enum.StrEnum])
def test_classes_given_as_an_enum_are_saved(base, tmp_path):
    kind = base("Kind", ["CAR", "BUS"])
    tracker = dan_jax.Tracker()
    for step, frame in enumerate(walkers(12)):
        result = tracker.update(frame, classes=[kind.BUS, kind.CAR, kind.BUS])
        if step == 8:
            tracker.save(tmp_path / "state")
            tracker = dan_jax.Tracker.load(tmp_path / "state")
    assert (sorted(result.ids), result.classes.tolist()) == ([1, 2, 3], [kind.BUS, kind.CAR, kind.BUS])


def test_cameras_have_their_own_rates_and_go_on_after_saving(tmp_path):
    cameras, alone = (
        dan_jax.Cameras(2, frame_rate=[5, 60], device="cpu"),
        [dan_jax.Tracker(frame_rate=rate) for rate in (5, 60)],
    )
    cameras.warm_up(4)
    for step, frame in enumerate(walkers(50, speed=0)):
        frame = frame[1:] if 10 < step < 42 else frame
        found = [result.ids.tolist() for result in cameras.update([frame, frame])]
        assert found == [tracker.update(frame).ids.tolist() for tracker in alone]
        if step == 20:
            cameras.save(tmp_path / "state")
            cameras = dan_jax.Cameras.load(tmp_path / "state", device="cpu")
    assert found[0] != found[1]  # It was gone for 6 seconds at one, and half a second at the other.


def test_an_absent_device_is_named():
    with pytest.raises(dan_jax.InputError, match="device is 'cpu:99'"):
        dan_jax.Tracker(device="cpu:99")
