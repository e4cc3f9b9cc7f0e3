"""The default tracker on a recording: offline, online, or with a delay."""

import itertools

import numpy as np

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.flow.networks import Weights
from dan_jax.flow.offline import tracker
from dan_jax.flow.pictures.view import View, standardised
from dan_jax.tracking.flow import FlowStream
from dan_jax.tracking.methods import Detections, Extras, Options


def track(sequence: Sequence, weights: Weights, options: Options | None = None) -> Boxes:
    """Tracks one sequence, with its frames and its embeddings if it has any."""
    options = options or Options()
    boxes = sequence.detections.valid()
    if not len(boxes):
        return boxes
    if options.delay is not None:
        return _delayed(sequence, boxes, weights, options)
    mode = tracker.track_online if options.online else tracker.track_offline
    view = _viewing(sequence, options)
    if sequence.timestamps is None:
        return mode(boxes, sequence.rate, weights, tracker.Options(options.keep_boxes), view)

    # Uneven frames each take the nearest free tick of a steady clock.
    rate = 1 / np.quantile(np.diff(sequence.timestamps), 0.25)
    index = np.arange(len(sequence.timestamps))
    ticks = np.maximum.accumulate(np.rint(sequence.timestamps * rate).astype(int) - index) + index

    def in_frames(table: Boxes) -> Boxes:
        table = table[np.isin(table.frames, ticks)]
        return table.replace(frames=sequence.frames.start + ticks.searchsorted(table.frames))

    in_ticks = boxes.replace(frames=ticks[boxes.frames - sequence.frames.start])
    seen = view and (lambda part: view(in_frames(part)))
    return in_frames(mode(in_ticks, rate, weights, tracker.Options(options.keep_boxes), seen))


def _viewing(sequence: Sequence, options: Options) -> tracker.Viewing | None:
    embeddings = sequence.embeddings
    if sequence.images:
        from dan_jax.flow.pictures.viewer import Viewer

        viewer = Viewer(embeddings is None, options.device)
    elif embeddings is None:
        return None

    def view(boxes: Boxes) -> View:
        seen = viewer.view_all(sequence, boxes) if sequence.images else View.blind(0, len(np.unique(boxes.frames)))
        return seen if embeddings is None else seen._replace(embeddings=standardised(embeddings[boxes.source_rows]))

    return view


def _delayed(sequence: Sequence, boxes: Boxes, weights: Weights, options: Options) -> Boxes:
    """What `Tracker` would settle, a frame at a time."""
    stream = FlowStream(weights, sequence.rate, options)
    assert stream.delay
    kinds, first_rows, kind_of = np.unique(boxes.classes, return_index=True, return_inverse=True)
    order = first_rows.argsort()
    detections = Detections(boxes.corners, boxes.scores, order.argsort()[kind_of])
    frames = dict(boxes.by_frame())
    images = sequence.images.read(frames) if sequence.images else itertools.repeat(None)
    source_rows = np.arange(len(boxes)) if boxes.source_rows is None else boxes.source_rows
    previous = sequence.frames.start - 1
    before = -1 / sequence.rate
    for (frame, rows), time, image in zip(frames.items(), sequence.times(np.array(list(frames))), images, strict=False):
        embeddings = None if sequence.embeddings is None else sequence.embeddings[source_rows[rows]]
        stream.delay.advance(frame - previous, time - before, time, source_rows[rows])
        stream.update(Detections(*(column[rows] for column in detections)), Extras(image, embeddings), time - before)
        previous = frame
        before = time
    stream.delay.settle(stream.memory, everything=True)
    tracks = stream.delay.take()
    return tracks.replace(frames=tracks.frames + sequence.frames.start - 1, classes=kinds[order][tracks.classes])
