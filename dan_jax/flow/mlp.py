"""The one kind of network in the default tracker."""

import flax.linen as nn
import jax
import numpy as np


class MLP(nn.Module):
    """Its first output corrects a prior logit, four times its first input, so it tracks even untrained."""

    widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        hidden = features
        for width in self.widths:
            hidden = nn.relu(nn.Dense(width)(hidden))
        outputs = nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(hidden)
        return outputs + 4 * features[:, :1] * (np.arange(self.outputs) == 0)
