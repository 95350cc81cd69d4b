"""Which end of a stack alone is the apex, for the aligner and for everything else."""

from dataclasses import replace

import pytest
import torch

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import find_contours
from monai_cmr_moco.core import anatomy
from monai_cmr_moco.core.section import Section

ACROSS_THE_USUAL_AXIS = torch.tensor([0.55, 0.6, 0], dtype=torch.float64) / 0.6625**0.5
# The inner and outer radii in mm, from the base to the apex.
STACKS = {
    "slivers of the rim": [(0, 4), (0, 6), (22, 32), (22, 33), (22, 33), (22, 32), (20, 31), (17, 27), (12, 22)],
    "a thick septum in systole": [(12, 33), (12, 34), (14, 33), (16, 31), (17, 29), (16, 25), (14, 20)],
}


def stack(radii, direction):
    affine = torch.eye(4, dtype=torch.float64)
    affine[:3, 0] = torch.tensor([0, 0, 1.5])
    affine[:3, 1], affine[:3, 2] = 1.2 * torch.linalg.cross(ACROSS_THE_USUAL_AXIS, affine[:3, 0]), direction
    distances = torch.hypot(1.5 * torch.arange(-30.0, 30)[:, None], 1.8 * torch.arange(-25.0, 25))
    first = Section("sa", affine, distances[None].byte())
    rings = [2 * (distances < outer).byte() - (distances < inner).byte() for inner, outer in radii]
    return [replace(first, labels=ring[None]).shifted(10 * n * direction) for n, ring in enumerate(rings)]


@pytest.mark.parametrize("name", STACKS)
@pytest.mark.parametrize("sign", [1, -1])
def test_the_taper_tells_the_apex(name, sign):
    to_apex = sign * ACROSS_THE_USUAL_AXIS
    sections = stack(STACKS[name], to_apex)
    assert anatomy.long_axis(sections) == pytest.approx(to_apex.numpy())
    torch.testing.assert_close(find_contours(PlaneBatch.of([sections])).long_axis[0], -to_apex)
