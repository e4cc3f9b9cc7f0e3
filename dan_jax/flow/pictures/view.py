"""What is seen of some frames beyond their boxes, and users' own embeddings brought into that form."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dan_jax.flow.features.camera import STEP

MOST_WIDTH = 256  # Wider embeddings are projected at random, which keeps their cosines to within about 0.06.


class View(NamedTuple):
    embeddings: Float[np.ndarray, "boxes width"]  # Unit vectors, or zeros where unknown.
    steps: np.ndarray  # A `STEP` into each frame that has boxes.

    @classmethod
    def blind(cls, boxes: int, frames: int, width: int = 0) -> View:
        return cls(np.zeros((boxes, width), np.float32), np.zeros(frames, STEP))

    @classmethod
    def join(cls, views: list[View]) -> View:
        width = views[-1].embeddings.shape[1]
        return cls(*map(np.concatenate, zip(*(view.widened(width) for view in views), strict=True)))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> View:
        return cls(arrays["embeddings"], arrays["steps"].view(STEP))

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {"embeddings": self.embeddings, "steps": self.steps.view(np.float32)}

    def widened(self, width: int) -> View:
        """A view from before there were embeddings, with room for them."""
        return (
            self
            if self.embeddings.shape[1]
            else self._replace(embeddings=np.zeros((len(self.embeddings), width), np.float32))
        )

    def last(self, boxes: int, frames: int) -> View:
        return View(self.embeddings[len(self.embeddings) - boxes :], self.steps[len(self.steps) - frames :])


def standardised(embeddings: np.ndarray) -> np.ndarray:
    """Unit vectors from rows of any width and scale. Rows of zeros, or with NaN or infinity, become zeros."""
    vectors = np.where(np.isfinite(embeddings).all(1, keepdims=True), embeddings, 0).astype(float)
    vectors = (vectors / np.maximum(np.abs(vectors).max(1, keepdims=True), 1e-300)).astype(np.float32)
    if vectors.shape[1] > MOST_WIDTH:
        vectors = np.einsum("nd,dw->nw", vectors, _projection(vectors.shape[1]))  # With no BLAS, whose threads spin.
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


@functools.lru_cache(4)
def _projection(width: int) -> np.ndarray:
    # NumPy promises this generator's numbers in every release, so a saved state goes on meaning the same.
    return np.random.RandomState(0).standard_normal((width, MOST_WIDTH)).astype(np.float32)
