"""How far apart two planes' contours are, along the line in which the planes cross."""

from dataclasses import dataclass
from functools import cached_property
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import constant, lengths
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours

GROSS_GAP_MM: Final = 6.0


@dataclass(frozen=True, eq=False)
class Crossings:
    """For each pair of planes, each border and each end of their common line: (S, frames, P, P, 2, 2).

    Attributes:
        gaps: How far in mm the first plane's border lies outside the second's.
        found: Whether the first plane's border meets the line there.
        sines: Of the angle at which it does. Near 0 it only grazes the line, and the gap is ill-defined.
        half_chords: Half the distance in mm between the two ends, without the last axis.
    """

    gaps: Tensor
    found: Tensor
    sines: Tensor
    half_chords: Tensor

    @cached_property
    def matched(self) -> Tensor:
        """Whether both borders meet the line, so that the gap means something."""
        return self.found & self.found.transpose(2, 3).flip(-1)

    @property
    def mean_gaps(self) -> Tensor:
        """The mean size (S, P) of each plane's gaps, or NaN. No one gross gap can dominate it."""
        return self.gaps.where(self.matched, torch.nan).abs().clamp(max=GROSS_GAP_MM).nanmean((1, 3, 4, 5))


def find_crossings(batch: PlaneBatch, contours: Contours, shifts: Tensor) -> Crossings:
    """The crossings once the planes have moved by ``shifts`` (S, P, 3)."""
    studies, frames, planes, borders, count = contours.on_myocardium.shape
    shape = (studies, frames, planes, planes, borders, count)
    points = (contours.points + shifts[:, None, :, None, None]).flatten(3, 4)
    normals = batch.normals
    levels = (normals * (batch.origins + shifts)).sum(-1)
    heights = (normals[:, None, None] @ points.mT - levels[:, None, None, :, None]).view(shape)

    # A closed contour passes the other plane going up and going down, at opposite ends of the line.
    above = heights.sign()
    changes = above.roll(-1, -1) - above
    directions = torch.linalg.cross(normals[:, :, None], normals[:, None])
    sizes = lengths(directions, keepdim=True)
    lines = directions / sizes.clamp(min=1e-12)
    along = (lines[:, None] @ points.mT).view(shape)
    # A wavy one passes more often, and the outermost passes are the ends.
    (rises, rising), (falls, falling) = (
        along.where(changes > 0, torch.inf).min(-1),
        along.where(changes < 0, -torch.inf).max(-1),
    )
    before = torch.stack([rising, falling], -1)
    ends = torch.cat([before, (before + 1) % count], -1)
    places = along.gather(-1, ends)
    height = heights.gather(-1, ends)
    drop = height[..., :2] - height[..., 2:]
    share = (height[..., :2] / drop).nan_to_num(0, 0, 0)
    place = torch.lerp(places[..., :2], places[..., 2:], share)
    valid = contours.on_myocardium[:, :, :, None].expand(shape).gather(-1, ends)
    found = valid[..., :2] & valid[..., 2:] & ((rises < falls) & batch.oblique[:, None, ..., None])[..., None]

    # Rays circle the normal, so a contour rises at the same end of every line; the other plane's line is reversed.
    outwards = place * constant((-1, 1), place.device)
    across = drop.abs() / sizes[:, None, ..., None]
    sines = (across / across.hypot(places[..., :2] - places[..., 2:])).nan_to_num(0)
    return Crossings(outwards - outwards.transpose(2, 3).flip(-1), found, sines, outwards.mean(-1))
