"""The rules, on drawn findings: a ventricle from its base at 0 mm to its apex at 70 mm, on an oblique axis."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.anatomy import remove_false_ventricles
from monai_cmr_moco.segmentation.finding import Finding
from monai_cmr_moco.segmentation.search import Search
from monai_cmr_moco.segmentation.window import Window

POSE = np.eye(4)
POSE[:3, :3] = Rotation.from_euler("xyz", [40, -25, 70], degrees=True).as_matrix()
PIXELS = np.moveaxis(np.indices((112, 112)), 0, -1)
RADII = {0: 32, 10: 33, 20: 32, 30: 31, 40: 28, 50: 24, 60: 18, 70: 10}


def searched(view, affine, mask, confidence):
    points = np.argwhere(mask)
    finding = Finding(Window(0, 0, 0, 0), torch.empty(0), points, len(points) // 2, confidence) if len(points) else None
    return Search(Section.of_image(view, torch.tensor(POSE @ affine), torch.ones(1, 112, 112)), [finding])


def ring(height, radius, aside=0, confidence=0.96):
    affine = np.array([[2, 0, 0, -112], [0, 2, 0, -112], [0, 0, 8, height], [0, 0, 0, 1.0]])
    return searched("sa", affine, np.linalg.norm(2 * PIXELS - 112 - (aside, 0), axis=-1) < radius, confidence)


def long_axis(offset=0):
    affine = np.array([[2, 0, 0, -112], [0, 0, 6, 0], [0, 2, 0, offset - 50], [0, 0, 0, 1.0]])
    across, along = np.moveaxis(2 * PIXELS - (112, 50), -1, 0)
    return searched("4ch", affine, (along >= -4) & (np.hypot(across / 33, along / 75) < 1), 0.96)


def removed(extra, views=()):
    """The heights of the slices that lose their finding, with ``extra`` as further or other slices."""
    slices = {height: (radius,) for height, radius in RADII.items()} | extra
    searches = {height: ring(height, *rest) for height, rest in slices.items()}
    remove_false_ventricles([*searches.values(), *views])
    return [height for height, search in searches.items() if slices[height][0] and not search.findings[0]]


@pytest.mark.parametrize("with_view", [False, True])
@pytest.mark.parametrize(
    ("extra", "false"),
    [
        pytest.param({}, [], id="nothing"),
        pytest.param({-10: (0,), -20: (18, 10)}, [-20], id="aortic root"),
        pytest.param({-10: (0,), -20: (30, 0, 0.8)}, [-20], id="atrium"),
        pytest.param({80: (30, 60)}, [80], id="stomach beside the apex"),
        pytest.param({80: (0,), 90: (0,), 100: (0,), 115: (20,)}, [115], id="far beyond the apex"),
        pytest.param({30: (0,)}, [], id="a missed slice"),
        pytest.param({0: (32, 25), 40: (28, -25), 70: (10, 25)}, [], id="25 mm aside"),
        pytest.param({-10: (0,), -20: (32,), 80: (0,), 90: (15,)}, [], id="20 mm through the plane"),
    ],
)
def test_only_false_findings_go(extra, false, with_view):
    assert removed(extra, [long_axis()] if with_view else []) == false


@pytest.mark.parametrize(("confidence", "false"), [(0.75, [30]), (0.96, [])])
def test_one_doubtful_patch_in_an_empty_stack_goes(confidence, false):
    assert removed(dict.fromkeys(RADII, (0,)) | {30: (12, 0, confidence)}) == false


def test_a_long_axis_view_reveals_what_the_stack_alone_cannot():
    for next_to_the_base in ({-10: (18, 10)}, {-10: (30, 0, 0.8)}):
        assert removed(next_to_the_base) == []
        assert removed(next_to_the_base, [long_axis()]) == [-10]


@pytest.mark.parametrize("offset", [-25, 25, 80])
def test_a_displaced_long_axis_view_removes_nothing(offset):
    assert removed({}, [long_axis(offset)]) == []


@pytest.mark.parametrize(("radius", "confidence", "kept"), [(12, 0.95, True), (12, 0.85, False), (22, 0.85, True)])
def test_a_long_axis_finding_must_be_sure_or_full_sized(radius, confidence, kept):
    search = searched("2ch", np.eye(4), np.linalg.norm(PIXELS - 56, axis=-1) < radius, confidence)
    remove_false_ventricles([search])
    assert bool(search.findings[0]) == kept
