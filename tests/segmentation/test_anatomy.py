"""The rules, on drawn regions: a ventricle from its base at 0 mm to its apex at 70 mm, on an oblique axis."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.anatomy import clean_stack, clean_view
from monai_cmr_moco.segmentation.detection import Detection, Region
from monai_cmr_moco.segmentation.looking import whole_image

POSE = np.diag([1.8, 1.8, 1, 1])
POSE[:3] = Rotation.from_euler("xyz", [40, -25, 70], degrees=True).as_matrix() @ POSE[:3]
RADII = {0: 32, 10: 33, 20: 32, 30: 31, 40: 28, 50: 24, 60: 18, 70: 10}


def disc(height, radius, aside=0, confidence=0.96):
    square = radius * np.array([[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]]) + (aside, 0)
    points = geometry.pixel_to_world(geometry.slice_affine(POSE, height), square / 1.8)
    return Region(points[0], points[1:], np.pi * radius**2, 0.5, confidence) if radius else None


def detection(view, left, right=None):
    canvas = Section.of_image(view, torch.tensor(POSE), torch.ones(1, 8, 8))
    return Detection(whole_image(canvas), torch.empty(0), left, right)


def removed(left=(), right=()):
    """The heights of the slices that lose a region, with ``left`` as further or other slices of the left ventricle."""
    left, right = {height: (radius,) for height, radius in RADII.items()} | dict(left), dict(right)
    heights = sorted(left | right)
    stack = [detection("sa", *(disc(at, *side.get(at, (0,))) for side in (left, right))) for at in heights]
    pairs = zip(heights, stack, clean_stack(stack), strict=True)
    return [height for height, before, after in pairs if len(after.regions) < len(before.regions)]


@pytest.mark.parametrize(
    ("extra", "false"),
    [
        pytest.param({}, [], id="nothing"),
        pytest.param({-10: (0,), -20: (18, 10)}, [-20], id="aortic root"),
        pytest.param({-10: (0,), -20: (30, 0, 0.8)}, [-20], id="atrium"),
        pytest.param({80: (30, 60)}, [80], id="stomach beside the apex"),
        pytest.param({80: (0,), 90: (0,), 100: (0,), 115: (20,)}, [115], id="far beyond the apex"),
        pytest.param({80: (18, 0, 0.92)}, [80], id="fat that caps the apex"),
        pytest.param({80: (7, 0, 0.8)}, [], id="the apex's doubtful tip"),
        pytest.param({30: (0,)}, [], id="a missed slice"),
        pytest.param({0: (32, 25), 40: (28, -25), 70: (10, 25)}, [], id="25 mm aside"),
        pytest.param({-10: (0,), -20: (32,), 80: (0,), 90: (15,)}, [], id="20 mm through the plane"),
    ],
)
def test_only_false_regions_go(extra, false):
    assert removed(extra) == false


@pytest.mark.parametrize(("confidence", "false"), [(0.75, [30]), (0.96, [])])
def test_one_doubtful_patch_in_an_empty_stack_goes(confidence, false):
    assert removed(dict.fromkeys(RADII, (0,)) | {30: (12, 0, confidence)}) == false


@pytest.mark.parametrize(
    ("extra", "false"),
    [
        pytest.param({-10: (20, 45)}, [], id="the outflow tract, above the left ventricle"),
        pytest.param({50: (25, 130)}, [50], id="far from the left ventricle"),
        pytest.param({70: (12, 30)}, [70], id="apart from the other slices"),
        pytest.param({50: (12, 30, 0.6)}, [50], id="doubtful"),
    ],
)
def test_the_right_ventricle_is_one_body_beside_the_left(extra, false):
    assert removed(right=dict.fromkeys(range(0, 50, 10), (25, 50)) | extra) == false


@pytest.mark.parametrize(
    ("radius", "confidence", "kept"), [(22, 0.95, True), (22, 0.85, False), (40, 0.85, True), (40, 0.75, False)]
)
def test_a_long_axis_region_must_be_sure_or_full_sized(radius, confidence, kept):
    assert bool(clean_view(detection("2ch", disc(0, radius, 0, confidence)), size=1).left) == kept
