"""Time and memory along live streams whose objects come and go: python -m benchmarks.long_streams"""

import argparse
import resource
import time

import numpy as np

import dan_jax

OBJECTS = 8
WIDTH = 128
STREAMS = {"boxes": (1_000_000, {}), "embeddings": (100_000, {"delay": 2.0, "max_lost_seconds": 60})}


def passers(frames):
    """Each object crosses the picture in its own lane, and then a new one does. One box in twenty is missed."""
    rng = np.random.default_rng(0)
    x, speed, looks = rng.uniform(0, 1900, OBJECTS), rng.uniform(4, 12, OBJECTS), rng.normal(size=(OBJECTS, WIDTH))
    y = 120 * np.arange(OBJECTS)
    for _ in range(frames):
        x += speed
        gone = x > 1900
        x[gone] = 0
        looks[gone] = rng.normal(size=(gone.sum(), WIDTH))
        seen = rng.random(OBJECTS) > 0.05
        yield (np.c_[x, y, x + 50, y + 100] + rng.normal(size=(OBJECTS, 4)))[seen], looks[seen], gone.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", nargs="+", choices=STREAMS, default=STREAMS)
    for name in parser.parse_args().streams:
        frames, options = STREAMS[name]
        tracker, rng = dan_jax.Tracker(**options), np.random.default_rng(1)
        objects, ids, began = OBJECTS, 0, time.perf_counter()
        for number, (boxes, looks, arrivals) in enumerate(passers(frames), 1):
            embeddings = looks + rng.normal(0, 0.5, looks.shape) if options else None
            result = tracker.update(boxes, embeddings=embeddings)
            ids = max(ids, (tracker.settled() if options else result).ids.max(initial=0))
            objects += arrivals
            if number % (frames // 5) == 0:
                micros = (time.perf_counter() - began) * 5e6 / frames
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
                print(
                    f"{name}, {number:,} frames: {micros:.0f} us each, peak {peak} MB, {ids} ids for {objects} objects"
                )
                began = time.perf_counter()


if __name__ == "__main__":
    main()
