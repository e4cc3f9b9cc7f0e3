"""The one training loop."""

import contextlib
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from dan_jax.errors import InputError
from dan_jax.progress import progress
from dan_jax.training import pipeline, settings
from dan_jax.training.step import initial_state, make_step
from dan_jax.training.task import Task, Variables


def train(task: Task, config: ConfigDict, workdir: epath.PathLike | None = None) -> Variables:
    options = config.train
    settings.check(options)
    state, step = initial_state(task, options), make_step(task, options)
    for batch in progress(pipeline.batches(task.example, options), total=options.steps):
        state, metrics = step(state, batch, {})
        if not np.isfinite(metrics["loss"]):
            raise InputError("the loss is not finite; lower config.train.learning_rate")
    return jax.device_get(state["variables"])
