"""CVAT for video 1.1. Its frames count from 0, and a track lasts until a box marks it as outside."""

import array
import dataclasses
import pathlib
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

import defusedxml
import defusedxml.ElementTree
import numpy as np

from dan_jax.data import limits
from dan_jax.data.formats import arrays
from dan_jax.data.formats.motchallenge import Info
from dan_jax.data.formats.rows import NO_CLASS, Rows, check_size, from_labels, labels
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError

_SIDES = ("xtl", "ytl", "xbr", "ybr")
_COLUMNS = ("frame", "id", "x1", "y1", "x2", "y2", "score")


def read(path: pathlib.Path, class_names: tuple[str, ...] = (), ids: bool = True) -> Rows:
    """Reads the boxes of tracks, filling in between keyframes, or those of images, which have no ids."""
    check_size(path)
    cells = array.array("d")
    names: list[str] = []
    info = Info()
    try:
        for _, element in defusedxml.ElementTree.iterparse(path):
            if element.tag == "meta":
                info = _info(element)
            elif element.tag in ("track", "image"):
                for name, row in _track(element, info.length) if element.tag == "track" else _image(element):
                    names.append(name)
                    cells.extend(row)
                    if len(names) > limits.MAX_ROWS:
                        raise InputError(f"{path}: has more than {limits.MAX_ROWS:,} boxes, the limit; split it")
                element.clear()
    except InputError:
        raise
    except defusedxml.DefusedXmlException:
        raise InputError(f"{path}: declares XML entities, which are not read; export it from CVAT again") from None
    except ParseError as error:
        raise InputError(f"{path}: is not valid XML ({error})") from None
    except (LookupError, ValueError, OverflowError) as error:
        place = f"<{element.tag}> {element.get('id', '')}".strip()
        raise InputError(
            f"{path}: {place} lacks a value or has a wrong one ({error}); export it from CVAT again"
        ) from None
    if element.tag != "annotations":
        raise InputError(f"{path}: is not CVAT's XML, whose root is <annotations>")
    columns = dict(zip(_COLUMNS, np.reshape(cells, (-1, len(_COLUMNS))).T, strict=True))
    rows = arrays.read(columns | {"class": from_labels(names)}, str(path), class_names)
    return dataclasses.replace(rows, unit="box", info=info, counted=True)


def _info(meta: Element) -> Info:
    width, height, size, last = (
        int(meta.findtext(f".//{name}") or 0) for name in ("width", "height", "size", "stop_frame")
    )
    return Info(max(size, last + 1) if size else None, size=(width, height) if width and height else None)


def _values(box: Element) -> np.ndarray:
    if float(box.get("rotation", 0)):
        raise ValueError("a box is rotated, and only upright ones can be read")
    return np.array([*(box.attrib[side] for side in _SIDES), box.findtext("attribute[@name='score']") or 1], float)


def _image(image: Element) -> Iterator[tuple[str, list[float]]]:
    for box in image.iter("box"):
        yield box.attrib["label"], [int(image.attrib["id"]) + 1, -1, *_values(box)]


def _track(track: Element, length: int | None) -> Iterator[tuple[str, list[float]]]:
    boxes = {int(box.attrib["frame"]): box for box in track.iter("box")}
    frames = sorted(boxes)
    for start, following in zip(frames, [*frames[1:], None], strict=False):
        if boxes[start].get("outside") == "1":
            continue
        stop = following or max(length or 0, start + 1)
        if stop - start > limits.MAX_ROWS:
            raise ValueError(f"it spans more than {limits.MAX_ROWS:,} frames")
        first = _values(boxes[start])
        change = (_values(boxes[following]) - first) / (stop - start) if following and stop > start + 1 else 0
        for frame in range(start, stop):
            yield (
                track.attrib["label"],
                [frame + 1, int(track.attrib["id"]), *(first + change * (frame - start)).tolist()],
            )


def write(path: pathlib.Path, tracks: Boxes, sequence: Sequence) -> None:
    names = [
        "".join(mark if mark.isprintable() else " " for mark in name) for name in labels(tracks, sequence.class_names)
    ]
    order = np.argsort(tracks.ids, kind="stable")
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n')
        file.write(_as_text(_meta(sequence, sorted(set(names)) or [NO_CLASS])))
        for rows in np.split(order, np.flatnonzero(np.diff(tracks.ids[order])) + 1) if len(order) else ():
            file.write(_as_text(_track_element(tracks[rows], names[rows[-1]], sequence)))
        file.write("</annotations>\n")


def _meta(sequence: Sequence, names: list[str]) -> Element:
    def add(parent: Element, tag: str, **texts: object) -> Element:
        element = SubElement(parent, tag)
        for name, text in texts.items():
            SubElement(element, name).text = str(text)
        return element

    meta = Element("meta")
    length = len(sequence.frames)
    task = add(meta, "task", size=length, mode="interpolation", start_frame=0, stop_frame=max(length - 1, 0))
    every = add(task, "labels")
    for name in names:
        attributes = add(add(every, "label", name=name), "attributes")
        add(attributes, "attribute", name="score", mutable=True, input_type="text", default_value=1, values=1)
    if sequence.size:
        add(task, "original_size", width=sequence.size[0], height=sequence.size[1])
    return meta


def _track_element(track: Boxes, label: str, sequence: Sequence) -> Element:
    element = Element("track", id=str(track.ids[0]), label=label, source="auto")
    frames = (track.frames - sequence.frames.start).tolist()
    following = [*frames[1:], len(sequence.frames)]
    for frame, later, corners, score in zip(
        frames, following, track.corners.tolist(), track.scores.tolist(), strict=True
    ):
        sides = {side: f"{value:.8g}" for side, value in zip(_SIDES, corners, strict=True)}
        for outside in (0, 1) if later > frame + 1 else (0,):
            box = SubElement(
                element, "box", sides, frame=str(frame + outside), outside=str(outside), occluded="0", keyframe="1"
            )
            SubElement(box, "attribute", name="score").text = f"{score:.8g}"
    return element


def _as_text(element: Element) -> str:
    indent(element)
    return tostring(element, "unicode") + "\n"
