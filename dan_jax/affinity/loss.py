"""The paper's four losses, for one pair of frames with padded slots."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from dan_jax.affinity.layers.head import UNMATCHED
from sort_jax.runtime.numerics import usual_promotion


@usual_promotion()
def log_affinities(
    logits: jax.Array | np.ndarray, real_rows: ArrayLike, real_columns: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """Log-softmax of each row with an unmatched column added, and of each column with an unmatched row.

    The results are (n, m + 1) and (n + 1, m). Padded slots get no probability.
    """

    def along_rows(logits: ArrayLike, real: ArrayLike) -> jax.Array:
        logits = jnp.where(real, logits, -1e9)
        return jax.nn.log_softmax(jnp.pad(logits, ((0, 0), (0, 1)), constant_values=UNMATCHED))

    return along_rows(logits, real_columns), along_rows(logits.T, real_rows).T


@usual_promotion()
def losses(logits: jax.Array, ids: jax.Array) -> dict[str, jax.Array]:
    """The forward, backward, consistency and assemble losses, and their mean as `loss`.

    `ids` is (2, n): the identities in the earlier and the later frame, negative for padding.
    """
    rows, columns = ids[0] >= 0, ids[1] >= 0
    same = (ids[0, :, None] == ids[1]) & rows[:, None]
    left, entered = rows & ~same.any(1), columns & ~same.any(0)
    forward, backward = log_affinities(logits, rows, columns)
    paired_forward, paired_backward = forward[:, :-1], backward[:-1]

    def mean(values: jax.Array, where: jax.Array) -> jax.Array:
        return jnp.sum(values, where=where) / jnp.maximum(where.sum(), 1)

    parts = {
        "forward": mean(-forward, jnp.column_stack([same, left])),
        "backward": mean(-backward, jnp.vstack([same, entered])),
        "consistency": mean(jnp.abs(jnp.exp(paired_forward) - jnp.exp(paired_backward)), same),
        "assemble": mean(-jnp.maximum(paired_forward, paired_backward), same),
    }
    return parts | {"loss": jnp.stack(list(parts.values())).mean()}
