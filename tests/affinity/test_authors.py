import runpy

import numpy as np
import pytest
from PIL import Image

from dan_jax.affinity import authors
from dan_jax.affinity.embedder import Embedder
from dan_jax.errors import InputError


@pytest.fixture(scope="module")
def state_dict(dan_reference):
    return runpy.run_path(str(dan_reference / "weights.py"))["state_dict"]()


def test_features_and_logits_match_the_authors_network(dan_reference, state_dict):
    expected = np.load(dan_reference / "expected.npz")
    embedder = Embedder(authors.MODEL, authors.convert(state_dict))
    features = []
    for side in "ab":
        image = np.asarray(Image.open(dan_reference / f"frame_{side}.png"))
        features.append(embedder.embed(image, np.tile(expected[f"centres_{side}"] * 900, 2)))
        np.testing.assert_allclose(features[-1], expected[f"features_{side}"], atol=1e-3, rtol=0)
    np.testing.assert_allclose(embedder.logits(*features), expected["logits"], atol=1e-3, rtol=0)


def test_their_checkpoint_file_loads(state_dict, tmp_path):
    torch = pytest.importorskip("torch")
    torch.save({name: torch.from_numpy(array) for name, array in state_dict.items()}, tmp_path / "dan.pth")
    variables = Embedder.load(tmp_path / "dan.pth").variables
    kernel = variables["params"]["selector"]["conv8"]["kernel"]
    np.testing.assert_array_equal(np.transpose(kernel, (3, 2, 0, 1)), state_dict["selector.8.weight"])


def test_a_checkpoint_that_holds_code_is_refused_and_not_run(tmp_path):
    torch = pytest.importorskip("torch")

    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"vgg.0.weight": Payload()}, tmp_path / "dan.pth")
    with pytest.raises(InputError, match="not the DAN authors' checkpoint") as raised:
        Embedder.load(tmp_path / "dan.pth")
    assert "\n" not in str(raised.value)
    assert not (tmp_path / "ran").exists()
