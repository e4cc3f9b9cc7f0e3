"""Convolution, with Winograd's method where a CPU gains from it.

F(4 x 4, 3 x 3) turns each 6 x 6 tile and the kernel into 36 numbers a channel, multiplies those, and turns
the products into a 4 x 4 tile of output: 36 multiplications in place of 144. The transforms are
evaluation and interpolation of polynomials at 0, 1, -1, 2, -2 and infinity (Lavin and Gray, 2016).
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

_AT_POINTS = np.vstack([np.vander([0, 1, -1, 2, -2], 6, increasing=True), np.eye(6)[-1]])


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([_AT_POINTS[:-1, :terms], np.eye(terms)[-1]])


_TILE, _KERNEL, _OUTPUT = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (np.linalg.inv(_AT_POINTS).T.round(12), _evaluation(3), _evaluation(4).T)
)
_TILES_AT_ONCE = 128  # Keeps the transformed tiles in the processor's cache.
_LEAST_CHANNELS = 128  # With fewer, the transforms cost what the products save.
_LEAST_TILES = 32  # With fewer, transforming the kernel does.


class Conv(nn.Module):
    """A square convolution that computes in its input's type and pads as PyTorch does."""

    features: int
    side: int = 3
    stride: int = 1
    dilation: int = 1
    padded: bool = True
    biased: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.side, self.side, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.variance_scaling(2, "fan_in", "uniform"), shape)
        bias = (
            self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype) if self.biased else 0
        )
        kernel = kernel.astype(x.dtype)
        if (
            (self.side, self.stride, self.dilation, self.padded) == (3, 1, 1, True)
            and x.shape[-1] >= _LEAST_CHANNELS
            and math.prod(x.shape[:-1]) >= 16 * _LEAST_TILES
            and x.dtype == jnp.float32
        ):
            return jax.lax.platform_dependent(x, kernel, cpu=winograd, default=self._direct) + bias
        return self._direct(x, kernel) + bias

    @nn.nowrap
    def _direct(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        padding = self.padded * self.dilation * (self.side // 2)
        return jax.lax.conv_general_dilated(
            x,
            kernel,
            (self.stride,) * 2,
            [(padding, padding)] * 2,
            rhs_dilation=(self.dilation,) * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )


def winograd(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The 3 x 3 convolution of (batch, height, width, channels) with padding 1."""
    batch, height, width, channels = x.shape
    down, across, features = -(-height // 4), -(-width // 4), kernel.shape[-1]
    padded = jnp.pad(x, ((0, 0), (1, 4 * down + 1 - height), (1, 4 * across + 1 - width), (0, 0)))
    index = np.arange(math.prod(padded.shape[:-1])).reshape(padded.shape[:-1])
    origins, within = index[:, :-2:4, :-2:4].ravel(), index[0, :6, :6].reshape(36, 1)
    weights = (_KERNEL @ kernel.reshape(9, -1)).reshape(36, channels, features)

    def convolve(origins: jax.Array) -> jax.Array:
        tiles = (
            padded.reshape(-1, channels)
            .at[within + origins]
            .get(mode="promise_in_bounds", wrap_negative_indices=False)
        )
        products = (_TILE @ tiles.reshape(36, -1)).reshape(tiles.shape) @ weights
        return (_OUTPUT @ products.reshape(36, -1)).reshape(16, -1, features).swapaxes(0, 1)

    groups = -(-len(origins) // _TILES_AT_ONCE)
    tiles = jax.lax.map(convolve, np.resize(origins, (groups, -(-len(origins) // groups))))
    tiles = tiles.reshape(-1, 16, features)[: len(origins)].reshape(batch, down, across, 4, 4, features)
    return tiles.swapaxes(2, 3).reshape(batch, 4 * down, 4 * across, features)[:, :height, :width]
