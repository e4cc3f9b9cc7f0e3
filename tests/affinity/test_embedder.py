import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from dan_jax.affinity import authors, pretrained
from dan_jax.affinity import embedder as embedder_module
from dan_jax.affinity.embedder import Embedder
from dan_jax.affinity.model import DAN
from dan_jax.affinity.views import OUTSIDE, cut, views
from dan_jax.data.load import load_sequences
from dan_jax.errors import InputError
from dan_jax.report.affinity import write_affinity_picture
from dan_jax.training.dan import match_accuracy

IMAGE = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
BOXES = np.array([[10, 5, 30, 45], [40, 10, 70, 55.0]])


@pytest.fixture(scope="module")
def shipped():
    try:
        return Embedder.load()
    except InputError as error:
        pytest.skip(str(error))


def test_grey_and_rgba_equal_their_rgb(tiny):
    grey = IMAGE[..., 0]
    np.testing.assert_array_equal(tiny.embed(grey, BOXES), tiny.embed(np.dstack([grey] * 3), BOXES))
    np.testing.assert_array_equal(tiny.embed(np.dstack([IMAGE, grey]), BOXES), tiny.embed(IMAGE, BOXES))


@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (2160, 3840)])
def test_any_frame_size_and_any_box_give_unit_vectors(tiny, shape):
    boxes = [
        [0, 0, 4, 4],
        [-50, -50, 3, 900],
        [-9, -9, -1, -1],
        [-1e9, -1e9, 1e9, 1e9],
        [1, 1, 1, 1],
        [np.nan] * 4,
    ]
    features = tiny.embed(np.full((*shape, 3), 200, np.uint8), boxes)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, rtol=1e-4)


@pytest.mark.parametrize("image", [IMAGE / 255, IMAGE.transpose(2, 0, 1), IMAGE[:0], None])
def test_other_images_are_refused(tiny, image):
    with pytest.raises(InputError, match="uint8 of shape"):
        tiny.embed(image, BOXES)


def test_a_crop_across_the_border_keeps_its_proportions():
    crop = cut(IMAGE, np.array([70, -5, 90, 15.0]), (20, 20))
    np.testing.assert_array_equal(crop[5:, :10], IMAGE[:15, 70:])
    assert (crop[:5] == OUTSIDE).all()
    assert (crop[:, 10:] == OUTSIDE).all()


def test_any_number_of_objects_gives_each_the_same_result(tiny):
    boxes = np.tile(BOXES, (150, 1))
    features = tiny.embed(IMAGE, boxes)
    np.testing.assert_allclose(features[-2:], tiny.embed(IMAGE, BOXES), atol=1e-5)
    logits = tiny.logits(features, features[:40])
    np.testing.assert_allclose(logits, 20 * features @ features[:40].T, atol=1e-3)
    np.testing.assert_allclose(tiny.paired_logits(features[1:41], features[:40]), logits.diagonal(-1), atol=1e-3)
    assert tiny.logits(features[:0], features).shape == (0, 300)
    assert tiny.paired_logits(features[:0], features[:0]).shape == (0,)


def test_saved_weights_load_and_others_are_refused(tiny, tmp_path):
    tiny.save(tmp_path / "weights.safetensors")
    np.testing.assert_array_equal(Embedder.load(tmp_path).embed(IMAGE, BOXES), tiny.embed(IMAGE, BOXES))
    Embedder(tiny.model.clone(stripe_width=3), tiny.variables).save(tmp_path / "weights.safetensors")
    with pytest.raises(InputError, match="is for another network"):
        Embedder.load(tmp_path)
    with pytest.raises(InputError, match="cannot be read"):
        Embedder.load(tmp_path / "missing")


def test_with_no_network_the_error_says_what_to_do(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.delenv(pretrained.FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"resnet18.*go online.*set DAN_JAX_BACKBONE"):
        Embedder.load(embedder_module.VERSION_1)


def test_a_backbone_with_other_bytes_is_refused(monkeypatch, tmp_path):
    safetensors.numpy.save_file({"conv1.weight": np.zeros(1)}, tmp_path / "model.safetensors")
    monkeypatch.setenv(pretrained.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match=r"is not timm/resnet18\S* at revision 491b"):
        Embedder.load(embedder_module.VERSION_1)


def test_the_authors_network_gets_frames_as_opencv_resizes_them():
    cv2 = pytest.importorskip("cv2")
    image = np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)
    [picture], _ = views(authors.MODEL, image, BOXES)
    assert np.abs(picture.astype(int) - cv2.resize(image, (900, 900))).max() <= 2


def test_a_crop_keeps_its_boxs_shape():
    model = DAN(size=(40, 80), crops=True, keep_shape=True)
    pictures, boxes = views(model, 0 * IMAGE, np.array([[0, 0, 60, 30.0], [0, 0, 10, 40]]))
    np.testing.assert_allclose(boxes[:, 0] * [40, 80, 40, 80], [[0, 30, 40, 50], [10, 0, 30, 80]])
    assert (pictures == 0).all(3).sum((1, 2)).tolist() == [40 * 20, 20 * 80]


def test_a_local_resnet_computes_what_pytorch_does_on_rgb(tmp_path):
    torch = pytest.importorskip("torch")
    rng, tensors = np.random.default_rng(0), {}
    layers = {"conv1": (16, 3, 7), "layer1.0.conv1": (16, 16, 3), "layer1.0.conv2": (16, 16, 3)}
    layers |= {
        "layer2.0.conv1": (32, 16, 3),
        "layer2.0.conv2": (32, 32, 3),
        "layer2.0.downsample.0": (32, 16, 1),
    }
    norms = {name: name.replace("conv", "bn").replace("sample.0", "sample.1") for name in layers}
    statistics = ("running_mean", "running_var", "weight", "bias")
    for name, shape in layers.items():
        tensors[f"{name}.weight"] = rng.normal(0, 0.1, (*shape, shape[-1]))
        tensors |= {f"{norms[name]}.{part}": rng.uniform(0.5, 1, shape[0]) for part in statistics}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")

    def layer(x, name, stride=1):
        kernel = torch.tensor(tensors[f"{name}.weight"])
        x = torch.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return torch.nn.functional.batch_norm(
            x, *(torch.tensor(tensors[f"{norms[name]}.{part}"]) for part in statistics)
        )

    x = torch.tensor((IMAGE / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).permute(2, 0, 1)[None]
    x = torch.max_pool2d(layer(x, "conv1", 2).relu(), 3, 2, 1)
    x = (x + layer(layer(x, "layer1.0.conv1").relu(), "layer1.0.conv2")).relu()
    x = layer(x, "layer2.0.downsample.0", 2) + layer(layer(x, "layer2.0.conv1", 2).relu(), "layer2.0.conv2")

    model = DAN("tiny", 2, extended=False, pooling="stripes")
    shapes = jax.eval_shape(model.initial_variables, jax.random.key(0))["params"]["backbone"]
    variables = {"params": {"backbone": pretrained.load_backbone(str(tmp_path), shapes)}}
    maps = jax.jit(lambda image: model.apply(variables, image, method="maps"))(IMAGE[None])
    np.testing.assert_allclose(maps[-1], x.relu().permute(0, 2, 3, 1), atol=1e-3)
    with pytest.raises(InputError, match=r"has no 'layer3"):
        pretrained.load_backbone(str(tmp_path), {"stage3": shapes["stage2"]})


def test_the_shipped_weights_are_small():
    assert embedder_module.SHIPPED.stat().st_size < 10e6


def test_the_shipped_weights_tell_real_people_apart(shipped, real_data):
    [sequence] = load_sequences(real_data / "mot17-video/val/MOT17-11")
    assert match_accuracy.accuracy(match_accuracy.trials(sequence, shipped, stride=30)) > 85


def test_the_picture_shows_both_frames_and_the_matrix(tiny, sequences, tmp_path):
    boxes = sequences[0].detections
    matrix = write_affinity_picture(tmp_path / "pair.png", sequences[0], (1, 5), tiny, min_score=0)
    assert matrix.shape == ((boxes.frames == 1).sum() + 1, (boxes.frames == 5).sum() + 1)
    assert Image.open(tmp_path / "pair.png").size == (720 + 810, 810)
    with pytest.raises(InputError, match="choose others"):
        write_affinity_picture(tmp_path / "pair.png", sequences[0], (1, 5000), tiny)
