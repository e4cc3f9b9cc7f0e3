"""The default tracker, frame by frame. `flow_sequences.py` has it on recordings."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage.archive import Tree
from dan_jax.errors import InputError
from dan_jax.flow import migrations, state
from dan_jax.flow.networks import Thresholds, Weights
from dan_jax.flow.online.stepping import FOUND, Frames, Memory, Stepper
from dan_jax.flow.pictures.view import View, standardised
from dan_jax.threads import CORES, lasting_pool
from dan_jax.tracking.methods import Detections, Extras, Found, Options
from dan_jax.tracking.snapshots import as_dicts, filled

if TYPE_CHECKING:
    from dan_jax.flow.pictures.viewer import Viewer
    from dan_jax.tracking.delay import Delay

SETTINGS = Thresholds._fields
_LONGEST_WAIT = 600  # Seconds.
_GROUP = 4  # The fewest streams that are worth a core of their own.


class FlowStream:
    def __init__(self, weights: Weights, frame_rate: float, options: Options) -> None:
        self.weights = weights
        self.device = options.device
        self.stepper = Stepper(weights)
        self.memory = Memory()
        self.delay: Delay | None = None
        self._clock = frame_rate / float(np.clip(frame_rate, *state.RATES))  # Its seconds in a real one.
        self._waited = 0.0  # Frames with no boxes only let time pass.
        self._viewer: Viewer | None = None
        self._given_width = 0  # Of the user's embeddings, once there have been any.
        if options.delay is not None:
            from dan_jax.tracking import delay

            self.delay = delay.Delay(weights, frame_rate, options.delay, options.keep_boxes)

    def update(self, detections: Detections, extras: Extras, seconds: float) -> Found:
        count = len(detections.scores)
        view = self.view(detections.corners, detections.scores, extras, seconds)
        elapsed = self.elapsed(seconds, count)
        found = np.zeros(0, FOUND)
        if count:
            embeddings, steps = (view.embeddings, view.steps[None]) if view else (detections.corners[:, :0], None)
            frames = Frames(*detections, embeddings, np.array([[count]]), np.array([[elapsed]]), steps)
            found, _ = self.stepper.advance([self.memory], frames)
        self.note(detections, found, view)
        return as_found(found)

    def lost(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        return state.lost(self.memory.state, self._waited + seconds * self._clock)

    def snapshot(self) -> Tree:
        arrays = as_dicts(self.memory.state) | {"waited": self._waited, "given_width": self._given_width}
        arrays |= {"delay": self.delay.snapshot()} if self.delay else {}
        return arrays | ({"viewer": self._viewer.state} if self._viewer else {})

    def restore(self, arrays: Tree, version: int) -> None:
        arrays = dict(migrations.state(arrays, version))
        self._waited = float(arrays.pop("waited"))
        self._given_width = int(arrays.pop("given_width", 0))
        self._viewer = None
        if "viewer" in arrays:
            self._started_viewer().state = arrays.pop("viewer")
        if self.delay:
            self.delay.restore(arrays.pop("delay"))
        width = len(arrays["appearance"]["adaptation"]["centre"]) if "appearance" in arrays else 0
        self.memory.state = filled(state.init(len(arrays["tracks"]["ids"]), width), arrays)

    def check(self, extras: Extras) -> None:
        """Refuses embeddings that cannot be compared with the earlier ones."""
        if extras.embeddings is None or not len(extras.embeddings):
            return
        width = extras.embeddings.shape[1]
        if self.memory.embedding_width and width != self._given_width:
            before = f"width {self._given_width}" if self._given_width else "none but those from images"
            raise InputError(f"embeddings have width {width}, and earlier frames had {before}; call reset() to change")

    def elapsed(self, seconds: float, boxes: int) -> float:
        """The seconds that the step is to let pass."""
        self._waited += seconds * self._clock
        if not boxes:
            return 0.0
        elapsed = self._waited
        self._waited = 0.0
        return elapsed

    def view(self, corners: np.ndarray, scores: np.ndarray, extras: Extras, seconds: float) -> View | None:
        """None for a stream of boxes alone."""
        image, embeddings = extras
        view = None
        if len(scores):
            if embeddings is not None:
                self._given_width = embeddings.shape[1]
            if image is not None:
                view = self._started_viewer().view(image, corners, scores, self._waited + seconds)
            elif self._viewer:
                self._viewer.miss()
            if embeddings is not None:
                view = (view or View.blind(0, 1))._replace(embeddings=standardised(embeddings))
        width = view.embeddings.shape[1] if view else 0
        if width and not self.memory.embedding_width:
            self.memory.state = state.with_embeddings(self.memory.state, width)
        if not self.memory.embedding_width:
            return view
        return (view or View.blind(len(scores), 1)).widened(self.memory.embedding_width)

    def note(self, detections: Detections, found: np.ndarray, view: View | None) -> None:
        """Hands a frame's outcome on to the delay, if there is one."""
        if self.delay:
            if len(found):
                self.delay.add(detections, found, view or View.blind(len(found), 1), self.memory)
            self.delay.settle(self.memory)

    @functools.cached_property
    def batch_stepper(self) -> Stepper:
        return Stepper(self.weights, device=self.device) if self.device else self.stepper

    def _started_viewer(self) -> Viewer:
        if not self._viewer:
            from dan_jax.flow.pictures.viewer import Viewer

            self._viewer = Viewer(not self._given_width, self.device)
        return self._viewer


def as_found(found: np.ndarray) -> Found:
    return Found(
        found["ids"], found["corners"], found["classes"], np.where(found["previous"] == -1, np.nan, found["chances"])
    )


def update_together(
    streams: list[FlowStream],
    detections: Detections,
    counts: np.ndarray,
    extras: Iterable[Extras],
    seconds: Iterable[float],
) -> Found:
    """Steps streams with the first one's weights: on boxes alone in one compiled call, or on a CPU in one a core."""
    extras = list(extras)
    bounds = [0, *counts.cumsum().tolist()]
    plain = all(image is None and embeddings is None for image, embeddings in extras)
    if not plain or any(stream.memory.embedding_width or stream.delay for stream in streams):
        # Here a step's cost lies in what is the stream's own, so a batch would save nothing.
        rows = itertools.starmap(slice, itertools.pairwise(bounds))
        parts = (Detections(*(column[own] for column in detections)) for own in rows)
        found = map(FlowStream.update, streams, parts, extras, seconds, strict=True)
        return Found(*map(np.concatenate, zip(*found, strict=True)))
    elapsed = np.array(list(map(FlowStream.elapsed, streams, seconds, counts.tolist(), strict=True)))
    if not bounds[-1]:
        return as_found(np.zeros(0, FOUND))
    frames = Frames(*detections, detections.corners[:, :0], counts[:, None], elapsed[:, None], None)
    memories = [stream.memory for stream in streams]
    stepper = streams[0].batch_stepper
    cores = min(CORES, len(streams) // _GROUP)
    if cores < 2 or stepper.device:
        return as_found(stepper.advance(memories, frames)[0])

    def advance(group: np.ndarray) -> np.ndarray:
        part = slice(group[0], group[-1] + 1)
        return stepper.advance(memories[part], frames.of_streams(part))[0]

    return as_found(np.concatenate(list(lasting_pool().map(advance, np.array_split(np.arange(len(streams)), cores)))))


def open_stream(frame_rate: float, options: Options) -> FlowStream:
    return FlowStream(_weights(options), frame_rate, options)


def sequence_tracker(options: Options) -> Callable[[Sequence], Boxes]:
    from dan_jax.tracking import flow_sequences

    return functools.partial(flow_sequences.track, weights=_weights(options), options=options)


def _weights(options: Options) -> Weights:
    for name, value in options.settings.items():
        if name == "max_lost_seconds":
            if not 0 < value <= _LONGEST_WAIT:
                raise InputError(f"{name} is {value}; it must be over 0, and {_LONGEST_WAIT} at most")
        elif not 0 < value < 1:
            raise InputError(f"{name} is {value}; it must be a probability between 0 and 1")
    weights = Weights.load(options.checkpoint)
    return dataclasses.replace(weights, thresholds=weights.thresholds._replace(**options.settings))
