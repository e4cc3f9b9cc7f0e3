"""Folders that may be in a bucket (gs://), made local for the code that reads and writes files."""

import concurrent.futures
import contextlib
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterator

from etils import epath

from dan_jax.errors import InputError


def is_remote(path: epath.PathLike) -> bool:
    scheme, is_url, _ = os.fspath(path).partition("://")
    if is_url and scheme != "gs":
        raise InputError(f"{path}: must be a local path or start with gs://")
    return bool(is_url)


def absolute(path: epath.PathLike) -> epath.Path:
    return epath.Path(path) if is_remote(path) else epath.Path(path).resolve()


@contextlib.contextmanager
def fetched(folder: str) -> Iterator[str]:
    """Yields a local copy of a remote folder, or a local folder as it is."""
    if not is_remote(folder):
        yield folder
        return
    source = epath.Path(folder)
    if not source.is_dir():
        raise InputError(f"{folder}: no such folder")
    with tempfile.TemporaryDirectory() as name:
        _copy(source, epath.Path(name, source.name))
        yield str(epath.Path(name, source.name))


@contextlib.contextmanager
def staged(folder: epath.PathLike) -> Iterator[tuple[pathlib.Path, Callable[[], None]]]:
    """Yields a local folder to write in and a function that uploads it, which also runs on leaving.

    A local `folder` is its own stage.
    """
    if not is_remote(folder):
        yield pathlib.Path(folder), lambda: None
        return
    with tempfile.TemporaryDirectory() as name:

        def upload() -> None:
            _copy(epath.Path(name), epath.Path(folder))

        try:
            yield pathlib.Path(name), upload
        finally:
            upload()


def _copy(source: epath.Path, target: epath.Path) -> None:
    def copy(file: epath.Path) -> None:
        place = target / os.fspath(file).removeprefix(f"{source}/")
        if not is_remote(place):  # A bucket has no real folders.
            place.parent.mkdir(parents=True, exist_ok=True)
        file.copy(place, overwrite=True)

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        list(pool.map(copy, files(source)))


def files(folder: epath.Path) -> Iterator[epath.Path]:
    """Every file under a folder, if there is one. epath's own `walk` loses the gs:// prefix."""
    for path in folder.iterdir() if folder.is_dir() else ():
        # A bucket lists a folder's marker object among its contents, with no name or with the folder's.
        if path != folder and (path.name != folder.name or path.exists()):
            yield from files(path) if path.is_dir() else [path]
