"""Decoding 1080p frames for a network, beside plain Pillow: python -m benchmarks.frames --data_dir=DIR

The figures are frames for each CPU second, so the threads that we decode in earn nothing here.
"""

import argparse
import pathlib
import tempfile
import time
from collections.abc import Iterable

import numpy as np
from PIL import Image

from dan_jax.data.images import ImageFolder
from dan_jax.data.video import VideoFile, write_video
from dan_jax.report.tables import text_table

FRAMES = range(1, 101)
SIZES = ((1920, 1080), (960, 540), (480, 270))


def frames_per_second(pictures: Iterable[np.ndarray]) -> float:
    start = time.process_time()
    return sum(1 for _ in pictures) / (time.process_time() - start)


def measure(images: ImageFolder, video: VideoFile, size: tuple[int, int]) -> dict[str, float]:
    paths = [images.folder / images.names[frame] for frame in FRAMES]
    plain = (np.asarray(Image.open(path).resize(size, Image.Resampling.BILINEAR)) for path in paths)
    return {
        "Pillow": frames_per_second(plain),
        "ours, JPEG": frames_per_second(images.read(FRAMES, size)),
        "ours, H.264": frames_per_second(video.read(FRAMES, size)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=pathlib.Path, required=True)
    images = ImageFolder.open(parser.parse_args().data_dir / "MOT17/train/MOT17-09-DPM/img1", FRAMES)
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "clip.mp4")
        write_video(path, images.read(FRAMES), 30)
        rows = {f"{size[0]} x {size[1]}": measure(images, VideoFile.open(path, 1), size) for size in SIZES}
    print(text_table(rows, next(iter(rows.values()))))


if __name__ == "__main__":
    main()
