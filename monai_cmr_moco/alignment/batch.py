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
from monai_cmr_moco.core.labels import BLOOD_POOL, RIGHT_VENTRICLE, is_left_ventricle, left_ventricle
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
        unknown_labels: (S, P), whether the plane held a value that is no label. Such pixels count as background.
        most_views: The most long-axis views that any of the studies has.
    """

    affines: Tensor
    sizes: Tensor
    margins: Tensor
    labels: Tensor
    images: Tensor | None
    short_axis: Tensor
    long_axis: Tensor
    unknown_labels: Tensor
    most_views: int

    @classmethod
    def of(cls, studies: Sequence[Sequence[Section]], margin_mm: float = 0, with_images: bool = False) -> "PlaneBatch":
        """Crop each plane to its labels plus two pixels and a margin. All sections have the same frames.

        The batch lies on the device of the labels. The host waits for it equally often for one study and for many.
        """
        count = max(map(len, studies))
        sections = [section for study in studies for section in study]
        device = working_device(sections[0].labels)
        slots = [number * count + plane for number, study in enumerate(studies) for plane in range(len(study))]
        affines = with_unit_normal(torch.stack([section.affine for section in sections]).to(device))
        margins = (margin_mm / affines[:, :3, :2].norm(dim=1)).round().long() + 2
        labels, firsts, lasts, unknown = _bounded([section.labels.to(device) for section in sections])
        sizes = torch.tensor([plane.shape[1:] for plane in labels], device=device)
        starts = (firsts - margins).clamp(min=0) * (lasts >= 0)
        stops = (lasts + 1 + margins).minimum(sizes) * (lasts >= 0)
        affines[:, :3, 3] += (affines[:, :3, :2] * starts[:, None]).sum(-1)
        windows = torch.cat([starts, stops - starts], 1).tolist()
        shape = (len(labels[0]), *(max(2, *(window[axis] for window in windows)) for axis in (2, 3)))
        places = torch.tensor(slots, device=device)

        def cropped(planes: Sequence[Tensor]) -> Tensor:
            pixels = planes[0].new_zeros(len(studies) * count, *shape, device=device)
            for slot, plane, (left, top, width, height) in zip(slots, planes, windows, strict=True):
                if width:
                    pixels[slot, :, :width, :height] = plane[:, left : left + width, top : top + height]
            return pixels.unflatten(0, (-1, count))

        def padded(values: Tensor, padding: Tensor | None = None) -> Tensor:
            filled = (values.new_zeros(()) if padding is None else padding).expand(
                len(studies) * count, *values.shape[1:]
            )
            return filled.index_put((places,), values).unflatten(0, (-1, count))

        short_axis = torch.tensor([section.view == "sa" for section in sections], device=device)
        return cls(
            affines=padded(affines, identity_like(affines, 4)),
            sizes=padded(stops - starts),
            margins=padded(margins),
            labels=left_ventricle(cropped(labels)),
            images=cropped([section.pixels.to(device) for section in sections]) if with_images else None,
            short_axis=padded(short_axis),
            long_axis=padded(~short_axis),
            unknown_labels=padded(unknown),
            most_views=max(sum(section.view != "sa" for section in study) for study in studies),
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
    def centres(self) -> Tensor:
        """(S, P, 3), of the windows."""
        return self.origins + (self.axes * self.sizes[:, :, None]).sum(-1) / 2

    @cached_property
    def inverses(self) -> Tensor:
        """(S, P, 4, 4), from RAS+ mm to a window's pixels and the distance from its plane."""
        return torch.linalg.inv_ex(self.affines).inverse

    @cached_property
    def spacings(self) -> Tensor:
        return self.axes.norm(dim=-2)

    @cached_property
    def frame_areas(self) -> Tensor:
        """(S, P, frames, 2): of the blood pool and of the myocardium, in mm²."""
        # With labels of 0, 1 and 2, the low bit is the blood pool and the high bit the myocardium.
        bits = torch.stack([self.labels & BLOOD_POOL, self.labels >> 1], -3)
        return bits.sum((-2, -1), dtype=torch.int32) * self.spacings.prod(-1)[..., None, None]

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
    def spanning(self) -> Tensor:
        """(S, P): the planes that span the ventricle from base to apex: the long-axis views, or else the stack."""
        return torch.where(self.stack_alone[:, None], self.short_axis, self.long_axis) & self.has_ventricle

    @cached_property
    def oblique(self) -> Tensor:
        """(S, P, P): whether two planes are far enough from parallel to cross."""
        return (self.normals @ self.normals.mT).abs() < PARALLEL_COSINE


def with_unit_normal(affines: Tensor) -> Tensor:
    """Copies of ``affines`` (..., 4, 4) whose inverses give a point's pixel and its distance in mm from the plane."""
    affines = affines.to(torch.float64, copy=True)
    affines[..., :3, 2] = normalize(torch.linalg.cross(affines[..., :3, 0], affines[..., :3, 1]), dim=-1)
    return affines


def working_device(tensor: Tensor) -> torch.device:
    """The ``tensor``'s device, or the CPU in place of Apple's MPS, which has no float64."""
    return torch.device("cpu") if tensor.device.type == "mps" else tensor.device


def _bounded(labels: Sequence[Tensor]) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
    """N planes as bytes, the left ventricle's first and last pixels (N, 2) or -1, and which hold unknown values."""
    alike = defaultdict(list)
    for position, plane in enumerate(labels):
        alike[plane.shape, plane.dtype].append(position)
    planes: dict[int, Tensor] = {}
    found = []
    for positions in alike.values():
        given = torch.stack([labels[position] for position in positions])
        values = given if given.dtype == torch.uint8 else given.byte().masked_fill(given != given.byte().long(), 255)
        planes.update(zip(positions, values, strict=True))
        # Background wraps round to 255, so that the least value in a row tells whether the left ventricle is there.
        wrapped = values - 1
        occupied = [is_left_ventricle(wrapped.amin(across).amin(1) + 1).byte() for across in (3, 2)]
        firsts = [line.argmax(1) for line in occupied]
        lasts = [(line.shape[1] - line.flip(1).argmax(1)) * line.amax(1) - 1 for line in occupied]
        found.append(torch.stack([*firsts, *lasts, values.flatten(1).amax(1)], 1))
    order = torch.tensor(list(planes), device=labels[0].device).argsort()
    table = torch.cat(found)[order]
    return [planes[p] for p in range(len(labels))], table[:, :2], table[:, 2:4], table[:, 4] > RIGHT_VENTRICLE
