"""What a new process waits for, in its first run and in later ones: python -m benchmarks.waiting"""

import os
import subprocess
import sys
import tempfile
import time

FRAME_RATE = 30
MOST_BOXES = 300


def session(seconds):
    """Prints the times of importing JAX, of the first id, and of the worst update while a live crowd grows."""
    began = time.perf_counter()
    import jax  # noqa: F401
    import numpy as np

    imported = time.perf_counter()
    import dan_jax

    def crowd(count):
        places = 100 * np.c_[np.arange(count) % 20, np.arange(count) // 20]
        return np.c_[places, places + 60, np.full(count, 0.9)]

    tracker = dan_jax.Tracker(frame_rate=FRAME_RATE)
    while tracker.update(crowd(5)).ids.max() < 0:
        pass
    first = time.perf_counter()
    worst = 0
    for count in np.geomspace(5, MOST_BOXES, seconds * FRAME_RATE).round().astype(int):
        before = time.perf_counter()
        tracker.update(crowd(count))
        worst = max(worst, time.perf_counter() - before)
        time.sleep(1 / FRAME_RATE)
    print(f"import jax {imported - began:.2f} s, first id {first - imported:.2f} s, worst update {worst:.3f} s")


def main():
    for seconds in (5, 30):
        with tempfile.TemporaryDirectory() as cache:
            for run in ("first", "later"):
                print(f"Growing for {seconds} s, {run} run: ", end="", flush=True)
                command = [sys.executable, "-c", f"from benchmarks.waiting import session; session({seconds})"]
                subprocess.run(command, check=True, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache})


if __name__ == "__main__":
    main()
