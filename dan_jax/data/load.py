"""From whatever the user points at to sequences."""

import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from dan_jax.data.formats import arrays, kitti, motchallenge, records, suffixes, yolo
from dan_jax.data.formats.motchallenge import Info
from dan_jax.data.formats.rows import Rows
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError

Path = str | os.PathLike[str]
Part = Literal["detections", "truth"]

_Found = tuple[Sequence, pathlib.Path | None]  # With its folder of images.
_NO_BOXES = Boxes.of([], [])


def load_sequences(
    path: Any, video: Path | None = None, images: bool = True, parts: Iterable[Part] = ("detections", "truth")
) -> list[Sequence]:
    """Loads a file of boxes, a MOTChallenge sequence, a folder of either or a download's root, KITTI's
    training folder or one of its seqmaps, a folder of TFDS records, or boxes in memory.

    Args:
      path: Any of the above, or a dict of (detections, truth) by name. `Sequence` objects pass through.
      video: The video file or folder of images of a single sequence.
      images: Whether to look for pictures at all.
      parts: Which of a folder's tables to read. A lone table is taken as the first of them.
    """
    parts = tuple(parts)
    found: list[_Found]
    path = [path] if isinstance(path, Sequence) else path
    if isinstance(path, list | tuple) and path and isinstance(path[0], Sequence):
        found = [(sequence if images else sequence.replace(images=None), None) for sequence in path]
    elif isinstance(path, Mapping) and path and all(map(_is_clip, path.values())):
        found = [(_assemble(name, dict(zip(parts, clip, strict=False)), Info()), None) for name, clip in path.items()]
    elif isinstance(path, str | os.PathLike):
        found = _find(pathlib.Path(path), parts, images)
    else:
        info = Info(len(path) if arrays.is_frame_list(path) else None)
        found = [(_assemble("sequence", {parts[0]: path}, info), None)]
    if not found:
        raise InputError(f"{path}: lists no sequences")
    if video is not None and len(found) > 1:
        raise InputError(f"--video is for one sequence, but {len(found)} were given; name one of them")
    sequences = [
        with_images(sequence, source) if images and (source := video or folder) else sequence
        for sequence, folder in found
    ]
    return _without_lone_class(sequences)


def load_part(folder: Path, part: Literal["train", "val"], images: bool = False) -> list[Sequence]:
    """A data set's `train` or `val` folder. For KITTI, the sequences outside or inside its `val` list."""
    if val := kitti.val_names(folder):
        sequences = load_sequences(folder, images=images)
        return [sequence for sequence in sequences if (sequence.name in val) == (part == "val")]
    return load_sequences(pathlib.Path(folder, part), images=images)


def read_rows(data: Any, label: str, class_names: tuple[str, ...] = (), ids: bool = True) -> Rows:
    """Reads a file or an array. `label` names an array in messages."""
    if isinstance(data, str | os.PathLike):
        return suffixes.read(pathlib.Path(data), class_names, ids)
    return data if isinstance(data, Rows) else arrays.read(data, label, class_names)


def is_folder_of_sequences(path: Any) -> bool:
    return (
        isinstance(path, str | os.PathLike)
        and pathlib.Path(path).is_dir()
        and not yolo.holds_labels(pathlib.Path(path))
    )


def several_videos(path: Any, class_names: tuple[str, ...] = ()) -> dict[str, Rows]:
    """By name, the videos of a COCO file. Nothing else holds more than one."""
    if not (
        isinstance(path, str | os.PathLike)
        and os.fspath(path).lower().endswith(".json")
        and pathlib.Path(path).is_file()
    ):
        return {}
    from dan_jax.data.formats import coco

    return coco.videos(pathlib.Path(path), class_names)


def in_pixels(boxes: Boxes, sequence: Sequence) -> Boxes:
    """From shares of the picture, where its size is known."""
    return boxes.replace(corners=boxes.corners * np.tile(sequence.size or (1, 1), 2))


def with_images(sequence: Sequence, path: Path) -> Sequence:
    """Attaches a video file or a folder of images, whose first picture is the sequence's first frame."""
    from dan_jax.data.images import ImageFolder
    from dan_jax.data.video import VideoFile

    path = pathlib.Path(path)
    source: ImageFolder | VideoFile
    if path.is_dir():
        source = ImageFolder.open(path, sequence.frames)
        if not source.names:
            raise InputError(f"{path}: holds no images; give a folder of JPEG or PNG files, or a video")
    elif path.is_file():
        source = VideoFile.open(path, sequence.frames.start)
        if not sequence.frame_rate:
            sequence = sequence.replace(frame_rate=source.frame_rate, timestamps=source.uneven_times)
    else:
        raise InputError(f"{path}: no such video or folder of images")
    if sequence.open_ended:
        frames = range(sequence.frames.start, max(sequence.frames.stop, source.last_frame + 1))
        sequence = sequence.replace(frames=frames, open_ended=False)
    sequence = sequence.replace(images=source, size=sequence.size or source.size)
    if sequence.normalised:
        truth = sequence.truth and in_pixels(sequence.truth, sequence)
        return sequence.replace(detections=in_pixels(sequence.detections, sequence), truth=truth, normalised=False)
    return sequence


def _is_clip(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and not isinstance(value[0], int | float)


def _find(path: pathlib.Path, parts: tuple[Part, ...], images: bool) -> list[_Found]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if records.holds_records(path):
        return [(sequence, None) for sequence in records.load(path, images)]
    if path.name.startswith(kitti.SEQMAP):
        return _kitti_sequences(path.parent, parts, list(kitti.lengths(path)))
    if videos := several_videos(path):
        return [
            (_assemble(name if len(videos) > 1 else path.stem, {parts[0]: rows}, Info()), None)
            for name, rows in videos.items()
        ]
    if not is_folder_of_sequences(path):
        if any(map(path.match, (motchallenge.DETECTIONS, motchallenge.TRUTH))):
            folder = path.absolute().parents[1]
            return [(_assemble(_name(folder), {parts[0]: path}, motchallenge.read_info(folder)), None)]
        return [(_assemble(path.stem, {parts[0]: path}, Info()), None)]
    for root in (path, path / "train", path / "training"):
        if names := sorted({file.stem for kind in ("label", "det") for file in root.glob(f"{kind}_02/[!.]*.txt")}):
            return _kitti_sequences(root, parts, names)
        folders = [root] if motchallenge.is_sequence(root) else sorted(root.glob("[!.]*"))
        if folders := list(filter(motchallenge.is_sequence, folders)):
            return [_mot_sequence(folder, parts) for folder in folders]
    files = {file.stem: file for kind in ("parquet", "xml", "csv", "txt") for file in path.glob(f"[!.]*.{kind}")}
    if files and len(parts) == 1:
        return [(_assemble(name, {parts[0]: files[name]}, Info()), None) for name in sorted(files)]
    raise InputError(
        f"{path}: holds no sequences; expected SEQUENCE/det/det.txt or SEQUENCE/gt/gt.txt, "
        "or KITTI's det_02 or label_02"
    )


def _mot_sequence(folder: pathlib.Path, parts: tuple[Part, ...]) -> _Found:
    info = motchallenge.read_info(folder)
    files = {"detections": folder / motchallenge.DETECTIONS, "truth": folder / motchallenge.TRUTH}
    return _assemble(_name(folder), _present(files, parts), info), _if_filled(folder / info.image_folder)


def _name(folder: pathlib.Path) -> str:
    return pathlib.Path(os.path.abspath(folder)).name  # noqa: PTH100 - resolving would follow a link.


def _kitti_sequences(root: pathlib.Path, parts: tuple[Part, ...], names: list[str]) -> list[_Found]:
    # The development kit's lists of training and of test sequences use the same names.
    seqmaps = [file for file in root.glob(f"{kitti.SEQMAP}*") if (file.suffix == ".test") == (root.name == "testing")]
    lengths = {name: length for seqmap in seqmaps for name, length in kitti.lengths(seqmap).items()}
    found = []
    for name in names:
        files = {"detections": root / "det_02" / f"{name}.txt", "truth": root / "label_02" / f"{name}.txt"}
        sequence = _assemble(name, _present(files, parts), Info(lengths.get(name)), is_kitti=True)
        found.append((sequence, _if_filled(root / "image_02" / name)))
    return found


def _present(files: dict[str, pathlib.Path], parts: tuple[Part, ...]) -> dict[Part, Any]:
    """A part that is asked for alone must be there."""
    return {part: files[part] for part in parts if len(parts) == 1 or files[part].exists()}


def _if_filled(folder: pathlib.Path) -> pathlib.Path | None:
    return folder if any(folder.glob("[!.]*")) else None


def _assemble(name: str, tables: dict[Part, Any], info: Info, is_kitti: bool = False) -> Sequence:
    class_names: tuple[str, ...] = kitti.CLASS_NAMES if is_kitti else ()
    detections, truth, ignored, sources = _NO_BOXES, None, None, []
    given_frames = None
    for part, data in tables.items():
        rows = read_rows(data, part, class_names, ids=part == "truth")
        if "truncation" in rows.columns and not is_kitti:
            return _assemble(name, tables, info, is_kitti=True)
        class_names = rows.class_names or class_names
        if part == "detections":
            detections = kitti.with_pedestrians(rows.detections()) if is_kitti else rows.detections()
            given_frames = rows.frames()
        elif is_kitti and "class" in rows.columns:
            truth, ignored = kitti.split_labels(rows)
        else:
            truth, ignored = motchallenge.split_labels(rows.tracks(), name)
        info = rows.info if info == Info() else info
        sources.append(rows)
    mentioned = np.concatenate([[], *(rows.frames() for rows in sources)])
    first = 0 if is_kitti or (mentioned == 0).any() else 1
    last = int(mentioned.max(initial=first - 1))
    if info.length and last >= first + info.length:
        late = next(rows.source for rows in sources if last in rows.frames())
        raise InputError(
            f"{late}: has frame {last}, but the sequence has {info.length} frames from frame {first}; "
            "mend the frame numbers or the stated length"
        )
    return Sequence(
        name,
        range(first, first + info.length if info.length else last + 1),
        detections,
        truth,
        ignored,
        kitti.FRAME_RATE if is_kitti else info.frame_rate,
        info.size,
        rules="KITTI" if is_kitti else "MOT20" if name.startswith("MOT20") else "MOT17",
        class_names=class_names,
        open_ended=not info.length,
        normalised=any(rows.normalised for rows in sources),
        given_frames=given_frames,
    )


def _without_lone_class(sequences: list[Sequence]) -> list[Sequence]:
    """A class number that every box shares says nothing, and other tools refuse results that carry one."""
    for part in ("detections", "truth"):
        tables = [getattr(sequence, part) for sequence in sequences]
        classes = np.concatenate([[], *(table.classes for table in tables if table)])
        if len(np.unique(classes[classes >= 0])) == 1 and not any(sequence.class_names for sequence in sequences):
            sequences = [
                sequence.replace(**{part: table.replace(classes=np.full(len(table), -1))}) if table else sequence
                for sequence, table in zip(sequences, tables, strict=True)
            ]
    return sequences
