"""From feature maps to one vector an object. Boxes here are corners as shares of the picture's size."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from dan_jax.affinity.backbones import Maps
from dan_jax.affinity.convolution import Conv
from dan_jax.affinity.normalisation import BatchNorm


class CentreSelector(nn.Module):
    """The paper's selector: a 3 x 3 convolution and ReLU on each map, read bilinearly at each centre.

    Only the four pixels around a centre are read, so only the 4 x 4 patch under them is convolved.
    """

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, maps: Maps, boxes: jax.Array) -> jax.Array:
        pictures, objects = boxes.shape[:2]
        centres = (boxes[..., :2] + boxes[..., 2:]) / 2
        parts = []
        for level, (features, width) in enumerate(zip(maps[-len(self.widths) :], self.widths, strict=True)):
            last = jnp.array(features.shape[2:0:-1])[:, None] - 1
            point = centres[..., None] * last  # (pictures, objects, x and y, 1)
            pixels = jnp.floor(point).astype(int) + jnp.arange(-1, 3)
            weights = jnp.maximum(1 - jnp.abs(pixels - point), 0) * ((pixels >= 0) & (pixels <= last))
            where = (
                jnp.arange(pictures)[:, None, None, None],
                pixels[..., 1, :, None],
                pixels[..., 0, None, :],
            )
            patches = features.at[where].get(mode="fill", fill_value=0, wrap_negative_indices=False)
            around = Conv(width, padded=False, name=f"conv{level}")(jax.lax.collapse(patches, 0, 2))
            around = nn.relu(around).reshape(pictures, objects, 2, 2, width)
            parts.append(jnp.einsum("pnyxc,pnx,pny->pnc", around, weights[..., 0, 1:3], weights[..., 1, 1:3]))
        return jnp.concatenate(parts, -1)


def pool_stripes(maps: Maps, boxes: jax.Array, stripes: int, columns: tuple[int, ...]) -> jax.Array:
    """Each map's mean over horizontal stripes of each box: (pictures, objects, stripes, channels).

    `columns` weighs equal parts of a stripe from left to right, since its ends are mostly background.
    """

    def coverage(axis: int, parts: int, pixels: int) -> jax.Array:
        edges = jnp.linspace(boxes[..., axis], boxes[..., axis + 2], parts + 1, axis=-1)
        return jnp.diff(jnp.clip(edges[..., None] * pixels - jnp.arange(pixels), 0, 1), axis=-2)

    def pool(features: jax.Array) -> jax.Array:
        down = coverage(1, stripes, features.shape[1])
        across = jnp.array(columns, float) @ coverage(0, len(columns), features.shape[2])
        down, across = (x / jnp.maximum(x.sum(-1, keepdims=True), 1e-6) for x in (down, across))
        return jnp.einsum("pyxc,pnsy,pnx->pnsc", features, down, across)

    return jnp.concatenate([pool(features) for features in maps], -1)


class StripeSelector(nn.Module):
    """Projects every stripe by one matrix, and joins the results into a unit vector."""

    width: int
    axis_name: str | None

    @nn.compact
    def __call__(self, pooled: jax.Array, train: bool, real: jax.Array | None) -> jax.Array:
        x = jnp.sqrt(jnp.maximum(pooled, 0) + 1e-4)  # Stops a few strong channels from ruling the rest.
        x = BatchNorm(self.axis_name, name="norm")(jax.lax.collapse(x, -2), train, real).reshape(x.shape)
        x = nn.Dense(self.width, use_bias=False, kernel_init=nn.initializers.orthogonal(), name="dense")(x)
        return unit(jax.lax.collapse(x, -2))


def unit(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.sum(x * x, -1, keepdims=True) + 1e-12)
