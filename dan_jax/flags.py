"""The command line's flags, and which of them each mode takes."""

import argparse
import difflib
import os
from typing import Any, NoReturn

from dan_jax.errors import InputError
from dan_jax.tracking import methods

# The flags that a mode needs, and the others that it takes.
MODES = {
    "track": (
        "output",
        "input video detector every detections classes embeddings tracker online delay frames checkpoint keep_boxes "
        "ignore_classes min_score frame_rate device format review line zone",
    ),
    "count": ("results", "output line zone video frame_rate"),
    "review": ("results output", "video frame_rate"),
    "eval": ("truth results", "protocol output report video"),
    "render": ("results output", "video truth width frame_rate line zone"),
    "fit": ("data_dir output", "checkpoint frame_rate"),
    "train": ("config workdir", "data_dir distributed"),
}
_PATHS = (
    "input",
    "output",
    "video",
    "checkpoint",
    "truth",
    "report",
    "review",
    "data_dir",
    "workdir",
    "config",
    "detector",
    "detections",
    "embeddings",
)
_SHAPES = ("line", "zone")
_SWITCHES = ("online", "frames", "keep_boxes", "ignore_classes", "distributed")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """Returns the mode and the flags that were given. `--config.x.y=z` become `overrides`."""
    # In tracking, --report is a threshold and takes the place of the path.
    parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS, conflict_handler="resolve")
    parser.add_argument("--mode", choices=MODES)
    parser.add_argument("--tracker", choices=methods.METHODS)
    parser.add_argument("--protocol", choices=("official", "motmetrics"))
    parser.add_argument("--results", action="append", type=path)
    for name in _SHAPES:
        parser.add_argument(f"--{name}", action="append", type=shape)
    for name, kind in {
        **dict.fromkeys(_PATHS, path),
        "min_score": float,
        "frame_rate": float,
        "delay": float,
        "width": int,
        "every": int,
        "classes": names,
        "device": str,
        "format": str,
    }.items():
        parser.add_argument(f"--{name}", type=kind)
    settings = {flag.split("=")[0] for flag in arguments if flag.startswith("--config.")}
    for flag in sorted(settings):
        parser.add_argument(flag, nargs="?", const="true", dest=flag)
    for name in _SWITCHES:
        parser.add_argument(f"--{name}", nargs="?", const=True, type=switch)
        parser.add_argument(f"--no{name}", action="store_false", dest=name)
    given, unknown = parser.parse_known_args(arguments)
    tracker_settings: tuple[str, ...] = ()
    if getattr(given, "mode", None) == "track":
        tracker_settings = methods.load(getattr(given, "tracker", "flow"), methods.Options()).SETTINGS
        for name in tracker_settings:
            parser.add_argument(f"--{name}", type=float)
        given, unknown = parser.parse_known_args(arguments)
    if unknown:
        known = [f"--{name}" for name in ("mode", *" ".join(sum(MODES.values(), ())).split(), *tracker_settings)]
        nearest = difflib.get_close_matches(unknown[0].split("=")[0], known, n=1, cutoff=0.75)
        parser.error(f"{unknown[0]} is not a flag" + "".join(f"; did you mean {flag}" for flag in nearest))

    options = vars(given)
    overrides = {flag.removeprefix("--config."): options.pop(flag) for flag in list(options) if flag in settings}
    mode = options.pop("mode", "train" if "config" in options else None)
    if mode is None:
        parser.error("give --mode=track, count, review, eval, render or fit, or --config to train")
    needed, optional = map(str.split, MODES[mode])
    if overrides and mode != "train":
        parser.error(f"--mode={mode} takes no --config settings")
    if extra := [name for name in options if name not in (*needed, *optional, *tracker_settings)]:
        parser.error(f"--mode={mode} does not take --{extra[0]}")
    if mode == "track" and "detector" not in options:
        needed.insert(0, "input")
    if missing := [f"--{name}" for name in needed if name not in options]:
        parser.error(f"--mode={mode} needs {' and '.join(missing)}")
    for name in options.keys() & _SHAPES:
        named = options.pop(name)
        options[f"{name}s"] = {title or f"{name} {place}": points for place, (title, points) in enumerate(named, 1)}
        if len(options[f"{name}s"]) < len(named):
            parser.error(f"each --{name} needs a name of its own")
    if options.pop("distributed", False):
        overrides["train.hosts.detect"] = "true"
    return mode, options | ({"overrides": overrides} if mode == "train" else {})


def path(text: str) -> str:
    """Shells leave the ~ in --flag=~/x alone. The result stays a string, since pathlib would break gs://."""
    if not text:
        raise ValueError(text)
    return os.path.expanduser(text)  # noqa: PTH111


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def shape(text: str) -> tuple[str, list[float]]:
    name, _, points = text.rpartition(":")
    try:
        return name, [float(number) for number in points.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} must be NAME:X1,Y1,X2,Y2 and so on") from None


def switch(text: str) -> bool:
    return bool(["false", "true", "0", "1"].index(text.lower()) % 2)
