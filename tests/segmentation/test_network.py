import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_cmr_moco.segmentation import FCN
from monai_cmr_moco.segmentation.weights import load_network, shipped_bundles
from monai_cmr_moco.segmentation.window import Window
from monai_cmr_moco.segmentation.windowed import FloatMaps, WindowedFCN


def test_the_folded_network_is_the_literal_one():
    folded, literal = load_network(shipped_bundles() / "sa_seg"), FCN(literal=True).eval()
    literal.load_state_dict(folded.state_dict())
    images = torch.rand(2, 1, 64, 48, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = literal(images)
        assert expected.shape == (2, 3, 64, 48)
        torch.testing.assert_close(folded(images), expected, atol=1e-4, rtol=0)


@given(top=st.integers(0, 40), left=st.integers(0, 40), height=st.integers(3, 30), width=st.integers(3, 21))
@settings(max_examples=12)
def test_a_window_has_the_logits_of_the_whole_image(top, left, height, width):
    network = load_network(shipped_bundles() / "sa_rv_seg")
    images = torch.rand(2, 1, 70, 61, generator=torch.Generator().manual_seed(0))
    window = Window(top, left, top + height, left + width)
    with torch.no_grad():
        whole, part = network(images), WindowedFCN(network, FloatMaps(network, torch.float32))(images, window)
    assert (whole.shape, part.shape) == ((2, 4, 70, 61), (2, 4, height, width))
    expected = whole[(..., *window.slices)]
    torch.testing.assert_close(part[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1], atol=1e-4, rtol=0)


def test_both_heads_train_alike():
    torch.manual_seed(0)
    folded, literal = FCN().double(), FCN(literal=True).double()
    literal.load_state_dict(folded.state_dict())
    images = torch.rand(2, 1, 32, 32, dtype=torch.float64)
    for network in (folded, literal):
        network(images).square().mean().backward()
    for first, second in zip(folded.parameters(), literal.parameters(), strict=True):
        torch.testing.assert_close(first.grad, second.grad)


def test_the_layers_are_the_papers():
    layers = {name: getattr(layer, "conv", layer) for name, layer in FCN().named_children()}
    assert {int(name.strip("abcde")) for name in layers} == set(range(1, 18))
    assert [name for name, layer in layers.items() if layer.stride == (2, 2)] == ["c3", "c5", "c8", "c11"]
    assert [name for name, layer in layers.items() if layer.kernel_size == (1, 1)] == ["c15", "c16", "c17"]
