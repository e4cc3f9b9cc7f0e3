"""DAN beside the paper's network in plain PyTorch: python -m benchmarks.dan_speed --data_dir=DIR [--training]

Tracking takes 1080p JPEG frames, with 30 objects and 30 frames of history. A training step takes --batch
pairs at 900 x 900. Each side runs in a process of its own, after a warm-up, and uses every core.
"""

import argparse
import concurrent.futures
import multiprocessing
import pathlib
import resource
import time

import numpy as np
from PIL import Image

from dan_jax.report.tables import text_table

OBJECTS, HISTORY = 30, 30


def seconds(call, repeats):
    """On the clock, and summed over cores."""
    call()
    start = np.array([time.perf_counter(), time.process_time()])
    for _ in range(repeats):
        call()
    return ([time.perf_counter(), time.process_time()] - start) / repeats


def torch_tracking(arguments):
    import torch

    from benchmarks.dan_torch import SLOTS, PlainDAN

    model, centres = PlainDAN().eval(), torch.rand(1, SLOTS, 1, 2)

    @torch.inference_mode()
    def frame():
        image = Image.open(arguments.sequence / "img1/000001.jpg").resize(
            (900, 900), Image.Resampling.BILINEAR
        )
        features = model.features(
            torch.tensor(np.array(image)).permute(2, 0, 1)[None].contiguous() - 115.0, centres
        )
        return [model.logits(features, features).softmax(-1) for _ in range(HISTORY)]

    return seconds(frame, arguments.repeats)


def our_tracking(embedder, arguments, repeats):
    from dan_jax.affinity.association import Associator
    from dan_jax.data.load import load_sequences

    [sequence], tracker = load_sequences(arguments.sequence), Associator(embedder)
    corners, images = sequence.truth.corners[:OBJECTS], sequence.images.read(sequence.frames)
    ids, ages = np.tile(np.arange(OBJECTS) + 1, HISTORY), np.arange(HISTORY)[::-1].repeat(OBJECTS) / HISTORY
    tracker.update(next(images), corners)
    full = tracker.state | {"features": tracker.state["features"][ids - 1], "owners": ids, "ages": ages}

    def frame():
        tracker.state = full
        tracker.update(next(images), corners)

    return seconds(frame, repeats)


def paper_tracking(arguments):
    import jax

    from dan_jax.affinity.embedder import Embedder
    from dan_jax.affinity.model import DAN

    variables = jax.jit(DAN().initial_variables)(jax.random.key(0))
    return our_tracking(Embedder(DAN(), variables), arguments, arguments.repeats)


def fast_tracking(arguments):
    from dan_jax.affinity.embedder import Embedder

    return our_tracking(Embedder.load(), arguments, 100 * arguments.repeats)


def torch_training(arguments):
    import torch

    from benchmarks.dan_torch import SLOTS, PlainDAN

    model = PlainDAN()
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=5e-4)
    inputs = torch.randn(arguments.batch, 2, 3, 900, 900), torch.rand(arguments.batch, SLOTS, 1, 2)

    def step():
        optimizer.zero_grad()
        model.loss(*inputs).backward()
        optimizer.step()

    return seconds(step, arguments.repeats)


def our_training(arguments):
    import jax

    from dan_jax.config_files import load_config
    from dan_jax.data.load import load_sequences
    from dan_jax.training import dan_task, pipeline, step

    config = load_config("mot17_original", {"train.batch_size": str(arguments.batch)})
    task = dan_task.make_task(config, load_sequences(arguments.sequence), [])
    state, update = step.initial_state(task, config.train), step.make_step(task, config.train)
    batch = pipeline.batches(task.example, config.train)[0]

    def one_step():
        nonlocal state
        state, _ = jax.block_until_ready(update(state, batch, {}))

    return seconds(one_step, arguments.repeats)


def measured(side, arguments):
    row = dict(zip(("ms", "core-ms"), 1000 * side(arguments), strict=True))
    return row | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    parser.add_argument("--training", action="store_true")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    arguments.sequence = arguments.data_dir / "MOT17/train/MOT17-02-SDP"
    sides = {"PyTorch": torch_tracking, "ours, the paper's": paper_tracking, "ours, fast": fast_tracking}
    if arguments.training:
        sides = {"PyTorch": torch_training, "ours": our_training}
    rows = {}
    with concurrent.futures.ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for label, side in sides.items():
            rows[label] = pool.submit(measured, side, arguments).result()
            rows[label]["ratio"] = rows["PyTorch"]["ms"] / rows[label]["ms"]
    print(text_table(rows, ("ms", "core-ms", "ratio", "peak GB")))


if __name__ == "__main__":
    main()
