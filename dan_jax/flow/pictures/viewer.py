"""Reading a stream's frames: each box's appearance, and the camera's motion."""

import functools

import jax
import numpy as np

from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.views import as_rgb, frames_with
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.data.storage.archive import Tree
from dan_jax.flow.pictures import schedule
from dan_jax.flow.pictures.registration import Camera
from dan_jax.flow.pictures.view import View
from dan_jax.threads import lasting_pool


class Viewer:
    """Reads the consecutive frames of one stream. Unless it `embeds`, it only follows the camera."""

    def __init__(self, embeds: bool = True, device: jax.Device | None = None) -> None:
        self.embedder = _shipped_embedder(device=device) if embeds else None
        self._camera = Camera()
        self._schedule = schedule.Schedule()
        self._frame: int | None = None

    @property
    def state(self) -> Tree:
        return {"schedule": self._schedule._asdict(), "camera": self._camera._asdict()}

    @state.setter
    def state(self, arrays: Tree) -> None:
        self._camera = Camera(**arrays["camera"])
        self._schedule = schedule.Schedule(**arrays["schedule"])

    def view(self, image: np.ndarray, corners: np.ndarray, scores: np.ndarray, seconds: float) -> View:
        """Takes in the next frame that has boxes, `seconds` after the last."""
        image = as_rgb(image)
        if not self.embedder:
            return View(corners[:, :0], self._step(image, corners, scores, seconds))
        rows, self._schedule = schedule.choose(self._schedule, corners, scores, seconds)
        embedded = lasting_pool().submit(self.embedder.embed, image, corners[rows])
        step = self._step(image, corners, scores, seconds)
        embeddings = np.zeros((len(corners), self.embedder.width), np.float32)
        embeddings[rows] = embedded.result()
        return View(embeddings, step)

    def miss(self) -> None:
        """Notes a frame with boxes and no picture, across which motion would be counted twice."""
        self._camera = Camera()

    def view_all(self, sequence: Sequence, boxes: Boxes) -> View:
        views = []
        for frame, rows, image in frames_with(sequence, boxes):
            seconds = (1 if self._frame is None else frame - self._frame) / sequence.rate
            self._frame = frame
            views.append(self.view(image, boxes.corners[rows], boxes.scores[rows], seconds))
        return View.join(views)

    def _step(self, image: np.ndarray, corners: np.ndarray, scores: np.ndarray, seconds: float) -> np.ndarray:
        self._camera, step = self._camera.seeing(image, corners[schedule.strong(scores)], seconds)
        return step


_shipped_embedder = functools.cache(Embedder.load)
