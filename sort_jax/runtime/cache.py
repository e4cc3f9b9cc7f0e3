"""Compiled programs, kept between processes. An entry that is damaged, stale or unwritable is passed over."""

import contextlib
import functools
import hashlib
import importlib
import os
import pathlib
import tempfile
import time

import jax
import jaxlib

_MOST_ENTRIES = 150  # Of about 2 MB each.
_STARTED = time.time()


def folder() -> pathlib.Path | None:
    """Inside JAX's own cache if that is set and local, or else the user's. None if JAX's is turned off."""
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"]:
        return None
    root = settings["jax_compilation_cache_dir"]
    if not root or "://" in root:
        root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 - it never raises.
    return None if root.startswith("~") else pathlib.Path(root, "dan_jax", "programs")


def entry(package: str, description: str) -> pathlib.Path | None:
    """The file for one of a `package`'s programs. Its name changes with the source and with JAX."""
    place = folder()
    sources = [_source_digest(name) for name in (package, "sort_jax")]
    if place is None or None in sources:
        return None
    key = repr((description, sources, jax.__version__, jaxlib.__version__, os.environ.get("XLA_FLAGS")))
    return place / hashlib.sha256(key.encode()).hexdigest()


def read(path: pathlib.Path) -> bytes | None:
    with contextlib.suppress(OSError):
        with path.open("rb") as file:
            checksum = file.read(hashlib.sha256().digest_size)
            program = file.read()
        if checksum == _checksum(path, program):
            return program
    return None


def write(path: pathlib.Path, program: bytes) -> None:
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # Whoever writes here chooses what we run.
        with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
            draft = pathlib.Path(drafts, path.name)
            draft.write_bytes(_checksum(path, program) + program)
            draft.replace(path)
        entries = sorted(path.parent.glob("?" * len(path.name)), key=lambda each: each.stat().st_atime)
        for unused in entries[:-_MOST_ENTRIES]:
            unused.unlink()


def _checksum(path: pathlib.Path, program: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + program).digest()


@functools.cache
def _source_digest(package: str) -> str | None:
    """None if the files are missing or newer than this process, which may then be running other code."""
    roots = getattr(importlib.import_module(package), "__path__", ())
    files = sorted(file for root in roots for file in pathlib.Path(root).rglob("*.py"))
    with contextlib.suppress(OSError):
        digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
        if files and max(file.stat().st_ctime for file in files) < _STARTED:
            return digest
    return None
