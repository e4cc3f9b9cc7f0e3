"""How the program, unlike the library, treats its process: quiet, and one line for an error."""

import contextlib
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator

import tqdm

from dan_jax.errors import InputError


@contextlib.contextmanager
def program() -> Iterator[None]:
    """Wraps a command."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", str(int(not sys.stderr.isatty())))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logging.getLogger("absl").addFilter(lambda record: record.levelno >= logging.ERROR)
    warnings.showwarning = lambda message, *_: _say(f"warning: {message}")  # type: ignore[assignment]
    # Leaving by an exception lets drafts be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("interrupted")
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, MemoryError) as error:
        _say("error: out of memory; split the input" if isinstance(error, MemoryError) else f"error: {error}")
        sys.exit(1)


def _say(message: str) -> None:
    line = "".join(mark if mark.isprintable() else " " for mark in message)
    tqdm.tqdm.write(f"dan-jax: {line}", sys.stderr)
