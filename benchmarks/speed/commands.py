"""Whole commands in new processes, and scoring and fitting from Python."""

import os
import pathlib
import subprocess
import sys
import tempfile

import dan_jax
from benchmarks.speed.timing import once


def python(*arguments):
    """A new process. The first finds no compiled code, and the others find what it left."""
    scratch = tempfile.TemporaryDirectory()

    def run():
        command = [sys.executable, *(argument.replace("SCRATCH", scratch.name) for argument in arguments)]
        subprocess.run(
            command, check=True, capture_output=True, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": scratch.name}
        )

    return once(run)


def command(*flags):
    return python("-m", "dan_jax.main", *flags)


def scoring(truth, by):
    """Scores SORT's results from files."""
    scratch = tempfile.TemporaryDirectory()
    results = pathlib.Path(scratch.name, "sort")
    list(command("--mode=track", "--tracker=sort", f"--input={truth}", f"--output={results}").run())
    if by == "command":
        work = command("--mode=eval", f"--truth={truth}", f"--results={results}")
    elif by == "function":
        work = once(lambda: dan_jax.evaluate(truth, results))
    else:
        from benchmarks.official import trackeval_scores

        work = once(lambda: trackeval_scores(truth, results))
    return work._replace(run=lambda _=scratch: work.run())  # The folder lasts as long as the work.
