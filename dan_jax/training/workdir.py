"""A run's folder, local or in a bucket, and the config that it belongs to."""

import contextlib
import itertools
import json
from collections.abc import Iterator

from etils import epath
from ml_collections import ConfigDict

from dan_jax.data.storage.archive import WEIGHTS_NAME, Tree
from dan_jax.data.storage.atomic import replacing
from dan_jax.data.storage.buckets import absolute, files, staged
from dan_jax.errors import InputError
from dan_jax.training import hosts, settings

FORMAT_VERSION = 2  # Of the folder and its checkpoints.
CONFIG_NAME = "config.json"


@contextlib.contextmanager
def claimed(folder: epath.Path, config: ConfigDict, data_dir: str | None) -> Iterator[None]:
    """Records the config in a new folder, and refuses a folder that belongs to another run."""
    record = folder / CONFIG_NAME
    data_dir = data_dir and str(absolute(data_dir))
    run = {"format_version": FORMAT_VERSION, "data_dir": data_dir, "config": json.loads(config.to_json())}
    hosts.once(lambda: _claim(record, run))
    try:
        yield
    finally:
        # A run that failed before it made anything must not stand in the way of the corrected command.
        if hosts.is_first() and list(itertools.islice(files(folder), 2)) == [record]:
            record.unlink()


def _claim(record: epath.Path, run: Tree) -> None:
    if record.exists():
        conflict = _conflict(record.read_bytes(), run)
    elif (record.parent / WEIGHTS_NAME).exists() or any(files(record.parent / "checkpoints")):
        conflict = f"holds a run with no {CONFIG_NAME}"
    else:
        with staged(record.parent) as (folder, _), replacing(folder / CONFIG_NAME) as draft:
            draft.write_text(json.dumps(run, indent=2))
        return
    if conflict:
        raise InputError(f"{record.parent}: {conflict}; choose another --workdir")


def _conflict(text: bytes, run: Tree) -> str | None:
    try:
        stored = dict(_flatten(_upgraded(json.loads(text))))
    except ValueError, LookupError, TypeError:
        stored = {}
    if stored.get("format_version") != FORMAT_VERSION:
        return f"its {CONFIG_NAME} is not from this version of dan_jax"
    asked = dict(_flatten(run))
    free = tuple(f"config.train.{name}" for name in settings.OPERATIONAL)
    changes = [
        f"{name}={stored.get(name)!r} (now {asked.get(name)!r})"
        for name in stored | asked
        if stored.get(name) != asked.get(name) and not name.startswith(free)
    ]
    more = f" and {len(changes) - 3} more" if changes[3:] else ""
    return f"holds a run with {', '.join(changes[:3])}{more}" if changes else None


def _upgraded(run: Tree) -> Tree:
    """A record of format version 1, as this version would have written it."""
    if run["format_version"] != 1:
        return run
    config = run["config"]
    if config.get("experiment") == "dan":
        config["trunk_cache"] = ""
        config["model"] |= {"keep_shape": False, "antialias": True}
        config["augment"]["crowding"] = 0.0
        config["data"]["portrait_folders"] = [""]
        if "kitti/training" in config["data"]["train_folders"]:  # KITTI's val list is now read from its file.
            others = [name for name in config["data"]["train_without"] if not name.isdigit()]
            config["data"]["train_without"] = others or [""]
    if config.get("experiment") == "flow":
        config["model"]["alfd"] = False
    return run | {"format_version": FORMAT_VERSION}


def _flatten(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _flatten(child, f"{name}.{key}" if name else key)
    else:
        yield name, value
