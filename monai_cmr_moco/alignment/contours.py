"""Sub-pixel borders of the ventricle, as one point on each ray from its middle.

Rays give every contour the same number of points, so that studies batch, and never reach a label that is not joined
to the ventricle. They are laid out in world space, so the points do not depend on how the pixels are stored.
"""

import math
from dataclasses import dataclass, replace
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from monai_cmr_moco.alignment.algebra import identity_like, masked_mean
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.core.labels import BLOOD_POOL

ENDOCARDIUM: Final = 0
EPICARDIUM: Final = 1

RAYS: Final = 128
STEP_MM: Final = 1.25
LONGEST_RAY_MM: Final = 90.0
MIDDLE_BLUR_MM: Final = 12.0
THINNEST_WALL_MM: Final = 1.0
SMALLEST_RADIUS_MM: Final = 1.5
LONGEST_CUT_DEGREES: Final = 25


@dataclass(frozen=True, eq=False)
class Contours:
    """The endocardium and epicardium on P planes of S studies, in RAS+ mm.

    Attributes:
        middles: (S, frames, P, 3), where the rays start.
        points: (S, frames, P, 2, K, 3), in order around each border.
        on_wall: (S, frames, P, 2, K): whether the point lies on that face of the myocardium.
        on_valve: (S, frames, P, 2, K): whether it lies where a long-axis view's blood pool ends at the base.
        long_axis: (S, 3), the stack's unit normal. It points to the base if any view is open there.
    """

    middles: Tensor
    points: Tensor
    on_wall: Tensor
    on_valve: Tensor
    long_axis: Tensor

    @property
    def arms(self) -> Tensor:
        """From each plane's middle to its points."""
        return self.points - self.middles[..., None, None, :]

    @property
    def is_open(self) -> Tensor:
        """(S,): whether any view shows the valves, and so tells base from apex."""
        return self.on_valve.flatten(1).any(1)

    @property
    def closed(self) -> Tensor:
        """(S, frames, P): whether the epicardium goes all the way round."""
        return self.on_wall[..., EPICARDIUM, :].all(-1)

    @property
    def radii(self) -> Tensor:
        """(S, frames, P): the epicardium's mean distance from the middle, or 0 if there is none."""
        distances = self.arms[..., EPICARDIUM, :, :].norm(dim=-1, keepdim=True)
        return masked_mean(distances, self.on_wall[..., EPICARDIUM, :])[..., 0, 0]

    def thinned(self, count: int) -> "Contours":
        """``count`` points on each border, each the mean of its neighbours, which evens out the pixels' steps."""
        on_wall = self.on_wall.unflatten(-1, (count, -1))
        weights = on_wall.to(self.points.dtype) + 1e-6
        points = (self.points.unflatten(-2, (count, -1)) * weights[..., None]).sum(-2) / weights.sum(-1, keepdim=True)
        on_valve = self.on_valve.unflatten(-1, (count, -1)).all(-1)
        return replace(self, points=points, on_wall=on_wall.any(-1), on_valve=on_valve)

    def of_planes(self, planes: Tensor) -> "Contours":
        """With no points on any but these ``planes`` (S, P)."""
        kept = planes[:, None, :, None, None]
        return replace(self, on_wall=self.on_wall & kept, on_valve=self.on_valve & kept)


def find_contours(batch: PlaneBatch) -> Contours:
    """The contours of every plane and frame."""
    labels = batch.labels.transpose(1, 2)
    masks = torch.stack([(labels == BLOOD_POOL).view(torch.uint8), labels.clamp(max=1)], 3).float()
    pixel_middles = _middles(masks, batch.spacings[:, None].float())
    middles = batch.origins[:, None] + (batch.axes[:, None] * pixel_middles[..., None, :]).sum(-1)
    rays = _rays(batch.normals)
    pixel_rays = (rays @ batch.inverses[..., :2, :3].mT).float()
    length = float((batch.sizes * batch.spacings).norm(dim=-1).max()) * 0.75
    radii = _radii(masks, pixel_middles, pixel_rays, min(length, LONGEST_RAY_MM))

    usable = (radii > SMALLEST_RADIUS_MM) & _in_view(batch, pixel_middles, pixel_rays, radii)
    thickness = radii[..., EPICARDIUM, :] - radii[..., ENDOCARDIUM, :]
    views = batch.long_axis & batch.has_ventricle
    openings = (thickness < THINNEST_WALL_MM) & usable[..., ENDOCARDIUM, :] & views[:, None, :, None]
    long_axis = _long_axis(batch, openings.sum(1)[..., None] * rays)
    to_base = openings & ((rays @ long_axis[:, None, :, None])[:, None, ..., 0] > 0.5)
    heights = middles @ long_axis[:, None, :, None]
    basal = (heights > masked_mean(heights, views[:, None])) & to_base.flatten(1).any(1)[:, None, None, None]

    # Myocardium with no blood pool inside it is the apex, or else a sliver of the base's rim.
    walled = (thickness > THINNEST_WALL_MM) & ((radii[..., ENDOCARDIUM, :] > SMALLEST_RADIUS_MM) | ~basal)
    # Labels of the blood pool alone still have an endocardium.
    pool_only = ~batch.view_has_wall[:, None, :, None]
    on_wall = torch.stack([walled | pool_only, ~_cut_ends(thickness, walled)], -2) & usable
    return Contours(
        middles=middles,
        points=torch.addcmul(middles[..., None, None, :], radii.double()[..., None], rays[:, None, :, None]),
        on_wall=on_wall,
        on_valve=torch.stack([torch.zeros_like(to_base), to_base & ~pool_only], -2),
        long_axis=long_axis,
    )


def _middles(masks: Tensor, spacings: Tensor) -> Tensor:
    """A centroid (..., 2) in pixels that favours the blood pool, and the labels' bulk over any stray blob."""
    pool, labelled = masks.unbind(-3)
    indices = [torch.arange(size, device=masks.device, dtype=masks.dtype) for size in masks.shape[-2:]]
    exponents = (spacings / MIDDLE_BLUR_MM).square() / -2
    rows, columns = (
        ((index[:, None] - index).square() * exponents[..., axis, None, None]).clamp(min=-20).exp()
        for axis, index in enumerate(indices)
    )
    weights = (rows @ labelled @ columns).square().square() * torch.add(labelled, pool, alpha=4)
    moments = torch.stack([weights.sum(-1) @ indices[0], weights.sum(-2) @ indices[1]], -1)
    return moments / weights.sum((-2, -1))[..., None].clamp(min=1e-9)


def _rays(normals: Tensor) -> Tensor:
    """Unit vectors (..., RAYS, 3) that turn about each normal: the same set whichever way it points."""
    tie_break = normals.new_tensor([0, 1e-3, 2e-3])
    least_along = identity_like(normals, 3)[(normals.abs() + tie_break).argmin(-1)]
    first = normalize(torch.linalg.cross(normals, least_along), dim=-1)
    angles = (torch.arange(RAYS, dtype=normals.dtype, device=normals.device) + 0.5) * (2 * math.pi / RAYS)
    return torch.stack([angles.cos(), angles.sin()], -1) @ torch.stack([first, torch.linalg.cross(normals, first)], -2)


def _radii(masks: Tensor, middles: Tensor, rays: Tensor, length: float) -> Tensor:
    """How far (S, frames, P, 2, RAYS) each ray runs to the last of the blood pool, and to the outside of the wall."""
    count = math.ceil(length / STEP_MM) + 3
    steps = torch.arange(count, device=masks.device, dtype=masks.dtype)[:, None]
    scale = 2 / masks.new_tensor(masks.shape[-2:])
    starts = ((middles + 0.5) * scale - 1).flip(-1).tile(RAYS)[..., None, :]
    strides = (rays * scale * STEP_MM).flip(-1).flatten(2)[:, None, :, None]
    grid = torch.addcmul(starts, steps, strides).view(-1, count, RAYS, 2)
    profiles = grid_sample(masks.flatten(0, 2), grid, align_corners=False)

    def first(found: Tensor) -> Tensor:
        return count - (found * (count - steps)).amax(1, keepdim=True)

    # Background ends a ray only past the wall, so holes in the blood pool do not; a ray with no wall ends at a valve.
    pool, labelled = profiles.round().unbind(1)
    wall = first(labelled - pool)
    start = torch.where(wall < count, wall, first(labelled))
    end = first((1 - labelled) * (steps - start).clamp(0, 1))
    past_pool = (pool * (end - steps).clamp(0, 1) * (steps + 1)).amax(1, keepdim=True)
    detached = (wall > past_pool + 1) | (start == count)
    first_outside = torch.cat([past_pool, torch.where(detached, past_pool, end)], 1)
    # The area under the profile around a border places it more finely than the crossing of one half does.
    around = first_outside.long()[:, :, None] + torch.arange(-2, 2, device=masks.device)[:, None]
    area = profiles.gather(2, around.clamp(0, count - 1)).sum(2)
    return ((first_outside - 2.5 + area) * STEP_MM * (first_outside > 0)).unflatten(0, masks.shape[:3])


def _in_view(batch: PlaneBatch, middles: Tensor, rays: Tensor, radii: Tensor) -> Tensor:
    """Which points belong to a ventricle, and are not merely where the image ends."""
    edges = torch.where(rays > 0, batch.sizes[:, :, None] - 1, 0)[:, None]
    reach = ((edges - middles[..., None, :]) / rays[:, None]).abs().amin(-1)
    return (radii < reach[..., None, :]) & batch.has_ventricle[:, None, :, None, None]


def _long_axis(batch: PlaneBatch, open_rays: Tensor) -> Tensor:
    """The slices' mean normal (S, 3), on the side of the rays (S, P, RAYS, 3) that meet no wall."""
    normals = batch.normals * (batch.short_axis & batch.has_ventricle)[..., None]
    axis = torch.linalg.eigh(normals.mT @ normals).eigenvectors[..., -1]
    return torch.where((open_rays.sum((1, 2)) * axis).sum(-1, keepdim=True) < 0, -axis, axis)


def _cut_ends(thickness: Tensor, walled: Tensor) -> Tensor:
    """The rays (..., RAYS) that meet no wall, or leave it through its cut end and so miss the epicardium.

    Going away from an opening, the wall seems to thicken for as long as the rays leave through its end.
    """
    both_ways = torch.stack([thickness, thickness.flip(-1)])
    thickening = both_ways.roll(-1, -1) > both_ways
    cut = ~torch.stack([walled, walled.flip(-1)])
    for _ in range(LONGEST_CUT_DEGREES * RAYS // 360):
        cut = cut | (cut.roll(1, -1) & thickening)
    cut = cut | cut.roll(1, -1)
    return cut[0] | cut[1].flip(-1)
