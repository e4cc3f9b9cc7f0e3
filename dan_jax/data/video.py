"""A sequence's pictures as a video file, with seeking; and writing a video that browsers play."""

import bisect
import contextlib
import dataclasses
import fractions
import functools
import itertools
import os
import pathlib
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple, Self

import av
import numpy as np

from dan_jax.data.storage.atomic import replacing
from dan_jax.errors import InputError
from dan_jax.threads import ahead

_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M.


class _Packet(NamedTuple):
    time: Any  # An int, or None.
    is_key: bool
    is_hidden: bool = False  # By an edit list.


@dataclasses.dataclass(frozen=True)
class VideoFile:
    path: pathlib.Path
    first_frame: int
    last_frame: int
    frame_rate: float | None
    times: list[int]  # Each picture's timestamp, in order. Empty where the container's cannot be trusted.
    keys: list[int]  # The places in `times` where decoding can start. Empty where seeking is not exact.
    time_base: float = 0.0  # Seconds.

    @classmethod
    def open(cls, path: pathlib.Path, first_frame: int) -> Self:
        """Indexes the pictures that a player shows, decoding only the first. Headers often misstate their number."""
        try:
            with _opened(path) as container:
                stream = container.streams.video[0]
                packets = [
                    _Packet(each.pts, each.is_keyframe, each.is_discard)
                    for each in container.demux(stream)
                    if each.size
                ]
                rate = stream.average_rate or stream.guessed_rate
                time_base = float(stream.time_base or 0)
                kind = container.format.name
            # Other containers, such as AVI, store the order of decoding and not of display.
            timed = kind.startswith(("mov", "matroska", "mpegts", "flv")) and all(
                each.time is not None for each in packets
            )
            shown = _shown(path, packets, timed)
        except av.FFmpegError, IndexError:
            raise InputError(f"{path}: cannot be read as a video; give a video or a folder of images") from None
        index = sorted(shown) if timed else []
        keys = [place for place, each in enumerate(index) if each.is_key and kind.startswith(("mov", "matroska"))]
        times = [each.time for each in index]
        return cls(
            path, first_frame, first_frame + len(shown) - 1, float(rate) if rate else None, times, keys, time_base
        )

    @property
    def uneven_times(self) -> np.ndarray | None:
        """Each picture's seconds from the first, or None if the frame rate says them."""
        if len(self.times) < 3 or not self.frame_rate:
            return None
        seconds = np.subtract(self.times, self.times[0]) * self.time_base
        uneven = np.abs(seconds * self.frame_rate - np.arange(len(seconds))).max() > 0.25
        return seconds if uneven and np.diff(seconds).min() > 0 else None

    @property
    def size(self) -> tuple[int, int]:
        [picture] = self.read([self.first_frame])
        return picture.shape[1], picture.shape[0]

    def read(self, frames: Iterable[int], size: tuple[int, int] | None = None) -> Iterator[np.ndarray]:
        pictures = self._decode(frames, size)
        decoded_ahead = ahead(itertools.repeat(functools.partial(next, pictures, None)))
        with contextlib.closing(pictures), contextlib.closing(decoded_ahead):
            yield from itertools.takewhile(lambda picture: picture is not None, decoded_ahead)

    def _decode(self, frames: Iterable[int], size: tuple[int, int] | None) -> Generator[np.ndarray]:
        converter = av.video.reformatter.VideoReformatter()
        with _opened(self.path) as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            decoded, place = _pictures(container, from_start=True), -1
            for frame in frames:
                if not self.first_frame <= frame <= self.last_frame:
                    raise InputError(
                        f"{self.path}: has no frame {frame} (it ends at frame {self.last_frame}); "
                        "check that boxes and video belong together"
                    )
                wanted = frame - self.first_frame
                key = self.keys[bisect.bisect(self.keys, wanted) - 1] if self.keys and wanted >= self.keys[0] else 0
                try:
                    if place + 1 < key <= wanted:
                        container.seek(self.times[key], stream=stream)
                        decoded = _pictures(container, from_start=False)
                    while place < wanted:
                        picture = next(decoded)
                        time = picture.pts if self.keys else None
                        place = place + 1 if time is None else bisect.bisect_left(self.times, time)
                except av.FFmpegError, StopIteration:
                    place = -1
                if place != wanted:
                    raise InputError(f"{self.path}: frame {frame} cannot be decoded; the file is damaged")
                turns = round(picture.rotation / 90)  # Phones store upright video on its side.
                width, height = (size[::-1] if turns % 2 else size) if size else (None, None)
                rgb = converter.reformat(picture, width, height, "rgb24", interpolation="AREA").to_ndarray()
                yield np.ascontiguousarray(np.rot90(rgb, turns))


def _shown(path: pathlib.Path, packets: list[_Packet], timed: bool) -> list[_Packet]:
    """A video cut without re-encoding begins with pictures that lack their references, and few of them show."""
    first, second, *_ = [place for place, each in enumerate(packets) if each.is_key] + [len(packets)] * 2
    if first == len(packets):
        first = 0
    start = packets[first].time
    early = [timed and place < second and each.time < start for place, each in enumerate(packets)]
    whole = [each for place, each in enumerate(packets) if place >= first and not (early[place] or each.is_hidden)]
    if not first and not any(early):
        return whole
    with _opened(path) as container:
        pictures = _pictures(container, from_start=True)
        lead = itertools.takewhile(lambda each: (each.pts or 0) < start if timed else not each.key_frame, pictures)
        return [_Packet(each.pts or 0, False) for each in lead] + whole


def _pictures(container: av.container.InputContainer, from_start: bool) -> Iterator[av.VideoFrame]:
    """Damage before the first keyframe is passed over, as a player does."""
    for packet in container.demux(video=0):
        from_start &= not packet.is_keyframe
        with contextlib.suppress(*[av.InvalidDataError] * from_start):
            yield from packet.decode()  # type: ignore[misc]


def _opened(path: pathlib.Path) -> av.container.InputContainer:
    return av.open(str(path.absolute()))  # FFmpeg would read a relative name with a colon as a protocol.


def write_video(path: str | os.PathLike[str], pictures: Iterable[np.ndarray], frame_rate: float) -> None:
    """Writes RGB pictures of one even size as H.264 in an mp4, with its index first for streaming."""
    with (
        replacing(path) as draft,
        av.open(str(draft.absolute()), "w", "mp4", {"movflags": "+faststart"}) as file,
    ):
        rate = fractions.Fraction(frame_rate).limit_denominator(1001)
        stream = file.add_stream("libx264", rate, {"preset": "veryfast", "crf": "23"})
        stream.codec_context.pix_fmt = "yuv420p"
        stream.codec_context.colorspace = _BT601  # What the conversion from RGB uses. Players would guess.
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())
