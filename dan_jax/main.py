"""dan-jax: multi-object tracking. Examples:

  dan-jax --mode=track --video=clip.mp4 --detector=NAME --output=tracks.csv
  dan-jax --mode=track --input=boxes.csv --output=tracks.csv [--video=clip.mp4]
  dan-jax --mode=count --results=tracks.csv --line=gate:0,540,1920,540
  dan-jax --mode=render --results=tracks.csv --video=clip.mp4 --output=film.mp4
  dan-jax --mode=review --results=tracks.csv --video=clip.mp4 --output=page.html
  dan-jax --mode=eval --truth=gt.txt --results=tracks.txt [--report=report.html]
  dan-jax --mode=fit --data_dir=my_clips --output=weights.safetensors
  dan-jax --config=mot17_fast --data_dir=MOT17 --workdir=runs/a

Files are .csv .parquet .txt (MOTChallenge, KITTI) .xml (CVAT) or .json (COCO).
track   --classes=car,truck  --every=N (frames)  --detections=FILE (saves them)
        --online  --delay=SECONDS  --embeddings=FILE.npy  --noframes  --device
        --tracker=flow|dan|sort|paper_flow  --checkpoint=PATH|simulated
        --keep_boxes  --ignore_classes  --min_score=X  --frame_rate=FPS
        --format=csv (in a folder)  --review=page.html  --max_lost_seconds=5
count   --line=NAME:X1,Y1,X2,Y2  --zone=NAME:X1,Y1,X2,Y2,X3,Y3...  --output=FILE
        Repeat --line and --zone for more. track and render take them too.
eval    --output=scores.json  --protocol=official|motmetrics  --results again
render  --truth=PATH (shows errors)  --width=PIXELS  --results again (alongside)
fit     --checkpoint=PATH (weights to start from)  --frame_rate=FPS
train   --config=FILE or a packaged name  --config.x.y=z changes any setting
        --distributed joins a Slurm job or TPU pod.  --version prints ours.
"""

import signal
import sys
from typing import Any

import dan_jax
from dan_jax import api, console, flags
from dan_jax.errors import InputError
from dan_jax.report.tables import sequence_table, table


def main(arguments: list[str]) -> None:
    if not arguments or {"-h", "--help"} & set(arguments):
        print(__doc__, end="")
        return
    if "--version" in arguments:
        print(f"dan-jax {dan_jax.__version__}")
        return
    mode, options = flags.parse(arguments)
    if mode == "track":
        _track(options.pop("lines", None), options.pop("zones", None), options)
    elif mode == "count":
        _count(_only(options.pop("results")), **options)
    elif mode == "review":
        api.review(_only(options.pop("results")), **options)
    elif mode == "render":
        api.render(api.labelled(options.pop("results")), **options)
    elif mode == "fit":
        print(table(api.fit(**options)))
    elif mode == "eval":
        scores = api.compare(results=api.labelled(options.pop("results")), **options)
        print(table(scores) if len(scores) > 1 else sequence_table(*scores.values()))
    elif scores := _train(**options):  # Of several hosts, only the first has scores.
        by_mean = any(entry.get("protocol") == "motmetrics" for entry in scores.values())
        print("Means over sequences:\n" + table(scores, row="mean") if by_mean else table(scores))


def _track(lines: Any, zones: Any, options: dict[str, Any]) -> None:
    if not (lines or zones):
        api.track(**options)
        return
    from dan_jax.evaluation.counts import Shapes

    Shapes.of(lines, zones)  # A slip in them should not wait for the detector.
    tracks = api.track(**options)
    _count(_only(list(tracks.values())) if isinstance(tracks, dict) else tracks, lines, zones)


def _count(results: Any, lines: Any = None, zones: Any = None, **options: Any) -> None:
    from dan_jax.evaluation.counts import Shapes, totals

    events = api.count(results, lines=lines, zones=zones, **options)
    print(totals(events, Shapes.of(lines, zones)).to_string(index=False, na_rep="", float_format="%.1f"))


def _only(results: list[Any]) -> Any:
    if len(results) > 1:
        raise InputError(f"this is for one sequence's tracks, but there are {len(results)}")
    return results[0]


def _train(config: str, workdir: str, overrides: dict[str, str], data_dir: str | None = None) -> dict[str, Any]:
    from dan_jax.config_files import load_config
    from dan_jax.training import experiment

    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A gentle exit would wait for the other hosts.
    return experiment.run(load_config(config, overrides), data_dir, workdir)


def run() -> None:
    with console.program():
        main(sys.argv[1:])


if __name__ == "__main__":
    run()
