"""Several studies as a few padded tensors, each plane cropped to its ventricle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import threshold

from monai_cmr_moco.alignment.algebra import identity_like, lengths
from monai_cmr_moco.alignment.bounds import Bounds
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.section import Section


@dataclass(frozen=True)
class PlaneLimits:
    """Which planes take part. The smallest areas are an adult's, and scale with the ventricle."""

    smallest_ventricle_mm2: float = 30.0  # less is a speck
    smallest_cavity_mm2: float = 100.0  # less is a cap or a sliver, which cannot be placed well
    largest_shift_mm: float = 30.0  # no breath explains more
    adult_slice_mm2: float = 3300.0  # inside the epicardium, where the ventricle is widest
    adult_view_mm2: float = 7000.0  # the same in a long-axis view, of a long ventricle, so that a whole stack decides
    scales: tuple[float, float] = (0.35, 2.0)  # from a newborn's heart to well past the largest


LIMITS: Final = PlaneLimits()
# Planes that meet at under 20° count as parallel: the line in which they cross is too ill-defined to use.
PARALLEL_COSINE: Final = 0.94
_IMAGES_AT_ONCE: Final = 48  # of each study


@dataclass(frozen=True, eq=False)
class PlaneBatch:
    """The planes of S studies, padded with empty ones to P each. Every window starts at pixel (0, 0).

    Attributes:
        affines: (S, P, 4, 4) float64, from a window's pixels to RAS+ mm. The third column is the unit normal.
        sizes: (S, P, 2), each window's size in pixels. Beyond it there is padding.
        margins: (S, P, 2), the pixels that were added on each side of the labels, where the image had them.
        labels: (S, P, frames, X, Y) uint8, of the left ventricle alone.
        images: Like ``labels`` but float32, if they were asked for.
        short_axis: (S, P), whether the plane is a short-axis slice.
        long_axis: (S, P), whether it is a long-axis view. Padding is neither.
        bounds: What the windows were cut from.
    """

    affines: Tensor
    sizes: Tensor
    margins: Tensor
    labels: Tensor
    images: Tensor | None
    short_axis: Tensor
    long_axis: Tensor
    bounds: Bounds

    @classmethod
    def of(cls, studies: Sequence[Sequence[Section]]) -> "PlaneBatch":
        """Crop each plane to its labels plus two pixels. All sections have the same frames."""
        return cls.around(Bounds(studies))

    @classmethod
    def around(cls, bounds: Bounds, margin_mm: float = 0, with_images: bool = False) -> "PlaneBatch":
        """The same, with a further margin."""
        affines, found = bounds.affines.clone(), bounds.lasts >= 0
        axes = affines[:, :3, :2]
        margins = (margin_mm / lengths(axes.mT)).round().long() + 2
        starts = (bounds.firsts - margins).clamp(min=0) * found
        sizes = (bounds.lasts + 1 + margins).minimum(bounds.sizes) * found - starts
        affines[:, :3, 3].add_((axes * starts[:, None]).sum(-1))
        windows = torch.cat([starts, sizes], 1).tolist()
        # Negated bytes wrap round, so one quick threshold removes all that is not the left ventricle.
        labels = threshold(bounds.cropped(bounds.labels, windows).neg_(), 255 - MYOCARDIUM, 0, inplace=True).neg_()
        images = (
            bounds.cropped([s.pixels.to(affines.device) for s in bounds.sections], windows) if with_images else None
        )
        return cls(
            affines=bounds.padded(affines, identity_like(affines, 4)),
            sizes=bounds.padded(sizes),
            margins=bounds.padded(margins),
            labels=labels,
            images=images,
            short_axis=bounds.padded(bounds.short_axis),
            long_axis=bounds.padded(~bounds.short_axis),
            bounds=bounds,
        )

    @cached_property
    def axes(self) -> Tensor:
        """(S, P, 3, 2): the step in mm from one pixel to the next, along each axis."""
        return self.affines[..., :3, :2]

    @cached_property
    def normals(self) -> Tensor:
        return self.affines[..., :3, 2]

    @cached_property
    def origins(self) -> Tensor:
        return self.affines[..., :3, 3]

    @cached_property
    def centres(self) -> Tensor:
        """(S, P, 3), of the windows."""
        return self.origins + (self.axes * self.sizes[:, :, None]).sum(-1) / 2

    @cached_property
    def inverses(self) -> Tensor:
        """(S, P, 4, 4), from RAS+ mm to a window's pixels and the distance from its plane."""
        return torch.linalg.inv_ex(self.affines).inverse

    @cached_property
    def spacings(self) -> Tensor:
        return lengths(self.axes.mT)

    @cached_property
    def masks(self) -> list[tuple[slice, Tensor]]:
        """Runs of planes, with masks (S, frames, planes, 2, X, Y) of the blood pool and of all the left ventricle.

        A cine goes plane by plane, each cut to its own size, which spares most pixels and keeps the rest in cache.
        """
        count = max(1, _IMAGES_AT_ONCE // self.labels.shape[2])
        sizes, runs = self.sizes.amax(0).clamp(min=2).tolist(), []
        for planes in (slice(start, start + count) for start in range(0, len(sizes), count)):
            width, height = map(max, zip(*sizes[planes], strict=True))
            labels = self.labels[:, planes, :, :width, :height].transpose(1, 2)
            runs.append((planes, torch.stack([labels & BLOOD_POOL, labels.clamp(max=1)], 3)))
        return runs

    @cached_property
    def frame_areas(self) -> Tensor:
        """(S, P, frames, 2): of the blood pool and of the myocardium, in mm²."""
        counts = torch.cat([masks.sum((-2, -1), dtype=torch.int32) for _, masks in self.masks], 2).transpose(1, 2)
        counts[..., 1].sub_(counts[..., 0])
        return counts * self.spacings.prod(-1)[..., None, None]

    @cached_property
    def areas(self) -> Tensor:
        """(S, P, 2): the same, each on the frame where it is largest."""
        return self.frame_areas.amax(2)

    @cached_property
    def scale(self) -> Tensor:
        """(S,): the ventricle's width as a multiple of an adult's, by the plane that shows it largest."""
        areas = self.areas.sum(-1)
        shares = torch.where(self.short_axis, areas / LIMITS.adult_slice_mm2, areas / LIMITS.adult_view_mm2)
        return shares.amax(1).sqrt().clamp(*LIMITS.scales)

    @cached_property
    def has_ventricle(self) -> Tensor:
        """(S, P): whether the plane holds more than a speck of label."""
        return self.areas.sum(-1) >= LIMITS.smallest_ventricle_mm2 * self.scale[:, None].square()

    @cached_property
    def has_cavity(self) -> Tensor:
        """(S, P): whether it cuts enough blood pool to be placed well, unlike a cap or a sliver at either end."""
        return self.areas[..., 0] >= LIMITS.smallest_cavity_mm2 * self.scale[:, None].square()

    @property
    def has_myocardium(self) -> Tensor:
        return self.areas[..., 1] > 0

    @cached_property
    def pool_only(self) -> Tensor:
        """(S, frames, P): where the labels leave out the myocardium, on a long-axis plane or on the whole stack."""
        drawn, slices = self.frame_areas[..., 1].mT > 0, self.short_axis[:, None]
        return ~(drawn | (slices & (drawn & slices).any(-1, keepdim=True)))

    @cached_property
    def crossing(self) -> Tensor:
        """(S, P, P): whether two planes with a ventricle cross near enough to it for a breath to explain the rest."""
        half_sizes = self.sizes.double() / 2
        distances = (self.centres @ self.normals.mT - (self.origins * self.normals).sum(-1)[:, None]).abs()
        extents = ((self.normals[:, None] @ self.axes).abs() * (half_sizes - self.margins)[:, :, None]).sum(-1)
        reaches = (distances < extents + LIMITS.largest_shift_mm) & self.has_ventricle[..., None]
        return reaches & reaches.mT & self.oblique

    @cached_property
    def stack_alone(self) -> Tensor:
        """(S,): whether no long-axis view crosses the stack at the ventricle."""
        return ~(self.crossing & self.short_axis[..., None] & self.long_axis[:, None]).flatten(1).any(1)

    @cached_property
    def any_stack_alone(self) -> bool:
        return bool(self.stack_alone.any())

    @cached_property
    def spanning(self) -> Tensor:
        """(S, P): the planes that span the ventricle from base to apex: the long-axis views, or else the stack."""
        return torch.where(self.stack_alone[:, None], self.short_axis, self.long_axis) & self.has_ventricle

    @cached_property
    def oblique(self) -> Tensor:
        """(S, P, P): whether two planes are far enough from parallel to cross."""
        return (self.normals @ self.normals.mT).abs() < PARALLEL_COSINE
