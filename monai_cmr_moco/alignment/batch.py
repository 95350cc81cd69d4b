"""Several studies as a few padded tensors, each plane cropped to its ventricle."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import normalize

from monai_cmr_moco.alignment.algebra import identity_like
from monai_cmr_moco.core.labels import BLOOD_POOL, left_ventricle
from monai_cmr_moco.core.section import Section


@dataclass(frozen=True)
class PlaneLimits:
    """Which planes take part."""

    smallest_ventricle_mm2: float = 30.0  # less is a speck
    smallest_cavity_mm2: float = 100.0  # less is a cap or a sliver, which cannot be placed well
    largest_shift_mm: float = 30.0  # no breath explains more


LIMITS: Final = PlaneLimits()
# Planes that meet at under 20° count as parallel: the line in which they cross is too ill-defined to use.
PARALLEL_COSINE: Final = 0.94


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
    """

    affines: Tensor
    sizes: Tensor
    margins: Tensor
    labels: Tensor
    images: Tensor | None
    short_axis: Tensor
    long_axis: Tensor

    @classmethod
    def of(cls, studies: Sequence[Sequence[Section]], margin_mm: float = 0, with_images: bool = False) -> "PlaneBatch":
        """Crop each plane to its labels plus two pixels and a margin. All sections share a device and frames."""
        count = max(map(len, studies))
        sections = [section for study in studies for section in study]
        slots = [number * count + plane for number, study in enumerate(studies) for plane in range(len(study))]
        affines = with_unit_normal(torch.stack([section.affine for section in sections]))
        margins = (margin_mm / affines[:, :3, :2].norm(dim=1)).round().long() + 2
        labels = [left_ventricle(section.labels) for section in sections]
        starts, stops = _windows(labels, margins)
        affines[:, :3, 3] += (affines[:, :3, :2] * starts[:, None]).sum(-1)
        windows = torch.cat([starts, stops], 1).tolist()
        shape = (len(sections[0].labels), *(stops - starts).amax(0).clamp(min=2).tolist())

        def cropped(planes: Sequence[Tensor]) -> Tensor:
            pixels = planes[0].new_zeros(len(studies) * count, *shape)
            for slot, plane, (left, top, right, bottom) in zip(slots, planes, windows, strict=True):
                pixels[slot, :, : right - left, : bottom - top] = plane[:, left:right, top:bottom]
            return pixels.unflatten(0, (-1, count))

        def padded(values: Tensor, padding: Tensor) -> Tensor:
            filled = padding.expand(len(studies) * count, *values.shape[1:]).clone()
            filled[slots] = values
            return filled.unflatten(0, (-1, count))

        short_axis = torch.tensor([section.view == "sa" for section in sections], device=affines.device)
        return cls(
            affines=padded(affines, identity_like(affines, 4)),
            sizes=padded(stops - starts, starts.new_zeros(())),
            margins=padded(margins, starts.new_zeros(())),
            labels=cropped(labels),
            images=cropped([s.image for s in sections if s.image is not None]) if with_images else None,
            short_axis=padded(short_axis, short_axis.new_zeros(())),
            long_axis=padded(~short_axis, short_axis.new_zeros(())),
        )

    @property
    def axes(self) -> Tensor:
        """(S, P, 3, 2): the step in mm from one pixel to the next, along each axis."""
        return self.affines[..., :3, :2]

    @property
    def normals(self) -> Tensor:
        return self.affines[..., :3, 2]

    @property
    def origins(self) -> Tensor:
        return self.affines[..., :3, 3]

    @cached_property
    def inverses(self) -> Tensor:
        """(S, P, 4, 4), from RAS+ mm to a window's pixels and the distance from its plane."""
        return torch.linalg.inv_ex(self.affines).inverse

    @cached_property
    def spacings(self) -> Tensor:
        return self.axes.norm(dim=-2)

    @cached_property
    def areas(self) -> Tensor:
        """(S, P, 2): of the blood pool and of the myocardium in mm², each on the frame where it is largest."""
        # With labels of 0, 1 and 2, the low bit is the blood pool and the high bit the myocardium.
        bits = torch.stack([self.labels & BLOOD_POOL, self.labels >> 1], -3)
        return bits.sum((-2, -1), dtype=torch.int32).amax(-2) * self.spacings.prod(-1, keepdim=True)

    @property
    def has_ventricle(self) -> Tensor:
        """(S, P): whether the plane holds more than a speck of label."""
        return self.areas.sum(-1) >= LIMITS.smallest_ventricle_mm2

    @property
    def has_cavity(self) -> Tensor:
        """(S, P): whether it cuts enough blood pool to be placed well, unlike a cap or a sliver at either end."""
        return self.areas[..., 0] >= LIMITS.smallest_cavity_mm2

    @property
    def has_myocardium(self) -> Tensor:
        return self.areas[..., 1] > 0

    @property
    def view_has_myocardium(self) -> Tensor:
        """(S, P): false where the labels leave out the myocardium, on a long-axis plane or on the whole stack."""
        return self.has_myocardium | (self.short_axis & (self.has_myocardium & self.short_axis).any(1, keepdim=True))

    @cached_property
    def crossing(self) -> Tensor:
        """(S, P, P): whether two planes with a ventricle cross near enough to it for a breath to explain the rest."""
        half_sizes = self.sizes.double() / 2
        centroids = self.origins + (self.axes * half_sizes[:, :, None]).sum(-1)
        distances = (centroids @ self.normals.mT - (self.origins * self.normals).sum(-1)[:, None]).abs()
        extents = ((self.normals[:, None] @ self.axes).abs() * (half_sizes - self.margins)[:, :, None]).sum(-1)
        reaches = (distances < extents + LIMITS.largest_shift_mm) & self.has_ventricle[..., None]
        return reaches & reaches.mT & self.oblique

    @cached_property
    def oblique(self) -> Tensor:
        """(S, P, P): whether two planes are far enough from parallel to cross."""
        return (self.normals @ self.normals.mT).abs() < PARALLEL_COSINE


def with_unit_normal(affines: Tensor) -> Tensor:
    """Copies of ``affines`` (..., 4, 4) whose inverses give a point's pixel and its distance in mm from the plane."""
    affines = affines.to(torch.float64, copy=True)
    affines[..., :3, 2] = normalize(torch.linalg.cross(affines[..., :3, 0], affines[..., :3, 1]), dim=-1)
    return affines


def _windows(labels: Sequence[Tensor], margins: Tensor) -> tuple[Tensor, Tensor]:
    """The first pixel (N, 2) of each plane's window, and the one after its last. They are equal for an empty plane."""
    by_shape = defaultdict(list)
    for position, plane in enumerate(labels):
        by_shape[plane.shape].append(position)
    starts, stops = torch.empty_like(margins), torch.empty_like(margins)
    for positions in by_shape.values():
        stack = torch.stack([labels[position] for position in positions])
        for axis, across in enumerate((3, 2)):
            occupied = stack.amax(across).amax(1).clamp(max=1)
            size, margin = occupied.shape[1], margins[positions, axis]
            starts[positions, axis] = (occupied.argmax(1) - margin).clamp(min=0)
            stops[positions, axis] = (size - occupied.flip(1).argmax(1) + margin).clamp(max=size) * occupied.amax(1)
    return starts, stops
