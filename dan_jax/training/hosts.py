"""Several processes as one run, through `jax.distributed`. With one process, everything here is trivial."""

import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import tqdm
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from dan_jax.errors import InputError


def connect(hosts: ConfigDict) -> None:
    """Joins the other processes if `config.train.hosts` asks for it. Call it before JAX computes anything."""
    if not (hosts.detect or hosts.coordinator or hosts.count != 1):
        return
    address, _, port = hosts.coordinator.rpartition(":")
    if not hosts.detect and not (address and port.isdigit() and 0 <= hosts.index < hosts.count):
        raise InputError("config.train.hosts needs detect, or a coordinator as HOST:PORT and an index below count")
    # JAX's own SIGTERM handler would swallow the signal outside the loop, which has a handler of its own.
    jax.config.update("jax_enable_preemption_service", False)
    timeouts = dict.fromkeys(("heartbeat_timeout_seconds", "shutdown_timeout_seconds"), hosts.timeout_seconds)
    try:
        if hosts.detect:
            jax.distributed.initialize(**timeouts)
        else:
            jax.distributed.initialize(
                hosts.coordinator,
                hosts.count,
                hosts.index,
                cluster_detection_method="deactivate",
                coordinator_bind_address=hosts.coordinator,
                **timeouts,
            )
    except ValueError as error:
        raise InputError(f"config.train.hosts: no Slurm job or TPU pod to join: {error}") from None


def is_first() -> bool:
    """Whether this is the host that writes logs and results."""
    return jax.process_index() == 0


def say(line: str) -> None:
    """Tells the user something, once for all hosts."""
    if is_first():
        tqdm.tqdm.write(line, sys.stderr)


def share[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Maps `function` over `items`, each host taking its turn, and gives every host all the results.

    An `InputError` on one host is raised on all, so that none is left waiting.
    """
    count = jax.process_count()
    if count == 1:
        return [function(item) for item in items]
    try:
        shares = _gather([function(item) for item in items[jax.process_index() :: count]])
    except InputError as error:
        shares = _gather(error)
    for results in shares:
        if isinstance(results, InputError):
            raise results
    return [shares[index % count][index // count] for index in range(len(items))]


def once[Result](function: Callable[[], Result]) -> Result:
    """Runs `function` on the first host, while the others wait for its result."""
    return share(lambda _: function(), [None])[0]


def _gather(value: Any) -> list[Any]:
    message = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = multihost_utils.process_allgather(np.array(len(message))).max()
    messages = multihost_utils.process_allgather(np.pad(message, (0, longest - len(message))))
    return [pickle.loads(row.tobytes()) for row in messages]  # These come from this run's own processes.
