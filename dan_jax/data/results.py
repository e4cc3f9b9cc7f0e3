"""Writing a tracker's results, and reading them back to be scored against a sequence."""

import os
import pathlib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from dan_jax.data.formats import kitti, suffixes
from dan_jax.data.load import Path, in_pixels, is_folder_of_sequences, read_rows, several_videos
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage.atomic import replacing
from dan_jax.errors import InputError


def write_tracks(path: Path, tracks: Boxes, sequence: Sequence) -> None:
    """Writes one file, in the format that its suffix names."""
    write = suffixes.writer(pathlib.Path(path))
    with replacing(path) as draft:
        write(draft, tracks, sequence)


def write_results(
    folder: Path, sequences: Iterable[Sequence], tracks: Iterable[Boxes], suffix: str = ".txt"
) -> list[Boxes]:
    """Writes each sequence's file as soon as its tracks arrive, so a later error keeps the finished ones."""
    written = []
    for sequence, boxes in zip(sequences, tracks, strict=True):
        write_tracks(pathlib.Path(folder, sequence.name + suffix), boxes, sequence)
        written.append(boxes)
    return written


def load_results(results: Any, sequences: list[Sequence]) -> list[Boxes]:
    """Reads each sequence's tracks from a folder of SEQUENCE.txt or a dict by name, or a lone table."""
    is_folder = is_folder_of_sequences(results)
    by_name: dict[str, Any]
    if is_folder:
        files = (file for suffix in reversed(suffixes.WRITTEN) for file in pathlib.Path(results).glob(f"*{suffix}"))
        by_name = {file.stem: file for file in files}
    elif len(sequences) > 1 and (videos := several_videos(results, sequences[0].class_names)):
        by_name = videos
    elif isinstance(results, Mapping) and any(sequence.name in results for sequence in sequences):
        by_name = dict(results)
    elif len(sequences) == 1:
        by_name = {sequences[0].name: results}
    else:
        given = results if isinstance(results, str | os.PathLike) else "results"
        raise InputError(f"{given}: must be a folder with SEQUENCE.txt for each of {len(sequences)} sequences")
    if missing := [sequence.name for sequence in sequences if sequence.name not in by_name]:
        others = f" and {len(missing) - 1} more" if missing[1:] else ""
        remedy = "give a seqmap file as the truth" if sequences[0].rules == "KITTI" else "narrow the truth"
        raise InputError(
            f"{results if is_folder else 'results'}: has nothing for sequence {missing[0]}{others}; "
            f"add {missing[0]}.txt (empty if nothing was tracked), or {remedy}"
        )
    return [_read_tracks(by_name[sequence.name], sequence) for sequence in sequences]


def _read_tracks(data: Any, sequence: Sequence) -> Boxes:
    rows = read_rows(data, "results", sequence.class_names)
    tracks = rows.tracks(ids_by_class=sequence.rules == "KITTI" and "class" in rows.columns)
    if not tracks:
        return tracks
    if rows.counted:
        tracks = tracks.replace(frames=tracks.frames + sequence.frames.start - 1)
    if rows.normalised:
        tracks = in_pixels(tracks, sequence)
    if sequence.rules == "KITTI":
        tracks = kitti.with_pedestrians(tracks)
    if bool(rows.class_names) != bool(sequence.class_names):
        if sequence.rules == "KITTI":
            raise InputError(f"{rows.source}: names no classes; KITTI results need Car or Pedestrian in each row")
        tracks = tracks.replace(classes=np.full(len(tracks), -1))  # Names cannot be matched to numbers.
    first, last, frames = tracks.frames[0], tracks.frames[-1], sequence.frames
    if first < frames.start or last >= frames.stop:
        mismatch = (
            f"{rows.source}: has frames {first} to {last}, "
            f"but {sequence.name} has frames {frames.start} to {frames.stop - 1}"
        )
        if first < frames.start or (frames.start, first, last) == (0, 1, frames.stop):
            raise InputError(f"{mismatch}; one counts from 0 and the other from 1, so renumber one of them")
        if not sequence.open_ended:
            raise InputError(f"{mismatch}; remove the frames past the end, or check that it is the same video")
        warnings.warn(f"{mismatch}; boxes past the end count as false alarms", stacklevel=2)
    return tracks
