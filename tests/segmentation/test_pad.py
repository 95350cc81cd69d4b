import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Invertd

from monai_cmr_moco.transforms import ZeroPad, ZeroPadd
from tests.segmentation.planes import simulated


@pytest.mark.parametrize(
    ("shape", "padded"),
    [
        ((1, 208, 210, 10), (1, 224, 224, 10)),
        ((2, 101, 250, 1), (2, 224, 256, 1)),
        ((1, 1, 100, 301), (1, 1, 224, 304)),
        ((1, 224, 97), (1, 224, 224)),
    ],
)
def test_padding_is_in_plane_and_cuts_nothing(shape, padded):
    image, pad = torch.rand(shape), ZeroPad()
    result = pad(image)
    assert result.shape == padded
    assert result.count_nonzero() == image.count_nonzero()
    assert torch.equal(pad.inverse(result).as_tensor(), image)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_prediction_returns_to_the_oblique_grid(lazy):
    affine = simulated()[0][0].affine
    image = MetaTensor(torch.zeros(1, 91, 60, 1), affine=affine)
    image[0, 5, 7, 0] = 1
    pad = Compose([ZeroPadd("image")], lazy=lazy)
    item = pad({"image": image})
    place = torch.cat([item["image"][0].as_tensor().nonzero()[0], torch.ones(1)]).double()
    torch.testing.assert_close(item["image"].affine @ place, affine @ torch.tensor([5.0, 7, 0, 1]).double())

    back = Invertd("pred", pad, orig_keys="image")({**item, "pred": 2 * item["image"]})["pred"]
    assert torch.equal(back.as_tensor(), 2 * image.as_tensor())
    torch.testing.assert_close(back.affine, affine)
