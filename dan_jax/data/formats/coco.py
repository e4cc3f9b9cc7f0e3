"""COCO's JSON for video. TAO and CocoVID name frames and tracks differently, so both names are read and written."""

import dataclasses
import json
import pathlib
from typing import Any

import numpy as np

from dan_jax.data.formats import arrays
from dan_jax.data.formats.motchallenge import Info
from dan_jax.data.formats.rows import Rows, check_size, from_labels, labels
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError

_MOST_IMAGES = 1_000_000  # Of a longer video, only the frames with boxes are listed.


def read(path: pathlib.Path, class_names: tuple[str, ...] = (), ids: bool = True) -> Rows:
    [rows, *others] = videos(path, class_names).values()
    if others:
        raise InputError(f"{path}: holds {1 + len(others)} videos, and one is needed here; split it")
    return rows


def videos(path: pathlib.Path, class_names: tuple[str, ...] = ()) -> dict[str, Rows]:
    """Each video's boxes, by its name."""
    check_size(path)
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error})") from None
    try:
        categories = {each["id"]: str(each["name"]) for each in document.get("categories", ())}
        names = {each["id"]: each.get("name") or each.get("file_name") for each in document.get("videos", ())}
        images: dict[Any, list] = {}
        for image in document["images"]:
            images.setdefault(image.get("video_id"), []).append(image)
        video_of = {image["id"]: image.get("video_id") for image in document["images"]}
        boxes: dict[Any, list] = {video: [] for video in images or [None]}
        for box in document["annotations"]:
            if not box.get("iscrowd"):
                boxes[video_of[box["image_id"]]].append(box)
        found = {}
        for video, own in boxes.items():
            name = "_".join(pathlib.PurePosixPath(str(names.get(video) or video or path.stem)).parts).strip("/._")
            found[f"{name}_{video}" if name in found else name] = _rows(
                path, images.get(video, []), own, categories, class_names
            )
        return found
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{path}: is not COCO's format for video ({type(error).__name__}: {error}); "
            "it needs images, and annotations with an image_id and a bbox"
        ) from None


def _rows(
    path: pathlib.Path, images: list, boxes: list, categories: dict[Any, str], class_names: tuple[str, ...]
) -> Rows:
    numbers = [image.get("frame_index", image.get("frame_id")) for image in images]
    if None in numbers:
        images = sorted(images, key=lambda image: image["id"])
        numbers = list(range(len(images)))
    shift = 0 in numbers or any("frame_index" in image for image in images)  # Some count `frame_id` from 1.
    frames = {image["id"]: number + shift for image, number in zip(images, numbers, strict=True)}
    columns = {
        "frame": [frames[box["image_id"]] for box in boxes],
        "id": [box.get("track_id", box.get("instance_id", -1)) for box in boxes],
        **dict(zip("xywh", np.array([box["bbox"] for box in boxes], float).reshape(len(boxes), 4).T, strict=True)),
        "score": [box.get("score", 1) for box in boxes],
        "class": from_labels([categories.get(box["category_id"], str(box["category_id"])) for box in boxes]),
    }
    size = (images[0].get("width"), images[0].get("height")) if images else (0, 0)
    info = Info(max(frames.values(), default=None), size=size if all(size) else None)
    return dataclasses.replace(arrays.read(columns, str(path), class_names), unit="annotation", info=info, counted=True)


def write(path: pathlib.Path, tracks: Boxes, sequence: Sequence) -> None:
    names = labels(tracks, sequence.class_names)
    categories = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    places = (tracks.frames - sequence.frames.start).tolist()
    listed = range(len(sequence.frames)) if len(sequence.frames) <= _MOST_IMAGES else sorted(set(places))
    size = dict(zip(("width", "height"), sequence.size or (0, 0), strict=True))
    sizes = np.hstack([tracks.corners[:, :2], tracks.corners[:, 2:] - tracks.corners[:, :2]]).round(6)
    ids = tracks.ids.tolist()
    boxes = zip(places, ids, names, sizes.tolist(), tracks.scores.tolist(), strict=True)
    document = {
        "info": {"description": "Tracks from dan_jax"},
        "licenses": [],
        "videos": [{"id": 1, "name": sequence.name, "neg_category_ids": [], "not_exhaustive_category_ids": [], **size}],
        "images": [
            {
                "id": place + 1,
                "video_id": 1,
                "file_name": f"{place + 1:06d}.jpg",
                "frame_index": place,
                "frame_id": place,
                **size,
            }
            for place in listed
        ],
        "categories": [{"id": number, "name": name} for name, number in categories.items()],
        "tracks": [
            {"id": track, "video_id": 1, "category_id": categories[name]}
            for track, name in dict(zip(ids, names, strict=True)).items()
        ],
        "annotations": [
            {"id": number, "image_id": place + 1, "video_id": 1, "track_id": track, "instance_id": track}
            | {
                "category_id": categories[name],
                "bbox": box,
                "area": round(box[2] * box[3], 6),
                "iscrowd": 0,
                "score": score,
            }
            for number, (place, track, name, box, score) in enumerate(boxes, 1)
        ],
    }
    path.write_text(json.dumps(document))
