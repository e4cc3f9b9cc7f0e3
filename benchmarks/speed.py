"""SORT and the default tracker beside the peers: python -m benchmarks.speed --data_dir=DIR

Times are wall-clock microseconds a frame, the best of three runs after one that compiles. Ours include
padding and conversion. The peers get their inputs ready-made.
"""

import argparse
import pathlib
import subprocess
import sys
import tempfile
import time

import numpy as np

import dan_jax
import sort_jax
from benchmarks import peers
from dan_jax.data.load import load_sequences
from dan_jax.report.tables import text_table

CROWDS = (5, 50, 200, 1000)
CAMERAS = 64


def seconds(work, runs=3):
    work()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def crowd(people, frames):
    """Walkers at the density of a busy street."""
    rng = np.random.default_rng(people)
    start, speed = rng.uniform(0, 150 * people**0.5, (people, 2)), rng.normal(0, 1, (people, 2))
    corners = start + speed * np.arange(frames)[:, None, None] + rng.normal(0, 1, (frames, people, 2))
    tables = np.dstack([corners, corners + np.array([40, 100]), rng.uniform(0.7, 1, (frames, people))])
    return [table[rng.random(people) < 0.95] for table in tables]


def updates(make, encode=np.asarray):
    def prepare(scenes):
        inputs = [[encode(frame) for frame in scene] for scene in scenes]
        return lambda: [list(map(make(30).update, scene)) for scene in inputs]

    return prepare


def of_peers(named):
    return {label: updates(peer.make, peer.encode) for label, peer in named.items()}


def show(title, contenders, workloads):
    rows = {
        label: {
            name: 1e6 * seconds(prepare(scenes)) / sum(map(len, scenes)) for name, scenes in workloads.items()
        }
        for label, prepare in contenders.items()
    }
    print(f"\n{title}\n{text_table(rows, list(workloads))}", flush=True)


def whole(**options):
    def prepare(scenes):
        sequences = [load_sequences(scene)[0] for scene in scenes]
        return lambda: [dan_jax.track(sequence, **options) for sequence in sequences]

    return prepare


def live():
    for people in CROWDS[:2]:
        scene, tracker, cameras = crowd(people, 500), dan_jax.Tracker(), dan_jax.Cameras(CAMERAS)
        start = time.perf_counter()
        tracker.warm_up(people)
        print(f"\n{people} boxes: warm_up {time.perf_counter() - start:.1f} s")
        times = np.diff([(tracker.update(frame), time.perf_counter())[1] for frame in scene]) * 1e6
        print(f"update: median {np.median(times):.0f} us, 99th percentile {np.percentile(times, 99):.0f} us")
        batched = seconds(lambda: [cameras.update([frame] * CAMERAS) for frame in scene[:10]])  # noqa: B023
        print(f"{CAMERAS} cameras in one step: {batched / 10 / CAMERAS * 1e6:.0f} us a camera", flush=True)


def cold(data_dir):
    with tempfile.TemporaryDirectory() as folder:
        track = ["-m", "dan_jax.main", "--mode=track", f"--output={folder}/tracks.txt"]
        track.append(f"--input={data_dir}/mot17-yolox/val/MOT17-09/det/det.txt")
        commands = {"import jax": ["-c", "import jax"], "sort": [*track, "--tracker=sort"]}
        for label, command in (commands | {"online": [*track, "--online"], "offline": track}).items():
            took = seconds(lambda: subprocess.run([sys.executable, *command], check=True), 2)  # noqa: B023
            print(f"new process, {label}: {took:.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--parts", nargs="+", default=["sort", "default", "live", "cold"])
    args = parser.parse_args()

    def workloads(folder):
        real = [peers.by_frame(each) for each in load_sequences(args.data_dir / folder, images=False)]
        made = {f"{people} boxes": [crowd(people, min(1000, 16_000 // people))] for people in CROWDS}
        return {folder.split("/")[0]: real} | made

    if "live" in args.parts:  # First, so that its warm-up really compiles.
        live()
    if "sort" in args.parts:
        ours = {"ours, track": lambda scenes: lambda: sort_jax.track(scenes)}
        ours["ours, update"] = updates(lambda _: sort_jax.Sort())
        show("SORT", ours | of_peers(peers.SORTS), workloads("mot17-labels/train"))
    if "default" in args.parts:
        ours = {"ours, update": updates(lambda rate: dan_jax.Tracker(frame_rate=rate))}
        ours |= {"ours, online": whole(online=True), "ours, offline": whole()}
        others = of_peers({"ByteTrack (trackers)": peers.PYTHON_BYTETRACK} | peers.MODERN)
        show("The default tracker", ours | others, workloads("mot17-yolox/val"))
    if "cold" in args.parts:
        cold(args.data_dir)


if __name__ == "__main__":
    main()
