"""Every feature through every interface, beside its peer: python -m benchmarks.speed --data_dir=DIR

"us" is wall-clock microseconds a frame, or for the whole work where it has no frames, in the best run after
the first. "compile" is what the first took beyond that. The median and 99th percentile are of single calls.
"ratio" is the time of the fastest peer marked * over the row's. Our times include padding and conversion,
and the peers get their inputs ready-made.
"""

import argparse
import collections
import pathlib
from functools import partial
from typing import NamedTuple

from benchmarks.scenes import crowd, real
from benchmarks.speed import boxes, commands, dan, pictures
from benchmarks.speed.timing import measure
from dan_jax.data.formats import suffixes
from dan_jax.report.tables import text_table

CROWDS, LENGTHS = (5, 50, 200, 1000), (100, 1000, 10_000, 100_000)
PICTURES = ((854, 480), (1920, 1080), (3840, 2160))
COLUMNS = ("us", "ratio", "median", "p99", "compile, s", "cores", "peak MB")
BYTETRACK, BOTSORT = "ByteTrack (trackers)", "BoT-SORT with camera motion (trackers)"
NATIVE = ("ByteTrack (pyxtrackers)", "OC-SORT (pyxtrackers)", "BoT-SORT (trackforge)")
DEFAULT = {
    "ours, update": boxes.tracker_update,
    "ours, online": partial(boxes.track, online=True),
    "ours, offline": boxes.track,
}


class Race(NamedTuple):
    title: str
    sides: dict  # Each label's way to prepare its `Work`.
    axis: str = ""  # Where it is plotted.
    size: int = 0


def on(scenes, ours, *peers):
    others = {label: partial(boxes.peer, label.rstrip("*")) for label in peers}
    return {label: partial(prepare, scenes) for label, prepare in (ours | others).items()}


def sort(root):
    labels = {"mot17-labels": (0, partial(real, root / "mot17-labels/train"))}
    for name, (size, scenes) in (labels | {f"{n} boxes": (n, partial(crowd, n)) for n in CROWDS}).items():
        ours = {"ours, track": boxes.sort_track} | ({"ours, pure": partial(boxes.pure, method="sort")} if size else {})
        native = on(scenes, ours, "SORT (pyxtrackers)*", "SORT (trackforge)*")
        yield Race(f"SORT on whole sequences, {name}", native, "SORT: boxes a frame", size)
        live = on(scenes, {"ours, update": boxes.sort_update}, "SORT (trackers)*")
        yield Race(f"SORT frame by frame, {name}", live, "SORT: boxes a frame", size)


def default(root):
    scenes = partial(real, root / "mot17-yolox/val")
    yield Race("The default tracker, mot17-yolox", on(scenes, DEFAULT, BYTETRACK + "*", *NATIVE))
    for size in CROWDS:
        ours = DEFAULT | {"ours, pure": partial(boxes.pure, method="flow")}
        sides = on(partial(crowd, size), ours, BYTETRACK + "*", *NATIVE)
        yield Race(f"The default tracker, {size} boxes", sides, "Default tracker: boxes a frame", size)


def lengths(_):
    for frames in LENGTHS:
        ours = DEFAULT | {"ours, SORT": boxes.sort_track}
        sides = on(partial(crowd, 10, frames), ours, BYTETRACK + "*")
        yield Race(f"{frames:,} frames of 10 boxes", sides, "Frames of 10 boxes", frames)


def cameras(_):
    for size in (5, 15, 50):
        ways = {
            "ours, together": partial(boxes.cameras, together=True),
            "ours, apart*": partial(boxes.cameras, together=False),
        }
        yield Race(f"{boxes.CAMERAS} cameras, {size} boxes each", on(partial(crowd, size), ways))


def video(root):
    folder = root / "mot17-video/val"
    modes = {
        "ours, online": partial(pictures.track, folder, online=True),
        "ours, offline": partial(pictures.track, folder),
    }
    yield Race("The default tracker on mot17-video, 1080p JPEG", modes)
    for size in PICTURES:
        ways = {
            "ours, update": pictures.update,
            "ours, from H.264": pictures.from_video,
            BOTSORT + "*": partial(pictures.peer, BOTSORT),
        }
        sides = {label: partial(way, folder / "MOT17-02", size) for label, way in ways.items()}
        yield Race(f"With frames, {size[1]}p", sides, "With frames: picture height", size[1])
        render = {"ours, render": partial(pictures.from_video, folder / "MOT17-02", size, render=True)}
        yield Race(f"Drawing a film, {size[1]}p", render, "With frames: picture height", size[1])


def cli(root):
    file = root / "mot17-yolox/val/MOT17-09/det/det.txt"
    track = partial(commands.command, "--mode=track", f"--input={file}", "--output=SCRATCH/tracks.txt")
    sides = {
        "ours, SORT": partial(track, "--tracker=sort"),
        "ours, online": partial(track, "--online"),
        "ours, offline": track,
    }
    yield Race("One short file, new process", sides | {"import jax*": partial(commands.python, "-c", "import jax")})


def answers(root):
    for size in (10, 100):
        ways = {
            "online*": partial(boxes.track, online=True),
            "a delay of 1 s": partial(boxes.track, delay=1.0),
            "online, 512 numbers a box": partial(boxes.with_embeddings, online=True),
            "offline, 512 numbers a box": boxes.with_embeddings,
            "count": boxes.count,
        }
        ways |= {f"write and read {suffix}": partial(boxes.round_trip, suffix=suffix) for suffix in suffixes.WRITTEN}
        yield Race(f"From tracks to answers, {size} boxes", on(partial(crowd, size, 300), ways))


def fit(root):
    flags = "--mode=fit", f"--data_dir={root}/dancetrack/train", "--output=SCRATCH/weights.safetensors"
    yield Race("Fitting to dancetrack/train, new process", {"ours": partial(commands.command, *flags)})


def scoring(root):
    ways = {"ours, evaluate": "function", "ours, new process": "command", "TrackEval*": "TrackEval"}
    sides = {label: partial(commands.scoring, root / "mot17-labels/train", by) for label, by in ways.items()}
    yield Race("Scoring mot17-labels", sides)


def papers(root):
    from benchmarks.speed import flow_layer

    folder = root / "MOT17/train/MOT17-02-SDP"
    for title, ways in {
        "DAN on a frame": {
            "ours, the paper's": dan.paper,
            "ours, fast": dan.fast,
            "PyTorch*": dan.torch_tracking,
        },
        "DAN's training step": {"ours": dan.training, "PyTorch*": dan.torch_training},
        "The flow layer": {
            "ours, solve and gradient": flow_layer.ours,
            "null-space gradient*": flow_layer.null_space,
        },
    }.items():
        yield Race(title, {label: partial(way, folder) for label, way in ways.items()})


def main():
    parts = {
        part.__name__: part for part in (sort, default, lengths, cameras, video, cli, answers, fit, scoring, papers)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--plot", help="an image file for time against size")
    args = parser.parse_args()
    curves = collections.defaultdict(lambda: collections.defaultdict(dict))
    for race in (race for name in args.parts for race in parts[name](args.data_dir)):
        rows = measure(race.sides)
        peers = [row["us"] for label, row in rows.items() if label.endswith("*")]
        for label, row in rows.items():
            row.update({"ratio": min(peers) / row["us"]} if peers else {})
            if race.size:
                curves[race.axis][label.rstrip("*")][race.size] = row["us"]
        print(f"\n{race.title}\n{text_table(rows, COLUMNS)}", flush=True)
    if args.plot and curves:
        from benchmarks.speed.plot import draw

        draw(curves, args.plot)


if __name__ == "__main__":
    main()
