"""Sub-pixel borders of the ventricle, as one point on each ray from its middle.

Rays give every contour the same number of points, so that studies batch, and never reach a label that is not joined
to the ventricle. They are laid out in world space, so the points do not depend on how the pixels are stored.
"""

import math
from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.study import BLOOD_POOL

ENDOCARDIUM: Final = 0
EPICARDIUM: Final = 1

RAYS: Final = 64
STEP_MM: Final = 1.25
LONGEST_RAY_MM: Final = 90.0
MIDDLE_BLUR_MM: Final = 12.0
THINNEST_WALL_MM: Final = 1.0
SMALLEST_RADIUS_MM: Final = 1.5


@dataclass(frozen=True, eq=False)
class Contours:
    """The endocardium and epicardium on P planes of S studies, in RAS+ mm.

    Attributes:
        points: (S, frames, P, 2, K, 3), in order around each border.
        valid: (S, frames, P, 2, K): false where there is no such border, as across the valves.
        middles: (S, frames, P, 3), where the rays start.
        radii: (S, frames, P, 2, K), each point's distance from there, valid or not.
    """

    points: Tensor
    valid: Tensor
    middles: Tensor
    radii: Tensor


def find_contours(batch: PlaneBatch) -> Contours:
    labels = batch.labels.transpose(1, 2)
    masks = torch.stack([(labels == BLOOD_POOL).view(torch.uint8), labels.clamp(max=1)], 3).float()
    middles = _middles(masks[:, :, :, EPICARDIUM], batch.spacings[:, None].float())
    rays = _rays(batch.normals)
    to_pixels = torch.linalg.inv(batch.affines)[..., :2, :3]
    radii = _radii(masks, middles, (rays @ to_pixels.mT).float(), _ray_length(batch)).double()

    world_middles = batch.origins[:, None] + (batch.axes[:, None] * middles[..., None, :]).sum(-1)
    points = torch.addcmul(world_middles[..., None, None, :], radii[..., None], rays[:, None, :, None])
    valid = _on_a_wall(radii) & _in_view(batch, points, to_pixels) & batch.has_ventricle[:, None, :, None, None]
    return Contours(points, valid, world_middles, radii)


def _middles(masks: Tensor, spacings: Tensor) -> Tensor:
    """The centroid (..., 2) of each mask in pixels, weighted by the mask's local density to discount stray blobs."""
    indices = [torch.arange(size, device=masks.device, dtype=masks.dtype) for size in masks.shape[-2:]]
    blurs = [
        ((index[:, None] - index).square() * (spacings[..., axis, None, None] / MIDDLE_BLUR_MM).square() / -2)
        .clamp(min=-20)
        .exp()
        for axis, index in enumerate(indices)
    ]
    weights = (blurs[0] @ masks @ blurs[1] * masks).square().square()
    moments = torch.stack([weights.sum(-1) @ indices[0], weights.sum(-2) @ indices[1]], -1)
    return moments / weights.sum((-2, -1))[..., None].clamp(min=1e-9)


def _rays(normals: Tensor) -> Tensor:
    """Unit vectors (..., RAYS, 3) around each plane: the same set whichever way its normal points."""
    least_along = torch.eye(3).to(normals)[(normals.abs() + normals.new_tensor([0, 1e-3, 2e-3])).argmin(-1)]
    first = normalize(torch.linalg.cross(normals, least_along), dim=-1)
    angles = (torch.arange(RAYS).to(normals) + 0.5) * (2 * math.pi / RAYS)
    return torch.stack([angles.cos(), angles.sin()], -1) @ torch.stack([first, torch.linalg.cross(normals, first)], -2)


def _ray_length(batch: PlaneBatch) -> float:
    return min(float((batch.sizes * batch.spacings).norm(dim=-1).max()) * 0.75 + 3 * STEP_MM, LONGEST_RAY_MM)


def _radii(masks: Tensor, middles: Tensor, rays: Tensor, length: float) -> Tensor:
    """How far (S, frames, P, 2, RAYS) each ray runs to the last of the blood pool, and to the first background."""
    count = math.ceil(length / STEP_MM)
    steps = torch.arange(count, device=masks.device, dtype=masks.dtype)
    scale = 2 / masks.new_tensor(masks.shape[-2:])
    starts = ((middles + 0.5) * scale - 1).flip(-1)[..., None, :]
    strides = (rays * scale * STEP_MM).flip(-1)[:, None]
    grid = torch.addcmul(
        starts.expand(-1, -1, -1, RAYS, -1).flatten(3)[..., None, :], steps[:, None], strides.flatten(3)[..., None, :]
    )
    profiles = grid_sample(masks.flatten(0, 2), grid.view(-1, count, RAYS, 2), align_corners=False)

    above = (profiles - 0.5).sign().clamp(min=0)
    within = above[:, EPICARDIUM].cumprod(1)
    pool = (above[:, ENDOCARDIUM] * within * (steps[:, None] + 1)).amax(1)
    first_outside = torch.stack([pool, within.sum(1)], 1).long()[:, :, None]
    # The area under the profile around a border places it more finely than the crossing of one half does.
    around = first_outside + torch.arange(-2, 2, device=masks.device)[:, None]
    area = profiles.gather(2, around.clamp(0, count - 1)).sum(2)
    radii = (first_outside[:, :, 0] - 2.5 + area) * STEP_MM * (first_outside[:, :, 0] > 0)
    return radii.unflatten(0, masks.shape[:3])


def _on_a_wall(radii: Tensor) -> Tensor:
    """Which points (S, frames, P, 2, RAYS) lie on a face of the myocardium, and not on its cut end or a valve."""
    walled = radii[..., EPICARDIUM, :] - radii[..., ENDOCARDIUM, :] > THINNEST_WALL_MM
    # Labels of the blood pool alone still have an endocardium.
    pool_only = ~walled.flatten(2).any(2)[..., None, None]
    # The rays beside an opening leave the wall through its cut end.
    clear = walled & walled.roll(1, -1) & walled.roll(-1, -1)
    clearer = clear & clear.roll(1, -1) & clear.roll(-1, -1)
    return torch.stack([walled | pool_only, clearer], -2) & (radii > SMALLEST_RADIUS_MM)


def _in_view(batch: PlaneBatch, points: Tensor, to_pixels: Tensor) -> Tensor:
    """Which points are not merely where the image ends."""
    pixels = (points.flatten(3, 4) - batch.origins[:, None, :, None]) @ to_pixels[:, None].mT
    inside = (pixels > 0) & (pixels < batch.sizes[:, None, :, None] - 1)
    return (inside[..., 0] & inside[..., 1]).view(points.shape[:-1])
