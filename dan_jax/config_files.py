"""Loading an experiment's config from a file or from the package, with overrides from the command line."""

import ast
import difflib
import pathlib
import runpy
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from dan_jax.errors import InputError

_PACKAGE = pathlib.Path(__file__).parent
_FOLDERS = (_PACKAGE / "configs", _PACKAGE.parent / "configs")  # Installed, and in a checkout.


def load_config(name: str, overrides: Mapping[str, str]) -> ConfigDict:
    """Runs `get_config()` of a Python file, or of a packaged config such as "mot17_fast".

    `overrides` maps dotted names, such as "train.steps", to their new values as text.
    """
    path = pathlib.Path(name)
    if not path.is_file():
        folder = next(filter(pathlib.Path.is_dir, _FOLDERS))
        packaged = {file.stem: file for file in sorted(folder.glob("[!_]*.py"))}
        if path.stem not in packaged or str(path.parent) not in (".", "configs"):
            raise InputError(f"{name}: no such config; give a Python file or one of {', '.join(packaged)}")
        path = packaged[path.stem]
    try:
        config = ConfigDict(runpy.run_path(str(path))["get_config"]())
    except Exception as error:  # The file is the user's own program, so it may fail in any way.
        raise InputError(f"{path}: get_config() failed with {type(error).__name__}: {error}") from None
    for setting, text in overrides.items():
        _override(config, setting, text)
    return config


def _override(config: ConfigDict, setting: str, text: str) -> None:
    known = _settings(config)
    if setting not in known:
        nearest = difflib.get_close_matches(setting, known, n=1, cutoff=0)
        raise InputError(f"--config.{setting}: no such setting; the nearest is --config.{''.join(nearest)}")
    *parents, name = setting.split(".")
    for parent in parents:
        config = config[parent]
    kind = config.get_type(name)
    try:
        config[name] = _parse(text, kind)
    except SyntaxError, TypeError, ValueError:
        raise InputError(
            f"--config.{setting} is {text!r}; it must be a {kind.__name__}, like {config[name]!r}"
        ) from None


def _settings(config: ConfigDict, prefix: str = "") -> list[str]:
    names: list[str] = []
    for name, value in config.items():
        names += _settings(value, f"{prefix}{name}.") if isinstance(value, ConfigDict) else [prefix + name]
    return names


def _parse(text: str, kind: type) -> Any:
    if kind is str:
        return text
    try:
        value = ast.literal_eval(text.capitalize() if kind is bool else text)
    except SyntaxError, ValueError:
        value = tuple(text.split(",")) if kind in (tuple, list) else text  # Names need no quotes.
    if kind in (tuple, list):
        return kind(value if isinstance(value, tuple | list) else [value])
    return value
