"""Sub-pixel borders of the ventricle, as one point on each ray from its centroid.

Rays give every contour the same number of points, so that studies batch, and never reach a label that is not joined
to the ventricle. They are laid out in world space, so the points do not depend on how the pixels are stored.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from monai_cmr_moco.alignment.algebra import blurred, constant, lengths, masked_mean, perpendiculars, principal_axis
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.core.anatomy import USUAL_AXIS, apex_evidence

ENDOCARDIUM: Final = 0
EPICARDIUM: Final = 1


@dataclass(frozen=True)
class RayCasting:
    """How the borders are found. Lengths are an adult's, and scale with the ventricle."""

    step_mm: float = 1.25  # under a pixel
    longest_mm: float = 90.0  # from the centroid to the apex of a dilated ventricle
    centroid_blur_mm: float = 12.0  # a blob smaller than this hardly moves the centroid
    thinnest_wall_mm: float = 1.0  # a ray that crosses less myocardium leaves through an opening
    smallest_radius_mm: float = 1.5  # a border nearer than this is the centroid's own pixel
    longest_cut_degrees: int = 25  # the most that the myocardium's cut end subtends


RAYS: Final = RayCasting()


@dataclass(frozen=True, eq=False)
class Contours:
    """The endocardium and epicardium on P planes of S studies, in RAS+ mm.

    Attributes:
        centroids: (S, frames, P, 3), where the rays start.
        points: (S, frames, P, 2, K, 3), in order around each border.
        on_myocardium: (S, frames, P, 2, K): whether the point lies on that face of the myocardium.
        on_valve: (S, frames, P, 2, K): whether it lies where a long-axis view's blood pool ends at the base.
        long_axis: (S, 3), the stack's unit normal. It points to the base: to where the long-axis views are open,
            or else away from the stack's apex.
    """

    centroids: Tensor
    points: Tensor
    on_myocardium: Tensor
    on_valve: Tensor
    long_axis: Tensor

    @cached_property
    def spokes(self) -> Tensor:
        """From each plane's centroid to its points."""
        return self.points - self.centroids[..., None, None, :]

    @property
    def is_open(self) -> Tensor:
        """(S,): whether any view shows the valves, and so tells base from apex."""
        return self.on_valve.flatten(1).any(1)

    @property
    def closed(self) -> Tensor:
        """(S, frames, P): whether the epicardium goes all the way round."""
        return self.on_myocardium[..., EPICARDIUM, :].all(-1)

    @cached_property
    def radii(self) -> Tensor:
        """(S, frames, P): the epicardium's mean distance from the centroid, or 0 if there is none."""
        distances = lengths(self.spokes[..., EPICARDIUM, :, :], keepdim=True)
        return masked_mean(distances, self.on_myocardium[..., EPICARDIUM, :])[..., 0, 0]

    def thinned(self, count: int) -> "Contours":
        """``count`` points on each border, each the mean of its neighbours, which evens out the pixels' steps."""
        on_myocardium = self.on_myocardium.unflatten(-1, (count, -1))
        weights = on_myocardium.double().add_(1e-6).unsqueeze(-2)
        points = (weights @ self.points.unflatten(-2, (count, -1)) / weights.sum(-1, keepdim=True)).squeeze(-2)
        on_valve = self.on_valve.unflatten(-1, (count, -1)).all(-1)
        return replace(self, points=points, on_myocardium=on_myocardium.any(-1), on_valve=on_valve)

    def of_border(self, border: int) -> "Contours":
        """With an axis of length 1 in place of the two borders."""
        kept = ("points", "on_myocardium", "on_valve")
        return replace(self, **{name: getattr(self, name).narrow(3, border, 1) for name in kept})

    def of_planes(self, planes: Tensor) -> "Contours":
        """With no points on any but these ``planes`` (S, P)."""
        kept = planes[:, None, :, None, None]
        return replace(self, on_myocardium=self.on_myocardium & kept, on_valve=self.on_valve & kept)


def find_contours(batch: PlaneBatch, count: int = 128) -> Contours:
    """The contours of every plane and frame, with ``count`` points each: by default, about one to a pixel."""
    # Until the points are placed, lengths are those of a ventricle scaled to an adult's size.
    scale = batch.scale.view(-1, 1, 1, 1)
    spacings = batch.spacings[:, None] / scale
    pixel_centroids = torch.cat([_centroids(masks, spacings[:, :, planes]) for planes, masks in batch.masks], 2)
    centroids = batch.origins[:, None] + (batch.axes[:, None] * pixel_centroids[..., None, :]).sum(-1)
    angles = (torch.arange(count, dtype=scale.dtype, device=scale.device) + 0.5) * (2 * math.pi / count)
    rays = torch.stack([angles.cos(), angles.sin()], -1) @ perpendiculars(batch.normals)
    pixel_rays = rays @ batch.inverses[..., :2, :3].mT * scale
    reach = _reach(batch, pixel_centroids, pixel_rays)
    longest = reach.amax((0, 1, 3)).clamp(max=RAYS.longest_mm).tolist()
    parts = (_radii(masks, pixel_centroids[:, :, at], pixel_rays[:, at], max(longest[at])) for at, masks in batch.masks)
    radii = torch.cat(list(parts), 2)

    usable = (radii > RAYS.smallest_radius_mm) & (radii < reach[..., None, :])
    thickness = radii[..., EPICARDIUM, :] - radii[..., ENDOCARDIUM, :]
    # Labels of the blood pool alone still have an endocardium, but do not show where it opens.
    pool_only = batch.pool_only[..., None]
    views = batch.long_axis[:, None, :, None] & ~pool_only
    openings = (thickness < RAYS.thinnest_wall_mm) & usable[..., ENDOCARDIUM, :] & views
    long_axis = _long_axis(batch, openings.sum(1)[..., None] * rays)
    to_base = openings & ((rays @ long_axis[:, None, :, None])[:, None, ..., 0] > 0.5)
    heights = centroids @ long_axis[:, None, :, None]
    basal = heights > masked_mean(heights, batch.spanning[:, None])

    # Myocardium with no blood pool inside it is the apex, or else a sliver of the base's rim.
    covered = (thickness > RAYS.thinnest_wall_mm) & ((radii[..., ENDOCARDIUM, :] > RAYS.smallest_radius_mm) | ~basal)
    return Contours(
        centroids=centroids,
        points=torch.addcmul(
            centroids[..., None, None, :], radii.double()[..., None], (rays * scale)[:, None, :, None]
        ),
        on_myocardium=torch.stack([covered | pool_only, ~_cut_ends(thickness, covered)], -2) & usable,
        on_valve=torch.stack([torch.zeros_like(to_base), to_base], -2),
        long_axis=long_axis,
    )


def _centroids(masks: Tensor, spacings: Tensor) -> Tensor:
    """A centroid (..., 2) in pixels that favours the blood pool, and the labels' bulk over any stray blob."""
    pool, labelled = masks.unbind(-3)
    weights = blurred(labelled, RAYS.centroid_blur_mm / spacings).square_().square_().mul_(labelled.add(pool, alpha=4))
    profiles = weights.sum(-1), weights.sum(-2)
    moments = torch.stack([each @ torch.arange(each.shape[-1], device=each.device).double() for each in profiles], -1)
    return moments / profiles[0].sum(-1, keepdim=True).clamp(min=1e-30)


def _radii(masks: Tensor, centroids: Tensor, rays: Tensor, length: float) -> Tensor:
    """How far (S, frames, P, 2, K) each ray runs to the last of the blood pool, and to the outside of the wall."""
    count = math.ceil(length / RAYS.step_mm) + 3
    steps = torch.arange(count, device=masks.device, dtype=torch.int8)[:, None]  # bytes are the quickest
    scale = constant(tuple(2 / size for size in masks.shape[-2:]), masks.device)
    starts = ((centroids + 0.5) * scale - 1.0).flip(-1).float().tile(rays.shape[-2])[..., None, :]
    strides = (rays * (scale * RAYS.step_mm)).flip(-1).float().flatten(2)[:, None, :, None]
    grid = torch.addcmul(starts, steps.float(), strides).view(-1, count, rays.shape[-2], 2)
    profiles = grid_sample(masks.flatten(0, 2).float(), grid, align_corners=False)

    def first(found: Tensor) -> Tensor:
        return count - (found * (count - steps)).amax(0)

    # Background ends a ray only past the wall, so holes in the blood pool do not; a ray with no wall ends at a valve.
    pool, labelled = profiles.add(0.5).char().permute(1, 2, 0, 3).flatten(2)
    wall = first(labelled - pool)
    start = torch.where(wall < count, wall, first(labelled))
    end = first((1 - labelled) * (steps - start).clamp_(0, 1))
    past_pool = (pool * (end - steps).clamp_(0, 1) * (steps + 1)).amax(0)
    detached = (wall > past_pool + 1) | (start == count)
    first_outside = torch.stack([past_pool, past_pool.where(detached, end)]).view(2, len(grid), -1).transpose(0, 1)
    # The area under the profile around a border places it more finely than the crossing of one half does.
    around = first_outside[:, :, None] + torch.arange(-2, 2, device=masks.device)[:, None]
    area = profiles.gather(2, around.clamp(0, count - 1)).sum(2)
    return ((area + first_outside - 2.5) * RAYS.step_mm * (first_outside > 0)).unflatten(0, masks.shape[:3])


def _reach(batch: PlaneBatch, centroids: Tensor, rays: Tensor) -> Tensor:
    """How far (S, frames, P, K) each ray runs before the image ends, which is no border. 0 without a ventricle."""
    edges = ((rays > 0) * (batch.sizes[:, :, None] - 1))[:, None]
    reach = torch.minimum(*((edges - centroids[..., None, :]) / rays[:, None]).abs_().unbind(-1))
    return reach.nan_to_num_(0, 0) * batch.has_ventricle[:, None, :, None]


def _long_axis(batch: PlaneBatch, open_rays: Tensor) -> Tensor:
    """The slices' mean normal (S, 3), on the side of the rays (S, P, K, 3) that meet no wall, or by the taper."""
    slices = batch.short_axis & batch.has_ventricle
    axis = principal_axis((batch.normals * slices[..., None]).mT @ batch.normals)[..., None]
    along_usual = constant(tuple(USUAL_AXIS), axis.device) @ axis
    to_apex = apex_evidence(along_usual[:, 0], (batch.centres @ axis)[..., 0], batch.areas.sum(-1) * slices)
    opening = (open_rays.flatten(1, 2) @ axis).sum((1, 2))
    return torch.where((torch.where(opening == 0, -to_apex, opening) < 0)[:, None, None], -axis, axis)[..., 0]


def _cut_ends(thickness: Tensor, covered: Tensor) -> Tensor:
    """The rays (..., K) that meet no wall, or leave it through its cut end and so miss the epicardium.

    Going away from an opening, the wall seems to thicken for as long as the rays leave through its end.
    """
    both_ways = torch.stack([thickness, thickness.flip(-1)])
    thickening = both_ways.roll(-1, -1) > both_ways
    cut = ~torch.stack([covered, covered.flip(-1)])
    for _ in range(RAYS.longest_cut_degrees * thickness.shape[-1] // 360):
        cut = cut | (cut.roll(1, -1) & thickening)
    cut = cut | cut.roll(1, -1)
    return cut[0] | cut[1].flip(-1)
