"""The command line's modes as functions, on paths or on arrays.

Each loads its libraries when it is called, so that tracking never waits for training's or the report's.
"""

import itertools
import os
import pathlib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dan_jax.data.formats import motchallenge, suffixes
from dan_jax.data.load import Path, is_folder_of_sequences, load_sequences
from dan_jax.data.results import load_results, write_results, write_tracks
from dan_jax.data.selection import of_classes, with_embeddings
from dan_jax.data.sequence import Boxes, Sequence, checked_rate
from dan_jax.data.storage.atomic import writable
from dan_jax.errors import InputError
from dan_jax.progress import progress
from dan_jax.tracking.methods import method_named
from dan_jax.tracking.sequences import sequence_runner

if TYPE_CHECKING:
    import pandas

    from dan_jax.data.detecting import Journal
    from dan_jax.evaluation.scoring import Scores

# What the readers of folders look for.
_DATA_FILES = (motchallenge.DETECTIONS, motchallenge.TRUTH, "seqinfo.ini", "det_02/*", "label_02/*", "*.seqmap*")


def track(
    input: Any = None,
    output: Path | None = None,
    *,
    video: Path | None = None,
    detector: Any = None,
    every: int = 1,
    detections: Path | None = None,
    classes: Iterable[Any] | None = None,
    embeddings: Any = None,
    tracker: str = "flow",
    online: bool = False,
    delay: float | None = None,
    frames: bool = True,
    checkpoint: Path | None = None,
    keep_boxes: bool = False,
    ignore_classes: bool = False,
    min_score: float | None = None,
    frame_rate: float | None = None,
    device: Any = None,
    format: str = "txt",
    review: Path | None = None,
    **settings: float,
) -> Boxes | dict[str, Boxes]:
    """Turns detections, or a video and a detector, into tracks.

    Args:
      input: A file, a MOTChallenge, KITTI or YOLO folder, or boxes in memory: a list with whatever `Tracker.update`
        takes for each frame from 1, an array of MOTChallenge rows, a DataFrame with named columns, or `Boxes`.
      output: The file to write, whose suffix chooses its format. For a folder of sequences, a folder.
      video: The video file or folder of images that the boxes come from.
      detector: In place of `input`: a Hugging Face model's name or folder, or a function from an RGB frame to
        whatever `Tracker.update` takes.
      every: Run the detector on one frame in so many.
      detections: Where to save the detector's boxes, of all classes.
      classes: The names or numbers of the classes to track.
      embeddings: A vector for each input row, as an array or a .npy file, or a list with an array for each frame.
      tracker: "flow", "dan", "sort" or "paper_flow".
      online: Use no future frame.
      delay: Use only so many seconds of the future.
      frames: Whether the tracker looks at pictures where there are any.
      checkpoint: Weights from training or `fit`, in place of the shipped ones, or "simulated".
      keep_boxes: Return the given boxes untouched, with no smoothing and no filled gaps.
      ignore_classes: Track as if no box had a class. Each keeps its own in the result.
      min_score: Leave out detections with this score or less.
      frame_rate: Frames a second, in place of what the files state.
      device: Where to run the appearance network: a `jax.Device`, or a name such as "gpu".
      format: The suffix of the files in a folder of output.
      review: Where to write the page of `dan_jax.review`.
      settings: The tracker's own, such as `max_lost_seconds`. docs/api.md lists them.

    Returns:
      The tracks, or for a folder each sequence's tracks by name. Classes given as names come back as names.
    """
    if (input is None) == (detector is None) or (detector is not None and video is None):
        raise InputError("give either --input with detections, or --video and a --detector")
    if detector is None and (every != 1 or detections is not None):
        raise InputError("--every and --detections are for a --detector")
    if video is not None and not frames and detector is None:
        raise InputError("--video and --noframes contradict each other; give one of them")
    classes = classes.split(",") if isinstance(classes, str) else classes if classes is None else list(classes)
    sources = input, video, checkpoint, embeddings
    run = sequence_runner(tracker, online, checkpoint, keep_boxes, min_score, delay, device, ignore_classes, **settings)
    if review is not None:
        _prepare(review, *sources, output, detections)

    journal = None
    if detector is None:
        use_images = frames and (method_named(tracker).uses_frames or video is not None or review is not None)
        sequences = load_sequences(input, video, use_images, ["detections"])
    else:
        sequence, journal = _detected(video, detector, every, classes, output, detections, sources)
        sequences = [sequence]
    sequences = _at_rate(sequences, frame_rate)
    if len(sequences) > 1 and (embeddings is not None or review is not None):
        raise InputError(f"--embeddings and --review are for one sequence, but {len(sequences)} were given")
    if embeddings is not None:
        sequences = [with_embeddings(sequences[0], embeddings)]
    if classes is not None:
        sequences = [of_classes(sequence, classes) for sequence in sequences]

    is_folder = len(sequences) > 1 or is_folder_of_sequences(input)
    to_file = not is_folder or (len(sequences) == 1 and str(output).lower().endswith(suffixes.WRITTEN))
    suffix = "." + format.removeprefix(".")
    if output is not None:
        if not to_file and pathlib.Path(_name(input, os.devnull)).resolve() == pathlib.Path(output).resolve():
            raise InputError(f"{output}: is the input folder, whose files would be lost; write elsewhere")
        _prepare_table(output if to_file else pathlib.Path(output, sequences[0].name + suffix), *sources)

    tracks = _checked(sequences, run(sequences if frames else [each.replace(images=None) for each in sequences]))
    results = list(tracks) if output is None or to_file else write_results(output, sequences, tracks, suffix)
    if output is not None and to_file:
        write_tracks(output, results[0], sequences[0])
    if journal:
        journal.path.unlink()
    if review is not None:
        from dan_jax.report.review import write_review

        write_review(review, sequences[0], results[0])
    by_name = {
        sequence.name: _with_class_names(boxes, sequence) for sequence, boxes in zip(sequences, results, strict=True)
    }
    return by_name if is_folder else by_name[sequences[0].name]


def count(
    results: Any,
    output: Path | None = None,
    *,
    lines: Mapping[str, Any] | None = None,
    zones: Mapping[str, Any] | None = None,
    video: Path | None = None,
    frame_rate: float | None = None,
) -> pandas.DataFrame:
    """The events of one sequence's tracks: frame, time, id, class, name, direction ("in" or "out") and seconds.

    A box's bottom centre is what crosses. A zone's "out" row has the seconds spent inside.

    Args:
      results: A file or a table of tracks.
      output: A .csv or .parquet file for the events.
      lines: For each name, x1, y1, x2, y2. "In" is from left to right, looking from the first point to the second.
      zones: For each name, the corners of a polygon.
      video: Gives the frames' times, where the results have none.
      frame_rate: Frames a second, in place of what the files state.
    """
    from dan_jax.evaluation import counts

    shapes = counts.Shapes.of(lines, zones)
    if not shapes:
        raise InputError("there is nothing to count; give a --line=NAME:X1,Y1,X2,Y2 or a --zone")
    if output is not None:
        if pathlib.Path(output).suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"{output}: the events are a table; give a name that ends in .csv or .parquet")
        _prepare(output, results, video)
    sequence, tracks = _timed(results, video, frame_rate)
    table = counts.events(_with_class_names(tracks, sequence), shapes)
    if output is not None:
        counts.write_events(output, table)
    return table


def review(results: Any, output: Path, *, video: Path | None = None, frame_rate: float | None = None) -> None:
    """Writes an HTML report that needs no labels: tracks over time, their lengths, and their most doubtful links.

    Args:
      results: A file or a table of one sequence's tracks.
      output: The page to write.
      video: Pictures for the crops.
      frame_rate: Frames a second, in place of what the files state.
    """
    from dan_jax.report.review import write_review

    _prepare(output, results, video)
    write_review(output, *_timed(results, video, frame_rate))


def evaluate(truth: Any, results: Any, **options: Any) -> Scores:
    """Scores one tracker's results and returns what scores.json holds. The options are those of `compare`."""
    [scores] = compare(truth, labelled([results]), **options).values()
    return scores


def compare(
    truth: Any,
    results: Mapping[str, Any],
    *,
    protocol: str = "official",
    output: Path | None = None,
    report: Path | None = None,
    video: Path | None = None,
) -> dict[str, Scores]:
    """Scores several trackers against one truth.

    Args:
      truth: A file, a MOTChallenge or KITTI folder, a KITTI seqmap, or a table in memory.
      results: For each tracker's label: a file, a folder of SEQUENCE.txt, a table, or what `track` returned.
      protocol: "official" (TrackEval's scores and the benchmarks' ignore rules) or "motmetrics".
      output: Where to write the scores as JSON. With several trackers, it holds each one's by label.
      report: Where to write an HTML report.
      video: Pictures for the report's crops, if the truth's folder has none.
    """
    from dan_jax.evaluation.scoring import score, write_scores

    if report is None and str(output).endswith(".html"):
        output, report = None, output
    sequences = load_sequences(truth, video, report is not None, ["truth"])
    if not any(sequence.truth for sequence in sequences):
        raise InputError(f"{_name(truth, 'truth')}: has no labelled boxes to score against")
    tracks = {label: load_results(tables, sequences) for label, tables in results.items()}
    for path in filter(None, (output, report)):
        _prepare(path, truth, video, *results.values())
    scores = {label: score(sequences, boxes, protocol) for label, boxes in tracks.items()}
    if output is not None:
        write_scores(output, scores if len(scores) > 1 else next(iter(scores.values())))
    if report is not None:
        from dan_jax.report.page import write_report

        write_report(report, sequences, tracks, scores)
    return scores


def fit(
    data_dir: Any,
    output: Path,
    *,
    checkpoint: Path | None = None,
    frame_rate: float | None = None,
) -> dict[str, Scores]:
    """Adapts the default tracker to labelled clips, and returns held-out scores before and after.

    Args:
      data_dir: A MOTChallenge or KITTI folder, `Sequence` objects, or a dict that gives each clip's name
        its detections and its truth, as files or arrays.
      output: Where to write the weights, for `checkpoint=`.
      checkpoint: Weights to start from, in place of the shipped ones.
      frame_rate: Frames a second, in place of what the files state.
    """
    sequences = _at_rate(load_sequences(data_dir, images=False), frame_rate)
    for sequence in sequences:
        if sequence.truth is None:
            raise InputError(f"{sequence.name}: has no labels; fitting needs det/det.txt and gt/gt.txt")

    clips = data_dir.values() if isinstance(data_dir, Mapping) else ()
    _prepare(output, data_dir, checkpoint, *itertools.chain(*clips))

    from dan_jax.training.tracker import fit as fitting

    return fitting.fit(sequences, output, checkpoint)


def render(
    results: Any,
    output: Path,
    *,
    video: Path | None = None,
    truth: Any = None,
    width: int | None = None,
    frame_rate: float | None = None,
    lines: Mapping[str, Any] | None = None,
    zones: Mapping[str, Any] | None = None,
) -> None:
    """Draws one sequence's tracks as an H.264 mp4.

    Args:
      results: A file or a table of tracks, or a dict of them by label, to be shown side by side.
      output: The mp4 to write.
      video: A video file, a folder of images or a MOTChallenge sequence. Without one the background is plain.
      truth: Labels, to show the true boxes, misses, false alarms and switches.
      width: Of each tracker's panel, in pixels.
      frame_rate: Frames a second, in place of what the files state.
      lines: As for `count`. They are drawn with their running totals.
      zones: Likewise.
    """
    from dan_jax.evaluation.counts import Shapes
    from dan_jax.report.film import write_film

    if pathlib.Path(output).suffix.lower() != ".mp4":
        raise InputError(f"{output}: the film is an mp4; give a name that ends in .mp4")
    if width is not None and not 64 <= width <= 4096:
        raise InputError(f"width is {width}; it must be from 64 to 4096")
    results = results if isinstance(results, Mapping) else labelled([results])
    sequence = _scene(results, video, truth)
    _prepare(output, video)
    _look_for_pictures(sequence, sequence.frames[-1:])
    tracks = {label: load_results(table, [sequence])[0] for label, table in results.items()}
    write_film(output, _at_rate([sequence], frame_rate)[0], tracks, truth is not None, width, Shapes.of(lines, zones))


def labelled(results: list[Any]) -> dict[str, Any]:
    """Labels results by their file or folder names, or by whole paths where those are alike."""
    names = [_name(result, "tracks") for result in results]
    short = [
        path.stem if path.suffix in suffixes.WRITTEN else path.name or str(path) for path in map(pathlib.Path, names)
    ]
    return dict(zip(short if len(set(short)) == len(short) else names, results, strict=True))


def _name(data: Any, otherwise: str) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else otherwise


def _detected(
    video: Any, detector: Any, every: int, classes: Any, output: Path | None, saved: Path | None, sources: tuple
) -> tuple[Sequence, Journal | None]:
    from dan_jax.data.detecting import detect

    if output is not None:
        _prepare_table(output, *sources, saved)
    if saved is not None:
        if pathlib.Path(saved).suffix.lower() == ".xml":
            raise InputError(f"{saved}: CVAT's format for video holds tracks; save detections as .csv or .parquet")
        _prepare_table(saved, *sources)
    sequence, journal = detect(video, detector, every, classes, output or saved)
    if saved is not None:
        boxes = sequence.detections
        write_tracks(saved, boxes.replace(times=sequence.times(boxes.frames)), sequence)
    return sequence, journal


def _timed(results: Any, video: Path | None, frame_rate: float | None) -> tuple[Sequence, Boxes]:
    """One sequence and its tracks. Their times are their own, unless they have none or a rate is given."""
    [sequence] = _at_rate([_scene({"": results}, video, None)], frame_rate)
    [tracks] = load_results(results, [sequence])
    if frame_rate is not None or tracks.times is None or np.isnan(tracks.times).any():
        return sequence, tracks.replace(times=sequence.times(tracks.frames))
    if len(tracks) and np.ptp(tracks.times) > 0:
        sequence = sequence.replace(frame_rate=np.ptp(tracks.frames) / np.ptp(tracks.times))
    return sequence, tracks


def _scene(results: Mapping[str, Any], video: Path | None, truth: Any) -> Sequence:
    """The sequence that a film shows: that of the truth, or of the video's folder, or of the results."""
    folder = None
    if video is not None and motchallenge.is_sequence(pathlib.Path(video)):
        folder, video = video, pathlib.Path(video, motchallenge.read_info(pathlib.Path(video)).image_folder)
    if truth is not None:
        sequences = load_sequences(truth, video, parts=["truth"])
    else:
        sequences = load_sequences(folder or next(iter(results.values())), video)
    if len(sequences) > 1:
        raise InputError(f"this is for one sequence, but {len(sequences)} were given; name one of them")
    return sequences[0]


def _with_class_names(tracks: Boxes, sequence: Sequence) -> Boxes:
    """The numbers that stand for names depend on the file, so they would mean nothing to the caller."""
    if not sequence.class_names:
        return tracks
    return tracks.replace(classes=np.array([*sequence.class_names, ""])[tracks.classes])


def _at_rate(sequences: list[Sequence], frame_rate: float | None) -> list[Sequence]:
    if frame_rate is None:
        return sequences
    return [sequence.replace(frame_rate=checked_rate(frame_rate), timestamps=None) for sequence in sequences]


def _prepare_table(output: Path, *inputs: Any) -> None:
    _prepare(output, *inputs)
    suffixes.writer(pathlib.Path(output))


def _prepare(output: Path, *inputs: Any) -> None:
    """Refuses, before any long work, an output that cannot be written or that would replace an input."""
    target = writable(output)
    sources = [pathlib.Path(path).resolve() for path in inputs if isinstance(path, str | os.PathLike)]
    if target in sources or (target.exists() and any(map(target.match, _DATA_FILES))):
        raise InputError(f"{output}: is one of the inputs and would be lost; write elsewhere")


def _look_for_pictures(sequence: Sequence, frames: Iterable[int]) -> None:
    if sequence.images:
        list(sequence.images.read(frames, (16, 16)))


def _checked(sequences: list[Sequence], tracks: Iterator[Boxes]) -> Iterator[Boxes]:
    """Looks for each sequence's last picture before tracking it, and speaks up if nothing is found."""
    for sequence in progress(sequences, "Tracking"):
        _look_for_pictures(sequence, sequence.detections.frames[-1:].tolist())
        found = next(tracks)
        if not found:
            message = f"{sequence.name}: no tracks came of its {len(sequence.detections):,} detections"
            warnings.warn(message, stacklevel=2)
        yield found
