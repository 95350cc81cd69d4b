from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.canvas import (
    remove_hot_pixels,
    reorient,
    resample,
    scale_intensity,
    standardize,
    standardize_each,
    zero_pad,
)
from tests.segmentation.planes import simulated, stored

SLOPE = np.array([0.3, -0.5, 0.8])


def world_ramp(affine, shape):
    return torch.tensor(geometry.pixel_to_world(affine, np.moveaxis(np.indices(shape), 0, -1)) @ SLOPE)[None]


@st.composite
def ramps(draw):
    """An oblique, anisotropic plane whose values are a linear function of the place in the world."""
    affine = np.eye(4)
    spacing = [draw(st.floats(1.0, 3.0)), draw(st.floats(1.0, 3.0)), 8]
    affine[:3, :3] = Rotation.random(random_state=draw(st.integers(0, 999))).as_matrix() * spacing
    affine[:3, 3] = 11, -40, 23
    return Section.of_image("sa", torch.tensor(affine), world_ramp(affine, (draw(st.integers(30, 70)), 41)))


@given(ramps())
def test_the_canvas_shows_each_point_at_its_place(image):
    canvas = resample(reorient(image))
    assert geometry.pixel_spacing(canvas.affine.numpy()) == pytest.approx([1.8, 1.8], rel=0.04)
    error = canvas.pixels - world_ramp(canvas.affine.numpy(), canvas.pixels.shape[1:])
    assert error[:, 1:-1, 1:-1].abs().max() < 1e-6

    padded = zero_pad(canvas)
    error = padded.pixels - world_ramp(padded.affine.numpy(), (224, 224))
    assert (error.abs() < 1e-6).sum() >= canvas.pixels[:, 1:-1, 1:-1].numel()


@given(ramps(), st.sets(st.sampled_from([0, 1])), st.booleans())
def test_every_storage_order_gives_one_orientation(image, flips, transposed):
    first, second = reorient(image), reorient(stored(image, flips, transposed))
    assert torch.equal(first.pixels, second.pixels)
    torch.testing.assert_close(first.affine, second.affine)


def test_each_frame_is_scaled_between_its_own_percentiles():
    ramp = torch.arange(40_000.0).reshape(200, 200)
    scaled = scale_intensity(torch.stack([ramp, 7 * ramp - 500]))
    torch.testing.assert_close(scaled, ((ramp - 400) / 39_200).clamp(0, 1).expand(2, -1, -1), atol=0.006, rtol=0)


@pytest.mark.parametrize("value", [2, 50, torch.inf, torch.nan])
def test_hot_pixels_leave_the_canvas_as_it_was(value):
    image = simulated()[0][4]
    hot = torch.rand(image.pixels.shape, generator=torch.Generator().manual_seed(0)) < 0.02
    spoilt = replace(image, image=torch.where(hot, value * image.pixels.max(), image.pixels))
    assert (standardize(spoilt).pixels - standardize(image).pixels).abs().mean() < 0.01
    assert torch.equal(remove_hot_pixels(image.pixels), image.pixels)


def test_slices_that_are_standardised_together_get_their_own_canvases():
    images = simulated(shape=(150, 121), spacing=(1.4, 1.7))[0]
    images = [images[2], stored(images[3], (0,), True), images[-1], replace(images[5], image=3 * images[5].pixels)]
    for image, canvas in zip(images, standardize_each(images, 2.5), strict=True):
        alone = standardize(image, 2.5)
        torch.testing.assert_close((canvas.pixels, canvas.affine), (alone.pixels, alone.affine))


def test_an_impossible_field_of_view_is_refused():
    with pytest.raises(StudyError, match="12800 mm wide"):
        resample(Section.of_image("sa", torch.diag(torch.tensor([50.0, 50, 8, 1])).double(), torch.zeros(1, 256, 256)))
