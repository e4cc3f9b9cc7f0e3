"""The Deep Affinity Network. The defaults are the original network of Sun et al."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from dan_jax.affinity.layers.backbones import Backbone, Extension, Maps, Pyramid
from dan_jax.affinity.layers.head import ConcatenationHead, DifferenceHead
from dan_jax.affinity.layers.normalisation import Activation
from dan_jax.affinity.layers.selector import CentreSelector, Patches, StripeSelector, patches_at, pool_stripes
from dan_jax.errors import InputError
from sort_jax.runtime.numerics import usual_promotion

WHOLE = (0, 0, 1, 1)  # The box that fills its picture.
_CHOICES = {
    "backbone_name": ("vgg16", "resnet18", "resnet50", "tiny"),
    "stages": (1, 2, 3),
    "pooling": ("centre", "stripes"),
    "comparison": ("concatenation", "difference"),
    "dtype": ("float32", "bfloat16"),
}
_LEAST_EXTENDED_SIDE = 528  # The extension's unpadded layers leave nothing of a smaller picture.


class TrunkMaps(NamedTuple):
    """What the rest of the paper's network needs from the backbone. If that is frozen, they can be kept."""

    patches: list[Patches]  # Of each of its maps but the last.
    last: jax.Array  # (pictures, height, width, channels)


class DAN(nn.Module):
    """Pictures are RGB bytes, and boxes are corners as shares of their picture's width and height."""

    backbone_name: str = "vgg16"
    stages: int = 3
    size: tuple[int, int] = (900, 900)  # The width and height of the network's input.
    crops: bool = False  # Whether the input is each object's own crop, rather than the whole frame.
    margin: float = 0.0  # What a crop adds on each side of its box, as a share of the box.
    keep_shape: bool = False  # Whether a crop keeps its box's proportions, on a plain ground.
    antialias: bool = True  # Whether shrinking averages pixels. Without, it samples them, as OpenCV's resize does.
    pixel_mean: tuple[float, ...] = (123.675, 116.28, 103.53)
    pixel_std: tuple[float, ...] = (58.395, 57.12, 57.375)
    extended: bool = True
    pyramid_width: int = 0  # 0 for no feature pyramid.
    pooling: str = "centre"
    centre_widths: tuple[int, ...] = (60, 80, 100, 80, 60, 50, 40, 30, 20)  # For the coarsest maps.
    stripes: int = 4
    columns: tuple[int, ...] = (1, 4, 4, 1)
    stripe_width: int = 128
    comparison: str = "concatenation"
    head_widths: tuple[int, ...] = (512, 256, 128, 64)
    head_dropout: float = 0.5
    dropout: float = 0.0  # The modified variant has 0.1 here,
    norm_after_relu: bool = False  # and True here.
    dtype: str = "float32"  # Of the computation. Parameters, statistics and logits stay float32.
    remat: bool = False  # Recomputes each backbone stage in the backward pass, to save memory.
    axis_name: str | None = None  # The mapped axis over which BatchNorm is synchronised in training.

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Builds the model from a config's or a checkpoint's settings, and checks them."""
        if unknown := settings.keys() - cls().settings().keys():
            raise InputError(f"unknown DAN settings {sorted(unknown)}; check their spelling or upgrade dan_jax")
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
        model = cls(**fields)
        for name, choices in _CHOICES.items():
            if getattr(model, name) not in choices:
                raise InputError(f"model.{name} is {getattr(model, name)!r}; choose one of {choices}")
        least = _LEAST_EXTENDED_SIDE if model.extended else 16
        maps = model.stages + (model.backbone_name != "vgg16") + 6 * model.extended
        if len(model.size) != 2 or min(model.size) < least:
            raise InputError(f"model.size is {model.size}; give a width and a height of at least {least}")
        if model.pooling == "centre" and not 0 < len(model.centre_widths) <= maps:
            raise InputError(f"model.centre_widths must have 1 to {maps} entries, one for each map it reads")
        if model.comparison == "concatenation" and not model.head_widths:
            raise InputError("model.head_widths must not be empty when model.comparison is 'concatenation'")
        if min(model.stripes, model.stripe_width, *model.centre_widths, *model.head_widths) < 1:
            raise InputError("model.stripes and the model's widths must be at least 1")
        if not (0 <= model.dropout < 1 and 0 <= model.head_dropout < 1):
            raise InputError("model.dropout and model.head_dropout must be from 0 to under 1")
        return model

    @nn.nowrap
    def settings(self) -> dict[str, Any]:
        names = (field.name for field in dataclasses.fields(self))
        return {name: getattr(self, name) for name in names if name not in ("parent", "name", "axis_name")}

    @nn.nowrap
    @usual_promotion()
    def apply(self, *arguments: Any, **options: Any) -> Any:
        return super().apply(*arguments, **options)

    @nn.nowrap
    @usual_promotion()
    def init_with_output(self, *arguments: Any, **options: Any) -> Any:
        return super().init_with_output(*arguments, **options)

    def setup(self) -> None:
        activation = functools.partial(Activation, self.norm_after_relu, self.dropout, self.axis_name)
        self.backbone = Backbone(self.backbone_name, self.stages, self.remat)
        self.extension = Extension(activation)
        self.pyramid = Pyramid(self.pyramid_width)
        self.selector: Callable[..., jax.Array] = (
            CentreSelector(self.centre_widths)
            if self.pooling == "centre"
            else StripeSelector(self.stripe_width, self.axis_name)
        )
        self.head = (
            ConcatenationHead(self.head_widths, self.head_dropout, activation, self.axis_name, self.dtype)
            if self.comparison == "concatenation"
            else DifferenceHead(self.head_widths)
        )

    def __call__(self, batch: Mapping[str, Any], train: bool = False) -> jax.Array:
        """The (pairs, objects, objects) logits of a batch whose arrays start with (pairs, 2 frames).

        `ids` is negative for padding. Beside it are frames as `pictures` with their `boxes`,
        each object's crop as `pictures`, or the kept result of `pool` as `pooled` or of `trunk` as `trunk`.
        """
        real = batch["ids"] >= 0
        if "pooled" in batch:
            features = self.select(batch["pooled"].astype(jnp.float32), train, real)
        elif "trunk" in batch:
            trunk, boxes = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), (batch["trunk"], batch["boxes"]))
            features = self.embed_trunk(trunk, boxes, train).reshape(*real.shape, -1)
        else:
            pictures = jax.lax.collapse(batch["pictures"], 0, -3)
            boxes = batch.get("boxes", jnp.tile(jnp.array(WHOLE, float), len(pictures))).reshape(len(pictures), -1, 4)
            features = self.embed(pictures, boxes, train, real.reshape(boxes.shape[:2]))
            features = features.reshape(*real.shape, -1)
        a, b = features[:, 0, :, None], features[:, 1, None]
        return self.head(a, b, train, (real[:, 0, :, None], real[:, 1, None]))

    def maps(self, pictures: jax.Array) -> Maps:
        pixels = (pictures - jnp.array(self.pixel_mean)) / jnp.array(self.pixel_std)
        maps = self.backbone(pixels.astype(self.dtype))
        return self.pyramid(maps) if self.pyramid_width else maps

    def with_extension(self, maps: Maps, train: bool) -> Maps:
        return maps + self.extension(maps[-1], train) if self.extended else maps

    def pool(self, pictures: jax.Array, boxes: jax.Array, train: bool = False) -> jax.Array:
        """The part of a stripe model that can be cached while its backbone is frozen."""
        return pool_stripes(self.with_extension(self.maps(pictures), train), boxes, self.stripes, self.columns)

    def trunk(self, pictures: jax.Array, boxes: jax.Array) -> TrunkMaps:
        """The same for a model that reads centres."""
        *finer, last = self.maps(pictures)
        return TrunkMaps([patches_at(features, boxes) for features in finer], last)

    def embed_trunk(self, trunk: TrunkMaps, boxes: jax.Array, train: bool = False) -> jax.Array:
        finer = [patches._replace(pixels=patches.pixels.astype(self.dtype)) for patches in trunk.patches]
        coarser = self.with_extension([trunk.last.astype(self.dtype)], train)
        return self.selector(finer + [patches_at(features, boxes) for features in coarser])

    def select(self, pooled: jax.Array, train: bool = False, real: jax.Array | None = None) -> jax.Array:
        return self.selector(pooled, train, real)

    def embed(
        self, pictures: jax.Array, boxes: jax.Array, train: bool = False, real: jax.Array | None = None
    ) -> jax.Array:
        """From (pictures, height, width, 3) and (pictures, objects, 4) to (pictures, objects, features)."""
        if self.pooling == "centre":
            return self.embed_trunk(self.trunk(pictures, boxes), boxes, train)
        return self.select(self.pool(pictures, boxes, train), train, real)

    def compare(self, a: jax.Array, b: jax.Array) -> jax.Array:
        """The logits of earlier features `a` and later features `b`, whose leading axes broadcast."""
        return self.head(a, b, False, (jnp.ones(a.shape[:-1], bool), jnp.ones(b.shape[:-1], bool)))

    @nn.nowrap
    def initial_variables(self, key: jax.Array) -> dict[str, Any]:
        pictures = jnp.zeros((1, 2, *self.size[::-1], 3), jnp.uint8)
        return dict(self.init(key, {"pictures": pictures, "ids": jnp.zeros((1, 2, 1), int)}))
