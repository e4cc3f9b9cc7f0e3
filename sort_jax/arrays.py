"""The type of an array that may be NumPy's or JAX's, for annotations that do not load JAX."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import jax

    type Array = jax.Array | np.ndarray
else:
    Array = np.ndarray
