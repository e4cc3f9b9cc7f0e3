"""Batches for the loop. Example i of step s depends on the seed, s and i alone.

So the step number is the whole data position, and any number of hosts and devices see the same batches.
"""

from collections.abc import Callable

import grain
import jax
import numpy as np
from ml_collections import ConfigDict

from dan_jax.training.settings import local_devices
from dan_jax.training.task import Batch


def batches(example: Callable[[np.random.Generator], Batch], train: ConfigDict) -> grain.MapDataset:
    """This host's share of each step's batch, shaped (devices, accumulation, examples, ...)."""
    mine = np.split(np.arange(train.batch_size), jax.process_count())[jax.process_index()].tolist()
    devices, seed = local_devices(train), train.seed
    shape = (devices, train.accumulation, len(mine) // devices // train.accumulation)

    def batch(step: int) -> Batch:
        examples = [example(np.random.default_rng([seed, step, index])) for index in mine]
        return jax.tree.map(lambda *rows: np.reshape(rows, shape + np.shape(rows[0])), *examples)

    return grain.MapDataset.range(train.steps).map(batch)


def prefetch(dataset: grain.MapDataset, train: ConfigDict) -> grain.DatasetIterator:
    """Iterates over `dataset`, with threads at work on the batches to come."""
    options = grain.ReadOptions(num_threads=train.threads, prefetch_buffer_size=2 * train.threads)
    return iter(dataset.to_iter_dataset(options))
