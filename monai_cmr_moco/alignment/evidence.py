"""What a correction leaves to be judged by: the figures that the review's rules compare with their limits."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import lengths, masked_mean, nan_median
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM, Contours
from monai_cmr_moco.alignment.crossings import GROSS_GAP_MM, Crossings, find_crossings

# A contour that meets a line at under 25° only grazes it: half a pixel moves that crossing by millimetres.
GRAZING_SINE: Final = 0.42


def clear_crossings(crossings: Crossings) -> Tensor:
    """Where both planes' borders cross their common line, and neither only grazes it."""
    clear = crossings.found & (crossings.sines >= GRAZING_SINE)
    return clear & clear.transpose(2, 3).flip(-1)


@dataclass(frozen=True)
class Yardsticks:
    """What makes the figures of all hearts, phases and methods comparable."""

    pixel_mm: float = 1.8  # gaps shrink with the heart only as far as its pixels are finer than this
    relaxed_wall: float = 0.45  # the myocardium's share of the slices' labels at end-diastole
    most_contraction: float = 1.6  # as that share grows, trabeculae merge and widen the endocardium's gaps up to this
    in_plane_allowance: float = 1.5  # shifts that are held in plane leave gaps this much wider
    narrow_share: float = 0.45  # of the largest slice's labels; a slice with less cuts the apex or the base's rim
    small_cavity_mm2: float = 220.0  # such a slice of an adult, with less cavity, holds about 1% of the volume
    outer_share: float = 0.45  # of the radius; further out, a plane of a long-axis stack skims the wall
    least_breath_mm: float = 2.0  # even a still study's breath-holds may differ by this


YARDSTICKS: Final = Yardsticks()


@dataclass(frozen=True, eq=False)
class Evidence:
    """S studies whose ``aligned`` (S, P) planes have moved by ``shifts`` (S, P, 3). Figures are (S, P), or (S, 1)."""

    batch: PlaneBatch
    contours: Contours
    aligned: Tensor
    shifts: Tensor
    covariances: Tensor | None
    in_plane_only: bool

    @cached_property
    def scale(self) -> Tensor:
        """The heart's size over an adult's."""
        return self.batch.scale[:, None]

    @cached_property
    def tolerance(self) -> Tensor:
        """How much wider than in an adult's full correction the gaps of a sound study are."""
        pixels = masked_mean(self.batch.spacings, self.aligned).amax(-1) / YARDSTICKS.pixel_mm
        return self.scale.maximum(pixels) * (YARDSTICKS.in_plane_allowance if self.in_plane_only else 1)

    @cached_property
    def outer(self) -> Tensor:
        """Whether a long-axis plane lies off the axis, beside a parallel one that is nearer to it."""
        nearer = self.aligned[:, None] & ~self.batch.oblique & (self.off_axis[:, None] < self.off_axis[..., None])
        return self.batch.long_axis & nearer.any(-1) & (self.off_axis > YARDSTICKS.outer_share)

    @cached_property
    def at_edge(self) -> Tensor:
        """Whether a plane cuts only an end or a side of the ventricle, where partial volume blurs its borders."""
        areas = self.batch.areas.sum(-1) * self.batch.short_axis
        narrow = areas < YARDSTICKS.narrow_share * areas.amax(1, keepdim=True)
        return narrow.where(self.batch.short_axis, self.outer)

    @cached_property
    def substantial(self) -> Tensor:
        """Whether an aligned plane shows enough of the ventricle for its position to matter to the study."""
        small = self.batch.areas[..., 0] < YARDSTICKS.small_cavity_mm2 * self.scale.square()
        small |= self.levels + self.rises < self.apex  # fat around the apex can pass for blood
        return self.views.where(self.batch.long_axis, self.aligned & self.batch.has_cavity & ~(self.at_edge & small))

    @cached_property
    def slices(self) -> Tensor:
        """The substantial slices."""
        return self.batch.short_axis & self.substantial

    @cached_property
    def views(self) -> Tensor:
        """The long-axis planes that were aligned, but for the outer ones."""
        return self.batch.long_axis & self.aligned & self.batch.has_cavity & ~self.outer

    @cached_property
    def rings(self) -> Tensor:
        """The slices whose myocardium is closed."""
        return self.batch.short_axis & self.contours.closed[:, 0]

    @cached_property
    def radius(self) -> Tensor:
        """The mean outer radius of those."""
        return masked_mean(self.contours.radii[:, :1].mT, self.rings)[..., 0]

    @cached_property
    def lengths(self) -> Tensor:
        return lengths(self.shifts)

    @cached_property
    def through(self) -> Tensor:
        """Each shift's length along its plane's normal."""
        return (self.shifts * self.batch.normals).sum(-1).abs()

    @cached_property
    def breath(self) -> Tensor:
        """The usual length of a shift in the study."""
        usual = nan_median(self.lengths.where(self.slices | self.views, torch.nan), 1, keepdim=True)
        return usual.nan_to_num(0).clamp(min=YARDSTICKS.least_breath_mm)

    @cached_property
    def centre(self) -> Tensor:
        """(S, 1, 3): the mean of the closed slices' centroids."""
        return masked_mean(self.contours.centroids[:, 0] + self.shifts, self.rings)

    @cached_property
    def off_axis(self) -> Tensor:
        """How far each plane ends up from that centre, as a share of the radius."""
        return ((self.batch.origins + self.shifts - self.centre) * self.batch.normals).sum(-1).abs() / self.radius

    @cached_property
    def levels(self) -> Tensor:
        """How far toward the base each slice lay, in mm, where it cuts the axis through that centre."""
        axis, normals = self.contours.long_axis[:, None], self.batch.normals
        beyond = ((self.batch.origins - self.centre) * normals).sum(-1) / (normals * axis).sum(-1)
        return (beyond + (self.centre * axis).sum(-1)).where(self.batch.short_axis, 0)

    @cached_property
    def elongation(self) -> Tensor:
        """The length of the aligned part of the stack, over the outer diameter of its widest slice."""
        stack = self.batch.short_axis
        span = self.levels.where(stack, -torch.inf).amax(1) - self.levels.where(stack, torch.inf).amin(1)
        length = span / (stack.sum(1) - 1) * (stack & self.aligned).sum(1)
        return (length / (4 / math.pi * (self.batch.areas.sum(-1) * stack).amax(1)).sqrt())[:, None]

    @cached_property
    def rises(self) -> Tensor:
        """How far toward the base each plane has moved."""
        return (self.shifts * self.contours.long_axis[:, None]).sum(-1)

    @cached_property
    def heights(self) -> Tensor:
        """(S, frames, P, 2, K): how far toward the base each point of each contour ends up."""
        heights = self.contours.points @ self.contours.long_axis[:, None, None, None, :, None]
        return heights[..., 0] + self.rises[:, None, :, None, None]

    @cached_property
    def valves(self) -> Tensor:
        """The height of each view's valves, or NaN."""
        return self.heights.where(self.contours.on_valve & self.views[:, None, :, None, None], torch.nan).nanmean(
            (1, 3, 4)
        )

    @cached_property
    def apex(self) -> Tensor:
        """The height at which the views' cavity ends, or NaN."""
        heights = self.heights.where(self.contours.on_myocardium, torch.inf)[..., ENDOCARDIUM, :].amin((1, 3))
        return nan_median(heights.where(self.views & heights.isfinite(), torch.nan), 1, keepdim=True)

    @cached_property
    def crossings(self) -> Crossings:
        return find_crossings(self.batch, self.contours, self.shifts)

    @cached_property
    def gaps(self) -> Tensor:
        """(S, P, N, 2): how far each plane's two borders lie outside the others', over the tolerance; or NaN."""
        gaps = self.crossings.gaps.where(clear_crossings(self.crossings), torch.nan)
        return gaps.transpose(1, 2).mT.flatten(2, 4) / self.tolerance[..., None, None]

    @cached_property
    def _gap_sizes(self) -> Tensor:
        """(S, P, 2 N), with the endocardium's as they would be at end-diastole."""
        areas = (self.batch.areas * self.rings[..., None]).sum(1, keepdim=True)
        contraction = (areas[..., 1] / areas.sum(-1)).nan_to_num(0) / YARDSTICKS.relaxed_wall
        inner = self.gaps[..., ENDOCARDIUM] / contraction.clamp(1, YARDSTICKS.most_contraction)[..., None]
        return torch.cat([inner, self.gaps[..., EPICARDIUM]], -1).abs()

    @cached_property
    def gap_counts(self) -> Tensor:
        return self._gap_sizes.isfinite().sum(-1)

    @cached_property
    def median_gaps(self) -> Tensor:
        return nan_median(self._gap_sizes, -1)

    @cached_property
    def mean_gaps(self) -> Tensor:
        """No one gross gap can dominate it."""
        return self._gap_sizes.clamp(max=GROSS_GAP_MM).nanmean(-1)

    @cached_property
    def variances(self) -> tuple[Tensor, Tensor]:
        """Of each shift within its plane and through it, or NaN if the method gives none."""
        if self.covariances is None:
            return (torch.full_like(self.lengths, torch.nan),) * 2
        through = (self.batch.normals[..., None, :] @ self.covariances @ self.batch.normals[..., None])[..., 0, 0]
        return self.covariances.diagonal(dim1=-2, dim2=-1).sum(-1) - through, through
