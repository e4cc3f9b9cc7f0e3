import functools

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import ndimage

from dan_jax.affinity.layers import convolution, pooling
from dan_jax.affinity.layers.normalisation import Activation
from dan_jax.affinity.layers.selector import CentreSelector, patches_at, pool_stripes
from dan_jax.affinity.loss import losses
from dan_jax.affinity.model import DAN
from dan_jax.errors import InputError
from sort_jax.runtime.numerics import usual_promotion

SMALL = DAN("tiny", 1, (32, 32), extended=False, centre_widths=(4, 4), head_widths=(8, 4), head_dropout=0.0)
SMALL = SMALL.clone(pyramid_width=4)


def shapes(model):
    return jax.eval_shape(model.initial_variables, jax.random.key(0))


def random_variables(model):
    rng = np.random.default_rng(0)
    variables = jax.tree.map(lambda x: rng.normal(0, 0.15, x.shape).astype(np.float32), shapes(model))
    variables["params"]["head"]["dense2"]["bias"] += 10
    return variables | {"batch_stats": jax.tree.map(np.exp, variables["batch_stats"])}


def random_batch(pairs=4, slots=3):
    rng = np.random.default_rng(1)
    ids = np.tile(np.arange(slots), (pairs, 2, 1))
    ids[0, 0, 1:], ids[1, 1, 0] = -1, -1
    pictures = rng.integers(256, size=(pairs, 2, 32, 32, 3), dtype=np.uint8)
    return {"pictures": pictures, "boxes": rng.random((pairs, 2, slots, 4), np.float32), "ids": ids}


def loss_gradient_and_statistics(model, batch):
    variables = random_variables(model)

    def loss(params):
        logits, updated = model.apply(variables | {"params": params}, batch, True, mutable=["batch_stats"])
        return jax.vmap(losses)(logits, batch["ids"])["loss"].mean(), updated

    return jax.value_and_grad(loss, has_aux=True)(variables["params"])


compiled = jax.jit(loss_gradient_and_statistics, static_argnums=0)


def assert_close(found, expected, atol=2e-5):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=atol), found, expected)


def test_the_network_has_the_authors_parameters():
    unused_last_norm = 2 * 256
    assert sum(x.size for x in jax.tree.leaves(shapes(DAN())["params"])) + unused_last_norm == 26_571_737


def test_padding_changes_no_loss_gradient_or_statistic():
    batch, padded = random_batch(), random_batch(slots=5)
    padded["boxes"][:, :, :3], padded["ids"][:, :, 3:] = batch["boxes"], -1
    expected = compiled(SMALL, batch)
    assert np.abs(expected[1]["backbone"]["stage0"]["conv1"]["bias"]).max() > 1e-3
    assert_close(compiled(SMALL, padded), expected)


def test_devices_with_different_numbers_of_objects_share_batchnorm():
    def on_device(batch):
        return jax.lax.pmean(loss_gradient_and_statistics(SMALL.clone(axis_name="devices"), batch), "devices")

    parts = jax.tree.map(lambda rows: rows[:, None], random_batch())
    found = jax.jit(jax.vmap(on_device, axis_name="devices"))(parts)
    assert_close(jax.tree.map(lambda rows: np.asarray(rows)[0], found), compiled(SMALL, random_batch()))


def test_rematerialisation_changes_nothing():
    assert_close(compiled(SMALL.clone(remat=True), random_batch()), compiled(SMALL, random_batch()))


def test_bfloat16_is_close_and_keeps_float32_gradients():
    (loss, _), gradient = compiled(SMALL.clone(dtype="bfloat16"), random_batch())
    (exact, _), _ = compiled(SMALL, random_batch())
    assert loss != exact
    assert loss == pytest.approx(float(exact), rel=0.02)
    assert {str(leaf.dtype) for leaf in jax.tree.leaves(gradient)} == {"float32"}


@pytest.mark.parametrize("backbone", ["vgg16", "resnet18", "resnet50"])
@pytest.mark.parametrize(("pooling", "width"), [("centre", 520), ("stripes", 256)])
def test_every_backbone_works_with_the_pyramid_and_both_poolings(backbone, pooling, width):
    model = DAN(backbone, size=(640, 528), pyramid_width=32, pooling=pooling, stripes=4, stripe_width=64)
    inputs = np.zeros((1, 528, 640, 3), np.uint8), np.zeros((1, 200, 4))
    features = jax.eval_shape(functools.partial(model.apply, method="embed"), shapes(model), *inputs)
    assert features.shape == (1, 200, width)


@usual_promotion()
def test_the_modified_variant_normalises_after_relu():
    x = np.random.default_rng(0).normal(size=(500, 2)).astype(np.float32)
    original, modified = (
        jax.jit(Activation(after, 0.0, None).init_with_output, static_argnums=2)(jax.random.key(0), x, True)[0]
        for after in (False, True)
    )
    positive = np.maximum(x, 0)
    assert_close(original, np.maximum((x - x.mean(0)) / x.std(0), 0))
    assert_close(modified, (positive - positive.mean(0)) / positive.std(0))


@usual_promotion()
def test_winograd_equals_the_direct_convolution_and_its_gradient():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 37, 42, 3)), rng.normal(size=(3, 3, 3, 5))
    weights = rng.normal(size=(2, 37, 42, 5)).astype(np.float32)

    def direct(x, kernel):
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))

    @functools.partial(jax.jit, static_argnums=0)
    def both_ways(convolve):
        y, backward = jax.vjp(convolve, x, kernel)
        return y, backward(weights)

    assert_close(both_ways(convolution.winograd), both_ways(direct), atol=1e-3)


@usual_promotion()
def test_a_dilated_winograd_equals_the_direct_convolution():
    x = np.random.default_rng(0).normal(size=(2, 41, 38, 64)).astype(np.float32)
    y, variables = jax.jit(convolution.Conv(3, dilation=6).init_with_output)(jax.random.key(0), x)
    layout = "NHWC", "HWIO", "NHWC"
    direct = jax.lax.conv_general_dilated(x, variables["params"]["kernel"], (1, 1), "SAME", None, (6, 6), layout)
    assert_close(y, direct, atol=1e-3)


@usual_promotion()
def test_halving_equals_flax_pooling_and_its_gradient_even_with_ties():
    rng = np.random.default_rng(0)
    x, weights = (rng.integers(3, size=shape).astype(np.float32) for shape in ((2, 9, 6, 4), (2, 4, 3, 4)))
    ours, theirs = (jax.vjp(pool, x) for pool in (pooling.halved, lambda x: nn.max_pool(x, (2, 2), (2, 2))))
    assert_close((ours[0], ours[1](weights)), (theirs[0], theirs[1](weights)))


@usual_promotion()
def test_the_centre_selector_equals_a_dense_convolution_read_bilinearly():
    rng = np.random.default_rng(0)
    features, kernel, centres = (
        rng.normal(size=(5, 7, 2)),
        rng.normal(size=(3, 3, 2, 1)),
        rng.uniform(-0.3, 1.3, (40, 2)),
    )
    dense = np.maximum(
        sum(ndimage.correlate(features[..., c], kernel[..., c, 0], mode="constant") for c in (0, 1)) + 0.5, 0
    )
    expected = ndimage.map_coordinates(dense, (centres * (6, 4)).T[::-1], order=1, mode="grid-constant")
    params = {"params": {"conv0": {"kernel": kernel, "bias": np.array([0.5])}}}
    found = jax.jit(CentreSelector((1,)).apply)(
        params, [patches_at(jax.numpy.asarray(features)[None], np.tile(centres, 2)[None])]
    )
    assert_close(np.ravel(found), expected)


@usual_promotion()
def test_stripes_are_weighted_means_over_the_part_of_the_box_in_the_picture():
    features, box = np.random.default_rng(0).normal(size=(1, 8, 10, 3)), np.array([[[0.2, 0.25, 1.2, 0.75]]])
    found = jax.jit(pool_stripes, static_argnums=(2, 3))([features], box, 2, (1, 3))
    rows = np.average(features[0, 2:6, 2:], 1, [1, 1, 1, 1, 1, 3, 3, 3])
    assert_close(np.squeeze(found), rows.reshape(2, 2, 3).mean(1))


@pytest.mark.parametrize(
    "setting",
    [
        {"pooling": "center"},
        {"size": (300, 300)},
        {"dropout": 1.0},
        {"stripes": 0},
        {"head_widths": ()},
        {"poling": 1},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        DAN.from_settings(setting)
