"""The one training loop."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dan_jax.training import hosts, pipeline, settings
from dan_jax.training.monitor import open_monitor
from dan_jax.training.step import initial_state, make_step, on_devices
from dan_jax.training.task import Task, Variables
from sort_jax.runtime.numerics import usual_numerics


@usual_numerics()
def train(task: Task, config: ConfigDict, workdir: epath.PathLike | None = None) -> Variables:
    """Trains as `config.train` says, and returns the variables as host arrays.

    With a `workdir` it logs there, keeps checkpoints there and resumes from the last one.
    On SIGTERM to any host, it saves and every host exits with status 143.
    """
    options, folder = config.train, None if workdir is None else epath.Path(workdir)
    settings.check(options)
    batches = pipeline.batches(task.example, options)
    state, step = initial_state(task, options), make_step(task, options)

    with contextlib.ExitStack() as stack:
        terminated, checkpoints = threading.Event(), None
        if folder:
            from dan_jax.training.checkpoints import open_checkpoints  # Orbax is slow to import.

            stack.enter_context(_noting_sigterm(terminated))
            checkpoints = stack.enter_context(open_checkpoints(folder))
            state = checkpoints.restore(state)
        start, state, saved_at = int(state["step"]), on_devices(state, options), time.monotonic()
        if start:
            hosts.say(f"Resuming after step {start} of {options.steps}")
        monitor = stack.enter_context(open_monitor(folder, options, start, task.cpu_advice))
        remaining = stack.enter_context(contextlib.closing(pipeline.prefetch(batches[start:], options)))
        voters = np.ones(settings.local_devices(options), np.float32)
        save_every, eval_every, last = options.checkpoint_seconds, options.eval_every, options.steps

        for number, batch in enumerate(remaining, start + 1):
            # Signals and clocks differ between hosts, so they vote within the step and act together.
            votes = {"vote/stop": terminated.is_set(), "vote/save": time.monotonic() - saved_at >= save_every}
            state, metrics = step(state, batch, {name: vote * voters for name, vote in votes.items()})
            monitor.add(number, metrics)
            stop = monitor.latest.get("vote/stop")
            if checkpoints and (stop or monitor.latest.get("vote/save") or number == last):
                monitor.catch_up()  # A step that diverged is never saved.
                checkpoints.save(state)
                monitor.latest, saved_at = {}, time.monotonic()
            if stop:
                hosts.say(f"Stopped after step {number}; run the same command to resume")
                raise SystemExit(128 + signal.SIGTERM)
            if task.evaluate and (number == last or (eval_every and number % eval_every == 0)):
                monitor.catch_up()
                monitor.report(number, task.evaluate(jax.device_get(state["variables"])))
        monitor.catch_up()
    return jax.device_get(state["variables"])


@contextlib.contextmanager
def _noting_sigterm(terminated: threading.Event) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # Only the main thread gets signals.
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
    if terminated.is_set():  # It came too late for a vote, and the last checkpoint is written.
        raise SystemExit(128 + signal.SIGTERM)
