"""A short-axis stack of labels, measured as radii about each slice's own centre."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
import torch
from torch.nn.functional import grid_sample

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.section import Section

ANGLES: Final = 48
RAYS: Final = np.stack([wave(np.arange(ANGLES) * 2 * np.pi / ANGLES) for wave in (np.cos, np.sin)], axis=1)

_MIN_SLICES: Final = 3
_MIN_AREA_MM2: Final = 20
_RAY_SAMPLES: Final = 80
_WHOLE_RING: Final = 0.85  # the share of rays that must meet a wall
_LEAST_BASAL_AREA: Final = 0.4  # as a share of the widest slice's
_MAX_UNSEEN_APEX_MM: Final = 20
_MIN_APICAL_WALL_MM: Final = 2


@dataclass(frozen=True, eq=False)
class Outline:
    """The slices that show a whole ring of myocardium, from base to apex.

    Attributes:
        axes: (3, 3) whose rows are a right-handed frame in RAS: two axes in the slices, then the way to the apex.
        centres: (slices, 3) of the epicardial contours, in that frame.
        radii: (2, slices, ANGLES) of the endocardium and the epicardium, along ``RAYS`` from those centres.
        base: Where the ventricle starts along the third axis.
        tips: (2,) where the endocardium and the epicardium end.
    """

    axes: Floats
    centres: Floats
    radii: Floats
    base: float
    tips: Floats

    @property
    def size(self) -> float:
        """The mean epicardial radius of the widest slice, which is the shape model's unit of length."""
        return float(self.radii[1].mean(axis=1).max())

    @property
    def depths(self) -> Floats:
        """(2, slices): where each slice cuts each surface, from 0 at the base to 1 at that surface's tip."""
        return (self.centres[:, 2] - self.base) / (self.tips[:, None] - self.base)


def measure_outline(sections: Sequence[Section]) -> Outline:
    """The outline of the first frame of short-axis ``sections``, which may come in any order."""
    affines = [section.affine.numpy(force=True) for section in sections]
    labels = [section.labels[0].numpy(force=True) for section in sections]
    areas = np.array([np.count_nonzero(slice_) * _pixel_area(at) for slice_, at in zip(labels, affines, strict=True)])
    shown = np.flatnonzero(areas >= _MIN_AREA_MM2)
    _require_slices(len(shown))

    middles = np.array([_middle(labels[index], affines[index]) for index in shown])
    normal = geometry.plane_normal(affines[shown[0]])
    heights = middles @ normal
    if areas[shown] @ (heights - (heights.min() + heights.max()) / 2) > 0:  # the bulk of a ventricle is at its base
        normal = -normal
    first = geometry.unit(affines[shown[0]][:3, 0])
    axes = np.stack([first, np.cross(normal, first), normal])

    order = np.argsort(middles @ normal, kind="stable")
    traced = [_trace(labels[shown[at]], affines[shown[at]], middles[at], RAYS @ axes[:2]) for at in order]
    centres, radii = np.array([centre for centre, _ in traced]) @ axes.T, np.stack([radii for _, radii in traced], 1)
    areas = np.mean(radii[1] ** 2, axis=1)
    whole = np.mean(radii[1] - radii[0] > 0.5, axis=1) >= _WHOLE_RING
    # Where the valve plane cuts a slice, a sliver of wall may be all that is left.
    whole[: areas.argmax()] &= areas[: areas.argmax()] >= _LEAST_BASAL_AREA * areas.max()
    _require_slices(len(np.unique(centres[whole, 2].round())))

    # As in Simpson's rule, a whole slice stands for half a gap on either side. One that the valve cuts stands for less.
    gaps = np.diff(centres[:, 2])
    gap, top = np.median(gaps[gaps > gaps.max() / 10]), int(whole.argmax())
    base = centres[top, 2] - gap * (0.5 + (min(areas[top - 1] / areas[top], 1) if top else 0))
    levels = np.array(
        [geometry.pixel_to_world(affine, geometry.world_to_pixel(affine, middles[0])) for affine in affines]
    )
    tips = np.array([_tip(centres[whole, 2], surface[whole], levels @ normal) for surface in radii])
    tips[1] = max(tips[1], tips[0] + _MIN_APICAL_WALL_MM)
    return Outline(axes, centres[whole], radii[:, whole], float(base), tips)


def _require_slices(count: int) -> None:
    if count < _MIN_SLICES:
        message = f"The shape model needs a ring of myocardium on {_MIN_SLICES} short-axis slices, but has {count}."
        raise StudyError(message, "too few slices for the shape model")


def _pixel_area(affine: Floats) -> float:
    return float(geometry.pixel_spacing(affine).prod())


def _middle(labels: np.ndarray, affine: Floats) -> Floats:
    return geometry.pixel_to_world(affine, np.argwhere(labels).mean(axis=0))


def _trace(labels: np.ndarray, affine: Floats, centre: Floats, rays: Floats) -> tuple[Floats, Floats]:
    """A slice's epicardial centre (3,), and its two surfaces' radii (2, ANGLES) along ``rays`` (ANGLES, 3)."""
    masks = torch.from_numpy(np.stack([labels == BLOOD_POOL, labels == MYOCARDIUM])).float()
    reach = 2 * np.sqrt(np.count_nonzero(labels) * _pixel_area(affine) / np.pi) + 5
    distances = (np.arange(_RAY_SAMPLES) + 0.5) * reach / _RAY_SAMPLES
    steps = geometry.vector_to_pixels(affine, rays)[:, None] * distances[:, None]

    def radii_about(point: Floats) -> Floats:
        grid = (2 * (geometry.world_to_pixel(affine, point) + steps) + 1) / labels.shape - 1
        sampled = grid_sample(masks[None], torch.from_numpy(grid).float().flip(-1)[None], align_corners=False)
        blood, muscle = sampled[0].numpy()
        # What lies beyond the wall is not the ventricle.
        beyond = np.maximum.accumulate(np.maximum.accumulate(muscle > 0.5, 1) & (blood + muscle == 0), 1)
        # Each radius keeps the area of its sector, so that volumes are right even where a contour is not convex.
        return np.sqrt((np.stack([blood, blood + muscle]) * ~beyond) @ distances * 2 * reach / _RAY_SAMPLES)

    outer = radii_about(centre)[1] + 1e-6
    offset = 2 / 3 * outer**3 @ rays / np.sum(outer**2)
    centre = geometry.pixel_to_world(affine, geometry.world_to_pixel(affine, centre + offset))
    return centre, radii_about(centre)


def _tip(heights: Floats, radii: Floats, levels: Floats) -> float:
    """Where a surface closes: its area falls on as between its last two slices, but ends before the next plane."""
    areas = np.mean(radii**2, axis=1)
    shown = np.flatnonzero(areas > 1)
    if len(shown) < 2:
        raise StudyError("The shape model needs a blood pool inside the myocardium.", "no cavity for the shape model")
    before, last = shown[-2:]
    slope = max(areas[before] - areas[last], 1e-6) / max(heights[last] - heights[before], 1e-6)
    room = np.min(levels[levels > heights[last] + 1] - heights[last], initial=_MAX_UNSEEN_APEX_MM)
    return float(heights[last] + np.clip(areas[last] / slope, 0.5, room))
